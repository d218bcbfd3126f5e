//! `hookward check`: tests a running receiver, written in any language, and grades its responses.

mod probe;

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use http::StatusCode;
use probe::{Probe, Senders};
use serde::Serialize;
use serde_json::json;

use crate::{
    client::Client,
    input,
    output::{self, BAD, DIM, GOOD},
    provider::SelectedProvider,
    send::Target,
    url,
};

/// We wait this long past the deadline, so that a slow receiver is still graded on its answers.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    target: Target,
    /// How soon each answer must come [default: as long as the provider waits]
    #[arg(long, value_name = "SECONDS", value_parser = input::duration)]
    deadline: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Grade {
    Pass,
    Fail,
    NotApplicable,
    /// The request was refused as it should be, but so was a good delivery, so this proves nothing.
    Inconclusive,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    description: &'static str,
    result: Grade,
    detail: String,
}

impl Row {
    fn new(
        (name, description): (&'static str, &'static str),
        (result, detail): (Grade, String),
    ) -> Self {
        Self { name, description, result, detail }
    }
}

impl Check {
    pub(crate) fn run(self, json: bool) -> Result<bool> {
        let Self { target, deadline } = self;
        let provider = &target.provider.load()?;
        let rules = target.build_provider(provider)?;
        let deadline = deadline.unwrap_or(rules.deadline());
        let senders = Senders::new(provider, rules, target.secret.load()?)?;
        let notice = format!(
            "This sends real test events to {}, as {provider}. Its handlers will run.",
            url::server(&target.address)
        );
        if json {
            output::note(&notice);
        } else {
            output::print(&output::escape(&notice))?;
        }

        let client = Client::new(&target.address, deadline + GRACE);
        let rows = run_probes(provider, &senders, &client, deadline)?;
        let passed = rows.iter().all(|row| row.result != Grade::Fail);
        output::print(&if json {
            output::to_json(&json!({ "passed": passed, "checks": rows }))
        } else {
            report_card(&rows)
        })?;
        Ok(passed)
    }
}

fn run_probes(
    provider: &SelectedProvider,
    senders: &Senders,
    client: &Client,
    deadline: Duration,
) -> Result<Vec<Row>> {
    use Probe::*;
    let good = senders.good()?;
    let first = client.post(&good)?;
    let accepts_good = first.status.is_success();
    let mut rows = vec![Row::new(Good.label(), grade(provider, Good, first.status, accepts_good))];
    // `None` once a request has gone unanswered.
    let mut slowest = Some(first.time);

    for probe in [Rotated, Repeat, UnknownType, Forged, Tampered, Stale, Unsigned] {
        let outcome = match senders.request(probe, &good)?.map(|request| client.post(&request)) {
            Ok(Ok(answer)) => {
                slowest = slowest.map(|time| time.max(answer.time));
                grade(provider, probe, answer.status, accepts_good)
            }
            Ok(Err(no_answer)) => {
                slowest = None;
                (Grade::Fail, no_answer.to_string())
            }
            Err(reason) => (Grade::NotApplicable, format!("not applicable: {provider} {reason}")),
        };
        rows.push(Row::new(probe.label(), outcome));
    }

    let timing = match slowest {
        Some(time) => (
            if time <= deadline { Grade::Pass } else { Grade::Fail },
            format!("the slowest took {} ms, of {deadline:?} allowed", output::millis(time)),
        ),
        None => (Grade::Fail, "a request got no answer".to_owned()),
    };
    rows.push(Row::new(("in-time", "answers in time"), timing));
    Ok(rows)
}

fn grade(
    provider: &SelectedProvider,
    probe: Probe,
    status: StatusCode,
    accepts_good: bool,
) -> (Grade, String) {
    let needed = provider.description.success_status.filter(|needed| *needed != status.as_u16());
    if let (true, true, Some(needed)) = (probe.is_authentic(), status.is_success(), needed) {
        return (Grade::Fail, format!("{status}; this provider needs {needed}"));
    }
    let (grade, remark) = match (probe.is_authentic(), status.as_u16()) {
        (_, 300..=399) => (Grade::Fail, "; senders do not follow redirects"),
        (true, 200..=299) => (Grade::Pass, ""),
        (true, 400..=403) if !accepts_good => (Grade::Fail, "; check the secret and the provider"),
        (true, _) => (Grade::Fail, "; the sender counts that as a failed delivery"),
        (false, 400..=499) if accepts_good => (Grade::Pass, ""),
        (false, 400..=499) => (Grade::Inconclusive, "; but a good delivery fails too"),
        (false, 500..=599) => (Grade::Fail, "; a 5xx is an error, and a refusal is a 4xx"),
        (false, _) => (Grade::Fail, "; it was accepted, and must get a 4xx"),
    };
    (grade, format!("{status}{remark}"))
}

fn report_card(rows: &[Row]) -> String {
    let mut card = String::new();
    for Row { description, result, detail, .. } in rows {
        let mark = match result {
            Grade::Pass => output::paint(GOOD, "pass"),
            Grade::Fail => output::paint(BAD, "FAIL"),
            Grade::NotApplicable => output::paint(DIM, "n/a "),
            Grade::Inconclusive => output::paint(DIM, "?   "),
        };
        card += &format!("{mark}  {description:32}  {}\n", output::escape(detail));
    }
    let totals = [
        (Grade::Pass, "passed"),
        (Grade::Fail, "failed"),
        (Grade::Inconclusive, "inconclusive"),
        (Grade::NotApplicable, "not applicable"),
    ];
    let totals = totals.into_iter().filter_map(|(grade, word)| {
        let count = rows.iter().filter(|row| row.result == grade).count();
        (count > 0).then(|| format!("{count} {word}"))
    });
    card + &totals.collect::<Vec<_>>().join(", ")
}
