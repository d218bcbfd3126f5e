//! Against a loopback server that follows GitHub's published description of these operations.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{HOSTILE, Shell, assert_harmless, serve};

const TOKEN: &str = "token-for-these-tests";
const REPO: &str = "recover github --repo acme/shop --hook 7";

#[derive(Default)]
struct Github {
    hook_path: &'static str,
    /// Oldest first.
    attempts: Vec<Value>,
    /// The answers to the next requests, in place of the usual ones.
    scripted: VecDeque<Option<Response>>,
    is_receiver_down: bool,
    requests: Vec<(String, Instant)>,
    redelivered: Vec<String>,
}

impl Github {
    fn attempt(&mut self, guid: &str, status_code: u16, minutes_ago: i64) {
        let redelivery = self.attempts.iter().any(|attempt| attempt["guid"] == guid);
        self.attempts.push(json!({
            // Too large for a float to hold.
            "id": (1_i64 << 61) + self.attempts.len() as i64,
            "guid": guid,
            "delivered_at": format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes_ago)),
            "redelivery": redelivery, "duration": 0.1,
            "status": if status_code < 300 { "OK" } else { HOSTILE }, "status_code": status_code,
            "event": "push", "action": null, "installation_id": null, "repository_id": 1,
        }));
    }

    fn page(&self, query: &HashMap<String, String>) -> Response {
        let size = query.get("per_page").map_or(30, |size| size.parse().unwrap()).min(100);
        let end = query
            .get("cursor")
            .map_or(self.attempts.len(), |cursor| cursor["v1_".len()..].parse().unwrap());
        let start = end.saturating_sub(size);
        // GitHub's links name a repository by its id, and not as it was asked for.
        let link = |at, rel| {
            format!(
                "</repositories/1/hooks/7/deliveries?per_page={size}&cursor=v1_{at}>; rel=\"{rel}\""
            )
        };
        let mut links = vec![link(end + size, "prev")];
        links.extend((start > 0).then(|| link(start, "next")));
        let page = Vec::from_iter(self.attempts[start..end].iter().rev());
        ([("link", links.join(", "))], Json(page)).into_response()
    }
}

fn error(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), Json(json!({ "message": message }))).into_response()
}

async fn answer(
    State(github): State<Arc<Mutex<Github>>>,
    Query(query): Query<HashMap<String, String>>,
    request: Request,
) -> Response {
    let (mut github, headers) = (github.lock().unwrap(), request.headers());
    github.requests.push((request.method().to_string(), Instant::now()));
    if !headers.contains_key("user-agent") || headers["authorization"] != format!("Bearer {TOKEN}")
    {
        return error(401, "Bad credentials");
    }
    if let Some(scripted) = github.scripted.pop_front().flatten() {
        return scripted;
    }
    let rest = request.uri().path().strip_prefix(&format!("/hook{}/deliveries", github.hook_path));
    let is_asked_for = |attempt: &&Value| rest == Some(&format!("/{}/attempts", attempt["id"]));
    match (request.method().as_str(), rest, github.attempts.iter().find(is_asked_for)) {
        ("GET", Some(""), _) => github.page(&query),
        ("POST", _, Some(attempt)) => {
            let guid = attempt["guid"].as_str().unwrap().to_owned();
            let status_code = if github.is_receiver_down { 502 } else { 200 };
            github.attempt(&guid, status_code, 0);
            github.redelivered.push(guid);
            (StatusCode::ACCEPTED, Json(json!({}))).into_response()
        }
        _ => error(404, "Not Found"),
    }
}

/// Each attempt is an event, its status code, and how many minutes ago it was.
fn start(hook_path: &'static str, attempts: &[(&str, u16, i64)]) -> (Shell, Arc<Mutex<Github>>) {
    let mut github = Github { hook_path, ..Github::default() };
    attempts.iter().for_each(|&(guid, code, age)| github.attempt(guid, code, age));
    let github = Arc::new(Mutex::new(github));
    let url = serve(Router::new().fallback(answer).with_state(github.clone()));
    (
        Shell::without_secret()
            .env("GITHUB_API_URL", &url)
            .env("GITHUB_TOKEN", &format!("{TOKEN}\n")),
        github,
    )
}

#[test]
fn asks_once_for_each_event_that_never_arrived_on_any_page() {
    let mut attempts = vec![("too old", 502, 5000); 250];
    attempts.extend([
        ("timed out", 0, 90),
        ("made good", 500, 80),
        ("redirected", 301, 75),
        ("timed out", 503, 70),
    ]);
    attempts.extend([("fine", 200, 60); 200]);
    attempts.push(("made good", 202, 5));
    let (shell, github) = start("/repos/acme/shop/hooks/7", &attempts);

    let listed = shell.run(&format!("{REPO} --dry-run")).exits(0).says("missing    timed out");
    assert_harmless(&listed.out);
    assert_eq!((listed.out.lines().count(), github.lock().unwrap().requests.len()), (2, 3));

    shell.run(REPO).exits(0).says("requested");
    shell.run(REPO).exits(0).says("no event is missing");
    let github = github.lock().unwrap();
    assert_eq!(github.redelivered, ["timed out", "redirected"]);
    let posts = Vec::from_iter(github.requests.iter().filter(|(method, _)| method == "POST"));
    assert!(
        posts[1].1 - posts[0].1 >= Duration::from_secs(1),
        "GitHub asks for a second between them"
    );
}

#[test]
fn backs_off_while_the_receiver_is_still_down() {
    for (owner, path) in [("--org acme --hook 7", "/orgs/acme/hooks/7"), ("--app", "/app/hook")] {
        let (shell, github) = start(path, &[("lost", 502, 0)]);
        github.lock().unwrap().is_receiver_down = true;
        for (flag, result) in [("", "requested"), ("", "waiting"), (" --now", "requested")] {
            assert_eq!(
                shell.run(&format!("recover github --json {owner}{flag}")).exits(0).json()["result"],
                result
            );
        }
        assert_eq!(github.lock().unwrap().redelivered.len(), 2);
    }
}

#[test]
fn waits_for_a_short_rate_limit_and_stops_at_a_long_one() {
    let (shell, github) = start("/repos/acme/shop/hooks/7", &[("lost", 502, 9)]);
    let used_up = |seconds: i64, response: Response| {
        let reset = (Timestamp::now().as_second() + seconds).to_string();
        ([("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)], response).into_response()
    };
    let page = github.lock().unwrap().page(&HashMap::new());
    for limited in [
        used_up(3000, error(403, "API rate limit exceeded")),
        used_up(3000, page),
        error(403, "You have exceeded a secondary rate limit"),
        error(429, "Too Many Requests"),
    ] {
        github.lock().unwrap().scripted.push_back(Some(limited));
        shell.run(&format!("{REPO} --max-wait 30")).complains(1, "rate limit lasts");
        assert_eq!(std::mem::take(&mut github.lock().unwrap().requests).len(), 1);
    }

    let secondary = ([("retry-after", "1")], error(429, "Slow down")).into_response();
    github.lock().unwrap().scripted =
        [Some(used_up(1, error(403, "API rate limit exceeded"))), None, Some(secondary)].into();
    shell.run(REPO).exits(0).says("requested");
    let requests = &github.lock().unwrap().requests;
    assert!(
        [0, 2]
            .iter()
            .all(|&index| requests[index + 1].1 - requests[index].1 >= Duration::from_secs(1))
    );
}

#[test]
fn names_what_went_wrong_and_goes_on_past_one_refusal() {
    let (shell, github) =
        start("/repos/acme/shop/hooks/7", &[("first", 502, 9), ("second", 502, 8)]);
    shell.run("recover github --repo acme/shop --hook 8").complains(1, "check the hook's id");
    shell.run("recover github --repo acme/.. --hook 7").complains(2, "OWNER/NAME");
    shell.run("recover github --repo acme/shop").complains(2, "--hook");
    for (reply, complaint) in
        [(error(500, "Oops"), "500"), ("<html>".into_response(), "not a list")]
    {
        github.lock().unwrap().scripted.push_back(Some(reply));
        shell.run(REPO).complains(1, complaint);
    }
    github.lock().unwrap().scripted = [None, Some(error(422, "Validation Failed"))].into();
    shell.run(REPO).exits(1).says("refused    first").says("requested  second");

    let shell = shell.env("GITHUB_TOKEN", "expired-token");
    assert!(!shell.run(REPO).complains(1, "wrong or has expired").err.contains("expired-token"));
    shell.env("GITHUB_TOKEN", "").run(REPO).complains(2, "set GITHUB_TOKEN");
}
