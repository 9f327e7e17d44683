//! What the test kits talk to: a real network on a store in memory, with a clock that the test moves.
//!
//! Each line of standard input is a [`Request`], the first being a [`Start`]. Each gets one line: `result` or
//! `error`, with the `events` that were committed and the `log` that was written since the line before.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use super::dev::NewLines;
use crate::cli::client::print_line;
use crate::event::{Json, Micros, Name, Pattern, Record, Refusal, parse_json};
use crate::gateway::delivery::{Selector, Watch};
use crate::gateway::identity::{Caller, Digest, Registration};
use crate::gateway::{Gateway, Outcome};
use crate::store::MemoryStore;
use crate::transport::http::Problem;
use crate::transport::v1::{NewEvent, event_json};
use crate::{Network, Running, limits};

const JOBS_TIME: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Start {
    /// As under `network` in `network.yaml`. A group's `password_hash` is its name.
    network: Map<String, Value>,
    unix_micros: Micros,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Register {
        agent: Name,
        group: Option<Name>,
    },
    Send {
        agent: Name,
        event: Box<NewEvent>,
    },
    CallTool {
        agent: Name,
        name: String,
        input: Json,
    },
    /// Every logged event that the agent may read.
    SeenBy {
        agent: Name,
    },
    State {
        r#mod: String,
    },
    Advance {
        micros: u64,
    },
    FinishJobs {},
    Restart {},
}

/// What outlasts a restart.
struct Setup {
    start: Start,
    folder: TempDir,
    store: Arc<MemoryStore>,
}

struct Harness {
    running: Running,
    events: Arc<Watch>,
    log: NewLines,
}

pub fn serve() -> Result<()> {
    let (runtime, mut lines) = (tokio::runtime::Runtime::new()?, std::io::stdin().lines());
    let start = parse_json(lines.next().context("the input has no line")??.as_bytes())?;
    let mut setup = Setup { start, folder: tempfile::tempdir()?, store: Arc::default() };
    let mut harness = runtime.block_on(setup.start())?;
    let mut secrets = HashMap::new();
    harness.reply(Ok(Value::Null))?;
    for line in lines {
        let result = match parse_json(line?.as_bytes()) {
            Ok(Request::Restart {}) => {
                setup.start.unix_micros = runtime.block_on(harness.running.gateway().advance_clock(Duration::ZERO))?;
                runtime.block_on(harness.running.stop())?;
                harness = runtime.block_on(setup.start())?;
                Ok(Value::Null)
            }
            request => runtime.block_on(async { carry_out(harness.running.gateway(), &mut secrets, request?).await }),
        };
        // What a request has made due now is part of its outcome.
        runtime.block_on(harness.running.gateway().advance_clock(Duration::ZERO))?;
        harness.reply(result)?;
    }
    runtime.block_on(harness.running.stop())
}

impl Setup {
    async fn start(&self) -> Result<Harness> {
        let mut network = self.start.network.clone();
        network.extend([("name".into(), json!("test")), ("heartbeat_interval".into(), json!(0))]);
        let network = Network::from_yaml(&json!({ "network": network }).to_string())?;
        let network =
            network.data_dir(self.folder.path()).store(self.store.clone()).port(0).frozen_clock(self.start.unix_micros);
        let events = Watch::new(usize::MAX);
        Ok(Harness { running: network.watch_events(&events).start().await?, events, log: NewLines::default() })
    }
}

impl Harness {
    fn reply(&mut self, result: Result<Value, Refusal>) -> Result<()> {
        let (records, missed) = self.events.take();
        anyhow::ensure!(missed == 0, "one step caused more than {} MiB of events", limits::WATCHED_BYTES >> 20);
        let events: Vec<_> = records.iter().map(|record| described(record)).collect();
        let log = self.log.take(self.running.gateway()).into_iter();
        let log: Vec<_> =
            log.map(|(name, line)| json!({ "mod": name, "level": line.level, "message": line.message })).collect();
        print_line(match result {
            Ok(result) => json!({ "result": result, "events": events, "log": log }),
            Err(refusal) => json!({ "error": Problem::from(refusal), "events": events, "log": log }),
        })
    }
}

/// As `/v1` gives it, and with the mod that emitted it, if one did.
fn described(record: &Record) -> Value {
    let mut event: Value = serde_json::from_str(&event_json(record)).unwrap_or_default();
    event["emitted_by"] =
        if let crate::event::Principal::Mod(name) = &record.event.principal { json!(name) } else { Value::Null };
    event
}

async fn carry_out(gateway: &Gateway, secrets: &mut HashMap<Name, String>, request: Request) -> Result<Value, Refusal> {
    let caller = async |id: &Name| gateway.authenticate(id, secrets.get(id).map(String::as_str)).await;
    let data = |outcome: Outcome| Ok(json!(outcome?.answer.and_then(|answer| answer.data)));
    match request {
        Request::Register { agent, group } => {
            let registration =
                Registration { credential: group.as_ref().map(Digest::of), group, ..Registration::new(&agent) };
            secrets.insert(agent, gateway.register(registration).await?.secret);
            Ok(Value::Null)
        }
        Request::Send { agent, event } => data(gateway.send(&caller(&agent).await?, (*event).into()).await),
        Request::CallTool { agent, name, input } => data(gateway.call_tool(&caller(&agent).await?, &name, input).await),
        Request::SeenBy { agent } => seen_by(gateway, &caller(&agent).await?).await,
        Request::State { r#mod } => state(gateway, &gateway.mod_name(&r#mod)?),
        Request::Advance { micros } => gateway.advance_clock(Duration::from_micros(micros)).await.map(Value::from),
        Request::FinishJobs {} => finish_jobs(gateway).await,
        Request::Restart {} => unreachable!("a restart replaces the gateway, so the caller does it"),
    }
}

async fn seen_by(gateway: &Gateway, caller: &Caller) -> Result<Value, Refusal> {
    let (mut reader, mut events) = (gateway.reader(Some(caller)), Vec::new());
    reader.select(Selector { label: Name::default(), patterns: vec![Pattern::new("*")?], source: None, after: 0 });
    loop {
        let (records, is_all) = reader.available(limits::PAGE_EVENTS).await?;
        events.extend(records.iter().map(|record| described(record)));
        if is_all {
            return Ok(events.into());
        }
    }
}

fn state(gateway: &Gateway, name: &str) -> Result<Value, Refusal> {
    let mut entries = Map::new();
    loop {
        let (page, has_more) =
            gateway.mod_state(name, "", entries.keys().next_back().map(String::as_str), limits::RANGE_ENTRIES)?;
        entries.extend(
            page.into_iter().map(|(key, text)| (key, serde_json::from_str(&text).unwrap_or(Value::String(text)))),
        );
        if !has_more {
            return Ok(entries.into());
        }
    }
}

async fn finish_jobs(gateway: &Gateway) -> Result<Value, Refusal> {
    let (began, is_idle) =
        (Instant::now(), || gateway.lineup().mods.iter().all(|running| running.telemetry.jobs.load(Relaxed) == 0));
    // The handler of one job's end may start another.
    while !(is_idle() && gateway.advance_clock(Duration::ZERO).await.map(|_| is_idle())?) {
        if began.elapsed() > JOBS_TIME {
            return Err(Refusal::conflict(format!("a job is still running after {JOBS_TIME:?}")));
        }
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    Ok(Value::Null)
}
