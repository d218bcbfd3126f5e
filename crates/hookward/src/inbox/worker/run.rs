//! One inbox's loop: it waits for something to happen, and lets its [`Run`] act on that.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval_at, sleep_until},
};

use super::{
    chores,
    health::StopOnDrop,
    source::{Crew, Source, Until},
    state::Run,
};
use crate::{BoxError, inbox::InboxStore};

const POLL: Duration = Duration::from_secs(1);

/// Returns how many deliveries it claimed. Only a run [`Until::Idle`] stops for an error.
pub(super) async fn run<S: InboxStore>(
    source: Arc<Source<S>>,
    crew: Arc<Crew>,
    until: Until,
    mut shutdown: watch::Receiver<()>,
) -> Result<u64, BoxError> {
    let _pulse = StopOnDrop(&source.pulse);
    let _chores = match until {
        Until::Shutdown => chores::start(&source, &crew),
        Until::Idle => JoinSet::new(),
    };
    let mut arrivals = source.inbox.shared.arrivals.subscribe();
    let period = POLL.min(source.lease / 8);
    let mut ticks = interval_at(Instant::now() + period, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

    let mut run = Run::new(source.clone(), crew, until);
    run.tick();
    while !run.is_over() {
        run.advance();
        let alarm = run.alarm();
        tokio::select! {
            biased;
            _ = shutdown.changed(), if run.is_working() => run.wind_down(),
            () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            _ = ticks.tick() => run.tick(),
            Some(()) = run.next_events() => {}
            _ = arrivals.changed() => run.deliveries_arrived(),
        }
    }
    let claimed = run.finish()?;
    if until == Until::Idle {
        chores::prune(&source).await;
    }
    Ok(claimed)
}
