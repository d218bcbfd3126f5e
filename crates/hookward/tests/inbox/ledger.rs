//! A workload with order keys that runs on any store, and the invariants that its results must
//! meet.

use std::{
    collections::{BTreeMap, HashSet},
    sync::{Arc, Mutex},
    time::{Duration, UNIX_EPOCH},
};

use hookward::{
    Delivery, Provider,
    doquill::Timestamp,
    inbox::{Entry, HandlerError, Inbox, InboxStore, State},
    testing::Sender,
};

/// All fields are encoded in the event's id. A doomed event fails on every attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Event {
    tenant: u64,
    key: u64,
    time: u64,
    is_late: bool,
    is_doomed: bool,
}

impl Event {
    /// Generates events, shuffled in time. Late events are to be sent while workers are running.
    pub(crate) fn wave(random: &mut fastrand::Rng, count: u64, is_late: bool) -> Vec<Self> {
        let event = |index| Self {
            tenant: random.u64(..2),
            key: random.u64(..3),
            time: index * 2 + u64::from(is_late),
            is_late,
            is_doomed: random.u8(..12) == 0,
        };
        let mut events = Vec::from_iter((0..count).map(event));
        random.shuffle(&mut events);
        events
    }

    pub(crate) async fn deliver(self, inbox: &Inbox<impl InboxStore>) {
        let created_at = Timestamp::try_from(UNIX_EPOCH + Duration::from_secs(self.time)).unwrap();
        let body = format!(r#"{{"created_at":"{created_at}","data":{{"key":{}}}}}"#, self.key);
        let (sender, inbox) =
            (Sender::random(Provider::doquill()), inbox.clone().order_by("data.key"));
        sender.request(body).id(&self.id()).deliver(&inbox, Some(&self.tenant.to_string())).await;
    }

    fn id(self) -> String {
        format!("{}-{}-{}-{}", self.tenant, self.key, self.time, u8::from(self.is_doomed))
    }

    fn of(id: &str) -> Self {
        let parts = Vec::from_iter(id.split('-').map(|part| part.parse::<u64>().unwrap()));
        Self {
            tenant: parts[0],
            key: parts[1],
            time: parts[2],
            is_late: parts[2] % 2 == 1,
            is_doomed: parts[3] == 1,
        }
    }
}

#[derive(Default)]
pub(crate) struct Ledger {
    running: Mutex<HashSet<(u64, u64)>>,
    overlaps: Mutex<Vec<Event>>,
    starts: Mutex<BTreeMap<Event, u32>>,
}

/// Marks its events' order keys as in use, until the handler drops it.
pub(crate) struct Visit(Arc<Ledger>, Vec<Event>);

impl Ledger {
    pub(crate) fn visit(self: &Arc<Self>, batch: &[Delivery]) -> Visit {
        let events = Vec::from_iter(batch.iter().map(|delivery| Event::of(delivery.id().unwrap())));
        for event in &events {
            *self.starts.lock().unwrap().entry(*event).or_default() += 1;
            if !self.running.lock().unwrap().insert((event.tenant, event.key)) {
                self.overlaps.lock().unwrap().push(*event);
            }
        }
        Visit(self.clone(), events)
    }

    /// What a handler writes in its transaction.
    pub(crate) fn row(delivery: &Delivery) -> String {
        format!("{} {}", delivery.id().unwrap(), delivery.is_superseded())
    }

    /// `rows` are in order of commit.
    pub(crate) fn check(&self, sent: &[Event], entries: &[Entry], rows: &[String], context: &str) {
        assert_eq!(*self.overlaps.lock().unwrap(), [], "{context}: two handlers had one key");
        let mut committed = Vec::<Event>::new();
        for row in rows {
            let (id, is_superseded) = row.split_once(' ').unwrap();
            let event = Event::of(id);
            let same_key = |other: &&Event| (other.tenant, other.key) == (event.tenant, event.key);
            let newer = Vec::from_iter(
                committed.iter().filter(same_key).filter(|other| other.time > event.time),
            );
            assert_eq!(
                is_superseded == "true",
                !newer.is_empty(),
                "{context}: {event:?} after {newer:?}"
            );
            assert!(
                event.is_late || newer.is_empty(),
                "{context}: {event:?} was waiting, and came after {newer:?}"
            );
            committed.push(event);
        }
        let mut expected = Vec::from_iter(sent.iter().copied().filter(|event| !event.is_doomed));
        committed.sort();
        expected.sort();
        assert_eq!(committed, expected, "{context}: each event is committed once");

        assert_eq!(entries.len(), sent.len(), "{context}");
        for entry in entries {
            let event = Event::of(entry.id.as_ref().unwrap());
            assert_eq!(
                entry.state,
                if event.is_doomed { State::Dead } else { State::Done },
                "{context}: {entry:?}"
            );
            assert!(self.starts.lock().unwrap()[&event] >= 1, "{context}: {entry:?}");
        }
    }
}

impl Visit {
    /// Sleeps for up to `longest`, then succeeds or fails at random. A doomed event always fails.
    pub(crate) async fn work(&self, longest: Duration) -> Result<(), HandlerError> {
        tokio::time::sleep(longest.mul_f64(fastrand::f64().powi(4))).await;
        match fastrand::u8(..12) {
            _ if self.1.iter().any(|event| event.is_doomed) => {
                Err(HandlerError::permanent("doomed"))
            }
            0 => Err("by chance".into()),
            1 => Err(HandlerError::retry_after("not now", longest)),
            2 => std::panic::resume_unwind(Box::new("by chance")),
            _ => Ok(()),
        }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        for event in &self.1 {
            self.0.running.lock().unwrap().remove(&(event.tenant, event.key));
        }
    }
}
