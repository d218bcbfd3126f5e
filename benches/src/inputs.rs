//! Doquill events of a given size and shape, signed under distinct ids.

use bytes::Bytes;
use hookward::{
    Provider, Receiver, Secret,
    testing::{Sender, SignedRequest},
};

pub const SECRET: &str = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIGZvciBiZW5jaGVzIG9ubHk=";
pub const SIZES: [(&str, usize); 3] = [("400 B", 400), ("20 KB", 20_000), ("1 MB", 1_000_000)];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Compact,
    Pretty,
    DataFirst,
    NonAscii,
    Chunked,
    OneLongString,
}

pub const SHAPES: [(&str, Shape); 6] = [
    ("compact", Shape::Compact),
    ("pretty-printed", Shape::Pretty),
    ("`data` first", Shape::DataFirst),
    ("non-ASCII", Shape::NonAscii),
    ("in 8 chunks", Shape::Chunked),
    ("one long string", Shape::OneLongString),
];

pub fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// A `render.succeeded` of at least `size` bytes, grown by its tags or by its file name.
pub fn body(shape: Shape, size: usize) -> Bytes {
    let (line, space) = if shape == Shape::Pretty { ("\n    ", " ") } else { ("", "") };
    let object = |fields: &[(&str, String)]| {
        let fields = fields.iter().map(|(name, value)| format!("{line}\"{name}\":{space}{value}"));
        format!("{{{}{line}}}", Vec::from_iter(fields).join(","))
    };
    let text = |value: &str| format!("\"{value}\"");
    let event = |filename: &str, tags: &str| {
        let data = object(&[
            ("job_id", text(&uuid())),
            ("file_id", text(&uuid())),
            ("template_id", text(&uuid())),
            ("template_version", "3".into()),
            ("filename", text(filename)),
            ("content_type", text("application/pdf")),
            ("size", "48213".into()),
            ("tags", format!("[\"batch:1\"{tags}]")),
        ]);
        let mut fields = [
            ("id", text(&uuid())),
            ("type", text("render.succeeded")),
            ("created_at", text("2026-10-09T12:00:03.512Z")),
            ("data", data),
        ];
        fields.rotate_right(usize::from(shape == Shape::DataFirst));
        object(&fields)
    };
    let missing = size.saturating_sub(event("a.pdf", "").len());
    if shape == Shape::OneLongString {
        return event(&"a".repeat(missing + 5), "").into();
    }
    let (label, mut tags) =
        (if shape == Shape::NonAscii { "顧客é" } else { "customer" }, String::new());
    while tags.len() < missing {
        tags += &format!(",{line}\"{label}:{}\"", fastrand::u32(..1_000_000));
    }
    event("a.pdf", &tags).into()
}

pub fn sender() -> Sender {
    Sender::new(Provider::doquill(), Secret::new(SECRET)).unwrap()
}

pub fn receiver() -> Receiver {
    Receiver::builder(Provider::doquill()).secret(Secret::new(SECRET)).build().unwrap()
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
