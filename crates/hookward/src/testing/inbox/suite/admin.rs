//! The conformance cases for `InboxAdmin`.

use std::time::Duration;

use tokio::time::sleep;

use super::fixtures::{add, all_of, claim, claim_of, delivery, ids};
use crate::{
    inbox::{
        Action, BulkAction, FailedAttempt, Filter, InboxStore, PauseScope, State,
        driver::{Change, NewDelivery, Order, Progress, SettleParams, StoreParams},
    },
    testing::random_id,
};

pub(super) async fn check(store: &impl InboxStore) {
    filters_groups_and_sums_up(store).await;
    keeps_the_latest_failures(store).await;
    erases_all_but_the_id(store).await;
    replays_in_each_keys_order(store).await;
    pauses_and_resumes(store).await;
}

async fn put(store: &impl InboxStore, endpoint: &str, deliveries: &[NewDelivery]) {
    store.store(StoreParams { endpoint, deliveries }).await.unwrap();
}

/// Claims everything that is due, settles each delivery as `outcome` says, and returns the ids.
async fn work(
    store: &impl InboxStore,
    endpoint: &str,
    outcome: impl Fn(usize) -> (State, Option<String>),
) -> Vec<usize> {
    let params = claim_of(endpoint, 100);
    let claimed = claim(store, params).await;
    let changes = Vec::from_iter(claimed.iter().zip(ids(&claimed)).map(|(claimed, id)| {
        let ((state, error), progress) = (outcome(id), Progress::default());
        Change {
            number: claimed.number,
            token: params.token,
            state,
            delay: Duration::ZERO,
            error,
            progress,
        }
    }));
    // Settling must be idempotent, because a worker retries it when the reply is lost.
    for _ in 0..2 {
        store.settle(SettleParams { endpoint, changes: &changes }).await.unwrap();
    }
    ids(&claimed)
}

async fn listed(store: &impl InboxStore, filter: &Filter) -> Vec<usize> {
    let entries = store.admin().list(filter).await.unwrap();
    entries.iter().rev().map(|entry| entry.id.as_ref().unwrap().parse().unwrap()).collect()
}

fn keyed(endpoint: &str, id: usize, event_micros: i64) -> NewDelivery {
    let order = Some(Order { key: "key".into(), event_micros: Some(event_micros) });
    NewDelivery { order, ..delivery(endpoint, id) }
}

async fn filters_groups_and_sums_up(store: &impl InboxStore) {
    let (endpoint, admin, text) = (random_id(), store.admin(), |text: &str| Some(text.to_owned()));
    let mut deliveries = Vec::from_iter((0..6).map(|id| delivery(&endpoint, id)));
    deliveries[0].record.provider = "other".into();
    deliveries[1].record.tenant = text("north");
    deliveries[2].record.event_type = text("paid");
    deliveries[3] = keyed(&endpoint, 3, 1);
    put(store, &endpoint, &deliveries).await;
    work(store, &endpoint, |id| match id {
        0 | 1 => (State::Dead, text("Disk 100% full")),
        2 => (State::Dead, text("Disk 100% full again")),
        3 => (State::Pending, text("busy")),
        4 => (State::Running, None),
        _ => (State::Done, None),
    })
    .await;
    sleep(Duration::from_millis(20)).await;
    add(store, &endpoint, 6..7).await;

    let all = || all_of(&endpoint);
    let entries = admin.list(&all()).await.unwrap();
    let (last, dead) = (Some(entries[0].received_at), Some(State::Dead));
    for (filter, expected) in [
        (Filter { provider: text("other"), ..all() }, &[0][..]),
        (Filter { tenant: text("north"), ..all() }, &[1]),
        (Filter { tenant: text("north"), state: dead, ..all() }, &[1]),
        (Filter { tenant: text("north"), id: text("2"), ..all() }, &[]),
        (Filter { tenant: text("\0"), ..all() }, &[]),
        (Filter { event_type: text("paid"), ..all() }, &[2]),
        (Filter { order_key: text("key"), ..all() }, &[3]),
        (Filter { error_contains: text("dISK 100%"), ..all() }, &[0, 1, 2]),
        (Filter { error_contains: text("b_sy"), ..all() }, &[]),
        (Filter { exact_error: text("Disk 100% full"), ..all() }, &[0, 1]),
        (Filter { state: Some(State::Pending), ..all() }, &[3, 6]),
        (Filter { since: last, ..all() }, &[6]),
        (Filter { until: last, ..all() }, &[0, 1, 2, 3, 4, 5]),
    ] {
        assert_eq!(listed(store, &filter).await, expected, "{filter:?}");
        let found = admin.find(&Filter { limit: 1, ..filter.clone() }).await.unwrap();
        assert_eq!(found.len(), expected.len(), "{filter:?}");
    }

    let groups = admin.dead_by_error(&all()).await.unwrap();
    assert_eq!(
        Vec::from_iter(groups.iter().map(|group| (&*group.error, group.count, group.newest))),
        [("Disk 100% full", 2, entries[5].number), ("Disk 100% full again", 1, entries[4].number)]
    );

    let overviews = admin.overview().await.unwrap();
    let overview = overviews.iter().find(|overview| overview.endpoint == endpoint).unwrap();
    let stats = &overview.stats;
    assert_eq!([stats.pending, stats.running, stats.done, stats.dead], [2, 1, 1, 3]);
    assert!(stats.oldest_pending >= Some(Duration::from_millis(10)), "{stats:?}");
    assert_eq!(overview.last_received_at, last);
    // The clock may have crossed into the next hour during the test.
    let [.., earlier, now] = overview.hours;
    assert_eq!((earlier.arrivals + now.arrivals, earlier.failures + now.failures), (7, 4));
}

async fn keeps_the_latest_failures(store: &impl InboxStore) {
    let (endpoint, admin) = (random_id(), store.admin());
    add(store, &endpoint, 0..1).await;
    for attempt in 0..FailedAttempt::MAX_KEPT + 3 {
        work(store, &endpoint, |_| (State::Pending, Some(attempt.to_string()))).await;
    }
    work(store, &endpoint, |_| (State::Done, None)).await;
    let number = admin.list(&all_of(&endpoint)).await.unwrap()[0].number;
    let failures = admin.failures(number).await.unwrap();
    assert_eq!(
        Vec::from_iter(failures.into_iter().map(|failure| failure.error)),
        Vec::from_iter((3..FailedAttempt::MAX_KEPT + 3).rev().map(|attempt| attempt.to_string()))
    );
    assert!(admin.delete(number).await.unwrap());
    assert_eq!(
        admin.failures(number).await.unwrap(),
        [],
        "failed attempts are deleted with their delivery"
    );
}

async fn erases_all_but_the_id(store: &impl InboxStore) {
    let (endpoint, admin) = (random_id(), store.admin());
    let states = [State::Done, State::Dead, State::Running, State::Pending];
    add(store, &endpoint, 0..3).await;
    put(store, &endpoint, &[keyed(&endpoint, 3, 2)]).await;
    work(store, &endpoint, |id| (states[id], Some("private".into()))).await;

    let bulk = BulkAction::plan(admin, Action::Erase, all_of(&endpoint)).await.unwrap();
    assert_eq!(states.map(|state| bulk.count(state)), [1; 4]);
    // Delivery 4 arrives after the plan was made. It is blocked by 3, which is newer but has
    // already been attempted.
    put(store, &endpoint, &[keyed(&endpoint, 4, 1)]).await;
    work(store, &endpoint, |_| (State::Pending, None)).await;
    let progress = bulk.run(admin, drop).await.unwrap();
    assert_eq!((progress.changed, progress.skipped), (3, 1), "a running delivery is skipped");

    let erased = Filter { is_erased: Some(true), ..all_of(&endpoint) };
    assert_eq!(listed(store, &erased).await, [0, 1, 3]);
    for (number, state) in admin.find(&erased).await.unwrap() {
        let (entry, record) = admin.show(number).await.unwrap().unwrap();
        assert_eq!((state, entry.last_error), (State::Done, None));
        assert_eq!((&record.body[..], &*record.headers), (&b""[..], "{}"));
        assert_eq!(admin.failures(number).await.unwrap(), []);
        assert!(!admin.retry(number).await.unwrap(), "an erased delivery cannot be replayed");
    }
    add(store, &endpoint, 0..4).await;
    let claimed = claim(store, claim_of(&endpoint, 10)).await;
    assert_eq!(ids(&claimed), [4], "repeats are dropped, and the order key is unblocked");
    assert!(!claimed[0].is_superseded, "a delivery that was never handled supersedes nothing");
}

async fn replays_in_each_keys_order(store: &impl InboxStore) {
    let (endpoint, admin) = (random_id(), store.admin());
    // They arrive newest first, and there are more than fit in a bulk action's first batch.
    put(store, &endpoint, &Vec::from_iter((0..20).rev().map(|id| keyed(&endpoint, id, id as i64))))
        .await;
    for _ in 0..20 {
        work(store, &endpoint, |id| (if id < 19 { State::Dead } else { State::Done }, None)).await;
    }
    let found = admin.find(&all_of(&endpoint)).await.unwrap();
    assert!(found.is_sorted_by(|earlier, later| earlier.0 > later.0), "{found:?}");

    let bulk = BulkAction::plan(admin, Action::Retry, all_of(&endpoint)).await.unwrap();
    assert_eq!(bulk.total(), 19, "a done delivery is replayed only if that is asked for");
    assert!(admin.retry(found[0].0).await.unwrap());
    assert_eq!(work(store, &endpoint, |_| (State::Done, None)).await, [0]);
    let progress = bulk.run(admin, drop).await.unwrap();
    assert_eq!((progress.changed, progress.skipped), (18, 1), "one is no longer dead");
    for id in 1..19 {
        assert_eq!(work(store, &endpoint, |_| (State::Done, None)).await, [id]);
    }
}

async fn pauses_and_resumes(store: &impl InboxStore) {
    let (endpoint, other, tenant, admin) = (random_id(), random_id(), random_id(), store.admin());
    let due = async |endpoint| {
        let mut ids = work(store, endpoint, |_| (State::Pending, None)).await;
        ids.sort_unstable();
        ids
    };
    for (at, of, here, there) in [
        (Some(&*endpoint), None, &[][..], &[0, 1][..]),
        (Some(&*endpoint), Some(&*tenant), &[0], &[0, 1]),
        (None, Some(&*tenant), &[0], &[0]),
    ] {
        let pause = PauseScope::new(at, of).unwrap();
        admin.pause(&pause).await.unwrap();
        admin.pause(&pause).await.unwrap();
        for endpoint in [&endpoint, &other] {
            let mut deliveries = [delivery(endpoint, 0), delivery(endpoint, 1)];
            (deliveries[0].record.tenant, deliveries[1].record.tenant) =
                (None, Some(tenant.clone()));
            put(store, endpoint, &deliveries).await;
        }
        assert!(admin.pauses().await.unwrap().contains(&pause));
        assert_eq!([due(&endpoint).await, due(&other).await], [here, there], "{pause}");
        assert!(admin.resume(&pause).await.unwrap() && !admin.resume(&pause).await.unwrap());
        assert_eq!(due(&endpoint).await, [0, 1], "{pause} is resumed");
    }
}
