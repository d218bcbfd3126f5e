//! The default store when it is full.

use std::{
    thread,
    time::{Duration, Instant},
};

use futures_util::FutureExt;
use hookward::dedupe::{Claim, DedupeStore, Key, MemoryStore, Token};
use hookward_bench::{micros, percentile, resident_megabytes, table};

const DAY: Duration = Duration::from_hours(24);

/// For new ids on two threads: the microseconds for a claim and for a completion, and the longest call.
fn churn(store: &MemoryStore, count: u32) -> [f64; 3] {
    let work = || {
        let (mut claiming, mut completing, mut longest) =
            (Duration::ZERO, Duration::ZERO, Duration::ZERO);
        for _ in 0..count / 2 {
            let key = Key::new("", None, &fastrand::u64(..).to_string());
            let start = Instant::now();
            assert_eq!(
                store.claim(key, Token(1), DAY).now_or_never().unwrap().unwrap(),
                Claim::Won
            );
            let claimed = Instant::now();
            store.complete(key, Token(1), DAY).now_or_never().unwrap().unwrap();
            let (claim, complete) = (claimed - start, claimed.elapsed());
            (claiming, completing, longest) =
                (claiming + claim, completing + complete, longest.max(claim).max(complete));
        }
        (claiming, completing, longest)
    };
    let (one, other) = thread::scope(|scope| {
        let other = scope.spawn(work);
        (work(), other.join().unwrap())
    });
    [
        micros((one.0 + other.0) / count),
        micros((one.1 + other.1) / count),
        micros(one.2.max(other.2)),
    ]
}

/// The longest that this machine stops one of two threads that only read the clock, in microseconds.
fn longest_stop(time: Duration) -> f64 {
    let watch = || {
        let (start, mut longest) = (Instant::now(), Duration::ZERO);
        let mut last = start;
        while last - start < time {
            let now = Instant::now();
            longest = longest.max(now - std::mem::replace(&mut last, now));
        }
        longest
    };
    micros(thread::scope(|scope| {
        let other = scope.spawn(watch);
        watch().max(other.join().unwrap())
    }))
}

pub fn run() {
    table(
        "Resident MB of a process with the default store",
        "after 100,000 ids | 1,000,000 | 3,000,000",
    );
    let stores = [100_000, 1_000_000].map(|capacity| MemoryStore::new(capacity, DAY));
    let resident = [100_000, 900_000, 2_000_000].map(|count| {
        churn(&stores[0], count);
        format!("{:.1}", resident_megabytes("self"))
    });
    println!("| {} |", resident.join(" | "));

    table("A full store, on two threads", "Ids | Claim | Completion | Longest call");
    churn(&stores[1], 1_500_000);
    let start = Instant::now();
    let rounds =
        Vec::from_iter((0..15).map(|_| stores.each_ref().map(|store| churn(store, 200_000))));
    let stop = longest_stop(start.elapsed());
    for (index, ids) in ["100,000", "1,000,000"].into_iter().enumerate() {
        let of = |part: usize, share| {
            percentile(&mut Vec::from_iter(rounds.iter().map(|round| round[index][part])), share)
        };
        println!(
            "| {ids} | {:.2} µs | {:.2} µs | {:.1} ms |",
            of(0, 0.5),
            of(1, 0.5),
            of(2, 1.0) / 1e3
        );
    }
    println!("| No store, for as long as both | | | {:.1} ms |", stop / 1e3);
}
