//! Runs one section of the benchmarks. `benches/run` runs them all.

mod admin;
mod database;
mod dedupe;
mod drain;
mod end_to_end;
mod fairness;
mod features;
mod http;
mod inbox;
mod path;
mod receivers;
mod steady;
mod verify;

fn main() {
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["verify"] => verify::run(),
        ["path"] => path::run(),
        ["http"] => http::run(),
        ["dedupe"] => dedupe::run(),
        ["features"] => features::run(),
        ["end-to-end", ref only @ ..] => runtime().block_on(end_to_end::run(only)),
        ["inbox"] => runtime().block_on(inbox::run()),
        ["admin"] => admin::run(),
        ["drain"] => drain::run(),
        ["fairness"] => runtime().block_on(fairness::run()),
        ["steady"] => runtime().block_on(steady::run()),
        ["serve-receiver", kind] => runtime().block_on(receivers::serve(kind)),
        ["soak"] => http::soak(),
        ["contend", framework, index] => path::contend(framework, index.parse().unwrap()),
        ["serve-peer", framework, peer] => http::serve_peer(framework, peer),
        _ => panic!("no such section; see benches/run"),
    }
}
