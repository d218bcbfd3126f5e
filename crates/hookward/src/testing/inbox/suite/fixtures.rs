//! Sample deliveries and parameters that the suite's cases share.

use std::time::Duration;

use crate::{
    dedupe::{Key, Token},
    inbox::{
        Filter, InboxStore, Record,
        driver::{ClaimParams, ClaimedDelivery, NewDelivery, StoreParams},
    },
};

pub(super) const LONG: Duration = Duration::from_mins(10);

pub(super) fn delivery(endpoint: &str, id: usize) -> NewDelivery {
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
    NewDelivery { key: Some(Key::new(endpoint, None, &id.to_string())), record, order: None }
}

pub(super) fn claim_of(endpoint: &str, limit: u32) -> ClaimParams<'_> {
    ClaimParams {
        endpoint,
        token: Token::random(),
        lease: LONG,
        limit,
        max_candidates: limit,
        max_bytes: 1 << 30,
        tenant_limit: None,
        from_lane: None,
        retries_first: false,
    }
}

pub(super) fn all_of(endpoint: &str) -> Filter {
    Filter { endpoint: Some(endpoint.to_owned()), ..Filter::default() }
}

pub(super) async fn add(store: &impl InboxStore, endpoint: &str, ids: std::ops::Range<usize>) {
    let deliveries = &Vec::from_iter(ids.map(|id| delivery(endpoint, id)));
    store.store(StoreParams { endpoint, deliveries }).await.unwrap();
}

pub(super) async fn claim(
    store: &impl InboxStore,
    params: ClaimParams<'_>,
) -> Vec<ClaimedDelivery> {
    store.claim(params).await.unwrap().deliveries
}

pub(super) fn ids(claimed: &[ClaimedDelivery]) -> Vec<usize> {
    claimed.iter().map(|claimed| claimed.record.id.as_ref().unwrap().parse().unwrap()).collect()
}
