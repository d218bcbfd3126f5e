//! The time that verifying, deduplicating and parsing add to a bare handler.
//!
//! Each contender has a process to itself, because in one heap they slow each other's allocations.

use std::{
    io::{BufRead, BufReader, Write, stdin},
    process::{Command, Stdio},
};

use hookward_bench::{
    inputs::{SHAPES, SIZES, Shape, body, signed},
    percentile,
    servers::Process,
    stacks::{Contender, block_on},
    table,
};

/// For each line that gives a shape and a size, prints the microseconds for a request.
pub fn contend(framework: &str, index: usize) {
    block_on(async {
        let drive = Contender::all()[index].clone().driver(framework).await;
        let round = async |shape, size: usize, batches: u32| {
            let (body, mut total) = (body(shape, size), 0.0);
            for _ in 0..batches {
                total +=
                    drive(signed(&body, (1_000_000 / size).min(16)), shape == Shape::Chunked).await;
            }
            total / f64::from(batches)
        };
        // In service, every cache is full and evicting.
        round(Shape::Compact, 400, 10_000).await;
        for line in stdin().lines().map(Result::unwrap) {
            let (shape, size) = line.split_once(' ').unwrap();
            let (shape, size) = (SHAPES[shape.parse::<usize>().unwrap()].1, size.parse().unwrap());
            println!("{}", round(shape, size, if size < 1000 { 256 } else { 8 }).await);
        }
    });
}

pub fn run() {
    table(
        "Time added to a bare handler",
        "Framework | Body | Shape | Hookward | standardwebhooks | webhook-verify | webhook-verify, enum alone",
    );
    for framework in ["axum", "actix-web"] {
        let mut contenders = [0, 1, 2, 3, 4].map(|index| {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args(["contend", framework, &index.to_string()]);
            let mut process =
                Process(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
            let mut answers = BufReader::new(process.0.stdout.take().unwrap()).lines();
            move |shape: usize, size: usize| {
                writeln!(process.0.stdin.as_mut().unwrap(), "{shape} {size}").unwrap();
                answers.next().unwrap().unwrap().parse::<f64>().unwrap()
            }
        });
        for (name, size) in SIZES {
            for (shape, (shape_name, _)) in SHAPES.iter().enumerate() {
                let rounds = Vec::from_iter(
                    (0..15).map(|_| contenders.each_mut().map(|time| time(shape, size))),
                );
                let median = |index: usize| {
                    percentile(
                        &mut Vec::from_iter(rounds.iter().map(|round| round[index] - round[0])),
                        0.5,
                    )
                };
                let peers =
                    [2, 3, 4].map(|peer| format!("{:.2}x", median(peer) / median(1))).join(" | ");
                println!("| {framework} | {name} | {shape_name} | {:.1} µs | {peers} |", median(1));
            }
        }
    }
}
