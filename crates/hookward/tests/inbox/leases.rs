use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use hookward::{
    Delivery,
    inbox::{State, Transaction, Worker},
    testing::{Fault, MemoryInboxStore, Step},
};
use tokio::{sync::Notify, time::sleep};

use crate::{Desk, HOUR, MS, SECOND, count_of, scripted, start};

/// Says whether a handler's future still exists.
struct Alive(Arc<AtomicBool>);

impl Drop for Alive {
    fn drop(&mut self) {
        self.0.store(false, SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_handler_keeps_its_lease_with_a_renewal_every_five_seconds() {
    let (renewals, link) = count_of(Step::Renew);
    let desk = Desk::new().through(link);
    desk.deliver("A").await;
    let _running = [(); 2].map(|()| start(desk.worker_taking(SECOND * 202)));
    sleep(SECOND * 400).await;
    assert_eq!((desk.standing("A").await, desk.called().len()), ((State::Done, 1), 1));
    assert!((33..=40).contains(&*renewals.lock().unwrap()), "{renewals:?}");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_cannot_renew_stops_its_handler_before_the_lease_ends() {
    for fault in
        [Fault::Unavailable, Fault::SlowRequest(SECOND * 16), Fault::SlowReply(SECOND * 16)]
    {
        let (desk, is_alive) = (Desk::new(), Arc::new(AtomicBool::new(true)));
        desk.deliver("A").await;
        let cut_off =
            desk.through(move |step| matches!(step, Step::Renew | Step::Settle).then_some(fault));
        let flag = is_alive.clone();
        let _sick = start(cut_off.worker(move |_| {
            let alive = Alive(flag.clone());
            async move {
                let _alive = alive;
                std::future::pending().await
            }
        }));
        sleep(SECOND * 17).await;
        let _healthy = start(desk.worker_taking(MS));
        assert!(is_alive.load(SeqCst), "{fault:?}");
        sleep(SECOND * 2).await;
        assert!(!is_alive.load(SeqCst), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_claim_whose_reply_is_lost_costs_no_attempt_and_no_lease() {
    let desk = Desk::new().through(scripted(Step::Claim, &[Some(Fault::ReplyLost)]));
    desk.deliver("A").await;
    let _running = start(desk.worker_taking(MS));
    sleep(SECOND * 2).await;
    assert_eq!(
        (desk.standing("A").await, desk.entry("A").await.last_error),
        ((State::Done, 1), None)
    );
}

#[tokio::test(start_paused = true)]
async fn an_outcome_outlasts_an_outage_and_holds_up_no_other() {
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let desk = Desk::new().through(move |step| {
        (matches!(step, Step::Renew | Step::Settle) && down.load(SeqCst))
            .then_some(Fault::Unavailable)
    });
    desk.deliver_many(3000).await;
    let _running = start(desk.worker_taking(MS).concurrency(64));
    sleep(SECOND * 60).await;
    assert!((2048..3000).contains(&desk.called().len()), "claims pause: {}", desk.called().len());
    is_down.store(false, SeqCst);
    sleep(SECOND * 5).await;
    assert_eq!((desk.count(State::Done).await, desk.called().len()), (3000, 3000));

    // The batch of four is refused, then the half that is tried first, then one of that half.
    let desk = Desk::new().through(scripted(Step::Settle, &[Some(Fault::Refused); 3]));
    desk.deliver_many(4).await;
    let _running = start(desk.worker_taking(MS));
    sleep(MS * 500).await;
    assert_eq!(desk.count(State::Done).await, 3);
    sleep(SECOND).await;
    assert_eq!((desk.count(State::Done).await, desk.called().len()), (4, 4));
}

#[tokio::test(start_paused = true)]
async fn an_error_that_the_store_refuses_is_written_in_ascii() {
    let desk = Desk::new().through(scripted(Step::Settle, &[Some(Fault::Refused)]));
    desk.deliver("A").await;
    let _running = start(desk.worker(async |_| Err("cut…".into())));
    sleep(MS).await;
    assert_eq!(desk.entry("A").await.last_error.unwrap(), r"cut\u{2026}");
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_lands_unheard_is_not_repeated() {
    for crashes in [false, true] {
        let desk = Desk::new();
        desk.deliver("A").await;
        let handler = async |_: Delivery, mut transaction: Transaction<MemoryInboxStore>| {
            transaction.connection().await?.push("row".into());
            Ok(())
        };
        let fault = if crashes { Fault::SlowReply(HOUR) } else { Fault::ReplyLost };
        let first = start(Worker::transactional(
            desk.through(scripted(Step::Commit, &[Some(fault)])).inbox,
            handler,
        ));
        sleep(SECOND).await;
        first.crash().await;
        let _second = start(desk.worker_taking(MS));
        sleep(SECOND * 30).await;
        assert_eq!((desk.standing("A").await, desk.store.committed().len()), ((State::Done, 1), 1));
        assert_eq!(desk.called().len(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_delivery_that_kills_its_worker_is_dead() {
    for position in [0, 3, 5] {
        let (desk, killed) = (Desk::new(), Arc::new(Notify::new()));
        desk.deliver_many(position).await;
        desk.deliver("poison").await;
        desk.deliver_many(5).await;
        let mut crashes = 0;
        loop {
            let kill = killed.clone();
            let worker = desk.worker(move |id| {
                let kill = kill.clone();
                async move {
                    if id == "poison" {
                        kill.notify_one();
                    }
                    sleep(SECOND * 2).await;
                    Ok(())
                }
            });
            let running = start(worker.max_attempts(3));
            tokio::select! {
                () = killed.notified() => running.crash().await,
                () = sleep(SECOND * 120) => break,
            }
            crashes += 1;
        }
        let poison = desk.entry("poison").await;
        assert_eq!((poison.state, poison.attempts, crashes), (State::Dead, 3, 2 + 3));
        assert!(poison.last_error.unwrap().contains("its worker died"));
        for id in 0..5 {
            assert_eq!(desk.standing(&id.to_string()).await, (State::Done, 1));
        }
    }
}
