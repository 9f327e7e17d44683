//! Runs whatever job a test's payload describes, good or bad.

use std::hint::black_box;
use std::time::Duration;

use modhost_sdk::jobs::http::Request;
use modhost_sdk::jobs::{self, Ended, Incoming, Job, Kind, WebSocket};
use modhost_sdk::json::Any;
use modhost_sdk::{Cell, Error, Event, Listener, Load, Manifest, Mod, Result, Table, directory, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

modhost_sdk::export!(Worker);

const AGAIN: Kind<Vec<Step>, Vec<Value>> = Kind::new("again");
const ONCE: Kind<Vec<Step>, Vec<Value>> = Kind::run_once("once");
const WATCH: Listener = Listener::new(0);
const REPORTS: Table<String, Vec<Value>> = Table::new("reports");
const WATCHED: Cell<u64> = Cell::new("watched");

struct Worker;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Start {
    key: String,
    #[serde(default)]
    steps: Vec<Step>,
    #[serde(default)]
    once: bool,
    /// Refuses the event after starting the job.
    #[serde(default)]
    undo: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Step {
    Http {
        url: String,
        method: Option<String>,
        retries: Option<u32>,
        timeout_ms: Option<u64>,
    },
    /// Without the SDK's own checks.
    RawHttp(String),
    /// Sends a text, and gives what comes back until there is silence or a close.
    Socket(String, String),
    Folder(String),
    Read(String),
    Write(String, String),
    Command {
        name: String,
        arguments: Vec<String>,
        input: Option<String>,
        directory: Option<String>,
    },
    Report,
    /// Until something stops it.
    KeepReporting,
    /// With this id.
    Send(String),
    SendAsAgent(String, Value),
    CallTool(String, Value),
    Represent(String, String),
    Sleep(u64),
    Print(String),
    /// Takes this many MiB.
    Hold(usize),
    Spin,
    Panic,
    TouchState,
}

#[derive(Deserialize, JsonSchema)]
struct Keyed {
    key: String,
    skip: Option<usize>,
}

impl Mod for Worker {
    type Config = Any;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.answer("worker.start", |_, _, start: Start| {
            if start.once { ONCE } else { AGAIN }.start(&start.key, &start.steps)?;
            if start.undo { Err(Error::conflict("undone")) } else { Ok(json!({ "key": start.key })) }
        });
        manifest.answer("worker.cancel", |_, _, Keyed { key, .. }| jobs::cancel(&key).and_then(|()| look(&key, None)));
        manifest.answer("worker.look", |_, _, Keyed { key, skip }| look(&key, skip));
        manifest.answer("worker.inline", |_, _, Keyed { key, .. }| {
            Ok(json!({ "status": Request::get(&key).send()?.status() }))
        });
        manifest.on_report("worker.step", Self::note_report);
        for kind in [AGAIN, ONCE] {
            manifest.job(kind, |_, job, steps| steps.into_iter().map(|step| take(job, step)).collect());
        }
        for kind in [AGAIN, ONCE] {
            manifest.on_job_end(kind, Self::announce_end);
        }
        manifest.listener(WATCH, |_, _, Any| WATCHED.increment().map(drop));
        manifest.answer("worker.watch", |_, _, start: Start| {
            WATCH.subscribe(&start.key)?;
            if start.undo { Err(Error::conflict("undone")) } else { Ok(()) }
        });
        manifest.answer("worker.unwatch", |_, _, Keyed { key, .. }| WATCH.unsubscribe(&key));
        manifest.route::<Keyed>("GET", "jobs/{key}", "worker.look", "Look at a job");
        manifest.route::<Start>("POST", "jobs", "worker.start", "Run a job to its end").follows(
            "worker.*",
            "key",
            &["worker.ended"],
        );
    }

    fn load(_: Any, _: Load) -> Result<Self> {
        Ok(Self)
    }
}

fn look(key: &str, skip: Option<usize>) -> Result<Value> {
    let reports: Vec<_> = REPORTS.get(key)?.into_iter().flatten().skip(skip.unwrap_or(0)).collect();
    Ok(json!({ "running": jobs::is_running(key), "reports": reports, "watched": WATCHED.get()? }))
}

impl Worker {
    fn note_report(&self, _: &Event, report: Value) -> Result {
        let key = report["key"].as_str().unwrap_or_default();
        let mut reports = REPORTS.get(key)?.unwrap_or_default();
        reports.push(json!({ "attempt": report["attempt"], "agent": directory::sender().map(|agent| agent.id) }));
        REPORTS.put(key, &reports)
    }

    fn announce_end(&self, _: &Event, Ended { key, outcome, .. }: Ended<Vec<Step>, Vec<Value>>) -> Result {
        let error = outcome.as_ref().err().map(ToString::to_string);
        emit("worker.ended", &json!({ "key": key, "results": outcome.ok(), "error": error })).send()
    }
}

fn take(job: &Job, step: Step) -> Result<Value> {
    let report = || job.report("worker.step", &json!({ "key": job.key(), "attempt": job.attempt() }));
    Ok(match step {
        Step::Http { url, method, retries, timeout_ms } => {
            let request = Request::new(method.as_deref().unwrap_or("GET"), &url).header("authorization", "secret");
            let request = if method.is_some() { request.body("b".repeat(100_000)) } else { request };
            let response = request
                .retries(retries.unwrap_or(0))
                .timeout(Duration::from_millis(timeout_ms.unwrap_or(20_000)))
                .send()?;
            json!([response.status(), response.text()?])
        }
        Step::RawHttp(authority) => raw_http(&authority).into(),
        Step::Socket(url, text) => {
            let (socket, mut heard) = (WebSocket::connect(&url, &[("x-token", "secret")])?, Vec::new());
            socket.send(&text)?;
            loop {
                match socket.receive(Duration::from_secs(1)) {
                    Incoming::Text(text) => heard.push(json!(text)),
                    Incoming::Binary(bytes) => heard.push(json!(bytes)),
                    Incoming::Silence => break json!([heard, "silence"]),
                    Incoming::Closed(code) => break json!([heard, code]),
                }
            }
        }
        Step::Folder(name) => json!(job.folder(&name)?),
        Step::Read(path) => std::fs::read_to_string(path)?.into(),
        Step::Write(path, text) => json!(std::fs::write(path, text)?),
        Step::Command { name, arguments, input, directory } => {
            let command = arguments
                .into_iter()
                .fold(job.command(&name), jobs::Command::argument)
                .input(input.unwrap_or_default());
            let jobs::Output { status, timed_out, stdout, stderr, truncated } =
                directory.into_iter().fold(command, jobs::Command::directory).run()?;
            json!({ "status": status, "timed_out": timed_out, "stdout": stdout, "stderr": stderr, "truncated": truncated })
        }
        Step::Report => report()?,
        Step::KeepReporting => loop {
            report().ok();
        },
        Step::Send(id) => json!(job.send(emit("worker.news", &json!({ "key": job.key() })).id(id))?),
        Step::SendAsAgent(name, payload) => job.send_as_agent(emit(&name, &payload))?,
        Step::CallTool(name, arguments) => job.call_tool(&name, &arguments)?,
        Step::Represent(user, group) => job.represent(&user, &group)?.into(),
        Step::Sleep(milliseconds) => json!(std::thread::sleep(Duration::from_millis(milliseconds))),
        Step::Print(text) => json!(println!("{text}")),
        Step::Hold(mebibytes) => black_box(vec![1u8; mebibytes << 20].leak()).len().into(),
        Step::Spin => loop {
            black_box(());
        },
        Step::Panic => panic!("as asked"),
        Step::TouchState => json!(WATCHED.get()?),
    })
}

fn raw_http(authority: &str) -> String {
    use wasip2::http::types::{Fields, OutgoingRequest, Scheme};
    let request = OutgoingRequest::new(Fields::new());
    request
        .set_scheme(Some(&Scheme::Http))
        .and(request.set_authority(Some(authority)))
        .and(request.set_path_with_query(Some("/")))
        .expect("it is valid");
    let response = wasip2::http::outgoing_handler::handle(request, None).and_then(|pending| {
        pending.subscribe().block();
        pending.get().and_then(Result::ok).expect("it is ready")
    });
    response.map_or_else(|code| format!("{code:?}"), |response| response.status().to_string())
}
