use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    time::Duration,
};

use hookward::{
    inbox::{HandlerError, Inbox, InboxAdmin, State, Worker},
    testing::{MemoryInboxStore, StoreFault, StoreStep, drain},
};
use tokio::{runtime::Handle, time::sleep};

use crate::{HOUR, Harness, MS, SECOND, count_of, scripted, skip, start};

#[tokio::test(start_paused = true)]
async fn a_handler_knows_its_attempt_and_the_wait_doubles_with_jitter() {
    let harness = Harness::new();
    harness.deliver("A").await;
    let _running = start(
        harness
            .worker(async |_| Err("no".into()))
            .max_attempts(5)
            .backoff(SECOND * 100, SECOND * 400),
    );
    sleep(HOUR).await;
    let entry = harness.entry("A").await;
    let attempts = Vec::from_iter(
        harness.calls.lock().unwrap().iter().map(|(delivery, _)| delivery.attempt().unwrap()),
    );
    assert_eq!(
        Vec::from_iter(attempts.iter().map(|attempt| (
            attempt.number,
            attempt.is_last,
            attempt.received_at
        ))),
        [1, 2, 3, 4, 5].map(|number| (number, number == 5, entry.received_at))
    );
    let waits =
        Vec::from_iter(harness.starts("A").windows(2).map(|pair| (pair[1] - pair[0]).as_secs()));
    let fits = |(wait, least): (&u64, u64)| (least..=least * 2 + 1).contains(wait);
    assert!(
        waits.iter().zip([100, 200, 400, 400]).all(fits) && waits != [100, 200, 400, 400],
        "{waits:?}"
    );
    assert_eq!((entry.state, entry.attempts), (State::Dead, 5));
}

#[tokio::test(start_paused = true)]
async fn waits_are_free_until_they_add_up_to_a_day() {
    let harness = Harness::new();
    harness.deliver("10").await;
    harness.deliver("1000").await;
    let wait = async |id: String| {
        Err(HandlerError::retry_after("rate limited", HOUR * id.parse().unwrap()))
    };
    let _running = start(harness.worker(wait).max_attempts(2));
    skip(23).await;
    assert_eq!(harness.state_and_attempts("10").await, (State::Pending, 0));
    assert_eq!(harness.entry("10").await.last_error.unwrap(), "rate limited");
    skip(26).await;
    let hours = |id| Vec::from_iter(harness.starts(id).iter().map(|time| time.as_secs() / 3600));
    assert_eq!((hours("10"), hours("1000")), (vec![0, 10, 20, 30, 40], vec![0, 24, 48]));
    assert_eq!(harness.state_and_attempts("10").await, (State::Dead, 2));
}

#[tokio::test(start_paused = true)]
async fn each_dead_letter_is_reported_once_and_after_it_is_recorded() {
    for fault in [None, Some(StoreFault::Unavailable), Some(StoreFault::ReplyLost)] {
        let harness = Harness::new().with_faults(scripted(StoreStep::Settle, &[fault]));
        for id in ["dies", "retries", "lives"] {
            harness.deliver(id).await;
        }
        let (heard, store) = (Arc::new(Mutex::new(Vec::new())), harness.store.clone());
        let seen = heard.clone();
        let worker = harness.worker(async |id| match &*id {
            "dies" => Err(HandlerError::permanent("never")),
            "retries" => Err("not yet".into()),
            _ => Ok(()),
        });
        let running = start(worker.backoff(HOUR, HOUR).on_dead_letter(move |letter| {
            let (store, seen) = (store.clone(), seen.clone());
            async move {
                let (entry, _) = store.show(letter.number).await.unwrap().unwrap();
                sleep(SECOND * 10).await;
                let id = letter.delivery.id().unwrap();
                seen.lock()
                    .unwrap()
                    .push(format!("{} {id} {} {}", letter.endpoint, letter.error, entry.state));
                std::panic::resume_unwind(Box::new("a bug in the callback"))
            }
        }));
        sleep(SECOND * 3).await;
        assert!(
            running.shut_down().await < SECOND * 9,
            "shutdown waits for the callback, and no longer"
        );
        assert_eq!(*heard.lock().unwrap(), ["test dies never dead"], "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn joined_workers_share_their_slots_and_take_turns() {
    let first = Harness::new();
    let second = Harness {
        inbox: Inbox::new(first.store.clone(), "other"),
        calls: Arc::default(),
        ..first.clone()
    };
    first.deliver_many(20).await;
    second.deliver_many(3).await;
    let _running = start(
        first.worker_taking(SECOND * 10).and(second.worker_taking(SECOND * 10)).concurrency(2),
    );
    sleep(SECOND * 39).await;
    assert_eq!((first.called().len(), second.called().len()), (5, 3));
}

#[tokio::test(start_paused = true)]
async fn a_run_until_idle_takes_what_is_due_and_reports_a_failing_store() {
    let harness = Harness::new();
    let other = Harness { inbox: Inbox::new(harness.store.clone(), "other"), ..harness.clone() };
    harness.deliver_many(40).await;
    let next = other.clone();
    let forwarding = harness.worker(move |id| {
        let next = next.clone();
        async move {
            sleep(SECOND).await;
            if id == "0" {
                Err("later")?
            } else {
                next.deliver(&format!("after {id}")).await
            }
            Ok(())
        }
    });
    let worker = forwarding.backoff(HOUR, HOUR).and(other.worker_taking(MS));
    worker.runtime(Handle::current()).run_until_idle().await.unwrap();
    assert_eq!(
        (harness.count(State::Done).await, harness.state_and_attempts("0").await),
        (39 * 2, (State::Pending, 1))
    );
    assert!(harness.began.elapsed() < SECOND * 4);

    let idle = async |harness: &Harness| {
        harness
            .worker_taking(MS)
            .retention(Duration::ZERO)
            .runtime(Handle::current())
            .run_until_idle()
            .await
    };
    idle(&harness).await.unwrap();
    assert_eq!(harness.count(State::Done).await, 39, "it prunes its own inbox");
    for step in [StoreStep::Claim, StoreStep::Settle, StoreStep::Rescue] {
        harness.deliver(&format!("{step:?}")).await;
        let error = idle(
            &harness.with_faults(move |called| (called == step).then_some(StoreFault::Unavailable)),
        )
        .await
        .unwrap_err();
        assert!(error.to_string().contains(&format!("{step:?}")), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_until_idle_takes_back_what_a_crashed_run_held() {
    let harness = Harness::new();
    harness.deliver("A").await;
    let crashing = start(harness.worker_taking(HOUR));
    sleep(MS).await;
    crashing.crash().await;
    sleep(SECOND * 21).await;
    let slow = harness.with_faults(|step| {
        (step == StoreStep::Rescue).then_some(StoreFault::SlowRequest(MS * 50))
    });
    assert_eq!(drain(slow.worker_taking(MS)).await[0].state, State::Done);
}

#[tokio::test(start_paused = true)]
async fn shutdown_ends_in_time_whatever_hangs() {
    for (handler_time, fault, took, expected) in [
        (SECOND * 4, None, 3, (State::Done, 1)),
        (HOUR, None, 25, (State::Pending, 0)),
        (HOUR, Some(StoreFault::SlowRequest(HOUR)), 28, (State::Running, 0)),
    ] {
        let harness =
            Harness::new().with_faults(move |step| fault.filter(|_| step == StoreStep::Settle));
        harness.deliver("A").await;
        let running = start(harness.worker_taking(handler_time));
        sleep(SECOND).await;
        let stopping = tokio::spawn(running.shut_down());
        sleep(MS).await;
        harness.deliver("late").await;
        assert_eq!(
            (stopping.await.unwrap().as_secs(), harness.state_and_attempts("A").await),
            (took, expected)
        );
        assert_eq!(harness.called(), ["A"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_worker_polls_once_a_second_and_prunes_in_steps() {
    let (claims, faults) = count_of(StoreStep::Claim);
    let harness = Harness::new().with_faults(faults);
    harness.deliver_many(1100).await;
    let _running = start(harness.worker_taking(Duration::ZERO).retention(SECOND * 90));
    sleep(SECOND * 100 + MS * 500).await;
    assert_eq!(harness.count(State::Done).await, 1100);
    let before = std::mem::take(&mut *claims.lock().unwrap());
    sleep(SECOND * 20).await;
    assert!(before < 100 + 30, "quick handlers get large claims: {before}");
    assert_eq!((harness.count(State::Done).await, *claims.lock().unwrap()), (0, 20));
}

#[test]
fn a_setting_out_of_range_fails_where_it_is_given() {
    type Setting = fn(Worker<MemoryInboxStore>) -> Worker<MemoryInboxStore>;
    const YEARS: Duration = Duration::from_hours(9000);
    let settings: [(&str, Setting); 11] = [
        ("concurrency", |worker| worker.concurrency(0)),
        ("concurrency", |worker| worker.concurrency(u32::MAX)),
        ("tenant_concurrency", |worker| worker.tenant_concurrency(0)),
        ("batch_size", |worker| worker.batch_size(1025)),
        ("max_attempts", |worker| worker.max_attempts(0)),
        ("handler_timeout", |worker| worker.handler_timeout(Duration::ZERO)),
        ("lease", |worker| worker.lease(MS * 99)),
        ("backoff", |worker| worker.backoff(MS, YEARS)),
        ("shutdown_grace", |worker| worker.shutdown_grace(YEARS)),
        ("after `and`", |worker| worker.and(Harness::new().worker_taking(MS).concurrency(1))),
        ("lease", |worker| worker.lease(Duration::from_hours(8760)).lease(YEARS)),
    ];
    for (name, setting) in settings {
        let panic =
            catch_unwind(AssertUnwindSafe(|| drop(setting(Harness::new().worker_taking(MS)))))
                .unwrap_err();
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        assert!(message.unwrap().contains(name), "{message:?}");
    }
}
