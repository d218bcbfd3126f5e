//! How soon an idle worker starts, and what a backlog of large bodies costs in memory.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use axum::{Router, routing::post_service};
use hookward::{
    Delivery,
    inbox::{Inbox, InboxStore, State, Worker},
};
use hookward_axum::store_in;
use hookward_bench::{
    inputs::{render_succeeded, render_with, sender, signed},
    load::send_good,
    micros,
    payloads::Source,
    peak_megabytes, percentile, release_binaries,
    servers::run as run_command,
    table,
};

use crate::{
    database::{Database, postgres_in_service},
    server::Server,
    with_store,
};

pub async fn run() {
    let templates = release_binaries(["sqlite-inbox", "postgres-inbox"]);
    let postgres = postgres_in_service().await;
    let servers = [None, Some(&postgres)];
    // While the kernel writes out other work, any sync on this disk can stall for 200 ms.
    run_command(&mut Command::new("sync"));
    table(
        "From sending to the handler of an idle worker that shares only the database",
        "Store | Median | Longest of 100",
    );
    for server in servers {
        let database = Database::new(server).await;
        println!(
            "| {} | {} |",
            database.name(),
            with_store!(database, |store| pick_up(store).await)
        );
    }

    table("A template drains 24 bodies of 25 MB", "Store | Peak resident MB");
    for (server, template) in servers.into_iter().zip(templates) {
        let database = Database::new(server).await;
        let peak = with_store!(database, |store| {
            let (inbox, body) = (
                Inbox::new(store.clone(), "doquill"),
                render_with(&format!(r#","extra":"{}""#, "a".repeat(25_000_000))),
            );
            for _ in 0..24 {
                sender()
                    .request(body.clone())
                    .header("webhook-id", &fastrand::u64(..).to_string())
                    .deliver(&inbox, None)
                    .await;
            }
            let template =
                Server::start(Command::new(template).env("DATABASE_URL", &database.url)).await;
            while store.admin().count(None, State::Done).await.unwrap() < 24 {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            peak_megabytes(template.0.0.id())
        });
        println!("| {} | {peak:.0} |", database.name());
    }
}

async fn pick_up(store: impl InboxStore) -> String {
    let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
    let handler =
        move |_: Delivery| std::future::ready(started.send(Instant::now()).map_err(Into::into));
    let worker = Worker::new(Inbox::new(store.clone(), "idle"), handler);
    let worker = tokio::spawn(worker.run_until(std::future::pending()));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = Router::new()
        .route("/", post_service(store_in(Source::Doquill.receiver(), Inbox::new(store, "idle"))));
    tokio::spawn(hookward_axum::serve(listener, app, std::future::pending()));
    let mut waits = Vec::new();
    for request in signed(&render_succeeded(), 100) {
        tokio::time::sleep(Duration::from_millis(fastrand::u64(30..60))).await;
        let sent = Instant::now();
        send_good(address, "/", 1, &[request]).await;
        waits.push(micros(starts.recv().await.unwrap() - sent) / 1e3);
    }
    worker.abort();
    format!("{:.1} ms | {:.1} ms", percentile(&mut waits, 0.5), percentile(&mut waits, 1.0))
}
