//! The dashboard in actix-web.

use std::sync::Arc;

use actix_web::{Error, HttpRequest, HttpResponse, Route, http::StatusCode, web};
use hookward::inbox::InboxAdmin;

use crate::{Access, site::Site};

/// Builds the dashboard for `store`. `guard` is called for each request, and sees the extensions
/// that your middleware added. If it returns an error, that is the response.
///
/// Call this once, outside the closure that builds each thread's `App`, so that every thread can
/// report the progress of a bulk action.
///
/// ```
/// use actix_web::{App, Error, HttpMessage, HttpRequest, error::ErrorForbidden, test};
/// use hookward_dashboard::{Access, actix::dashboard};
/// # struct User { is_admin: bool }
///
/// async fn admins_only(request: HttpRequest) -> Result<Access, Error> {
///     match request.extensions().get::<User>() {
///         Some(user) if user.is_admin => Ok(Access::ReadWrite),
///         _ => Err(ErrorForbidden("for admins only")),
///     }
/// }
///
/// # actix_web::rt::System::new().block_on(async {
/// # let store = hookward::testing::MemoryInboxStore::new();
/// let dashboard = dashboard(store, admins_only);
/// let app = test::init_service(App::new().route("/admin/webhooks", dashboard.route())).await;
///
/// let anonymous = test::TestRequest::with_uri("/admin/webhooks").to_request();
/// assert_eq!(test::call_service(&app, anonymous).await.status(), 403);
/// # });
/// ```
pub fn dashboard<G, F>(store: impl InboxAdmin + 'static, guard: G) -> Dashboard<G>
where
    G: Fn(HttpRequest) -> F + Clone + 'static,
    F: Future<Output = Result<Access, Error>> + 'static,
{
    Dashboard { site: Arc::new(Site::new(store)), guard }
}

/// A dashboard that can be mounted in each thread's `App`. See [`dashboard`].
#[derive(Clone)]
pub struct Dashboard<G> {
    site: Arc<Site>,
    guard: G,
}

impl<G, F> Dashboard<G>
where
    G: Fn(HttpRequest) -> F + Clone + 'static,
    F: Future<Output = Result<Access, Error>> + 'static,
{
    /// The route to mount.
    pub fn route(&self) -> Route {
        let Self { site, guard } = self.clone();
        web::to(move |request: HttpRequest| {
            let (site, access) = (site.clone(), guard(request.clone()));
            async move { Ok::<_, Error>(respond(&site, &request, access.await?).await) }
        })
    }
}

impl<G> std::fmt::Debug for Dashboard<G> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dashboard").finish_non_exhaustive()
    }
}

async fn respond(site: &Site, head: &HttpRequest, access: Access) -> HttpResponse {
    let header = |name: &str| head.headers().get(name)?.to_str().ok();
    let request = crate::site::Request {
        method: head.method().as_str(),
        query: head.query_string(),
        host: header("host").or(head.uri().authority().map(|authority| authority.as_str())),
        origin: header("origin"),
        fetch_site: header("sec-fetch-site"),
    };
    // actix-web uses an older version of the `http` crate, so the parts are converted one by one.
    let (reply, body) = site.respond(request, access).await.into_parts();
    let status = StatusCode::from_u16(reply.status.as_u16());
    let mut response = HttpResponse::build(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
    for (name, value) in &reply.headers {
        response.insert_header((name.as_str(), value.as_bytes()));
    }
    response.body(body)
}
