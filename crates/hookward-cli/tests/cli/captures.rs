//! `verify` on requests as people copy and save them.

use hookward::{
    Provider, Secret,
    testing::{Sender, SignedRequest},
};
use serde_json::{Value, json};

use crate::support::{Run, SECRET, Shell};

const BODY: &str = "{\n  \"zen\": \"Keep it logically awesome.\"\n}";

fn sign(body: &str) -> SignedRequest {
    Sender::new(Provider::github(), Secret::new(SECRET)).unwrap().request(body.to_owned()).sign()
}

fn lines(signed: &SignedRequest, start: &str, end: &str) -> String {
    signed.headers.iter().map(|(name, value)| format!("{start}{name}: {value}{end}")).collect()
}

fn verify(headers: &str, body: &str) -> Run {
    let shell = Shell::new();
    shell.write("headers", headers);
    shell.pipe(body, "verify - -p github -H @headers --json")
}

#[test]
fn reads_headers_however_they_were_copied() {
    let signed = sign(BODY);
    let (plain, raw) = (lines(&signed, "", "\n"), lines(&signed, "", "\r\n"));
    let object = |value: fn(&str) -> Value| -> Value {
        signed.headers.iter().map(|(name, text)| (name.to_uppercase(), value(text))).collect()
    };
    let curl = format!(
        "*   Trying 127.0.0.1:3000...\n* Connected to localhost (127.0.0.1) port 3000 (#0)\n\
         > POST /hook HTTP/1.1\r\n> Host: localhost:3000\r\n{}> \r\n}} [41 bytes data]\n\
         < HTTP/1.1 401 Unauthorized\r\n< x-hub-signature-256: other\r\n< \r\nwebhook refused\n",
        lines(&signed, "> ", "\r\n")
    );
    let page =
        format!("Request URL: https://example.com/hook\nRequest method: POST\nExpect: \n{plain}");
    for pasted in [
        format!("POST /hook HTTP/1.1\r\nHost: localhost:3000\r\n{raw}\r\n{BODY}"),
        format!("POST http://localhost:3000/hook HTTP/1.1\n{plain}\na=b:c\n> quoted\n"),
        format!("POST /hook HTTP/2\n\n{}", lines(&signed, "  ", "\n\n")),
        format!("POST /hook HTTP/1.1\r\n{raw}\r\n[{}1]", "1,".repeat(100_000)),
        format!(":method: POST\n:path: /hook\n{plain}"),
        format!("> CONNECT example.com:443 HTTP/1.1\n> x-github-delivery: other\n>\n{curl}"),
        curl,
        format!("Request\nResponse 401\nRedeliver\nHeaders\n{page}Payload\n{BODY}"),
        page,
        object(|text| json!(text)).to_string(),
        format!("\u{feff}{:#}\n", object(|text| json!([text]))),
        json!({ "id": 1, "request": { "headers": object(|text| json!(text)) } }).to_string(),
        json!({ "headers": object(|text| json!(text)), "body": BODY }).to_string(),
    ] {
        assert_eq!(verify(&pasted, BODY).exits(0).json(), verify(&plain, BODY).json(), "{pasted}");
    }
}

#[test]
fn names_the_line_that_is_no_header() {
    let signed = sign(BODY);
    let quoted = signed.headers.iter().map(|(name, value)| format!("'{name}': '{value}',\n"));
    let quoted: String = quoted.collect();
    for (pasted, complaint) in [
        ("accept: */*\n\nx-hub-signature-256\nsha256=00", "line 3: write a header"),
        ("POST / HTTP/1.1\naccept: */*\nx github event: ping", "line 3: 'x github event'"),
        (&quoted, "line 1: remove the quotes"),
        (&format!("{{\n{quoted}}}"), "line 2"),
        (r#"{"repository": {"id": 1}}"#, "'repository' does not hold text"),
    ] {
        verify(pasted, BODY).complains(2, complaint);
    }
}

#[test]
fn finds_the_escapes_that_the_body_was_signed_with() {
    for signed in [
        r#"{"name":"Ren\u00e9"}"#,
        r#"{"url":"https:\/\/example.com"}"#,
        r#"{"html":"\u003cb\u003e"}"#,
        r#"{"python": "\u00e9 <a href=\"/\">\n", "r\u00e9": "\ud83d\ude00"}"#,
        r#"{"php":"\u00e9 <a href=\"\/\">\t\u001f\\"}"#,
        r#"{"php":"é <\/a>"}"#,
        r#"{"go":"é \u003c/a\u003e \u0026 \u2028 '='"}"#,
        r#"{"gson":"é \u003c/a\u003e \u0027\u003d\u0027"}"#,
        r#"{"net":"\u00E9 \u003C/a\u003E \u0022\u002B\u0022"}"#,
        r#"{"jackson":"\u00E9 </a>"}"#,
    ] {
        let (headers, value) = (lines(&sign(signed), "", "\n"), signed.parse::<Value>().unwrap());
        for saved in [value.to_string(), format!("{value:#}\n")] {
            let verdict = verify(&headers, &saved).exits(1).json();
            assert_eq!(verdict["causes"][0]["code"], "json-reserialised", "{signed}");
            assert!(verdict["causes"][0]["message"].as_str().unwrap().contains("escapes like"));
        }
    }
}
