use std::{pin::pin, task::Poll};

use axum::{body::Body, extract::OriginalUri, response::Response};
use bytes::Bytes;
use hookward::{
    BoxError, Head, Receiver,
    adapter::{Reply, Verified},
};
use http::{HeaderValue, StatusCode, request::Parts};

pub(crate) async fn verify<'a, B>(
    receiver: &'a Receiver,
    parts: &Parts,
    body: B,
) -> Result<Verified<'a>, Reply>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    // `Router::nest` strips its prefix from the URI, but the sender signed the whole URL.
    let uri = parts.extensions.get().map_or(&parts.uri, |OriginalUri(uri)| uri);
    let head =
        Head::new(uri.path(), uri.query(), &parts.headers).with_method(parts.method.as_str());
    let mut body = pin!(body);
    Verified::read(receiver, head, |cx| {
        if body.is_end_stream() {
            return Poll::Ready(None);
        }
        // Trailers are not signed, so they are ignored.
        body.as_mut()
            .poll_frame(cx)
            .map_ok(|frame| frame.into_data().unwrap_or_default())
            .map_err(Into::into)
    })
    .await
}

pub(crate) fn respond(reply: Reply) -> Response {
    let (status, headers, outcome) = (reply.status(), reply.headers(), reply.outcome());
    let mut response = Response::new(Body::from(reply.into_body()));
    *response.status_mut() =
        StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    response.extensions_mut().insert(outcome);
    for (name, value) in headers {
        if let Ok(value) = HeaderValue::from_str(value) {
            response.headers_mut().insert(name, value);
        }
    }
    response
}
