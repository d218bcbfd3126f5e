use actix_web::{HttpRequest, Route, guard, web};
use hookward::{
    Receiver,
    inbox::{Inbox, InboxStore},
};

use crate::translate::{respond, verify};

/// A `POST` route that verifies each request, commits it to `inbox` and only then answers 200.
///
/// Mount it with `App::route`. It also takes `GET` if the provider's handshake is one. The inbox
/// drops repeats by itself, so the receiver's dedupe store is not used.
///
/// # Panics
/// If `inbox`, or a clone of it, is already mounted for another provider: their ids could collide.
#[track_caller]
pub fn store_in<S: InboxStore>(receiver: Receiver, inbox: Inbox<S>) -> Route {
    hookward::adapter::mount(&receiver, &inbox);
    let route = if receiver.provider().describe().unsigned_get_handshake {
        web::route().guard(guard::Any(guard::Post()).or(guard::Get()))
    } else {
        web::post()
    };
    route.to(move |request: HttpRequest, payload: web::Payload| {
        let (receiver, inbox) = (receiver.clone(), inbox.clone());
        async move {
            respond(match verify(&receiver, &request, &mut payload.into_inner()).await {
                Ok(verified) => verified.store(&inbox).await,
                Err(reply) => reply,
            })
        }
    })
}
