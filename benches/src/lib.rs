//! Inputs, peers and timing for the benchmarks.

pub mod events;
pub mod inputs;
pub mod load;
pub mod payloads;
pub mod peers;
#[path = "../../tests/support/servers.rs"]
pub mod servers;
pub mod stacks;

use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

/// Prints a table's heading. `columns` are separated by ` | `.
pub fn table(title: &str, columns: &str) {
    println!("\n{title}\n\n| {columns} |\n|{}", "---|".repeat(columns.split(" | ").count()));
}

/// The best of `rounds` for each contender. They take turns, so that noise meets them all alike.
pub fn best_of<const N: usize>(rounds: usize, mut measure: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut best = [f64::MAX; N];
    for _ in 0..rounds {
        for (contender, best) in best.iter_mut().enumerate() {
            *best = best.min(measure(contender));
        }
    }
    best
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Microseconds for each of `count` calls.
pub fn per_call<T>(count: usize, mut call: impl FnMut() -> T) -> f64 {
    let start = Instant::now();
    for _ in 0..count {
        std::hint::black_box(call());
    }
    micros(start.elapsed()) / count as f64
}

pub fn percentile(values: &mut [f64], share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share) as usize]
}

/// A process's resident memory. `process` is its id, or `self`.
pub fn resident_megabytes(process: impl std::fmt::Display) -> f64 {
    megabytes(process, "VmRSS:")
}

/// The most that a process has had resident.
pub fn peak_megabytes(process: impl std::fmt::Display) -> f64 {
    megabytes(process, "VmHWM:")
}

fn megabytes(process: impl std::fmt::Display, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status.split(field).nth(1).and_then(|rest| rest.split_whitespace().next());
    kibibytes.unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Builds some of the main workspace's packages, as a user would, and returns their binaries.
pub fn release_binaries<const N: usize>(packages: [&str; N]) -> [PathBuf; N] {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--message-format=json"]);
    cargo.args(packages.map(|package| format!("--package={package}")));
    let messages = servers::run(cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/..")));
    packages.map(|package| {
        let executable = |line| {
            let message = serde_json::from_str::<serde_json::Value>(line).ok()?;
            let is_wanted =
                message["manifest_path"].as_str()?.ends_with(&format!("/{package}/Cargo.toml"));
            Some(message["executable"].as_str().filter(|_| is_wanted)?.into())
        };
        messages.lines().find_map(executable).unwrap()
    })
}
