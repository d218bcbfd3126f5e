//! `hookward listen`: a real `Receiver` answers each request, and the diagnosis of `verify`
//! explains it.

use std::{
    convert::Infallible,
    net::Ipv4Addr,
    sync::Arc,
    task::Poll,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};
use axum::{
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    response::{AppendHeaders, IntoResponse, Response},
};
use clap::Args;
use hookward::{
    Head, Outcome, Receiver,
    adapter::{Reply, Verified},
    scheme::Protection,
};
use http::{StatusCode, Uri, request::Parts};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Notify, time::timeout};

use crate::{
    input::{Header, MAX_BODY_BYTES},
    output::{self, BAD, GOOD},
    provider::{ProviderOption, SelectedProvider},
    secret::{LoadedSecret, SecretOption},
    url,
    verify::{Capture, Verdict},
};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const SHOWN_BODY_BYTES: usize = 4096;

#[derive(Args)]
pub(crate) struct Listen {
    #[command(flatten)]
    provider: ProviderOption,
    #[command(flatten)]
    secret: SecretOption,
    /// The port on 127.0.0.1, or 0 for any free one
    #[arg(long, default_value_t = 4000)]
    port: u16,
    /// The public URL that the provider calls, for providers that sign it
    #[arg(long, value_parser = url::parse)]
    url: Option<Uri>,
}

struct Listener {
    provider: SelectedProvider,
    secret: LoadedSecret,
    url: Option<Uri>,
    receiver: Receiver,
    json: bool,
    output_closed: Notify,
}

impl Listen {
    pub(crate) async fn run(self, json: bool) -> Result<()> {
        let (provider, secret, url) = (self.provider.load()?, self.secret.load()?, self.url);
        let rules = provider.build(url.as_ref().map(Uri::to_string).as_deref())?;
        let receiver = Receiver::builder(rules).secret(secret.secret.clone()).build()?;
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .await
            .with_context(|| format!("cannot listen on port {}", self.port))?;
        output::note(&format!("listening for {provider} on http://{}", socket.local_addr()?));

        let output_closed = Notify::new();
        let listener = Arc::new(Listener { provider, secret, url, receiver, json, output_closed });
        let app = axum::Router::new().fallback(on_request).with_state(listener.clone());
        hookward_axum::serve(socket, app, listener.output_closed.notified()).await;
        Ok(())
    }
}

async fn on_request(State(listener): State<Arc<Listener>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let body = match read(body).await {
        Ok(body) => body,
        Err((status, why)) => {
            output::note(&format!("{} {}: {why}", parts.method, parts.uri));
            return status.into_response();
        }
    };
    let (outcome, response) = match listener.receive(&parts, body.clone()).await {
        Ok(status) => ("accepted", status.into_response()),
        Err(reply) => {
            let outcome = match reply.outcome() {
                Outcome::Handled | Outcome::Ignored => "accepted",
                Outcome::Duplicate => "repeat",
                Outcome::Handshake => "handshake",
                _ => "refused",
            };
            let status = StatusCode::from_u16(reply.status()).unwrap_or_default();
            let response = (status, AppendHeaders(reply.headers()), Body::from(reply.into_body()));
            (outcome, response.into_response())
        }
    };
    match listener.describe(&parts, body, outcome, response.status()) {
        Ok(text) if output::try_print(&text).is_ok() => {}
        Ok(_) => listener.output_closed.notify_one(),
        Err(error) => output::note(&format!("{} {}: {error}", parts.method, parts.uri)),
    }
    response
}

async fn read(body: Body) -> Result<Bytes, (StatusCode, &'static str)> {
    match timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => Ok(body),
        Ok(Err(_)) => {
            Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over 50 MiB, or was cut short"))
        }
        Err(_) => Err((StatusCode::SERVICE_UNAVAILABLE, "the body took over 30 s")),
    }
}

impl Listener {
    async fn receive(&self, parts: &Parts, body: Bytes) -> Result<StatusCode, Reply> {
        let head = Head::new(parts.uri.path(), parts.uri.query(), &parts.headers)
            .with_method(parts.method.as_str());
        let mut chunk = Some(body);
        let verified = Verified::read(&self.receiver, head, |_| Poll::Ready(chunk.take().map(Ok)));
        let mut has_new_event = false;
        let handler = |_| {
            has_new_event = true;
            async { Ok::<_, Infallible>(http::Response::new(())) }
        };
        match verified.await?.handle(handler).await {
            Ok(Ok(response)) => Ok(response.status()),
            // A batch is reported as a repeat only if all of its events are.
            Err(reply) if has_new_event && reply.outcome() == Outcome::Duplicate => {
                Ok(StatusCode::from_u16(reply.status()).unwrap_or_default())
            }
            Err(reply) => Err(reply),
        }
    }

    /// Whether to hide a header. With a token scheme, the signature header holds the secret itself.
    fn is_credential(&self, header: &str) -> bool {
        let description = &self.provider.description;
        matches!(header, "authorization" | "proxy-authorization" | "cookie")
            || (description.coverage.protects == Protection::SenderOnly
                && description.signature.header_name() == Some(header))
    }

    fn describe(
        &self,
        parts: &Parts,
        body: Bytes,
        outcome: &str,
        status: StatusCode,
    ) -> Result<String> {
        let as_text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let headers: Vec<Header> = parts
            .headers
            .iter()
            .map(|(name, value)| (name.to_string(), as_text(value.as_bytes())))
            .collect();
        let capture = Capture {
            provider: self.provider.clone(),
            secret: self.secret.secret.clone(),
            url: self.url.as_ref().map(|public| url::as_signed(public, &parts.uri)),
            headers: &headers,
            body: body.clone(),
            now: SystemTime::now(),
        };
        let verdict = capture.diagnose(&self.secret.text)?;
        let (now, target) = (format!("{:.0}", Timestamp::now()), shown_target(&parts.uri));
        // An unsigned handshake fails verification by design, so there is nothing to diagnose.
        let is_unsigned = outcome == "handshake" && matches!(verdict, Verdict::Invalid { .. });
        if self.json {
            let shown = headers.into_iter().filter(|(name, _)| !self.is_credential(name));
            return Ok(output::to_json(&json!({
                "time": now,
                "method": parts.method.as_str(),
                "target": target,
                "status": status.as_u16(),
                "outcome": outcome,
                "verdict": (!is_unsigned).then(|| verdict.to_json()),
                "headers": shown.collect::<Value>(),
                "body": as_text(&body),
            })));
        }
        let style = if status.is_success() { GOOD } else { BAD };
        let text = format!(
            "{now} {} {} {} ({status}): {}\n{}",
            parts.method,
            output::escape(&target),
            output::paint(style, outcome),
            if is_unsigned { "not verified".to_owned() } else { verdict.to_text() },
            output::quote(&body, SHOWN_BODY_BYTES)
        );
        Ok(text.trim_end().to_owned())
    }
}

/// Meta's handshake has the verify token in its query.
fn shown_target(uri: &Uri) -> String {
    let has_token = uri.query().is_some_and(|query| query.contains("verify_token="));
    if has_token { format!("{}?(hidden)", uri.path()) } else { uri.to_string() }
}
