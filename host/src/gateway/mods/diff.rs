//! Runs the live version of a mod and a candidate over the same recorded events, each in a scratch
//! network of its own, and compares what they do. The live network is only read.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::history::{Seat, next_chunk};
use super::plan::{cannot_load, problems_of};
use super::{RunningMod, Upgrade};
use crate::event::{self, Record, Refusal, Seq};
use crate::gateway::commit::{keys, log};
use crate::gateway::pipeline::{Observed, Weight};
use crate::gateway::ports::{Direction, Key, KeyRange, LoadReason, Ports, Space};
use crate::gateway::{Gateway, Progress};

const EXAMPLES: usize = 3;
const EXAMPLE_BYTES: usize = 16 << 10;

#[derive(Default, Serialize)]
pub struct Diff {
    /// Replayed through both.
    pub events: u64,
    pub replies: Differences,
    pub emits: Differences,
    pub writes: Differences,
    pub live_seconds: f64,
    pub candidate_seconds: f64,
}

#[derive(Default, Serialize)]
pub struct Differences {
    /// The events for which the versions differ.
    pub count: u64,
    pub by_event_name: BTreeMap<String, u64>,
    pub examples: Vec<Value>,
}

impl Differences {
    fn compare(&mut self, record: &Record, live: &Value, candidate: &Value) {
        if live == candidate {
            return;
        }
        self.count += 1;
        *self.by_event_name.entry(record.event.name.to_string()).or_default() += 1;
        if self.examples.len() < EXAMPLES {
            let shown = |value: &Value| match value.to_string() {
                text if text.len() > EXAMPLE_BYTES => {
                    format!("{}...", &text[..text.floor_char_boundary(EXAMPLE_BYTES)]).into()
                }
                _ => value.clone(),
            };
            let event = &record.event;
            let payload = shown(&event.payload.to_value().unwrap_or_default());
            self.examples.push(json!({
                "seq": event.seq, "event_name": event.name, "payload": payload, "live": shown(live), "candidate": shown(candidate),
            }));
        }
    }
}

impl Gateway {
    /// Over the last `events` that either version would be given. `scratch` is empty storage for each.
    pub async fn diff_mod(
        &self,
        name: &str,
        upgrade: Upgrade,
        events: u64,
        scratch: [Ports; 2],
        progress: Progress,
    ) -> Result<Diff, Refusal> {
        let (gateway, name, runtime) = (self.clone(), name.to_owned(), tokio::runtime::Handle::current());
        let compare = tokio::task::spawn_blocking(move || {
            progress.report("compiling");
            let seats = gateway.seats(&name, &upgrade)?;
            let [live, candidate] = scratch.map(|ports| Scratch::open(&gateway, ports));
            let networks = [live?, candidate?];
            runtime.block_on(gateway.compare(seats, &networks, events, &progress))
        });
        compare.await.map_err(Refusal::storage)?
    }

    /// Both have telemetry of their own, so that the live mod's counts and log stay true.
    fn seats(&self, name: &str, upgrade: &Upgrade) -> Result<[Seat; 2], Refusal> {
        let lineup = self.lineup();
        let live = lineup.find(name).ok_or_else(|| Refusal::conflict(format!("the mod {name} is not running")))?;
        let refused = |problems: Vec<String>| Refusal::invalid(cannot_load(name, &problems));
        let program = match &upgrade.wasm {
            Some(wasm) => self.shared.ports.sandbox.compile(wasm).map_err(|error| refused(problems_of(&error)))?,
            None => Arc::clone(&live.program),
        };
        let seat = |spec, program| {
            let running = RunningMod::new(spec, program, Arc::default(), self.options()).map_err(refused)?.on_trial();
            Ok(Seat { running: Arc::new(running), lineup: Arc::clone(&lineup), only_listens: false })
        };
        Ok([
            seat(live.spec.clone(), Arc::clone(&live.program))?,
            seat(upgrade.applied_to(&live.spec.name, Some(&live.spec)), program)?,
        ])
    }

    async fn compare(
        &self,
        seats: [Seat; 2],
        networks: &[Scratch; 2],
        events: u64,
        progress: &Progress,
    ) -> Result<Diff, Refusal> {
        // Both start from what the live version's load leaves, so the candidate's migration runs too.
        let (time, state_version) = (Some(event::now()), Some(seats[0].running.manifest().state_version));
        for (network, seat) in networks.iter().zip(&seats) {
            let (first, second) = (Arc::clone(&seats[0].running), Arc::clone(&seat.running));
            let load = network.0.run(Weight::OPERATOR, move |host| {
                host.begin_replay(first, 1, LoadReason::Start, None, time)?;
                host.begin_replay(second, 1, LoadReason::HotLoad, state_version, time.map(|time| time + 1))
            });
            load.await??;
        }

        let is_wanted = |record: &Record| seats.iter().any(|seat| seat.is_reached_by(record));
        let (store, until, mut diff) = (&*self.shared.ports.store, self.head(), Diff::default());
        progress.report("looking through the log");
        let mut cursor = self.start_of_last(events, until, is_wanted).map_err(Refusal::storage)?;
        while cursor < until && !self.shared.readers_end.is_cancelled() {
            let records: Arc<[Record]> = next_chunk(store, &mut cursor, until, is_wanted)?.into();
            // One after the other, so that neither's time includes competing with the other.
            let live = networks[0].replay(&seats[0], &records).await?;
            let candidate = networks[1].replay(&seats[1], &records).await?;
            for (record, (live, candidate)) in records.iter().zip(live.iter().zip(&candidate)) {
                diff.replies.compare(record, &live.reply, &candidate.reply);
                diff.emits.compare(record, &live.emits, &candidate.emits);
                diff.writes.compare(record, &live.writes, &candidate.writes);
                diff.live_seconds += live.time.as_secs_f64();
                diff.candidate_seconds += candidate.time.as_secs_f64();
                diff.events += 1;
            }
            progress.report(format!("replayed {} events", diff.events));
        }
        Ok(diff)
    }

    /// The position after which the log holds this many wanted events, or all that it has.
    fn start_of_last(&self, mut count: u64, until: Seq, is_wanted: impl Fn(&Record) -> bool) -> anyhow::Result<Seq> {
        let (range, mut start) = (KeyRange { start: keys::log_block(0), end: keys::log_block(until + 1) }, until);
        self.shared.ports.store.scan(&range, Direction::Descending, &mut |_, block| {
            for record in log::decode(block)?.iter().rev().filter(|record| is_wanted(record)) {
                if count == 0 {
                    break;
                }
                (count, start) = (count - 1, record.event.seq - 1);
            }
            Ok(if count == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(start)
    }
}

/// A network with the live one's agents and secret, and no mods, state or listeners.
struct Scratch(Gateway);

impl Scratch {
    fn open(live: &Gateway, ports: Ports) -> Result<Self, Refusal> {
        let copy = || {
            let mut rows = Vec::new();
            for prefix in [keys::directory_row(""), keys::secret(), keys::head()] {
                live.shared.ports.store.scan(
                    &KeyRange::prefixed(prefix),
                    Direction::Ascending,
                    &mut |key, value| {
                        rows.push((Key::new(Space::Host, &[&key[1..]]), value.to_vec()));
                        Ok(ControlFlow::Continue(()))
                    },
                )?;
            }
            ports.store.commit(&rows.iter().map(|(key, value)| (key, Some(value.as_slice()))).collect::<Vec<_>>())?;
            Gateway::open(ports, live.options().clone())
        };
        copy().map(Self).map_err(Refusal::storage)
    }

    async fn replay(&self, seat: &Seat, records: &Arc<[Record]>) -> Result<Vec<Observed>, Refusal> {
        let (seat, records) = (seat.clone(), Arc::clone(records));
        self.0
            .run(Weight::OPERATOR, move |host| records.iter().map(|record| host.replay(&seat, record, true)).collect())
            .await
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.0.stop().ok();
    }
}
