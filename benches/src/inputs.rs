//! Doquill events, signed under distinct ids.

use bytes::Bytes;
use hookward::{
    Provider, Secret,
    testing::{Sender, SignedRequest},
};

use crate::payloads::Source;

pub const SECRET: &str = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIGZvciBiZW5jaGVzIG9ubHk=";

pub fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// A `render.succeeded` with the fields and sizes of the example in Doquill's manual.
pub fn render_succeeded() -> Bytes {
    render_with("")
}

pub fn render_failed() -> Bytes {
    let (job, template) = (uuid(), uuid());
    let error = "render failed: the template names a font that is not installed";
    let data = format!(
        r#"{{"job_id":"{job}","template_id":"{template}","template_version":3,"error":"{error}"}}"#
    );
    envelope("render.failed", &data)
}

/// A `render.succeeded` of about `size` bytes. Doquill sends none so large, so an extra field holds
/// GitHub's example of the nearest size: real JSON, to parse and to compress.
pub fn render_of_size(size: usize) -> Bytes {
    let Some(missing @ 500..) = size.checked_sub(render_succeeded().len()) else {
        return render_succeeded();
    };
    let examples = Source::GitHub.examples().iter();
    let nearest = examples.min_by_key(|example| example.body.len().abs_diff(missing)).unwrap();
    render_with(&format!(r#","extra":{}"#, str::from_utf8(&nearest.body).unwrap()))
}

/// A `render.succeeded` with `extra` after the last field of its data.
pub fn render_with(extra: &str) -> Bytes {
    let [job, file, template] = [(); 3].map(|()| uuid());
    let ids = format!(r#""job_id":"{job}","file_id":"{file}","template_id":"{template}""#);
    let file = r#""filename":"INV-2207.pdf","content_type":"application/pdf","size":51840"#;
    let data = format!(r#"{{{ids},"template_version":3,{file},"tags":["customer:4182"]{extra}}}"#);
    envelope("render.succeeded", &data)
}

fn envelope(event_type: &str, data: &str) -> Bytes {
    let (id, time) = (uuid(), "2026-10-09T12:00:03.512Z");
    format!(r#"{{"id":"{id}","type":"{event_type}","created_at":"{time}","data":{data}}}"#).into()
}

pub fn sender() -> Sender {
    Sender::new(Provider::doquill(), Secret::new(SECRET)).unwrap()
}

/// `count` requests that share a body, each under an id of its own.
pub fn signed(body: &Bytes, count: usize) -> Vec<SignedRequest> {
    let sender = sender();
    let sign = |_| {
        let draft =
            sender.request(body.clone()).header("host", "localhost").header("user-agent", "bench");
        draft.header("content-length", &body.len().to_string()).header("webhook-id", &uuid()).sign()
    };
    (0..count).map(sign).collect()
}
