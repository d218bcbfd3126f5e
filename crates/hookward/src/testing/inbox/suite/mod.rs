//! The conformance suite for inbox stores. This file has the fixed cases for `InboxStore`.

mod admin;
mod fixtures;
mod model;

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use self::{
    fixtures::{LONG, add, all_of, claim, claim_of, delivery, ids},
    model::agrees_with_the_model,
};
use crate::{
    inbox::{
        Filter, InboxStore, Record, State,
        driver::{
            BeginParams, ClaimParams, CommitOutcome, NewDelivery, Order, RenewParams, RescueParams,
            StoreParams,
        },
    },
    testing::random_id,
};

/// Checks that a store keeps the contracts of [`InboxStore`] and `InboxAdmin`. It uses random
/// endpoint names, and does not clean up their deliveries.
///
/// `write` must add one row to a table of yours through a handler's transaction, and `count` must
/// return the number of committed rows in that table.
///
/// ```
/// use hookward::testing::{MemoryInboxStore, check_inbox_store};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let store = MemoryInboxStore::new();
/// let count = async || store.committed().len() as u64;
/// check_inbox_store(store.clone(), async |open| open.push("row".into()), count).await;
/// assert_eq!(store.committed(), ["row"]); // The suite rolled back its other writes.
/// # }
/// ```
///
/// # Panics
/// At the first violation. For a randomized case, the message lists the steps that led to it.
pub async fn check_inbox_store<S: InboxStore>(
    store: S,
    write: impl AsyncFn(&mut S::Transaction),
    count: impl AsyncFn() -> u64,
) {
    commits_writes_together_with_the_handled_mark(&store, write, count).await;
    keeps_records_whole_and_endpoints_apart(&store).await;
    claims_the_longest_due_within_the_limits(&store).await;
    serves_tenants_in_turn_and_within_their_limit(&store).await;
    concurrent_claims_share_neither_a_delivery_nor_a_key(&store).await;
    never_uses_a_number_twice(&store).await;
    wakes_a_watcher_and_finds_unattended_endpoints(&store).await;
    admin::check(&store).await;
    for seed in 0..12 {
        agrees_with_the_model(&store, seed).await;
    }
}

async fn commits_writes_together_with_the_handled_mark<S: InboxStore>(
    store: &S,
    write: impl AsyncFn(&mut S::Transaction),
    count: impl AsyncFn() -> u64,
) {
    let (endpoint, before) = (random_id(), count().await);
    add(store, &endpoint, 0..3).await;
    let (ours, theirs) = (claim_of(&endpoint, 2), claim_of(&endpoint, 1));
    let claimed = [claim(store, ours).await, claim(store, theirs).await].concat();
    let written = async |indexes: &[usize]| {
        let numbers = indexes.iter().map(|index| claimed[*index].number).collect();
        let mut open = store
            .begin(&BeginParams { numbers, token: ours.token, commit_alone: false })
            .await
            .unwrap();
        write(&mut open).await;
        open
    };

    store.rollback(written(&[0]).await).await;
    drop(written(&[0]).await);
    assert_eq!(store.commit(written(&[0, 2]).await).await.unwrap(), CommitOutcome::LeaseLost);
    assert_eq!(store.commit(written(&[1]).await).await.unwrap(), CommitOutcome::Committed);
    assert_eq!(count().await - before, 1, "a transaction that was not committed left its writes");

    let tokens = &[ours.token, theirs.token];
    store.renew(RenewParams { endpoint: &endpoint, tokens, lease: LONG }).await.unwrap();
    store
        .rescue(RescueParams { endpoint: &endpoint, held: &[], abandoned: tokens, error: "" })
        .await
        .unwrap();
    let mut handled = claim(store, claim_of(&endpoint, 3)).await;
    handled.retain(|claimed| claimed.is_handled);
    assert_eq!(ids(&handled), [1], "only a committed transaction marks its delivery as handled");
}

async fn keeps_records_whole_and_endpoints_apart(store: &impl InboxStore) {
    let (endpoint, other, admin) = (random_id(), random_id(), store.admin());
    let order = Some(Order { key: "'\"ü".into(), event_micros: None });
    let full = NewDelivery { order, ..delivery(&endpoint, 0) };
    let record = Record {
        tenant: None,
        id: None,
        event_type: None,
        body: Default::default(),
        ..full.record.clone()
    };
    let bare = NewDelivery { key: None, record, order: None };
    let deliveries = &[full.clone(), bare.clone(), bare, full];
    store.store(StoreParams { endpoint: &endpoint, deliveries }).await.unwrap();
    add(store, &other, 0..1).await;

    let mut claimed = claim(store, claim_of(&endpoint, 10)).await;
    claimed.sort_by_key(|claimed| claimed.number);
    let stored = deliveries[..3].iter().map(|delivery| &delivery.record);
    assert!(claimed.iter().map(|claimed| &claimed.record).eq(stored), "records changed");
    let (entry, record) = admin.show(claimed[0].number).await.unwrap().unwrap();
    assert_eq!(
        (&entry.tenant, &entry.event_type, entry.order_key.as_deref(), entry.received_at, &record),
        (
            &record.tenant,
            &record.event_type,
            Some("'\"ü"),
            claimed[0].received_at,
            &deliveries[0].record
        )
    );
    assert_eq!(
        admin.list(&Filter { id: entry.id.clone(), ..all_of(&endpoint) }).await.unwrap(),
        [entry]
    );

    let newest = admin.list(&Filter { limit: 1, ..all_of(&endpoint) }).await.unwrap();
    let older =
        admin.list(&Filter { before: Some(newest[0].number), ..all_of(&endpoint) }).await.unwrap();
    assert_eq!((newest.len(), older.len()), (1, 2), "paging");
    sleep(Duration::from_millis(20)).await;
    let stats = admin.stats(Some(&other)).await.unwrap();
    assert!(
        stats.pending == 1
            && stats.running == 0
            && stats.oldest_pending >= Some(Duration::from_millis(10)),
        "{stats:?}"
    );
    assert_eq!(admin.oldest_pending(Some(&endpoint)).await.unwrap(), None);
}

async fn claims_the_longest_due_within_the_limits(store: &impl InboxStore) {
    let endpoint = random_id();
    add(store, &endpoint, 0..5).await;
    add(store, &endpoint, 5..10).await;
    for (limit, max_bytes, expected) in
        [(2, 1 << 20, 0..2), (9, 1, 2..3), (9, 257, 3..5), (9, 1 << 20, 5..10)]
    {
        let claimed = claim(store, ClaimParams { max_bytes, ..claim_of(&endpoint, limit) }).await;
        assert_eq!(
            ids(&claimed),
            Vec::from_iter(expected),
            "at most {limit}, or {max_bytes} bytes"
        );
    }
}

async fn serves_tenants_in_turn_and_within_their_limit(store: &impl InboxStore) {
    for (limit, max_bytes) in [(1, 1 << 20), (3, 1 << 20), (16, 1), (16, 1 << 20)] {
        let endpoint = random_id();
        let mut deliveries = Vec::from_iter((0..50).map(|id| delivery(&endpoint, id)));
        for (id, delivery) in deliveries.iter_mut().enumerate() {
            delivery.record.tenant = (id >= 10).then(|| (id / 10).to_string());
        }
        store.store(StoreParams { endpoint: &endpoint, deliveries: &deliveries }).await.unwrap();

        let (mut taken, mut next_lane) = (Vec::new(), None::<String>);
        for _ in 0..30 {
            let from_lane = next_lane.as_deref();
            let params = ClaimParams {
                max_bytes,
                tenant_limit: Some(4),
                from_lane,
                ..claim_of(&endpoint, limit)
            };
            let claimed = store.claim(params).await.unwrap();
            taken.extend(ids(&claimed.deliveries));
            next_lane = claimed.next_lane;
        }
        let in_turn = (0..4).flat_map(|round| (0..5).map(move |tenant| tenant * 10 + round));
        assert_eq!(taken, Vec::from_iter(in_turn), "at most {limit}, or {max_bytes} bytes");
    }
}

async fn concurrent_claims_share_neither_a_delivery_nor_a_key(store: &impl InboxStore) {
    let endpoint = random_id();
    let workers: JoinSet<_> = (0..8)
        .map(|_| {
            let (store, endpoint) = (store.clone(), endpoint.clone());
            async move {
                let mut deliveries = Vec::from_iter((0..150).map(|id| delivery(&endpoint, id)));
                for (id, delivery) in deliveries.iter_mut().enumerate().skip(90) {
                    delivery.order = Some(Order { key: (id % 10).to_string(), event_micros: None });
                }
                store
                    .store(StoreParams { endpoint: &endpoint, deliveries: &deliveries })
                    .await
                    .unwrap();
                let mut taken = Vec::new();
                for _ in 0..50 {
                    taken.extend(ids(&claim(&store, claim_of(&endpoint, 3)).await));
                }
                taken
            }
        })
        .collect();
    let mut taken = workers.join_all().await.concat();
    taken.sort_unstable();
    assert_eq!(
        taken,
        Vec::from_iter(0..100),
        "each unordered delivery, and the head of each order key, is claimed once"
    );
    assert_eq!(store.admin().count(Some(&endpoint), State::Pending).await.unwrap(), 50);
}

async fn never_uses_a_number_twice(store: &impl InboxStore) {
    let (endpoint, mut used) = (random_id(), Vec::new());
    for count in [1, 3, 2] {
        add(store, &endpoint, 0..count).await;
        let entries = store.admin().list(&all_of(&endpoint)).await.unwrap();
        assert_eq!(entries.len(), count, "a deleted delivery counts as new");
        for entry in entries {
            assert!(!used.contains(&entry.number), "{} is among {used:?}", entry.number);
            used.push(entry.number);
            assert!(store.admin().delete(entry.number).await.unwrap());
        }
    }
}

async fn wakes_a_watcher_and_finds_unattended_endpoints(store: &impl InboxStore) {
    let (endpoint, woken) = (random_id(), Arc::new(Notify::new()));
    let mut watcher = JoinSet::new();
    watcher.spawn({
        let (store, endpoint, woken) = (store.clone(), endpoint.clone(), woken.clone());
        async move { store.watch(&endpoint, || woken.notify_waiters()).await }
    });
    sleep(Duration::from_millis(200)).await;
    let woken = woken.notified();
    add(store, &endpoint, 0..2).await;
    timeout(Duration::from_secs(10), woken).await.expect("a new delivery wakes the watcher");

    sleep(Duration::from_millis(1100)).await;
    assert!(store.unattended_endpoints().await.unwrap().contains(&endpoint), "nobody has claimed");
    claim(store, claim_of(&endpoint, 1)).await;
    assert!(
        !store.unattended_endpoints().await.unwrap().contains(&endpoint),
        "a delivery is running"
    );
}
