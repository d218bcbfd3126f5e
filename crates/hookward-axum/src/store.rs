use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use axum::{extract::Request, response::Response};
use bytes::Bytes;
use hookward::{
    BoxError, Receiver,
    inbox::{Inbox, InboxStore},
};
use tower_service::Service;

use crate::translate::{respond, verify};

/// A service that verifies each request, commits it to `inbox` and only then answers 200.
///
/// Mount it with `axum::routing::post_service`, or `any_service` if the provider's handshake is a
/// `GET`. The inbox drops repeats by itself, so the receiver's dedupe store is not used.
///
/// ```
/// use axum::{Router, body::Body, routing::post_service};
/// use hookward_axum::inbox::{Inbox, InboxAdmin};
/// use hookward_axum::testing::{MemoryInboxStore, Sender};
/// use hookward_axum::{Provider, Receiver, store_in};
/// # use tower_service::Service;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// let (sender, store) = (Sender::random(Provider::github()), MemoryInboxStore::new());
/// let receiver = Receiver::builder(Provider::github()).secret(sender.secret()).build()?;
/// let mut app: Router = Router::new().route("/", post_service(store_in(receiver, Inbox::new(store.clone(), "github"))));
///
/// assert_eq!(app.call(sender.request("{}").sign().to_http::<Body>("/")).await?.status(), 200);
/// assert_eq!(store.stats(None).await?.pending, 1);
/// # Ok(()) }
/// ```
///
/// # Panics
/// If `inbox`, or a clone of it, is already mounted for another provider: their ids could collide.
#[track_caller]
pub fn store_in<S: InboxStore>(receiver: Receiver, inbox: Inbox<S>) -> StoreService<S> {
    hookward::adapter::bind_inbox(&receiver, &inbox);
    StoreService { receiver, inbox }
}

/// The service that [`store_in`] makes.
#[derive(Debug, Clone)]
pub struct StoreService<S> {
    receiver: Receiver,
    inbox: Inbox<S>,
}

impl<S: InboxStore, B> Service<Request<B>> for StoreService<S>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let Self { receiver, inbox } = self.clone();
        let (parts, body) = request.into_parts();
        Box::pin(async move {
            Ok(respond(match verify(&receiver, &parts, body).await {
                Ok(verified) => verified.store(&inbox).await,
                Err(reply) => reply,
            }))
        })
    }
}
