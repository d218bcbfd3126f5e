//! Inline handlers against their peers, on real payloads.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
};

use hookward_bench::{
    load::send_good,
    payloads::Source,
    percentile,
    servers::Process,
    stacks::{PATH, block_on},
    table,
};

use crate::{contender, server::Server};

const COLUMNS: &str = "Framework | Sender | Logging | Fastest peer | `OrUnknown` | Struct | `doquill::Event` | `standardwebhooks`";

/// Each contender's microseconds in one round.
type Round = BTreeMap<&'static str, f64>;

/// The time that verifying, deduplicating and parsing add to a bare handler.
pub fn in_process(only: &[&str]) {
    table("Time added to a bare handler, and speed relative to the fastest peer", COLUMNS);
    for (framework, source) in cases(only) {
        let mut children = Vec::from_iter(contenders(source).chain(["bare"]).map(|name| {
            let mut command = contender::command("path", framework, source, name);
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            let answers = BufReader::new(child.stdout.take().unwrap()).lines();
            (name, Process(child), answers)
        }));
        for logging in ["off", "on"] {
            let rounds = Vec::from_iter((0..61).map(|_| {
                fastrand::shuffle(&mut children);
                let round = Round::from_iter(children.iter_mut().map(|(name, child, answers)| {
                    tell(&mut child.0, "time");
                    (*name, answers.next().unwrap().unwrap().parse().unwrap())
                }));
                round.iter().map(|(name, time)| (*name, time - round["bare"])).collect()
            }));
            print_row(framework, source, logging, &rounds);
            children.iter_mut().for_each(|(_, child, _)| tell(&mut child.0, "log"));
        }
    }
}

/// The server's whole CPU time for a delivery, at 64 connections.
pub fn over_http(only: &[&str]) {
    table("Server CPU for a delivery, and speed relative to the fastest peer", COLUMNS);
    for (framework, source) in cases(only) {
        block_on(async {
            let (filling, mut servers) = (source.cache_filling(), Vec::new());
            for name in contenders(source) {
                let mut command = contender::command("http", framework, source, name);
                let server = Server::start(command.stdin(Stdio::piped())).await;
                send_good(server.1, PATH, 64, &filling).await;
                servers.push((name, server));
            }
            for logging in ["off", "on"] {
                let mut rounds = vec![Round::new(); 31];
                for round in &mut rounds {
                    let requests = source.requests(2500);
                    fastrand::shuffle(&mut servers);
                    for (name, server) in &servers {
                        let before = server.cpu_micros();
                        send_good(server.1, PATH, 64, &requests).await;
                        round.insert(name, (server.cpu_micros() - before) / requests.len() as f64);
                    }
                }
                print_row(framework, source, logging, &rounds);
                servers.iter_mut().for_each(|(_, server)| tell(&mut server.0.0, "log"));
            }
        });
    }
}

/// `only` may name a framework or a sender, or both.
fn cases(only: &[&str]) -> impl Iterator<Item = (&'static str, Source)> {
    let all =
        ["axum", "actix-web"].into_iter().flat_map(|name| Source::ALL.map(|from| (name, from)));
    all.filter(|(framework, source)| {
        only.iter().all(|word| word == framework || *word == format!("{source:?}"))
    })
}

fn contenders(source: Source) -> impl Iterator<Item = &'static str> {
    let doquill_only = ["doquill::Event", "official"].into_iter();
    ["serde_json", "sonic-rs", "OrUnknown", "struct"]
        .into_iter()
        .chain(doquill_only.filter(move |_| source == Source::Doquill))
}

fn tell(child: &mut Child, command: &str) {
    writeln!(child.stdin.as_mut().unwrap(), "{command}").unwrap();
}

/// Ratios are taken within each round, so that the machine's drift cancels out.
fn print_row(framework: &str, source: Source, logging: &str, rounds: &[Round]) {
    let median =
        |of: &dyn Fn(&Round) -> f64| percentile(&mut Vec::from_iter(rounds.iter().map(of)), 0.5);
    let is_sonic_faster = median(&|round| round["sonic-rs"] / round["serde_json"]) < 1.0;
    let peer = if is_sonic_faster { "sonic-rs" } else { "serde_json" };
    let ratios = ["OrUnknown", "struct", "doquill::Event", "official"].map(|name| {
        let ratio = || format!("{:.2}x", median(&|round| round[peer] / round[name]));
        rounds[0].contains_key(name).then(ratio).unwrap_or_default()
    });
    println!(
        "| {framework} | {} | {logging} | {:.1} µs, {peer} | {} |",
        source.label(),
        median(&|round| round[peer]),
        ratios.join(" | ")
    );
}
