//! Runs one section of the benchmarks. `benches/run` runs them all.

mod admin;
mod chart;
mod contender;
mod database;
mod dedupe;
mod drain;
mod end_to_end;
mod fairness;
mod features;
mod inbox;
mod inline;
mod receivers;
mod server;
mod soak;
mod steady;

fn main() {
    let runtime = || tokio::runtime::Runtime::new().unwrap();
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["path", ref only @ ..] => inline::in_process(only),
        ["http", ref only @ ..] => inline::over_http(only),
        ["dedupe"] => dedupe::run(),
        ["features"] => features::run(),
        ["end-to-end", ref only @ ..] => runtime().block_on(end_to_end::run(only)),
        ["chart"] => chart::run(),
        ["inbox"] => runtime().block_on(inbox::run()),
        ["admin"] => admin::run(),
        ["drain"] => drain::run(),
        ["fairness"] => runtime().block_on(fairness::run()),
        ["steady"] => runtime().block_on(steady::run()),
        ["serve-receiver", kind] => runtime().block_on(receivers::serve(kind)),
        ["soak"] => soak::run(),
        ["contend", ref settings @ ..] => contender::run(settings),
        _ => panic!("no such section; see benches/run"),
    }
}
