//! `/metrics`, in Prometheus's text format.

use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use axum::http::header;
use axum::response::IntoResponse;

use super::status;
use crate::event::Refusal;
use crate::gateway::mods::LATENCY_BUCKETS;
use crate::transport::http::State;

/// Name, the key in a mod's status, and help.
const OF_EACH_MOD: [(&str, &str, &str); 7] = [
    ("mod_calls_total", "calls", "Events that the mod was given."),
    ("mod_traps_total", "traps", "Calls that crashed, overran or broke the contract."),
    ("mod_errors_total", "errors", "Traps, and errors of a listener or of the mod's own making."),
    ("mod_skipped_total", "skipped", "Events that the mod was not given, because it was suspended."),
    ("mod_memory_bytes", "memory_bytes", "Memory of the mod's instance."),
    ("mod_state_bytes", "state_bytes", "Keys and values that the mod has stored."),
    ("mod_blob_bytes", "blob_bytes", "Blobs that the mod has stored."),
];

#[derive(Default)]
struct Exposition(String);

impl Exposition {
    fn family(&mut self, name: &str, help: &str) {
        let kind = match name.rsplit('_').next() {
            Some("total") => "counter",
            Some("seconds") => "histogram",
            _ => "gauge",
        };
        writeln!(self.0, "# HELP modhost_{name} {help}\n# TYPE modhost_{name} {kind}").ok();
    }

    fn sample(&mut self, name: &str, labels: &str, value: impl std::fmt::Display) {
        writeln!(self.0, "modhost_{name}{labels} {value}").ok();
    }

    fn single(&mut self, name: &str, help: &str, value: impl std::fmt::Display) {
        self.family(name, help);
        self.sample(name, "", value);
    }
}

pub async fn render(site: State) -> Result<impl IntoResponse, Refusal> {
    let (gateway, mut out) = (&site.gateway, Exposition::default());
    let (vitals, seconds) = (gateway.vitals(), |nanoseconds: &AtomicU64| nanoseconds.load(Relaxed) as f64 / 1e9);
    out.single("healthy", "1 while the pipeline and the store make progress.", u8::from(gateway.problems().is_empty()));
    out.single("agents", "Registered agents.", gateway.directory().agent_count());
    out.single("queued_events", "Events waiting for the pipeline.", gateway.queued_events());
    out.single("events_total", "Events logged.", vitals.logged_events.load(Relaxed));
    out.single("commits_total", "Commits, each with one sync.", vitals.commits.load(Relaxed));
    out.single("commit_seconds_total", "Time spent committing.", seconds(&vitals.commit_nanoseconds));
    out.single("log_bytes", "The event log, before compression.", gateway.log_extent().unwrap_or_default().bytes);

    // A mod's name has no character that a label must escape, and its JSON brings the quotes.
    let mods = status::mods(gateway)?;
    for (name, key, help) in OF_EACH_MOD {
        out.family(name, help);
        mods.iter().for_each(|each| out.sample(name, &format!("{{mod={}}}", each["name"]), &each[key]));
    }
    out.family("mod_running", "1 unless the mod is disabled or suspended.");
    mods.iter().for_each(|each| {
        out.sample("mod_running", &format!("{{mod={}}}", each["name"]), u8::from(each["state"] == "running"))
    });

    out.family("mod_call_seconds", "Time of the mod's handlers.");
    for name in mods.iter().map(|each| &each["name"]) {
        let (telemetry, mut calls) = (gateway.telemetry(name.as_str().unwrap_or_default()).unwrap_or_default(), 0);
        let bounds = LATENCY_BUCKETS.iter().map(|bound| bound.as_secs_f64().to_string()).chain(["+Inf".into()]);
        for (bound, count) in bounds.zip(&telemetry.calls_by_latency) {
            calls += count.load(Relaxed);
            out.sample("mod_call_seconds_bucket", &format!("{{mod={name},le=\"{bound}\"}}"), calls);
        }
        out.sample("mod_call_seconds_sum", &format!("{{mod={name}}}"), seconds(&telemetry.busy_nanoseconds));
        out.sample("mod_call_seconds_count", &format!("{{mod={name}}}"), calls);
    }
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], out.0))
}
