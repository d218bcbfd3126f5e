//! The dashboard in axum.

use std::sync::Arc;

use axum::{
    body::Body,
    extract::Request,
    http::request::Parts,
    response::IntoResponse,
    routing::{MethodRouter, any},
};
use hookward::inbox::InboxAdmin;

use crate::{Access, site::Site};

/// Builds the dashboard for `store`. `guard` is called with each request's head, and sees the
/// extensions that your middleware added. If it returns an error, that is the response, so it can
/// redirect to your sign-in page.
///
/// ```
/// use axum::http::{Request, StatusCode, request::Parts};
/// use axum::{Router, body::Body};
/// use hookward_dashboard::{Access, axum::dashboard};
/// use tower_service::Service;
/// # #[derive(Clone)] struct User { is_admin: bool }
///
/// async fn admins_only(request: Parts) -> Result<Access, StatusCode> {
///     match request.extensions.get::<User>() {
///         Some(user) if user.is_admin => Ok(Access::ReadWrite),
///         _ => Err(StatusCode::FORBIDDEN),
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), hookward::BoxError> {
/// # let store = hookward::testing::MemoryInboxStore::new();
/// let mut app = Router::new().nest_service("/admin/webhooks", dashboard(store, admins_only));
///
/// for (is_admin, status) in [(true, 200), (false, 403)] {
///     let request = Request::get("/admin/webhooks").extension(User { is_admin });
///     assert_eq!(app.call(request.body(Body::empty())?).await?.status(), status);
/// }
/// # Ok(()) }
/// ```
pub fn dashboard<F, E, S>(
    store: impl InboxAdmin + 'static,
    guard: impl Fn(Parts) -> F + Send + Sync + 'static,
) -> MethodRouter<S>
where
    F: Future<Output = Result<Access, E>> + Send + 'static,
    E: IntoResponse,
    S: Clone + Send + Sync + 'static,
{
    let (site, guard) = (Arc::new(Site::new(store)), Arc::new(guard));
    any(move |request: Request| async move {
        let (head, _) = request.into_parts();
        let access = match guard(head.clone()).await {
            Ok(access) => access,
            Err(refusal) => return refusal.into_response(),
        };
        let header = |name: &str| head.headers.get(name)?.to_str().ok();
        let request = crate::site::Request {
            method: head.method.as_str(),
            query: head.uri.query().unwrap_or_default(),
            host: header("host").or(head.uri.authority().map(|authority| authority.as_str())),
            origin: header("origin"),
            fetch_site: header("sec-fetch-site"),
        };
        site.respond(request, access).await.map(Body::from)
    })
}
