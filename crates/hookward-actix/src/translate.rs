use std::pin::Pin;

use actix_web::{
    Error, HttpRequest, HttpResponse,
    dev::Payload,
    error::InternalError,
    http::{StatusCode, header::HeaderMap},
};
use futures_core::Stream;
use hookward::{
    Head, Headers, Receiver,
    adapter::{Reply, Verified},
};

struct ActixHeaders<'a>(&'a HeaderMap);

impl Headers for ActixHeaders<'_> {
    fn lines(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_bytes()))
    }
}

pub(crate) async fn verify<'a>(
    receiver: &'a Receiver,
    request: &HttpRequest,
    payload: &mut Payload,
) -> Result<Verified<'a>, Reply> {
    let headers = ActixHeaders(request.headers());
    let head = Head::new(request.uri().path(), request.uri().query(), &headers)
        .with_method(request.method().as_str());
    Verified::read(receiver, head, |cx| Pin::new(&mut *payload).poll_next(cx).map_err(Into::into))
        .await
}

pub(crate) fn respond(reply: Reply) -> HttpResponse {
    let mut response = HttpResponse::build(
        StatusCode::from_u16(reply.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
    );
    response.extensions_mut().insert(reply.outcome());
    for header in reply.headers() {
        response.insert_header(header);
    }
    response.body(reply.into_body())
}

pub(crate) fn as_error(reply: Reply) -> Error {
    InternalError::from_response(reply.to_string(), respond(reply)).into()
}
