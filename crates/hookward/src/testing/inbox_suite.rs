use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::random_id;
use crate::{
    dedupe::{Key, Token},
    inbox::{Attempt, Change, Filter, InboxStore, Record, State},
};

const LONG: Duration = Duration::from_mins(10);

/// Checks that a store keeps the contracts of [`InboxStore`] and `InboxAdmin`.
/// It uses endpoints of its own, and leaves deliveries behind in them.
///
/// # Panics
/// At the first breach, with the steps that led to it.
pub async fn check_inbox_store(store: impl InboxStore) {
    keeps_records_whole_and_endpoints_apart(&store).await;
    claims_in_order_and_within_the_limit(&store).await;
    concurrent_claims_never_share(&store).await;
    finds_expired_leases_beside_a_backlog(&store).await;
    never_uses_a_number_twice(&store).await;
    wakes_a_watcher(&store).await;
    for seed in 0..12 {
        agrees_with_the_model(&store, seed).await;
    }
}

fn row(endpoint: &str, id: usize) -> (Option<Key>, Record) {
    let record = Record {
        provider: "acme".into(),
        tenant: Some("'; DROP TABLE tenants; --".into()),
        id: Some(id.to_string()),
        event_type: Some("übergröße 🙂".into()),
        secret_name: "secret 1".into(),
        data_path: "event.data".into(),
        headers: r#"{"z":"\u0000","a":"1"}"#.into(),
        body: (0..=255).collect(),
    };
    (Some(Key::new(endpoint, None, &id.to_string())), record)
}

async fn insert(store: &impl InboxStore, endpoint: &str, ids: std::ops::Range<usize>) {
    let rows: Vec<_> = ids.map(|id| row(endpoint, id)).collect();
    store.insert(endpoint, &rows).await.unwrap();
}

fn all_of(endpoint: &str) -> Filter {
    Filter { endpoint: Some(endpoint.to_owned()), ..Filter::default() }
}

async fn keeps_records_whole_and_endpoints_apart(store: &impl InboxStore) {
    let (endpoint, other) = (random_id(), random_id());
    let full = row(&endpoint, 0);
    let bare = (
        None,
        Record {
            tenant: None,
            id: None,
            event_type: None,
            body: Default::default(),
            ..full.1.clone()
        },
    );
    let rows = [full, bare.clone(), bare];
    store.insert(&endpoint, &rows).await.unwrap();
    insert(store, &other, 0..1).await;

    let mut claimed = store.claim(&endpoint, Token(1), LONG, 10).await.unwrap();
    claimed.sort_by_key(|(_, record)| record.id.is_none());
    assert!(
        claimed.iter().map(|(_, record)| record).eq(rows.iter().map(|row| &row.1)),
        "records changed"
    );
    let (entry, record) = store.show(claimed[0].0.number).await.unwrap().unwrap();
    assert_eq!(
        (&entry.tenant, &entry.event_type, &record),
        (&record.tenant, &record.event_type, &rows[0].1)
    );
    assert_eq!(
        store.list(&Filter { id: entry.id.clone(), ..all_of(&endpoint) }).await.unwrap(),
        [entry]
    );

    let newest = store.list(&Filter { limit: 1, ..all_of(&endpoint) }).await.unwrap();
    let older =
        store.list(&Filter { before: Some(newest[0].number), ..all_of(&endpoint) }).await.unwrap();
    assert_eq!((newest.len(), older.len()), (1, 2), "paging");
    sleep(Duration::from_millis(20)).await;
    let stats = store.stats(Some(&other)).await.unwrap();
    assert!(
        stats.pending == 1
            && stats.running == 0
            && stats.oldest_pending >= Some(Duration::from_millis(10)),
        "{stats:?}"
    );
    assert_eq!(store.oldest_pending(Some(&endpoint)).await.unwrap(), None);
}

async fn claims_in_order_and_within_the_limit(store: &impl InboxStore) {
    let endpoint = random_id();
    for id in 0..3 {
        insert(store, &endpoint, id..id + 1).await;
        sleep(Duration::from_millis(3)).await;
    }
    for expected in ["0", "1", "2"] {
        let claimed = store.claim(&endpoint, Token::random(), Duration::ZERO, 1).await.unwrap();
        let ids: Vec<_> = claimed.iter().map(|(_, record)| record.id.as_deref()).collect();
        assert_eq!(ids, [Some(expected)], "the longest due comes first");
    }
    assert_eq!(store.expired(&endpoint, 2).await.unwrap().len(), 2);
}

async fn concurrent_claims_never_share(store: &impl InboxStore) {
    let endpoint = random_id();
    let workers: JoinSet<_> = (0..8)
        .map(|token| {
            let (store, endpoint) = (store.clone(), endpoint.clone());
            async move {
                insert(&store, &endpoint, 0..100).await;
                let mut numbers = Vec::new();
                for _ in 0..100 {
                    let claimed = store.claim(&endpoint, Token(token), LONG, 3).await.unwrap();
                    numbers.extend(claimed.iter().map(|(attempt, _)| attempt.number));
                }
                numbers
            }
        })
        .collect();
    let mut numbers = workers.join_all().await.concat();
    assert_eq!(numbers.len(), 100, "each delivery is stored once and claimed once");
    numbers.sort_unstable();
    assert!(numbers.windows(2).all(|pair| pair[0] != pair[1]), "a delivery was claimed twice");
}

async fn finds_expired_leases_beside_a_backlog(store: &impl InboxStore) {
    let endpoint = random_id();
    for hundred in 0..12 {
        insert(store, &endpoint, hundred * 100..(hundred + 1) * 100).await;
    }
    store.claim(&endpoint, Token(1), LONG, 5).await.unwrap();
    store.claim(&endpoint, Token(2), Duration::ZERO, 3).await.unwrap();
    let expired = store.expired(&endpoint, 10).await.unwrap();
    assert_eq!(Vec::from_iter(expired.iter().map(|attempt| attempt.token)), [Token(2); 3]);
}

async fn never_uses_a_number_twice(store: &impl InboxStore) {
    let (endpoint, mut used) = (random_id(), Vec::new());
    for count in [1, 3, 2] {
        insert(store, &endpoint, 0..count).await;
        let entries = store.list(&all_of(&endpoint)).await.unwrap();
        assert_eq!(entries.len(), count, "a deleted delivery counts as new");
        for entry in entries {
            assert!(!used.contains(&entry.number), "{} is among {used:?}", entry.number);
            used.push(entry.number);
            assert!(store.delete(entry.number).await.unwrap());
        }
    }
}

async fn wakes_a_watcher(store: &impl InboxStore) {
    let (endpoint, woken) = (random_id(), Arc::new(Notify::new()));
    let mut watcher = JoinSet::new();
    watcher.spawn({
        let (store, endpoint, woken) = (store.clone(), endpoint.clone(), woken.clone());
        async move { store.watch(&endpoint, || woken.notify_waiters()).await }
    });
    sleep(Duration::from_millis(200)).await;
    let woken = woken.notified();
    insert(store, &endpoint, 0..1).await;
    timeout(Duration::from_secs(10), woken).await.expect("an insert wakes the watcher");
}

#[derive(Debug, Clone, PartialEq)]
struct Model {
    state: State,
    attempts: u32,
    last_error: Option<String>,
    token: Token,
    is_due: bool,
}

/// A crash is a claim with no lease, whose token may be heard from late or never.
async fn agrees_with_the_model(store: &impl InboxStore, seed: u64) {
    use State::{Dead, Done, Pending, Running};
    let (endpoint, mut random) = (random_id(), fastrand::Rng::with_seed(seed));
    let (mut model, mut steps) = (BTreeMap::<usize, Model>::new(), Vec::new());
    let mut numbers = BTreeMap::new();

    for step in 1..100 {
        let id = random.usize(..3);
        let number = numbers.get(&id).copied().unwrap_or(-1);
        let delay = if random.bool() { Duration::ZERO } else { LONG };
        let at_rest = model.get(&id).is_some_and(|row| row.state != Running);
        let revive = |row: &mut Model| (row.state, row.attempts, row.is_due) = (Pending, 0, true);
        match random.u8(..16) {
            0..=2 => {
                steps.push(format!("insert {id}"));
                insert(store, &endpoint, id..id + 1).await;
                let new = Model {
                    state: Pending,
                    attempts: 0,
                    last_error: None,
                    token: Token(0),
                    is_due: true,
                };
                Some(model.entry(id).or_insert(new)).filter(|row| row.state == Dead).map(revive);
            }
            3..=6 => {
                steps.push(format!("claim by {step} for {delay:?}"));
                store.claim(&endpoint, Token(step), delay, 10).await.unwrap();
                for row in model.values_mut().filter(|row| row.is_due && row.state == Pending) {
                    (row.state, row.token, row.is_due) = (Running, Token(step), delay.is_zero());
                    row.attempts += 1;
                }
            }
            7..=12 => {
                let state = [Pending, Running, Done, Dead][random.usize(..4)];
                let token = model
                    .get(&id)
                    .filter(|_| random.u8(..4) > 0)
                    .map_or(Token(-1), |row| row.token);
                let change = Change {
                    delay: if state == Done { Duration::ZERO } else { delay },
                    error: random.bool().then(|| format!("error {step}")),
                    refund: state == Pending && random.bool(),
                    ..Change::new(Attempt { number, token, attempts: 0 }, state)
                };
                steps.push(format!("{change:?} to {id}"));
                let applied = match random.bool() {
                    true => store.apply(std::slice::from_ref(&change)).await.unwrap() == [number],
                    false => store.commit(store.begin().await.unwrap(), &change).await.unwrap(),
                };
                let row =
                    model.get_mut(&id).filter(|row| row.state == Running && row.token == token);
                assert_eq!(applied, row.is_some(), "{steps:#?}");
                if let Some(row) = row {
                    (row.state, row.is_due) = (state, delay.is_zero());
                    row.attempts -= u32::from(change.refund);
                    row.last_error = change.error.or(row.last_error.take());
                }
            }
            13 => {
                steps.push(format!("retry {id}"));
                assert_eq!(store.retry(number).await.unwrap(), at_rest, "{steps:#?}");
                model.get_mut(&id).filter(|_| at_rest).map(revive);
            }
            14 => {
                steps.push(format!("delete {id}"));
                assert_eq!(store.delete(number).await.unwrap(), at_rest, "{steps:#?}");
                model.retain(|other, _| !(at_rest && *other == id));
            }
            _ => {
                steps.push(format!("prune what is older than {delay:?}"));
                let pruned =
                    model.extract_if(.., |_, row| row.state == Done && delay.is_zero()).count();
                assert_eq!(
                    store.prune(&endpoint, delay, 10).await.unwrap(),
                    pruned as u64,
                    "{steps:#?}"
                );
            }
        }

        let mut expired = store.expired(&endpoint, 10).await.unwrap();
        expired
            .sort_by_key(|attempt| numbers.iter().find(|(_, number)| **number == attempt.number));
        let lapsed = model.iter().filter(|(_, row)| row.state == Running && row.is_due);
        let lapsed = lapsed.map(|(id, row)| Attempt {
            number: numbers[id],
            token: row.token,
            attempts: row.attempts,
        });
        assert_eq!(expired, Vec::from_iter(lapsed), "{steps:#?}");

        let mut stored = BTreeMap::new();
        for entry in store.list(&all_of(&endpoint)).await.unwrap() {
            let id = entry.id.unwrap().parse().unwrap();
            numbers.insert(id, entry.number);
            assert!(
                stored.insert(id, (entry.state, entry.attempts, entry.last_error)).is_none(),
                "{steps:#?}"
            );
        }
        let expected =
            model.iter().map(|(id, row)| (*id, (row.state, row.attempts, row.last_error.clone())));
        assert_eq!(stored, expected.collect(), "{steps:#?}");
    }
}
