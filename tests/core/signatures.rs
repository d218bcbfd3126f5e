use std::{collections::HashMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use hookward::{
    Delivery, Provider, Secret, Verifier,
    VerifyError::{self, *},
    provider::Field,
    scheme::Hmac,
    testing::{Sender, generate_secret},
};

use crate::{NOW, at, standard_headers, v1};

const KEY: &[u8] = b"0123456789abcdef01234567";

fn verifier(provider: Provider) -> Verifier {
    Verifier::new(provider, [Secret::from_bytes(KEY)]).unwrap().clock(|| at(NOW))
}

fn with_list(list: &str) -> Result<(), VerifyError> {
    let now = NOW.to_string();
    let list = list
        .replace("GOOD", &v1(KEY, "a", &now, b"{}"))
        .replace("WRONG", &v1(b"other", "a", &now, b"{}"));
    let mut headers = standard_headers("a", &now, "");
    headers.pop();
    headers.extend(list.split('\n').map(|line| ("webhook-signature".to_owned(), line.to_owned())));
    verifier(Provider::doquill()).verify(&headers, "{}").map(drop)
}

fn signed(
    provider: Provider,
    id: &str,
    timestamp: &str,
    body: &[u8],
) -> Result<Delivery, VerifyError> {
    verifier(provider)
        .verify(&standard_headers(id, timestamp, &v1(KEY, id, timestamp, body)), body.to_vec())
}

#[test]
fn any_entry_may_match_however_the_list_is_joined() {
    for list in [
        "WRONG GOOD",
        "GOOD WRONG",
        "v2,xx GOOD",
        "WRONG, GOOD",
        "WRONG,GOOD",
        "GOOD, WRONG",
        "v1, v1,!! junk\t GOOD ",
        "WRONG\nGOOD",
        "é GOOD",
    ] {
        assert_eq!(with_list(list), Ok(()), "{list}");
    }
}

#[test]
fn a_cut_off_or_mislabelled_signature_is_refused() {
    let good = v1(KEY, "a", &NOW.to_string(), b"{}");
    for length in 1..good.len() - 1 {
        assert_eq!(with_list(&good[..length]), Err(MalformedSignature), "{length}");
    }
    for list in [
        good.replace("v1,", "v2,"),
        good.replace("v1,", ""),
        format!("x{good}"),
        good.replace('=', "AAAA="),
    ] {
        assert_eq!(with_list(&list), Err(MalformedSignature), "{list}");
    }
    assert_eq!(with_list("WRONG"), Err(Mismatch));
    assert!(matches!(with_list(""), Err(Missing(_))));
}

#[test]
fn the_length_of_a_list_is_limited() {
    assert_eq!(with_list(&format!("{}GOOD", "WRONG ".repeat(127))), Ok(()));
    assert_eq!(with_list(&format!("{}GOOD", "WRONG ".repeat(128))), Err(TooManySignatures(128)));
}

#[test]
fn all_three_headers_come_from_one_family() {
    let now = NOW.to_string();
    let headers = standard_headers("a", &now, &v1(KEY, "a", &now, b"{}"));
    let renamed = |which: &[usize]| -> HashMap<_, _> {
        let rename = |(index, (name, value)): (usize, &(String, String))| {
            (
                if which.contains(&index) { name.replace("webhook", "Svix") } else { name.clone() },
                value.clone(),
            )
        };
        headers.iter().enumerate().map(rename).collect()
    };
    for provider in [Provider::standard(), Provider::svix()] {
        let verifier = verifier(provider);
        for whole in [&[][..], &[0, 1, 2]] {
            assert_eq!(verifier.verify(&renamed(whole), "{}").unwrap().id(), Some("a"));
        }
        for mixed in [&[0][..], &[1], &[2], &[0, 1], &[0, 2], &[1, 2]] {
            assert!(matches!(verifier.verify(&renamed(mixed), "{}"), Err(Missing(_))), "{mixed:?}");
        }
    }
    assert!(verifier(Provider::doquill()).verify(&renamed(&[0, 1, 2]), "{}").is_err());
}

#[test]
fn timestamps_are_checked_both_ways_and_signed_as_received() {
    let seconds = Duration::from_secs;
    for (timestamp, expected) in [
        (format!("{NOW}abc"), Err(MalformedTimestamp)),
        (format!("{NOW}.5"), Err(MalformedTimestamp)),
        (format!("-{NOW}"), Err(MalformedTimestamp)),
        ("9".repeat(30), Err(MalformedTimestamp)),
        (u64::MAX.to_string(), Err(Early(seconds(u64::MAX - NOW)))),
        (format!("{NOW}000"), Err(Milliseconds)),
        ((NOW - 301).to_string(), Err(Stale(seconds(301)))),
        ((NOW + 301).to_string(), Err(Early(seconds(301)))),
        ((NOW - 300).to_string(), Ok(())),
        ((NOW + 300).to_string(), Ok(())),
        (format!("00{NOW}"), Ok(())),
    ] {
        assert_eq!(
            signed(Provider::doquill(), "a", &timestamp, b"{}").map(drop),
            expected,
            "{timestamp}"
        );
    }
    let exact = |time: u64| {
        signed(Provider::doquill().tolerance(Duration::ZERO), "a", &time.to_string(), b"{}").is_ok()
    };
    assert_eq!([NOW - 1, NOW, NOW + 1].map(exact), [false, true, false]);
}

#[test]
fn a_body_is_bytes_until_it_is_parsed() {
    for body in [&b""[..], b"\xff\xfe", b"a=1&b=%20"] {
        let delivery = signed(Provider::doquill(), "a", &NOW.to_string(), body).unwrap();
        assert_eq!(delivery.body(), body);
        assert!(delivery.parse::<serde_json::Value>().is_err());
    }
}

#[test]
fn an_id_is_opaque_text_of_limited_length() {
    let id_of = |id: &str| {
        signed(Provider::doquill(), id, &NOW.to_string(), b"{}")
            .map(|delivery| delivery.id().map(str::to_owned))
    };
    for id in ["a.b/c d;é", &"x".repeat(1024)] {
        assert_eq!(id_of(id), Ok(Some(id.to_owned())));
    }
    assert_eq!(id_of(&"x".repeat(1025)), Err(MalformedId));
    assert_eq!(id_of(""), Ok(None));
}

#[test]
fn v1a_works_alone_and_beside_v1_with_few_entries() {
    let (private, public) = generate_secret(&Provider::discord_events());
    let labelled = |label: &str, hex: &str| {
        let bytes: Vec<u8> = (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect();
        Secret::new(format!("{label}_{}", BASE64_STANDARD.encode(bytes)))
    };
    let secrets = [labelled("whpk", &public), Secret::from_bytes(KEY)];
    let verifier = Verifier::new(Provider::standard(), secrets).unwrap().clock(|| at(NOW));
    let check = |list: String| {
        verifier.verify(&standard_headers("a", &NOW.to_string(), &list), "{}").map(drop)
    };
    let wrong = format!("v1a,{} ", BASE64_STANDARD.encode([1; 64]));

    for private in [&private[..], &private[..64]] {
        let sender = Sender::new(Provider::standard(), labelled("whsk", private)).unwrap();
        let signed = sender.request("{}").id("a").at(at(NOW)).sign();
        let good = signed.header("webhook-signature").unwrap();
        assert_eq!(check(format!("{}{good}", wrong.repeat(3))), Ok(()));
        assert_eq!(check(format!("{}{good}", wrong.repeat(4))), Err(TooManySignatures(4)));
    }
    assert_eq!(check(format!("{wrong}{}", v1(KEY, "a", &NOW.to_string(), b"{}"))), Ok(()));
    assert_eq!(check(wrong), Err(Mismatch));
}

#[test]
fn header_names_match_in_any_letter_case_and_lookalikes_do_not() {
    let now = NOW.to_string();
    let genuine = standard_headers("a", &now, &v1(KEY, "a", &now, b"{}"));
    let mut headers =
        vec![("webhook-xd".to_owned(), "b".to_owned()), ("webhook-i".into(), "b".into())];
    headers.extend(genuine.into_iter().map(|(name, value)| (name.to_uppercase(), value)));
    assert_eq!(verifier(Provider::doquill()).verify(&headers, "{}").unwrap().id(), Some("a"));
}

#[test]
fn what_is_missing_is_named() {
    let signing_id =
        Provider::new("acme", "sig", Hmac::sha256("{id}.{body}")).id(Field::header("acme-id"));
    for (provider, header, missing) in [
        (signing_id, "sig", "the header acme-id"),
        (Provider::stripe(), "stripe-signature", "`t=` in the header stripe-signature"),
    ] {
        assert_eq!(
            verifier(provider).verify(&[(header, "v1=00")], "").unwrap_err(),
            Missing(missing.into())
        );
    }
}
