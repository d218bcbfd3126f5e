//! Model-based test: applies the same random steps to a store and to the in-memory store, and
//! compares their replies and contents after each.

use std::{collections::BTreeMap, fmt::Debug, time::Duration};

use super::fixtures::{LONG, all_of, claim_of, delivery};
use crate::{
    dedupe::Token,
    inbox::{
        Filter, InboxStore, State,
        driver::{
            BeginParams, Change, ClaimParams, Order, Progress, PruneParams, RenewParams,
            RescueParams, SettleParams, StoreParams,
        },
    },
    testing::{MemoryInboxStore, random_id},
};

const STATES: [State; 4] = [State::Pending, State::Running, State::Done, State::Dead];

#[derive(Debug)]
enum Action {
    Store { event_micros: i64 },
    Claim { lease: Duration },
    Renew,
    Settle { state: State, delay: Duration, error: Option<String>, progress: Progress },
    Commit,
    Rescue { held: Vec<Token>, abandoned: Vec<Token> },
    Retry,
    Erase,
    Delete,
    Prune { age: Duration, only_erase: bool },
}

pub(super) async fn agrees_with_the_model(store: &impl InboxStore, seed: u64) {
    let (endpoint, mut random) = (random_id(), fastrand::Rng::with_seed(seed));
    let (model, mut steps) = (MemoryInboxStore::new(), Vec::new());
    // The token that last claimed each id. A crashed worker is modelled by using its token late, or
    // never.
    let mut tokens = BTreeMap::new();
    for _ in 0..120 {
        let id = random.usize(..5);
        let held = tokens.get(&id).copied().filter(|_| random.u8(..6) > 0);
        let mut token = held.unwrap_or_else(Token::random);
        let time = if random.bool() { Duration::ZERO } else { LONG };
        let action = match random.u8(..21) {
            0..=3 => Action::Store { event_micros: random.i64(1..4) },
            4..=7 => {
                token = Token::random();
                Action::Claim { lease: time }
            }
            8 => Action::Renew,
            9..=13 => {
                let state = STATES[random.usize(..4)];
                Action::Settle {
                    state,
                    delay: if matches!(state, State::Done | State::Dead) {
                        Duration::ZERO
                    } else {
                        time
                    },
                    error: random.bool().then(|| format!("error {}", steps.len())),
                    progress: Progress {
                        attempts: random.u32(..9),
                        lost_leases: random.u32(..3),
                        postponed: time,
                    },
                }
            }
            14 => Action::Commit,
            15 | 16 => {
                let kind = random.u8(..4);
                let token_if = |wanted| Vec::from_iter((kind == wanted).then_some(token));
                Action::Rescue { held: token_if(0), abandoned: token_if(1) }
            }
            17 => Action::Retry,
            18 => Action::Delete,
            19 => Action::Erase,
            _ => Action::Prune { age: time, only_erase: random.bool() },
        };
        steps.push(format!("{action:?} for {id} under {token:?}"));
        let (reply, claimed) = act(store, &endpoint, &action, id, token).await;
        assert_eq!(reply, act(&model, &endpoint, &action, id, token).await.0, "{steps:#?}");
        assert_eq!(
            contents(store, &endpoint).await,
            contents(&model, &endpoint).await,
            "{steps:#?}"
        );
        tokens.extend(claimed.into_iter().map(|id| (id, token)));
    }
}

/// Performs one step. Returns the reply as text, without delivery numbers, which differ between
/// stores. Also returns the ids that were claimed.
async fn act(
    store: &impl InboxStore,
    endpoint: &str,
    action: &Action,
    id: usize,
    token: Token,
) -> (String, Vec<usize>) {
    let (admin, filter) = (store.admin(), Filter { id: Some(id.to_string()), ..all_of(endpoint) });
    let number = admin.list(&filter).await.unwrap().first().map_or(-1, |entry| entry.number);
    let show = |reply: &dyn Debug| (format!("{reply:?}"), Vec::new());
    match action {
        &Action::Store { event_micros } => {
            let mut delivery = delivery(endpoint, id);
            delivery.order =
                (id < 3).then(|| Order { key: "key".into(), event_micros: Some(event_micros) });
            show(&store.store(StoreParams { endpoint, deliveries: &[delivery] }).await.unwrap())
        }
        &Action::Claim { lease } => {
            let claimed =
                store.claim(ClaimParams { token, lease, ..claim_of(endpoint, 10) }).await.unwrap();
            let claimed = BTreeMap::from_iter(claimed.deliveries.into_iter().map(|claimed| {
                let id: usize = claimed.record.id.unwrap().parse().unwrap();
                (id, (claimed.progress, claimed.is_handled, claimed.is_superseded))
            }));
            (format!("{claimed:?}"), claimed.into_keys().collect())
        }
        Action::Renew => {
            let running =
                store.renew(RenewParams { endpoint, tokens: &[token], lease: LONG }).await.unwrap();
            show(&(running.len(), running.contains(&number)))
        }
        &Action::Settle { state, delay, ref error, progress } => {
            let changes = &[Change { number, token, state, delay, error: error.clone(), progress }];
            let states = store.settle(SettleParams { endpoint, changes }).await.unwrap();
            show(&Vec::from_iter(
                states.into_iter().map(|(settled, state)| (settled == number, state)),
            ))
        }
        Action::Commit => {
            let open = store
                .begin(&BeginParams { numbers: vec![number], token, commit_alone: false })
                .await
                .unwrap();
            show(&store.commit(open).await.unwrap())
        }
        Action::Rescue { held, abandoned } => show(
            &store.rescue(RescueParams { endpoint, held, abandoned, error: "lost" }).await.unwrap(),
        ),
        Action::Retry => show(&admin.retry(number).await.unwrap()),
        Action::Delete => show(&admin.delete(number).await.unwrap()),
        Action::Erase => show(&admin.erase(number).await.unwrap()),
        &Action::Prune { age, only_erase } => {
            show(&store.prune(PruneParams { endpoint, age, limit: 10, only_erase }).await.unwrap())
        }
    }
}

async fn contents(store: &impl InboxStore, endpoint: &str) -> String {
    let mut contents = String::new();
    for state in STATES {
        let entries =
            store.admin().list(&Filter { state: Some(state), ..all_of(endpoint) }).await.unwrap();
        let count = store.admin().count(Some(endpoint), state).await.unwrap();
        let mut rows = Vec::new();
        for entry in entries {
            let failures = store.admin().failures(entry.number).await.unwrap();
            let errors = Vec::from_iter(failures.into_iter().map(|failure| failure.error));
            rows.push((entry.id, entry.attempts, entry.last_error, entry.is_erased, errors));
        }
        contents += &format!("{count} {state}: {rows:?}\n");
    }
    contents
}
