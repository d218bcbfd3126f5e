//! The vendors' keys come from a fetcher of the tests' own. Nothing outside is contacted.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, routing::post};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use hookward::{
    BoxError, Outcome, Provider, Receiver, Secret,
    fetch::{HttpsFetcher, KeyFetcher},
    testing::{Sender, SignedRequest},
};
use hookward_axum::WebhookLayer;
use hookward_tests::named;
use rcgen::{CertificateParams, CertifiedIssuer, DnType, KeyPair, PKCS_RSA_SHA256, date_time_ymd};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_rustls::{TlsAcceptor, rustls};
use tower::ServiceExt;

const PAYPAL: &str = "https://api.sandbox.paypal.com/v1/notifications/certs/CERT-test";
const SNS: &str = "https://sns.us-east-1.amazonaws.com/SimpleNotificationService-test.pem";
const GOOGLE: &str = "https://www.googleapis.com/oauth2/v3/certs";

/// Serves a document after 1 s, hangs on an empty one, and fails after 50 ms if it has none.
#[derive(Clone, Default)]
struct Site {
    documents: Arc<Mutex<HashMap<String, String>>>,
    asked: Arc<Mutex<Vec<String>>>,
    times: Arc<Mutex<Vec<Instant>>>,
}

impl KeyFetcher for Site {
    async fn fetch(&self, url: &str) -> Result<Vec<u8>, BoxError> {
        self.asked.lock().unwrap().push(url.to_owned());
        self.times.lock().unwrap().push(Instant::now());
        let Some(document) = self.documents.lock().unwrap().get(url).cloned() else {
            sleep(Duration::from_millis(50)).await;
            return Err("not found".into());
        };
        sleep(Duration::from_secs(if document.is_empty() { 999 } else { 1 })).await;
        Ok(document.into())
    }
}

impl Site {
    fn serve(&self, url: &str, document: &str) {
        self.documents.lock().unwrap().insert(url.into(), document.into());
    }

    fn fetches(&self) -> usize {
        self.asked.lock().unwrap().len()
    }

    fn most_fetches_in(&self, window: Duration) -> usize {
        let times = self.times.lock().unwrap();
        let count_from = |i: usize| times[i..].partition_point(|time| *time < times[i] + window);
        (0..times.len()).map(count_from).max().unwrap()
    }
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "Test authority");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

fn certificate(key: &KeyPair, name: &str, last_year: i32) -> rcgen::Certificate {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_after = date_time_ymd(last_year, 12, 31);
    params.signed_by(key, &authority()).unwrap()
}

fn sender(provider: Provider, key: &KeyPair) -> Sender {
    Sender::new(provider, Secret::new(BASE64_STANDARD.encode(key.serialize_der()))).unwrap()
}

fn setup(name: &str) -> (KeyPair, Site, Receiver) {
    let (key, site) = (KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap(), Site::default());
    let pem = certificate(&key, "messageverificationcerts.paypal.com", 2999).pem();
    // The modulus of a 2048-bit key, in its PKCS #1 form.
    let n = BASE64_URL_SAFE_NO_PAD.encode(&key.public_key_raw()[9..265]);
    site.serve(PAYPAL, &pem);
    site.serve(SNS, &pem);
    site.serve(
        GOOGLE,
        &format!(r#"{{"keys":[{{"kty":"RSA","kid":"test","n":"{n}","e":"AQAB"}}]}}"#),
    );
    let receiver = Receiver::builder(named(name)).key_fetcher(site.clone()).build().unwrap();
    (key, site, receiver)
}

async fn outcome(receiver: &Receiver, signed: &SignedRequest) -> Outcome {
    let app =
        Router::new().route("/", post(async || ())).layer(WebhookLayer::new(receiver.clone()));
    let response = app.oneshot(signed.to_http::<Body>("/")).await.unwrap();
    let outcome = response.extensions().get().copied().unwrap_or(Outcome::Handled);
    let is_temporary = matches!(outcome, Outcome::KeysUnavailable | Outcome::Overloaded);
    assert_eq!(response.status() == 503, is_temporary);
    outcome
}

#[tokio::test(start_paused = true)]
async fn a_key_is_fetched_once_and_proves_only_our_own_account() {
    for (name, other_account) in [
        ("paypal", Provider::paypal("0THER")),
        ("sns", Provider::sns("arn:aws:sns:us-east-1:999999999999:example")),
        ("google-pubsub", Provider::google_pubsub("https://other.example/", "push@example.com")),
        ("google-pubsub", Provider::google_pubsub("https://example.com/hook", "a@example.com")),
    ] {
        let (key, site, receiver) = setup(name);
        let signed = sender(named(name), &key).request("{}").sign();
        let all =
            futures_util::future::join_all((0..20).map(|_| outcome(&receiver, &signed))).await;
        assert_eq!(all, [Outcome::Handled; 20], "{name}");
        for forger in [sender(other_account, &key), Sender::random(named(name))] {
            let forged = forger.request("{}").sign();
            assert_eq!(outcome(&receiver, &forged).await, Outcome::BadSignature, "{name}");
        }
        assert_eq!(site.fetches(), 1, "{name}");

        site.documents.lock().unwrap().clear();
        for (hours, expected) in [(2, Outcome::Handled), (23, Outcome::KeysUnavailable)] {
            sleep(Duration::from_hours(hours)).await;
            assert_eq!(outcome(&receiver, &signed).await, expected, "{name}");
        }
        assert_eq!(site.fetches(), 3, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_vendors_hosts_are_asked() {
    let (key, site, receiver) = setup("paypal");
    let paypal = sender(named("paypal"), &key);
    let naming = |url: &str| paypal.request("{}").header("paypal-cert-url", url).sign();
    for (from, to) in [
        ("https", "http"),
        (".com", ".com.example"),
        (".com", ".com@example.com"),
        (".com", ".com:8443"),
        ("api.sandbox", "www"),
        ("CERT-test", "../x"),
        ("CERT-test", "x?y"),
    ] {
        let url = PAYPAL.replace(from, to);
        assert_eq!(outcome(&receiver, &naming(&url)).await, Outcome::BadSignature, "{url}");
    }
    assert_eq!(site.fetches(), 0);

    let (key, site, receiver) = setup("sns");
    for host in ["sns.s3-us-west-2", "sns.eu-west-1", "bucket.s3"] {
        let body = format!(r#"{{"SigningCertURL":"{}"}}"#, SNS.replace("sns.us-east-1", host));
        let signed = sender(named("sns"), &key).request(body).sign();
        assert_eq!((outcome(&receiver, &signed).await, site.fetches()), (Outcome::BadSignature, 0));
    }
}

/// `genuine`, altered to name another certificate on the vendor's host.
fn with_made_up_url(genuine: &SignedRequest, number: u32) -> SignedRequest {
    let rename = |text: &str| text.replace("-test", &format!("-{number}"));
    let mut forged = genuine.clone();
    forged.body = rename(str::from_utf8(&genuine.body).unwrap()).into();
    for (name, value) in &mut forged.headers {
        *value = if name == "paypal-cert-url" { rename(value) } else { value.clone() };
    }
    forged
}

/// Sends `count` requests that each name a new URL, one every `interval`, until it is dropped.
fn flood(
    receiver: &Receiver,
    genuine: &SignedRequest,
    count: u32,
    interval: Duration,
) -> JoinSet<Outcome> {
    let send = |number| {
        let (receiver, forged) = (receiver.clone(), with_made_up_url(genuine, number));
        async move {
            sleep(interval * number).await;
            outcome(&receiver, &forged).await
        }
    };
    (0..count).map(send).collect()
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_fetched_during_a_flood_of_made_up_urls() {
    for name in ["paypal", "sns"] {
        let (key, _, receiver) = setup(name);
        let signed = sender(named(name), &key).request("{}").sign();
        // 90 a second for 15 s, which is more than the queue holds.
        let forged = flood(&receiver, &signed, 1350, Duration::from_millis(11));
        sleep(Duration::from_secs(13)).await;
        assert_eq!(outcome(&receiver, &signed).await, Outcome::Handled, "{name}");
        assert_eq!(forged.join_all().await, [Outcome::KeysUnavailable; 1350], "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_url_keeps_its_place_in_the_queue_until_the_sender_retries() {
    let (key, site, receiver) = setup("sns");
    let signed = sender(named("sns"), &key).request("{}").sign();
    let _burst = flood(&receiver, &signed, 990, Duration::ZERO);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(outcome(&receiver, &signed).await, Outcome::KeysUnavailable);
    sleep(Duration::from_secs(20)).await;
    assert_eq!(site.asked.lock().unwrap().last().unwrap(), SNS);
    assert_eq!((outcome(&receiver, &signed).await, site.fetches()), (Outcome::Handled, 991));
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_gone_by_the_senders_retry_even_if_the_vendor_hangs_on_it() {
    for burst in [100, 990, 1500] {
        let (key, site, receiver) = setup("sns");
        let signed = sender(named("sns"), &key).request("{}").sign();
        (0..burst).for_each(|number| site.serve(&SNS.replace("-test", &format!("-{number}")), ""));
        let _burst = flood(&receiver, &signed, burst, Duration::ZERO);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(outcome(&receiver, &signed).await, Outcome::KeysUnavailable);
        sleep(Duration::from_secs(20)).await;
        assert_eq!(outcome(&receiver, &signed).await, Outcome::Handled, "{burst}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_bounds_the_fetches_and_does_not_delay_a_key_in_use() {
    let (key, site, receiver) = setup("paypal");
    let signed = sender(named("paypal"), &key).request("{}").sign();
    assert_eq!(outcome(&receiver, &signed).await, Outcome::Handled);
    sleep(Duration::from_hours(25)).await;

    let _burst = flood(&receiver, &signed, 1500, Duration::ZERO);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(site.fetches(), 1 + 20);
    assert_eq!(outcome(&receiver, &signed).await, Outcome::Handled);
    sleep(Duration::from_secs(60)).await;
    assert_eq!(site.fetches(), 2 + 1000);
    assert_eq!(site.most_fetches_in(Duration::from_secs(1)), 1 + 100);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_evicted_from_the_buffer_cancels_no_fetch() {
    let (key, site, _) = setup("paypal");
    // There is room for one waiting request, so each evicts the one before.
    let builder = Receiver::builder(named("paypal").body_limit(1024)).buffer_limit(1024);
    let receiver = builder.key_fetcher(site.clone()).build().unwrap();
    let signed = sender(named("paypal"), &key).request("{}").sign();
    let forged = signed.clone().tampered();
    let outcomes = tokio::join!(outcome(&receiver, &forged), async {
        sleep(Duration::from_millis(10)).await;
        outcome(&receiver, &signed).await
    });
    assert_eq!((outcomes, site.fetches()), ((Outcome::Overloaded, Outcome::Handled), 1));
}

#[tokio::test(start_paused = true)]
async fn the_vendors_other_certificates_do_not_evict_a_key_in_use() {
    let (key, site, receiver) = setup("paypal");
    let signed = sender(named("paypal"), &key).request("{}").sign();
    assert_eq!(outcome(&receiver, &signed).await, Outcome::Handled);
    let (forged, pem) = (signed.clone().tampered(), certificate(&key, "a.paypal.com", 2999).pem());
    for number in 0..70 {
        site.serve(&PAYPAL.replace("-test", &format!("-{number}")), &pem);
        let forged = with_made_up_url(&forged, number);
        assert_eq!(outcome(&receiver, &forged).await, Outcome::BadSignature);
    }
    assert_eq!((outcome(&receiver, &signed).await, site.fetches()), (Outcome::Handled, 71));
    // The cache is bounded all the same: the oldest of the others is gone.
    outcome(&receiver, &with_made_up_url(&forged, 0)).await;
    assert_eq!(site.fetches(), 72);
}

#[tokio::test(start_paused = true)]
async fn a_key_id_that_is_missing_from_a_recent_key_set_can_be_retried() {
    let (key, site, receiver) = setup("google-pubsub");
    let signed = sender(named("google-pubsub"), &key).request("{}").sign();
    let published = site.documents.lock().unwrap()[GOOGLE].clone();
    site.serve(GOOGLE, &published.replace(r#""test""#, r#""old""#));
    assert_eq!(outcome(&receiver, &signed).await, Outcome::BadSignature);
    site.serve(GOOGLE, &published);
    assert_eq!(outcome(&receiver, &signed).await, Outcome::KeysUnavailable);
    sleep(Duration::from_secs(11)).await;
    assert_eq!((outcome(&receiver, &signed).await, site.fetches()), (Outcome::Handled, 2));
}

#[tokio::test(start_paused = true)]
async fn a_token_with_a_wrong_claim_or_algorithm_is_refused_before_any_fetch() {
    let (key, site, receiver) = setup("google-pubsub");
    let signed = sender(named("google-pubsub"), &key).request("{}").sign();
    let token = signed.header("authorization").unwrap().strip_prefix("Bearer ").unwrap();
    for (part, from, to) in [
        (0, "RS256", "HS256"),
        (1, "accounts.google.com", "accounts.example.com"),
        (1, r#""email_verified":true"#, r#""email_verified":false"#),
    ] {
        let mut parts = Vec::from_iter(token.split('.').map(str::to_owned));
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(&parts[part]).unwrap()).unwrap();
        parts[part] = BASE64_URL_SAFE_NO_PAD.encode(text.replace(from, to));
        let mut altered = signed.clone();
        altered.headers.retain(|(name, _)| name != "authorization");
        altered.headers.push(("authorization".into(), format!("Bearer {}", parts.join("."))));
        assert_eq!(
            (outcome(&receiver, &altered).await, site.fetches()),
            (Outcome::BadSignature, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_bad_certificate_or_none_lets_nothing_in() {
    let (key, site, receiver) = setup("paypal");
    let signed = sender(named("paypal"), &key).request("{}").sign();
    for (document, expected) in [
        (String::new(), Outcome::KeysUnavailable),
        ("<html>".into(), Outcome::KeysUnavailable),
        (certificate(&key, "example.com", 2999).pem(), Outcome::KeysUnavailable),
        (certificate(&key, "a.paypal.com", 2001).pem(), Outcome::BadSignature),
    ] {
        site.serve(PAYPAL, &document);
        assert_eq!(outcome(&receiver, &signed).await, expected);
        sleep(Duration::from_secs(11)).await;
    }
    assert_eq!(site.fetches(), 4);
}

#[tokio::test(start_paused = true)]
async fn an_sns_subscription_is_confirmed_once_it_verifies() {
    let (key, site, receiver) = setup("sns");
    let url = "https://sns.us-east-1.amazonaws.com/?Action=ConfirmSubscription&Token=t";
    let body = format!(r#"{{"Type":"SubscriptionConfirmation","SubscribeURL":"{url}"}}"#);
    let forged = Sender::random(named("sns")).request(body.clone()).sign();
    assert_eq!((outcome(&receiver, &forged).await, site.fetches()), (Outcome::BadSignature, 1));

    let signed = sender(named("sns"), &key).request(body).sign();
    assert_eq!(outcome(&receiver, &signed).await, Outcome::KeysUnavailable);
    site.serve(url, "<ok/>");
    sleep(Duration::from_secs(11)).await;
    assert_eq!(outcome(&receiver, &signed).await, Outcome::Handshake);
    assert_eq!(*site.asked.lock().unwrap(), [SNS, url, url]);

    let two_lines = sender(named("sns"), &key).request(r#"{"Type":"Notification\nx"}"#).sign();
    assert_eq!(outcome(&receiver, &two_lines).await, Outcome::BadSignature);
}

#[tokio::test]
async fn the_default_fetcher_takes_only_a_small_200_over_trusted_tls() {
    let (authority, key) = (authority(), KeyPair::generate().unwrap());
    let certificate =
        CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &authority).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
    .with_safe_default_protocol_versions()
    .unwrap()
    .with_no_client_auth()
    .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
    let tls = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        loop {
            let Ok(mut stream) = tls.accept(listener.accept().await.unwrap().0).await else {
                continue;
            };
            let mut request = [0; 1024];
            let _ = stream.read(&mut request).await;
            let (status, body) = match request[5] {
                b'r' => ("302 Found\r\nlocation: /key", String::new()),
                b'l' => ("200 OK", "x".repeat(65_537)),
                _ => ("200 OK", "key".to_owned()),
            };
            let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}");
            let _ = stream.write_all(reply.as_bytes()).await;
            let _ = stream.shutdown().await;
        }
    });

    let fetcher = HttpsFetcher::with_root_certificates(authority.pem().as_bytes()).unwrap();
    let url = |path| format!("https://{address}/{path}");
    assert_eq!(fetcher.fetch(&url("key")).await.unwrap(), b"key");
    for (url, cause) in [
        (url("redirect"), "302"),
        (url("large"), "64 KiB"),
        (url("key").replace("https", "http"), "scheme"),
    ] {
        let error = fetcher.fetch(&url).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = HttpsFetcher::new().unwrap().fetch(&url("key")).await.unwrap_err().to_string();
    assert!(error.contains("certificate"), "{error}");
}
