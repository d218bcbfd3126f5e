//! Reads a request's headers as people copy them: `name: value` lines, a raw request, the output of
//! `curl -v`, GitHub's delivery page, or a JSON object.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Header, check_header};

/// Lines that GitHub's delivery page and browsers list among the headers, but that are not headers.
const LABELS: [&str; 6] =
    ["request url:", "request method:", ":authority:", ":method:", ":path:", ":scheme:"];

pub(super) fn headers(text: &str) -> Result<Vec<Header>> {
    if text.trim_start().starts_with('{') { from_json(text) } else { from_lines(text) }
}

fn from_lines(text: &str) -> Result<Vec<Header>> {
    let mut lines: Vec<_> = (1..).zip(text.lines().map(str::trim)).collect();
    // curl marks what it sent with `>`. The rest is commentary and the response.
    if lines
        .iter()
        .take_while(|(_, line)| !is_request_line(line))
        .any(|(_, line)| line.starts_with("> "))
    {
        let sent = lines
            .iter()
            .filter_map(|(number, line)| Some((*number, line.strip_prefix('>')?.trim())));
        lines = sent.collect();
        // After a redirect or a proxy's CONNECT, the last request is the delivery.
        lines.drain(..lines.iter().rposition(|(_, line)| is_request_line(line)).unwrap_or(0));
    }
    // On GitHub's delivery page, the headers are between the headings `Headers` and `Payload`.
    if let Some(heading) = lines.iter().position(|(_, line)| *line == "Headers") {
        lines.drain(..=heading);
    }

    let (mut headers, mut is_whole_request, mut body_may_start) = (Vec::new(), false, false);
    for (number, line) in lines.into_iter().take_while(|(_, line)| *line != "Payload") {
        if line.is_empty() {
            body_may_start = is_whole_request && !headers.is_empty();
        } else if headers.is_empty() && is_request_line(line) {
            is_whole_request = true;
        } else if !is_label(line) {
            match from_line(line) {
                Ok(header) => headers.push(header),
                Err(_) if body_may_start => break,
                Err(error) => return Err(error.context(format!("line {number}"))),
            }
        }
    }
    Ok(headers)
}

fn is_request_line(line: &str) -> bool {
    matches!(line.splitn(4, ' ').collect::<Vec<_>>()[..], [method, _, version]
        if method.bytes().all(|byte| byte.is_ascii_uppercase()) && version.starts_with("HTTP/"))
}

fn is_label(line: &str) -> bool {
    LABELS
        .iter()
        .any(|label| line.get(..label.len()).is_some_and(|start| start.eq_ignore_ascii_case(label)))
}

fn from_line(line: &str) -> Result<Header> {
    let (name, value) = line.split_once(':').context("write a header as 'name: value'")?;
    header(name, value)
}

fn from_json(text: &str) -> Result<Vec<Header>> {
    let document: Value = serde_json::from_str(text).context("the headers are not valid JSON")?;
    // GitHub's API and request loggers put them in an object of their own.
    let object = ["/request/headers", "/headers", ""]
        .iter()
        .find_map(|path| document.pointer(path)?.as_object());
    let mut headers = Vec::new();
    for (name, values) in object.into_iter().flatten().filter(|(name, _)| !name.starts_with(':')) {
        for value in values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice) {
            headers.push(match value {
                Value::String(value) => header(name, value)?,
                Value::Number(value) => header(name, &value.to_string())?,
                _ => bail!("the JSON is not an object of headers: '{name}' does not hold text"),
            });
        }
    }
    Ok(headers)
}

fn header(name: &str, value: &str) -> Result<Header> {
    let header = (name.trim().to_ascii_lowercase(), value.trim().to_owned());
    // HTTP allows these characters in a name, so the header would parse but never match.
    ensure!(!name.contains(['\'', '`', '*']), "remove the quotes or markup from the name {name}");
    check_header(&header)?;
    Ok(header)
}
