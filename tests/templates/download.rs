use std::fs;

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use hookward::{
    inbox::{Filter, InboxAdmin},
    testing::doquill,
};
use hookward_sqlx::SqliteStore;
use hookward_tests::{
    eventually,
    programs::{Template, doquill_sender},
};
use serde_json::json;

use crate::DOQUILL;

async fn content(Path(file): Path<String>, headers: HeaderMap) -> Result<&'static str, StatusCode> {
    match &*file {
        _ if headers["authorization"] != "Bearer test" => Err(StatusCode::UNAUTHORIZED),
        "gone" => Err(StatusCode::NOT_FOUND),
        "short" => Ok("1234"),
        "long" => Ok("123456"),
        _ => Ok("12345"),
    }
}

#[tokio::test]
async fn a_file_is_saved_whole_inside_the_folder_or_not_at_all() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/files/{file}/content", get(content)))
            .into_future(),
    );
    let template = Template::start(
        "sqlite-inbox",
        &[("DOQUILL_API_URL", &api), ("DOQUILL_AUTHORIZATION", "Bearer test\n")],
    )
    .await;

    let long_name = "é".repeat(300);
    let files = [
        ("a", "one.pdf"),
        ("b", "../../out.pdf"),
        ("c", "/tmp/x\0\n"),
        ("../d", ".."),
        ("e", &long_name),
        ("gone", "x"),
        ("short", "x"),
        ("long", "x"),
    ];
    for (file_id, filename) in files {
        let data = json!({
            "job_id": "j", "file_id": file_id, "template_id": "t", "template_version": 1,
            "filename": filename, "content_type": "application/pdf", "size": 5
        });
        let signed = doquill_sender()
            .request(doquill::envelope("render.succeeded", &data.to_string()))
            .id(file_id)
            .sign();
        assert_eq!(template.client().status(DOQUILL, &signed).await, 200);
    }
    let store = SqliteStore::open(template.folder.path().join("webhooks.db")).await.unwrap();
    let failed = async || {
        store
            .list(&Filter::default())
            .await
            .unwrap()
            .iter()
            .filter(|entry| entry.last_error.is_some())
            .count()
    };
    let rows = async || {
        sqlx::query_scalar::<_, String>("SELECT event_id FROM renders ORDER BY 1")
            .fetch_all(store.pool())
            .await
            .unwrap()
    };
    eventually("each is tried", async || failed().await + rows().await.len() == files.len()).await;
    let mut template = template;
    template.terminate().await;

    assert_eq!(rows().await, ["../d", "a", "b", "c", "e"]);
    let folder = template.folder.path().join("downloads");
    let saved: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    assert_eq!(saved, ["12345"; 5]);
    assert!(folder.join("a_one.pdf").exists());
}
