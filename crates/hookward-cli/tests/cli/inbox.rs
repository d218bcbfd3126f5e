use hookward::{Provider, inbox::Inbox, testing::Sender};
use hookward_sqlx::SqliteStore;
use serde_json::{Value, json};
use sqlx::{ConnectOptions, Connection, sqlite::SqliteConnectOptions};

use crate::support::{HOSTILE, Shell, assert_harmless};

/// Deliveries 1 to 4 are pending, running, done and dead. The next `more_dead` are at `other`.
async fn filled(more_dead: usize) -> Shell {
    let shell = Shell::without_secret().env("DATABASE_URL", "sqlite://inbox.db");
    shell.run("inbox migrate").exits(0).says("up to date");
    let store = SqliteStore::open(shell.folder.path().join("inbox.db")).await.unwrap();
    let sender = Sender::random(Provider::doquill());
    let (renders, other) =
        (Inbox::new(store.clone(), "renders"), Inbox::new(store.clone(), "other"));
    let typed = br#"{"type":"render.failed"}"#;
    for (id, body) in
        [("a", &typed[..]), ("b", b"{}"), ("c", b"\xff"), (HOSTILE, HOSTILE.as_bytes())]
    {
        sender.request(body.to_vec()).id(id).deliver(&renders, None).await;
    }
    for _ in 0..more_dead {
        sender.request("{}").deliver(&other, None).await;
    }
    let spread = "UPDATE hookward_inbox SET attempts = 3, last_error = $1,
        token = CASE number WHEN 2 THEN 7 END,
        state = CASE number WHEN 2 THEN 'running' WHEN 3 THEN 'done' ELSE 'dead' END WHERE number > 1";
    sqlx::query(spread).bind(HOSTILE).execute(store.pool()).await.unwrap();
    store.close().await;
    shell
}

fn numbers(shell: &Shell, line: &str) -> Vec<Value> {
    let list = shell.run(&format!("inbox --json {line}")).exits(0).json();
    list.as_array().unwrap().iter().map(|entry| entry["number"].clone()).collect()
}

#[tokio::test]
async fn counts_lists_and_shows() {
    let shell = filled(2).await;
    let stats = shell.run("inbox stats --json --database inbox.db").exits(0).json();
    assert_eq!(
        ["pending", "running", "done", "dead"].map(|state| stats[state].clone()),
        [1, 1, 1, 3]
    );
    assert_eq!(shell.run("inbox stats --endpoint other --json").json()["dead"], 2);

    assert_eq!(numbers(&shell, "list"), [6, 5, 4, 3, 2, 1]);
    assert_eq!(numbers(&shell, "list --state DEAD --endpoint renders"), [4]);
    assert_eq!(numbers(&shell, "list --id b"), [2]);
    assert_eq!(numbers(&shell, "list --limit 2 --before 4"), [3, 2]);
    shell.run("inbox list --limit 2").says("--before 5");
    shell.run("inbox list --id none").exits(0).says("no deliveries");

    shell.run("inbox show 1").exits(0).says("render.failed");
    assert_eq!(shell.run("inbox show 4 --json").json()["body"], HOSTILE);
    assert_eq!(shell.run("inbox show 3 --json").json()["body_base64"], "/w==");
    shell.run("inbox show 99").complains(1, "no delivery 99");
}

#[tokio::test]
async fn stored_text_cannot_reach_the_terminal() {
    let shell = filled(0).await;
    for line in
        ["inbox list", "inbox list --json", "inbox show 4", "inbox errors", "inbox show 4 --json"]
    {
        assert_harmless(&shell.run(line).exits(0).out);
    }
}

#[tokio::test]
async fn retries_one_or_every_page_of_the_dead() {
    let shell = filled(102).await;
    shell.run("inbox retry 2").complains(1, "is running");
    shell.run("inbox retry 999").complains(1, "no delivery");
    shell.run("inbox retry 5").exits(0);
    let retried = shell.run("inbox retry --all-dead --endpoint other --json").exits(0).json();
    assert_eq!(retried, json!({ "retried": 101 }));
    assert_eq!(numbers(&shell, "list --state dead"), [4]);
    assert_eq!(shell.run("inbox show 5 --json").json()["attempts"], 0);
}

#[tokio::test]
async fn deletes_only_when_confirmed() {
    let shell = filled(0).await;
    shell.pipe("y\n", "inbox delete 4").complains(2, "--yes");
    shell.run("inbox delete 2 --yes").complains(1, "is running");
    assert_eq!(numbers(&shell, "list"), [4, 3, 2, 1]);
    shell.run("inbox delete 4 --yes").exits(0);
    shell.run("inbox migrate").exits(0);
    assert_eq!(numbers(&shell, "list"), [3, 2, 1]);
}

#[tokio::test]
async fn filters_as_people_type_them() {
    let shell = filled(2).await;
    assert_eq!(numbers(&shell, "list --type render.failed --provider doquill"), [1]);
    assert_eq!(numbers(&shell, "list --error 2j --endpoint other"), [6, 5]);
    for time in ["1h", "2d", "1w", "2020-01-01", "2020-01-01T10:00", "2020-01-01T10:00:00+02:00"] {
        assert_eq!(numbers(&shell, &format!("list --since {time}")).len(), 6, "{time}");
        assert_eq!(numbers(&shell, &format!("list --until {time}")).len(), 0, "{time}");
    }
    shell.run("inbox list --since yesterday").complains(2, "1h or 2d");
    let groups = shell.run("inbox errors --json").exits(0).json();
    assert_eq!([&groups[0]["count"], &groups[0]["newest"], &groups[1]["count"]], [2, 6, 1]);
}

#[tokio::test]
async fn a_change_by_filter_shows_its_count_and_needs_a_yes() {
    let shell = filled(30).await;
    for action in ["retry", "erase", "delete"] {
        shell.run(&format!("inbox {action} --yes")).complains(2, "a filter such as");
        shell.run(&format!("inbox {action} --yes --tenant=")).complains(2, "--tenant");
        shell
            .run(&format!("inbox {action} 4 --yes --endpoint other"))
            .complains(2, "cannot be used");
        shell
            .run(&format!("inbox {action} --endpoint other"))
            .complains(2, "30 deliveries (30 dead)");
    }
    assert_eq!(numbers(&shell, "list --state dead").len(), 31);
    shell.run("inbox retry --since 1h --yes").exits(0).says("retried 31 of 31");
    assert_eq!(numbers(&shell, "list --state done"), [3], "only the dead are retried unasked");
    shell.run("inbox delete --endpoint other --yes").exits(0).says("deleted 30 of 30");
}

#[tokio::test]
async fn erasing_says_what_it_drops_and_what_it_left() {
    let shell = filled(0).await;
    shell.run("inbox erase --endpoint renders").complains(2, "2 will never be handled");
    shell.run("inbox erase --endpoint renders --yes").complains(1, "erased 3 of 4; 1 were running");
    let erased = shell.run("inbox show 4 --json").json();
    assert_eq!(
        ["erased", "body", "last_error", "id"].map(|field| erased[field].clone()),
        [json!(true), json!(""), json!(null), json!(HOSTILE)]
    );
    shell.run("inbox retry 4").complains(1, "was erased");
}

#[tokio::test]
async fn pauses_and_resumes() {
    let shell = filled(0).await;
    shell.run("inbox pause").complains(2, "--endpoint");
    shell.run("inbox pause --tenant=").complains(2, "needs the name");
    assert_eq!(shell.run("inbox pause --endpoint renders").exits(0).err, "");
    assert!(shell.run("inbox pause --tenant nobody").exits(0).err.contains("check the name"));
    shell.run("inbox stats").says("endpoint renders is paused").says("tenant nobody is paused");
    shell.run("inbox resume --tenant nobody").exits(0);
    shell.run("inbox resume --tenant nobody").complains(1, "no pause");
    let paused = &shell.run("inbox stats --json").json()["paused"];
    assert_eq!(paused, &json!([{ "endpoint": "renders", "tenant": null }]));
}

#[tokio::test]
async fn leaves_alone_what_is_not_an_inbox() {
    let shell = Shell::without_secret();
    shell.write("notes.txt", "These notes are not a database.");
    let path = shell.folder.path().join("other.db");
    let options = SqliteConnectOptions::new().filename(&path).create_if_missing(true);
    let mut other = options.pragma("journal_mode", "WAL").connect().await.unwrap();
    sqlx::query("CREATE TABLE users (name TEXT)").execute(&mut other).await.unwrap();
    other.close().await.unwrap();
    let before = std::fs::read(&path).unwrap();

    for action in ["stats", "list", "show 1", "retry 1", "delete 1 --yes"] {
        let run = |database| shell.run(&format!("inbox {action} --database {database}"));
        run("other.db").complains(2, "not a Hookward inbox");
        run("notes.txt").complains(2, "not a database");
        run("missing.db").complains(2, "no SQLite file");
        run("sqlite://missing.db?mode=rwc").complains(2, "no SQLite file");
        assert_eq!(shell.files(), ["notes.txt", "other.db"]);
    }
    assert_eq!(std::fs::read(&path).unwrap(), before);
}
