//! Reading files, headers and times from the command line, within limits.

mod pasted;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use axum::body::Bytes;
use http::{HeaderName, HeaderValue};

/// The largest limit of any built-in provider, which is Postmark's.
pub(crate) const MAX_BODY_BYTES: usize = 50 << 20;
const MAX_TEXT_BYTES: usize = 64 << 10;

pub(crate) type Header = (String, String);

/// A file's exact bytes, or standard input's for `-`.
pub(crate) fn body(path: &Path) -> Result<Bytes> {
    let bytes = if path == "-" {
        at_most(MAX_BODY_BYTES, io::stdin()).context("cannot read standard input")?
    } else {
        file(path, MAX_BODY_BYTES).with_context(|| format!("cannot read {}", path.display()))?
    };
    Ok(bytes.into())
}

/// A small text file, without its byte order mark.
pub(crate) fn text(path: &Path) -> Result<String> {
    decode(file(path, MAX_TEXT_BYTES)?)
}

fn decode(bytes: Vec<u8>) -> Result<String> {
    let text = String::from_utf8(bytes).ok();
    // UTF-16 without a byte order mark passes for UTF-8 that is full of NULs.
    let text = text.filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Each argument is headers as text, or `@FILE` for a file of them, as in curl.
pub(crate) fn headers(arguments: &[String]) -> Result<Vec<Header>> {
    let mut headers = Vec::new();
    for argument in arguments {
        headers.extend(match argument.strip_prefix('@') {
            // The file may be a raw request, which includes the body.
            Some(path) => file(path.as_ref(), MAX_TEXT_BYTES + MAX_BODY_BYTES)
                .and_then(decode)
                .and_then(|text| pasted::headers(&text))
                .with_context(|| format!("cannot read {path}"))?,
            None => pasted::headers(argument)?,
        });
    }
    Ok(headers)
}

pub(crate) fn check_header((name, value): &Header) -> Result<()> {
    ensure!(HeaderName::try_from(name).is_ok(), "'{name}' is not a header name");
    ensure!(
        HeaderValue::from_bytes(value.as_bytes()).is_ok(),
        "the header {name} holds a control character"
    );
    Ok(())
}

pub(crate) fn unix_seconds(text: &str) -> Result<SystemTime> {
    let seconds: u64 = text.parse().context("give whole seconds since 1970")?;
    ensure!(seconds < 100_000_000_000, "that looks like milliseconds; give seconds");
    Ok(UNIX_EPOCH + Duration::from_secs(seconds))
}

pub(crate) fn duration(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).context("give seconds, from 0.001 to 3600")
}

fn file(path: &Path, limit: usize) -> Result<Vec<u8>> {
    at_most(limit, File::open(path)?)
}

fn at_most(limit: usize, source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "it is over the limit of {limit} bytes");
    Ok(bytes)
}
