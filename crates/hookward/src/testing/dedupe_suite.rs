use std::time::Duration;

use tokio::{task::JoinSet, time::sleep};

use super::random_id;
use crate::dedupe::{Claim, DedupeStore, Key, Token};

const LONG: Duration = Duration::from_mins(10);
const BRIEF: Duration = Duration::from_millis(1);

/// Tests that a store upholds the contract of [`DedupeStore`]. It uses random keys, so the store
/// need not be empty.
///
/// At the first violation, with the steps that led to it.
pub async fn check_dedupe_store(store: impl DedupeStore + Clone) {
    for _ in 0..20 {
        one_of_many_claims_wins(&store).await;
    }
    for seed in 0..40 {
        agrees_with_the_model(&store, seed).await;
    }
}

fn new_key() -> Key {
    Key::new("conformance", None, &random_id())
}

async fn one_of_many_claims_wins(store: &(impl DedupeStore + Clone)) {
    let key = new_key();
    let claims: JoinSet<_> = (0..16)
        .map(|token| {
            let store = store.clone();
            async move { store.claim(key, Token(token), LONG).await.unwrap() }
        })
        .collect();
    let claims = claims.join_all().await;
    let count = |kind| claims.iter().filter(|claim| **claim == kind).count();
    assert_eq!((count(Claim::Won), count(Claim::InFlight)), (1, 15), "concurrent claims");
}

#[derive(Clone, Copy, PartialEq)]
enum Model {
    Absent,
    InFlight(Token),
    Done,
}

/// Runs random operations against the store and a model. A crashed handler is modelled as a claim
/// that is never settled, or is settled only after its lease has expired.
async fn agrees_with_the_model(store: &impl DedupeStore, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (key, bystander) = (new_key(), new_key());
    store.complete(bystander, Token(0), LONG).await.unwrap();
    let (mut model, mut winners, mut steps) = (Model::Absent, vec![Token(0)], Vec::new());

    for step in 1..40 {
        let expires = random.u8(..4) == 0;
        let time = if expires { BRIEF } else { LONG };
        let token = winners[winners.len().saturating_sub(random.usize(1..3))];
        let mut written = None;
        match random.u8(..8) {
            0..=3 => {
                steps.push(format!("claim by {step} for {time:?}"));
                let expected = match model {
                    Model::Absent => Claim::Won,
                    Model::InFlight(_) => Claim::InFlight,
                    Model::Done => Claim::Done,
                };
                assert_eq!(
                    store.claim(key, Token(step), time).await.unwrap(),
                    expected,
                    "{steps:#?}"
                );
                if expected == Claim::Won {
                    winners.push(Token(step));
                    written = Some(Model::InFlight(Token(step)));
                }
            }
            4 | 5 => {
                steps.push(format!("complete by {} for {time:?}", token.0));
                store.complete(key, token, time).await.unwrap();
                written =
                    [Model::Absent, Model::InFlight(token)].contains(&model).then_some(Model::Done);
            }
            6 => {
                steps.push(format!("release by {}", token.0));
                store.release(key, token).await.unwrap();
                written = (model == Model::InFlight(token)).then_some(Model::Absent);
            }
            _ => {
                steps.push("forget".to_owned());
                store.forget(key).await.unwrap();
                written = (model == Model::Done).then_some(Model::Absent);
            }
        }
        if expires {
            sleep(BRIEF * 3).await;
        }
        if let Some(written) = written {
            model = if expires { Model::Absent } else { written };
        }
    }
    assert_eq!(
        store.claim(bystander, Token(1), LONG).await.unwrap(),
        Claim::Done,
        "another key changed"
    );
}
