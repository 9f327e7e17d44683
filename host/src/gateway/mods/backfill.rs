//! Feeds a new listener the log's history, a slice at a time between live events, and then lets it go
//! live with no event missed or repeated. Until then its state belongs to nobody, so a failure or a
//! crash leaves nothing behind.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::history::{Seat, next_chunk};
use super::{ModRecord, RunningMod};
use crate::event::{Record, Refusal, Seq};
use crate::gateway::commit::keys::{self, StateId};
use crate::gateway::pipeline::Weight;
use crate::gateway::ports::{LoadReason, Mode};
use crate::gateway::{Gateway, Host, Progress, commit};

/// How long live events wait for one slice.
const SLICE: Duration = Duration::from_millis(2);
/// With fewer than this left, the pipeline stops for the rest.
const LAST_STRETCH: Seq = 2_000;

impl Gateway {
    /// Gives the pipeline's last pause, and the number of events fed.
    pub(super) async fn backfill(
        &self,
        seat: Seat,
        install: impl FnOnce(&mut Host) -> Result<(), Refusal> + Send + 'static,
        progress: &Progress,
    ) -> Result<(Duration, u64), Refusal> {
        let running = Arc::clone(&seat.running);
        self.check_backfill(&running)?;
        let owner = self.transact(|host| {
            let owner = host.transaction.new_state_id();
            host.transaction.write(keys::abandoned(owner), Some(commit::encode(&owner)));
            Ok(owner)
        });
        let owner = owner.await?;
        let fed = self.feed(seat, owner, install, progress).await;
        if fed.is_err() {
            self.run(Weight::OPERATOR, Host::end_replay).await?;
            self.delete_state(owner, progress).await?;
        }
        fed
    }

    fn check_backfill(&self, running: &RunningMod) -> Result<(), Refusal> {
        let name = &running.spec.name;
        if self.mod_record(name)?.is_some() {
            return Err(Refusal::conflict(format!(
                "the mod {name} has run before, so a backfill would count events twice: unload it and purge its state first"
            )));
        }
        Ok(())
    }

    async fn feed(
        &self,
        seat: Seat,
        owner: StateId,
        install: impl FnOnce(&mut Host) -> Result<(), Refusal> + Send + 'static,
        progress: &Progress,
    ) -> Result<(Duration, u64), Refusal> {
        let running = Arc::clone(&seat.running);
        self.run(Weight::OPERATOR, move |host| host.begin_replay(running, owner, LoadReason::HotLoad, None, None))
            .await??;

        // Only now, since it may subscribe as it loads.
        if seat.running.subscriptions().iter().all(|each| each.mode != Mode::Listen) {
            let name = &seat.running.spec.name;
            return Err(Refusal::invalid(format!(
                "the mod {name} listens to nothing, so there is nothing to backfill"
            )));
        }

        let (mut cursor, mut fed) = (0, 0);
        while self.head() - cursor > LAST_STRETCH {
            let (store, until, reading) = (self.shared.ports.store.clone(), self.head(), seat.clone());
            let read = tokio::task::spawn_blocking(move || {
                next_chunk(&*store, &mut cursor, until, |record| reading.is_reached_by(record))
                    .map(|records| (records, cursor))
            });
            let (records, reached) = read.await.map_err(Refusal::storage)??;
            (cursor, fed) = (reached, fed + records.len() as u64);
            let mut records = VecDeque::from(records);
            while !records.is_empty() {
                // A slice is longer when more is queued, so that the backfill gains on any load.
                let (seat, time) = (seat.clone(), SLICE * (1 + self.queued_events() as u32 / 100));
                records = self.run(Weight::OPERATOR, move |host| feed_slice(host, &seat, records, time)).await??;
            }
            progress.report(format!("backfilled {fed} events, up to seq {cursor} of {}", self.head()));
        }

        let shared = Arc::clone(&self.shared);
        let finish = self.run(Weight::OPERATOR, move |host| {
            let began = Instant::now();
            shared.staging.wait_until_committed();
            while cursor < shared.hub.head() {
                let records = next_chunk(&*shared.ports.store, &mut cursor, shared.hub.head(), |record| {
                    seat.is_reached_by(record)
                })?;
                fed += records.len() as u64;
                feed_slice(host, &seat, records.into(), Duration::MAX)?;
            }
            host.end_replay();
            host.transact(|host| {
                let record = ModRecord { state_id: owner, state_version: Some(seat.running.manifest().state_version) };
                host.transaction.write(keys::mod_record(&seat.running.spec.name), Some(commit::encode(&record)));
                host.transaction.write(keys::abandoned(owner), None);
                install(host)
            })?;
            Ok((began.elapsed(), fed))
        });
        finish.await?
    }
}

/// Gives back the records that there was no time for.
fn feed_slice(
    host: &mut Host,
    seat: &Seat,
    mut records: VecDeque<Record>,
    time: Duration,
) -> Result<VecDeque<Record>, Refusal> {
    let began = Instant::now();
    while began.elapsed() < time
        && let Some(record) = records.pop_front()
    {
        // An error of its own costs a listener that one event, as it would live. A trap means that it is broken.
        if let Some(trap) = host.replay(seat, &record, false).trap {
            return Err(Refusal {
                message: format!("the backfill stopped at seq {}: {trap}", record.event.seq),
                ..trap
            });
        }
    }
    Ok(records)
}
