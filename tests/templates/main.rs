//! The templates, as processes.

mod cli;
mod crashes;
mod download;
mod github;
mod multi_tenant;
mod overload;
mod proxy;
mod rediss;
mod replicas;
mod slow_peers;

use std::process::Command;

use hookward::testing::doquill;
use hookward_tests::{
    client::Client,
    eventually, free_address,
    programs::{DOQUILL_SECRET, Template, binary, davi_sender, doquill_sender},
    servers::{Postgres, Redis, run},
};

const DOQUILL: &str = "/webhooks/doquill";
const DAVI: &str = "/webhooks/davi";
const ALL: [&str; 5] =
    ["axum-receiver", "actix-receiver", "sqlite-inbox", "postgres-inbox", "redis-replicas"];

/// Waits until the replicas have printed `count` lines in all, and returns the lines sorted.
async fn handled(replicas: &[Template], count: usize) -> Vec<String> {
    let lines = || replicas.iter().map(|replica| replica.output("stdout")).collect::<String>();
    eventually("all are handled", async || lines().lines().count() >= count).await;
    let mut lines: Vec<_> = lines().lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

async fn handle_each_event_once(replicas: &mut [Template]) {
    let (doquill, davi) = (doquill_sender(), davi_sender());
    let requests = [
        (DOQUILL, doquill.request(doquill::render_succeeded()).id("1").sign()),
        (DOQUILL, doquill.request(doquill::render_failed()).id("2").sign()),
        (DOQUILL, doquill.request(doquill::ping()).id("3").sign()),
        (DOQUILL, doquill.request(doquill::envelope("new\nhandled 9 x", "1")).id("4").sign()),
        (DAVI, davi.request("[1]").id("1").sign()),
    ];
    for (path, signed) in &requests {
        assert_eq!(replicas[0].client().status(path, &signed.clone().tampered()).await, 401);
        for replica in replicas.iter().cycle().take(3) {
            assert_eq!(replica.client().status(path, signed).await, 200);
        }
    }
    let expected = [
        "1 davi",
        "1 render.succeeded",
        "2 render.failed",
        "3 webhook.ping",
        r"4 new\nhandled 9 x",
    ];
    handled(replicas, expected.len()).await;
    for replica in replicas.iter_mut() {
        assert!(replica.terminate().await.success());
    }
    assert_eq!(handled(replicas, 0).await, expected.map(|line| format!("handled {line}")));
}

#[tokio::test]
async fn the_templates_that_need_no_server_handle_each_event_once() {
    for name in &ALL[..3] {
        handle_each_event_once(&mut [Template::start(name, &[]).await]).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis; tests/run runs it"]
async fn replicas_handle_each_event_once_between_them() {
    let (postgres, redis) = (Postgres::start(), Redis::start().await);
    for (name, variable, url) in
        [(ALL[3], "DATABASE_URL", postgres.url()), (ALL[4], "REDIS_URL", redis.url())]
    {
        let variables = [(variable, &*url)];
        let replicas =
            tokio::join!(Template::start(name, &variables), Template::start(name, &variables));
        handle_each_event_once(&mut <[_; 2]>::from(replicas)).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL, Redis and Python's standardwebhooks; tests/run runs it"]
async fn what_the_official_library_signs_reaches_each_templates_handler_once() {
    let (postgres, redis) = (Postgres::start(), Redis::start().await);
    let python = std::env::var("HOOKWARD_PYTHON").unwrap_or("python3".into());
    for name in ALL {
        let database =
            if name == "postgres-inbox" { postgres.url() } else { "sqlite://test.db".into() };
        let template =
            Template::start(name, &[("DATABASE_URL", &database), ("REDIS_URL", &redis.url())])
                .await;
        let url = format!("http://{}{DOQUILL}", template.address);
        let mut send = Command::new(&python);
        send.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/templates/send.py"))
            .args([&url, DOQUILL_SECRET]);
        assert_eq!(run(&mut send), "200\n200\n", "{name}");
        assert_eq!(
            handled(&[template], 1).await,
            ["handled evt_official render.succeeded"],
            "{name}"
        );
    }
}

#[tokio::test]
#[ignore = "needs Redis; tests/run runs it"]
async fn a_missing_or_blank_secret_stops_the_start_and_is_named() {
    let redis = Redis::start().await;
    for name in ALL {
        for (variables, message) in [
            (vec![], "DOQUILL_WEBHOOK_SECRET is not set"),
            (
                vec![("DOQUILL_WEBHOOK_SECRET", DOQUILL_SECRET), ("DAVI_WEBHOOK_SECRET", " ")],
                "DAVI_WEBHOOK_SECRET is empty",
            ),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let output = Command::new(binary(name))
                .env_clear()
                .envs(variables)
                .env("REDIS_URL", redis.url())
                .current_dir(folder.path())
                .output()
                .unwrap();
            let stderr = String::from_utf8_lossy(&output.stderr);
            assert!(!output.status.success() && stderr.contains(message), "{name}: {stderr}");
        }
    }
}

#[tokio::test]
async fn the_sqlite_template_serves_metrics_with_no_label_from_a_request() {
    let metrics = free_address();
    let template = Template::start("sqlite-inbox", &[("METRICS_ADDR", &metrics.to_string())]).await;
    let scrape = async || {
        let request = axum::http::Request::get("/metrics").body(Default::default()).unwrap();
        String::from_utf8(Client::new(metrics).send(request).await.unwrap().body.into()).unwrap()
    };
    // The alert on a silent endpoint needs this series before any delivery has arrived.
    assert!(scrape().await.contains("hookward_last_delivery_timestamp_seconds{"));

    let signed =
        doquill_sender().request(doquill::envelope("from-request", "1")).id("from-request").sign();
    template.client().status(DOQUILL, &signed.clone().tampered()).await;
    template.client().status(DOQUILL, &signed).await;
    for line in [
        r#"hookward_deliveries_total{provider="doquill",outcome="stored"} 1"#,
        r#"hookward_deliveries_total{provider="doquill",outcome="bad_signature"} 1"#,
        r#"hookward_secret_matches_total{provider="doquill",secret="DOQUILL_WEBHOOK_SECRET"} 1"#,
        r#"hookward_inbox_attempts_total{endpoint="doquill",outcome="done"} 1"#,
        r#"hookward_inbox_handler_seconds_count{endpoint="doquill"} 1"#,
        r#"hookward_inbox_deliveries{endpoint="doquill",state="dead"} 0"#,
        r#"hookward_inbox_oldest_pending_seconds{endpoint="doquill"} 0"#,
    ] {
        eventually(line, async || scrape().await.contains(line)).await;
    }
    assert!(!scrape().await.contains("from-request"));
}

#[test]
fn the_demo_shows_four_outcomes() {
    let output = run(&mut Command::new(binary("demo")));
    let outcomes: Vec<_> = output
        .lines()
        .skip(2)
        .map(|line| (line.contains("200"), line.contains("handled")))
        .collect();
    assert_eq!(outcomes, [(true, true), (true, true), (true, false), (false, false)], "{output}");
}
