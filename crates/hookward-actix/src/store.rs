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
/// ```
/// use actix_web::{App, test};
/// use hookward_actix::inbox::{Inbox, InboxAdmin};
/// use hookward_actix::testing::{MemoryInboxStore, Sender, test_request};
/// use hookward_actix::{Provider, Receiver, store_in};
///
/// # actix_web::rt::System::new().block_on(async {
/// let (sender, store) = (Sender::random(Provider::github()), MemoryInboxStore::new());
/// let receiver = Receiver::builder(Provider::github()).secret(sender.secret()).build()?;
/// let route = store_in(receiver, Inbox::new(store.clone(), "github"));
/// let app = test::init_service(App::new().route("/", route)).await;
///
/// assert_eq!(test_request(&sender.request("{}").sign(), "/").send_request(&app).await.status(), 200);
/// assert_eq!(store.stats(None).await?.pending, 1);
/// # Ok::<(), hookward::BoxError>(()) }).unwrap();
/// ```
///
/// # Panics
/// If `inbox`, or a clone of it, is already mounted for another provider: their ids could collide.
#[track_caller]
pub fn store_in<S: InboxStore>(receiver: Receiver, inbox: Inbox<S>) -> Route {
    hookward::adapter::bind_inbox(&receiver, &inbox);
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
