//! What an operator relies on: the dashboard, over sockets and in a browser, and the worker's signals.

mod browser;
mod chromium;
mod dashboard;
mod signals;

use std::net::SocketAddr;

use axum::{
    Router,
    http::{StatusCode, request::Parts},
};
use hookward::{
    Delivery, Provider,
    inbox::{Filter, HandlerError, Inbox, InboxAdmin, InboxStore, State, Worker},
    testing::{Sender, drain},
};
use hookward_dashboard::Access;
use hookward_sqlx::SqliteStore;
use serde_json::json;
use tempfile::TempDir;

const MARKUP: &str =
    "</pre></a>\"'><img src=x class=injected><script>document.title='ran'</script>";

/// Deliveries 1 to 3 died of one error and 4 of another, 5 is done, and 6 has markup in every field.
async fn filled() -> (SqliteStore, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("inbox.db")).await.unwrap();
    let errors =
        ["no rate\nfor ISK", "no rate\nfor ISK", "no rate\nfor ISK", "no rate\nfor ISK or NOK", ""];
    for (index, error) in errors.into_iter().enumerate() {
        let tenant = if index == 0 { "south" } else { "north" };
        let body = json!({ "type": "invoice.paid", "error": error }).to_string();
        add(&store, "billing", tenant, &format!("evt_{}", index + 1), body).await;
    }
    add(&store, MARKUP, MARKUP, MARKUP, json!({ "type": MARKUP, "error": MARKUP }).to_string())
        .await;
    for endpoint in ["billing", MARKUP] {
        drain(Worker::new(Inbox::new(store.clone(), endpoint), fail_as_told).max_attempts(2)).await;
    }
    (store, folder)
}

async fn add(store: &impl InboxStore, endpoint: &str, tenant: &str, id: &str, body: String) {
    let (sender, inbox) =
        (Sender::random(Provider::standard()), Inbox::new(store.clone(), endpoint));
    sender.request(body).id(id).deliver(&inbox, Some(tenant)).await;
}

async fn fail_as_told(delivery: Delivery) -> Result<(), HandlerError> {
    delivery
        .field::<String>("error")?
        .filter(|error| !error.is_empty())
        .map_or(Ok(()), |error| Err(error.into()))
}

async fn numbers(store: &SqliteStore, state: State) -> Vec<i64> {
    let entries = store.list(&Filter { state: Some(state), ..Filter::default() }).await.unwrap();
    entries.iter().rev().map(|entry| entry.number).collect()
}

/// A stand-in for an application's authentication. A browser sends no role.
fn access(role: Option<&[u8]>) -> Option<Access> {
    match role {
        None => Some(Access::ReadWrite),
        Some(b"viewer") => Some(Access::ReadOnly),
        Some(_) => None,
    }
}

const PATH: &str = "/admin/web/hooks";

async fn in_axum(store: SqliteStore) -> SocketAddr {
    let guard = async |request: Parts| {
        access(request.headers.get("role").map(|role| role.as_bytes()))
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    let app = Router::new().nest_service(PATH, hookward_dashboard::axum::dashboard(store, guard));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

async fn in_actix(store: SqliteStore) -> SocketAddr {
    use actix_web::{App, HttpRequest, HttpServer, error::ErrorUnauthorized};
    let guard = async |request: HttpRequest| {
        access(request.headers().get("role").map(|role| role.as_bytes()))
            .ok_or(ErrorUnauthorized(""))
    };
    let dashboard = hookward_dashboard::actix::dashboard(store, guard);
    let server = HttpServer::new(move || App::new().route(PATH, dashboard.route()));
    let server = server.workers(2).disable_signals().bind("127.0.0.1:0").unwrap();
    let address = server.addrs()[0];
    tokio::spawn(server.run());
    address
}
