//! Responses, and the security headers that all of them carry.

use bytes::Bytes;
use hookward::BoxError;
use http::{HeaderValue, StatusCode, header};

pub(crate) type Reply = http::Response<Bytes>;

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; \
    base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(body.into());
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // With `no-referrer`, browsers would send `Origin: null` from our own forms, which fails
        // the CSRF check.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    reply
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    reply
}

pub(crate) fn redirect(link: &str) -> Result<Reply, Problem> {
    let mut reply = reply("text/plain", "");
    *reply.status_mut() = StatusCode::SEE_OTHER;
    reply.headers_mut().insert(header::LOCATION, link.parse().map_err(Problem::bad_request)?);
    Ok(reply)
}

/// Serves a body as an attachment, so that no browser renders it.
pub(crate) fn download(body: Bytes) -> Reply {
    let mut reply = reply("application/octet-stream", body);
    let attachment = HeaderValue::from_static("attachment; filename=body");
    reply.headers_mut().insert(header::CONTENT_DISPOSITION, attachment);
    reply
}

/// The contents of an error page.
pub(crate) struct Problem {
    pub(crate) status: StatusCode,
    pub(crate) title: &'static str,
    pub(crate) detail: String,
}

impl Problem {
    pub(crate) fn bad_request(detail: impl ToString) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            title: "That cannot be done",
            detail: detail.to_string(),
        }
    }

    pub(crate) fn forbidden(detail: &str) -> Self {
        Self {
            status: StatusCode::FORBIDDEN,
            title: "Nothing was changed",
            detail: detail.to_owned(),
        }
    }

    pub(crate) fn not_found(detail: impl ToString) -> Self {
        Self { status: StatusCode::NOT_FOUND, title: "Not found", detail: detail.to_string() }
    }
}

/// Converts a store's error.
impl From<BoxError> for Problem {
    fn from(error: BoxError) -> Self {
        let detail = format!("{error}. Reload the page to try again.");
        Self { status: StatusCode::SERVICE_UNAVAILABLE, title: "The inbox did not answer", detail }
    }
}
