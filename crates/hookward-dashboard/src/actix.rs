//! The dashboard in actix-web.

use std::sync::Arc;

use actix_web::{Error, HttpRequest, HttpResponse, Route, http::StatusCode, web};
use hookward::inbox::InboxAdmin;

use crate::{Access, site::Site};

/// Makes the dashboard of `store`. `guard` gets each request, with the extensions that your
/// middleware added, and its error is sent as it is.
///
/// Call this once, outside the closure that builds each thread's `App`, so that all threads know of
/// the changes that are under way.
///
/// ```no_run
/// use actix_web::{App, Error, HttpMessage, HttpRequest, HttpServer, error::ErrorForbidden};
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
/// # fn server(store: impl hookward::inbox::InboxAdmin + 'static) {
/// let dashboard = dashboard(store, admins_only);
/// let server = HttpServer::new(move || App::new().route("/admin/webhooks", dashboard.route()));
/// # }
/// ```
pub fn dashboard<G, F>(store: impl InboxAdmin + 'static, guard: G) -> Dashboard<G>
where
    G: Fn(HttpRequest) -> F + Clone + 'static,
    F: Future<Output = Result<Access, Error>> + 'static,
{
    Dashboard { site: Arc::new(Site::new(store)), guard }
}

/// What [`dashboard`] makes.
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
    // actix-web is on an older `http`.
    let (reply, body) = site.respond(request, access).await.into_parts();
    let status = StatusCode::from_u16(reply.status.as_u16());
    let mut response = HttpResponse::build(status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR));
    for (name, value) in &reply.headers {
        response.insert_header((name.as_str(), value.as_bytes()));
    }
    response.body(body)
}
