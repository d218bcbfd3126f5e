//! Senders and servers that stall. The cases run concurrently, because each waits for up to 30 s.

use std::time::Duration;

use futures_util::future::join_all;
use hookward::{
    inbox::{Filter, InboxAdmin},
    testing::doquill,
};
use hookward_sqlx::SqliteStore;
use hookward_tests::{
    client::raw_head,
    eventually,
    programs::{Template, davi_sender, doquill_sender},
    servers::Postgres,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::sleep,
};

use crate::{DAVI, DOQUILL};

/// The longest that any sender waits.
const DAVI_TIMEOUT: Duration = Duration::from_secs(30);

#[tokio::test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn a_slow_head_is_waited_for_and_a_silent_download_is_not() {
    let postgres = Postgres::start();
    let database = postgres.url();
    let heads = ["axum-receiver", "actix-receiver", "postgres-inbox"]
        .map(|name| a_head_may_pause_for_as_long_as_its_sender_waits(name, &database));
    let downloads = ["", "HTTP/1.1 200 OK\r\ncontent-length: 999\r\n\r\n1"]
        .map(a_download_fails_when_silent_after);
    tokio::join!(join_all(heads), join_all(downloads));
}

async fn a_head_may_pause_for_as_long_as_its_sender_waits(name: &str, database: &str) {
    let template = Template::start(name, &[("DATABASE_URL", database)]).await;
    let request = raw_head(DAVI, &davi_sender().request("[1]").sign(), 3) + "[1]";
    let (start, rest) = request.as_bytes().split_at(40);
    let (mut stream, mut status) = (TcpStream::connect(template.address).await.unwrap(), [0; 12]);
    stream.write_all(start).await.unwrap();
    sleep(DAVI_TIMEOUT).await;
    stream.write_all(rest).await.unwrap();
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 200", "{name}");
}

async fn a_download_fails_when_silent_after(reply: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = format!("http://{}/", listener.local_addr().unwrap());
    let variables = [("DOQUILL_API_URL", &*api), ("DOQUILL_AUTHORIZATION", "Bearer test")];
    let template = Template::start("sqlite-inbox", &variables).await;
    let signed = doquill_sender().request(doquill::render_succeeded()).sign();
    assert_eq!(template.client().status(DOQUILL, &signed).await, 200);

    let (mut download, _) = listener.accept().await.unwrap();
    assert!(download.read(&mut [0; 4096]).await.unwrap() > 0);
    download.write_all(reply.as_bytes()).await.unwrap();
    sleep(Duration::from_secs(15)).await;
    let store = SqliteStore::open(template.folder.path().join("webhooks.db")).await.unwrap();
    let error = async || store.list(&Filter::default()).await.unwrap().remove(0).last_error;
    assert_eq!(error().await, None, "it failed for another reason");
    // `eventually` gives up long before the handler's timeout, so only the read timeout can pass this.
    eventually("the attempt fails", async || error().await.is_some()).await;
}
