//! The `hookward` command against the templates.

use std::process::Command;

use hookward::testing::doquill;
use hookward_tests::{
    eventually,
    programs::{DAVI_SECRET, DOQUILL_SECRET, Template, binary, doquill_sender},
    servers::{Postgres, Redis, run},
};
use serde_json::Value;

use crate::{ALL, DOQUILL, handled};

#[tokio::test]
#[ignore = "needs PostgreSQL and Redis; tests/run runs it"]
async fn every_template_passes_check() {
    let (postgres, redis) = (Postgres::start(), Redis::start().await);
    for name in ALL {
        let database =
            if name == "postgres-inbox" { postgres.url() } else { "sqlite://test.db".into() };
        let template =
            Template::start(name, &[("DATABASE_URL", &database), ("REDIS_URL", &redis.url())])
                .await;
        for (provider, secret) in [("doquill", DOQUILL_SECRET), ("davi", DAVI_SECRET)] {
            let url = format!("http://{}/webhooks/{provider}", template.address);
            let mut check = Command::new(binary("hookward"));
            let report = run(check.env("HOOKWARD_SECRET", secret).args([
                "check",
                "--json",
                "--provider",
                provider,
                &url,
            ]));
            assert_eq!(
                serde_json::from_str::<Value>(&report).unwrap()["passed"],
                true,
                "{name}: {report}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL; tests/run runs it"]
async fn an_operator_works_a_postgres_inbox() {
    let postgres = Postgres::start();
    let inbox = |arguments: &str| {
        let mut command = Command::new(binary("hookward"));
        let output = command
            .env("DATABASE_URL", postgres.url())
            .args(["inbox", "--json"])
            .args(arguments.split(' '))
            .output()
            .unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    };
    let count = |state: &str| {
        serde_json::from_str::<Value>(&inbox("stats").unwrap()).unwrap()[state].clone()
    };
    assert_eq!(inbox("stats"), None);
    inbox("migrate").unwrap();

    let template = [Template::start("postgres-inbox", &[("DATABASE_URL", &postgres.url())]).await];
    template[0]
        .client()
        .status(DOQUILL, &doquill_sender().request(doquill::ping()).id("evt_1").sign())
        .await;
    for runs in [1, 2] {
        assert_eq!(handled(&template, runs).await.len(), runs);
        eventually("it is done", async || count("done") == 1).await;
        assert!(
            inbox("list --state done").unwrap().contains("evt_1")
                && inbox("show 1").unwrap().contains("webhook.ping")
        );
        inbox(if runs == 1 { "retry 1" } else { "delete 1 --yes" }).unwrap();
    }
    assert_eq!((count("done"), inbox("show 1")), (0.into(), None));
}
