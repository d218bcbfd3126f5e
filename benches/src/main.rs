//! Runs one section of the benchmarks. `benches/run` runs them all.

mod dedupe;
mod drain;
mod features;
mod http;
mod inbox;
mod path;
mod verify;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["verify"] => verify::run(),
        ["path"] => path::run(),
        ["http"] => http::run(),
        ["dedupe"] => dedupe::run(),
        ["features"] => features::run(),
        ["inbox"] => inbox::accept(),
        ["drain"] => drain::run(),
        ["scale"] => inbox::scale(),
        ["soak"] => http::soak(),
        ["contend", framework, index] => path::contend(framework, index.parse().unwrap()),
        ["serve-peer", framework, peer] => http::serve_peer(framework, peer),
        _ => panic!("no such section; see benches/run"),
    }
}
