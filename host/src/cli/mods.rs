//! `modhost mod`.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::client::{encoded, print_line, query_string};
use super::operator::{Admin, Output, Server, items, readable_change, size, table, text, with_progress};
use crate::config::read_component;
use crate::gateway::identity::Digest;
use crate::gateway::mods::canonical_name;
use crate::gateway::ports::Sandbox;
use crate::sandbox::Wasmtime;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Mods {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Subcommand)]
enum Command {
    #[command(flatten)]
    Author(super::author::Command),
    /// Add a mod, or replace the one of that name, between two events
    Load {
        /// A .wasm file, or the name of a built-in or listed mod
        file: String,
        /// The mod's name in the network [default: the one in its manifest]
        #[arg(long)]
        name: Option<String>,
        /// Put it in front of this mod [default: where it is, or last]
        #[arg(long, value_name = "NAME")]
        before: Option<String>,
        /// First feed its listeners the logged events, so that it builds its state; nothing is emitted
        #[arg(long)]
        backfill: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Take a mod out of the network, keeping its state
    Unload { name: String },
    /// Start a disabled mod
    Enable { name: String },
    /// Stop a mod, keeping its place, version and state
    Disable { name: String },
    /// List the mods in pipeline order
    List,
    /// Go back to a mod's version before this one: code, config and grants
    Rollback { name: String },
    /// Show what a new version would do differently on recorded events, changing nothing
    Diff {
        name: String,
        file: PathBuf,
        /// How many of the latest events to replay [default: 10000]
        #[arg(long, value_name = "N")]
        events: Option<u64>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Print what a mod has logged lately
    Logs {
        name: String,
        /// Go on printing new lines
        #[arg(long, short)]
        follow: bool,
    },
    /// Show what a .wasm file or a built-in mod subscribes to, emits and wants; needs no server
    Inspect { file: String },
    /// Browse a mod's state
    State {
        name: String,
        /// Only keys that start with this
        prefix: Option<String>,
        /// Only keys after this one
        #[arg(long, value_name = "KEY")]
        after: Option<String>,
        /// At most this many, up to 1000 [default: 100]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Delete the state of a mod that is not running, for good
    Purge {
        name: String,
        /// At a terminal, do not ask first
        #[arg(long, short)]
        yes: bool,
    },
}

/// What is not given stays as the mod has it.
#[derive(clap::Args)]
struct Settings {
    /// The mod's whole config, as JSON or YAML
    #[arg(long, value_name = "OBJECT")]
    config: Option<String>,
    /// A grant, such as show_source or 'hosts: [api.example.com]'; together they replace the mod's own
    #[arg(long = "grant", value_name = "GRANT")]
    grants: Vec<String>,
    /// The mod's limits, as JSON or YAML, such as '{time_ms: 200}'
    #[arg(long, value_name = "OBJECT")]
    limits: Option<String>,
}

impl Settings {
    fn parameters(&self) -> Result<[(&'static str, Option<String>); 3]> {
        let as_json = |flag: &str, yaml: &Option<String>| {
            let parsed = yaml.as_ref().map(|yaml| crate::config::parse_yaml::<Value>(yaml.as_bytes(), flag));
            parsed.transpose().map(|value| value.map(|value| value.to_string()))
        };
        let mut grants = Map::new();
        for grant in &self.grants {
            let yaml = if grant.contains(':') { grant.clone() } else { format!("{}: true", grant.replace('-', "_")) };
            for (name, value) in crate::config::parse_yaml::<Map<String, Value>>(yaml.as_bytes(), "--grant")? {
                match (grants.entry(name).or_insert(Value::Null), value) {
                    (Value::Array(earlier), Value::Array(more)) => earlier.extend(more),
                    (Value::Object(earlier), Value::Object(more)) => earlier.extend(more),
                    (earlier, value) => *earlier = value,
                }
            }
        }
        let grants = (!grants.is_empty()).then(|| Value::Object(grants).to_string());
        Ok([
            ("config", as_json("--config", &self.config)?),
            ("grants", grants),
            ("limits", as_json("--limits", &self.limits)?),
        ])
    }
}

impl Mods {
    pub fn execute(self) -> Result<()> {
        let Self { command, output, server } = self;
        let path = |name: &str, action: &str| format!("/admin/mods/{}/{action}", encoded(name));
        let change = |name: &str, action: &str| {
            output.print(&server.connect()?.work(&path(name, action), &[])?, readable_change)
        };
        match command {
            Command::Author(command) => command.execute(output),
            Command::Load { file, name, before, backfill, settings } => {
                let wasm = file_if_any(&file)?;
                ensure!(wasm.is_some() || name.is_none(), "cannot read {file}: there is no such file");
                let name = name.or(wasm.is_none().then_some(file));
                let own = [("name", name), ("before", before), ("backfill", Some(backfill.to_string()))];
                let query = query_string(own.into_iter().chain(settings.parameters()?));
                output.print(
                    &server.connect()?.work(&format!("/admin/mods?{query}"), &wasm.unwrap_or_default())?,
                    readable_change,
                )
            }
            Command::Unload { name } => change(&name, "unload"),
            Command::Enable { name } => change(&name, "enable"),
            Command::Disable { name } => change(&name, "disable"),
            Command::Rollback { name } => change(&name, "rollback"),
            Command::List => output.print(&server.connect()?.get("/admin/mods")?, readable_list),
            Command::Diff { name, file, events, settings } => {
                let query = query_string(
                    settings.parameters()?.into_iter().chain([("events", events.map(|events| events.to_string()))]),
                );
                output.print(
                    &server.connect()?.work(&path(&name, &format!("diff?{query}")), &read_whole(&file)?)?,
                    readable_diff,
                )
            }
            Command::Logs { name, follow } => logs(&server.connect()?, &path(&name, "logs"), follow, output),
            Command::Inspect { file } => output.print(&with_progress(|_| inspect(&file))?, readable_manifest),
            Command::State { name, prefix, after, limit } => {
                let query = query_string([
                    ("prefix", prefix),
                    ("after", after),
                    ("limit", limit.map(|limit| limit.to_string())),
                ]);
                output.print(&server.connect()?.get(&path(&name, &format!("state?{query}")))?, readable_state)
            }
            Command::Purge { name, yes } => {
                let admin = server.connect()?;
                ensure!(yes || !std::io::stdin().is_terminal() || confirms_purge(&name)?, "nothing was deleted");
                output.print(&admin.work(&path(&name, "purge"), &[])?, |freed| {
                    format!(
                        "deleted {} of state and {} of blobs of {}",
                        size(&freed["state_bytes"]),
                        size(&freed["blob_bytes"]),
                        text(&freed["name"])
                    )
                })
            }
        }
    }
}

/// None if it can only be a mod's name.
fn file_if_any(file: &str) -> Result<Option<Vec<u8>>> {
    (file.ends_with(".wasm") || file.contains('/') || Path::new(file).is_file())
        .then(|| read_whole(Path::new(file)))
        .transpose()
}

/// The server takes an empty body to mean "keep the code".
fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let wasm = read_component(path)?;
    ensure!(!wasm.is_empty(), "{} is empty", path.display());
    Ok(wasm)
}

fn confirms_purge(name: &str) -> Result<bool> {
    eprint!("This deletes all the state of {name}, for good. Type its name to go on: ");
    Ok(std::io::stdin().lines().next().transpose()?.is_some_and(|line| line.trim() == name))
}

fn logs(admin: &Admin, path: &str, follow: bool, output: Output) -> Result<()> {
    let mut after = 0;
    loop {
        let reply = admin.get(&format!("{path}?after={after}"))?;
        if output.json && !follow {
            return print_line(reply);
        }
        for line in items(&reply["lines"]) {
            after = line["number"].as_u64().unwrap_or(after);
            let time = humantime::format_rfc3339_millis(
                UNIX_EPOCH + Duration::from_micros(line["unix_micros"].as_u64().unwrap_or(0)),
            );
            output.print(line, |line| {
                format!("{time} {:5} {}", text(&line["level"]), text(&line["message"]).replace('\n', "\n    | "))
            })?;
        }
        if !follow {
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn inspect(file: &str) -> Result<Value> {
    let sandbox = Wasmtime::for_user()?;
    let built_in = || Some(sandbox.built_in(&canonical_name(file, &sandbox).ok()?)?.to_vec());
    let wasm =
        file_if_any(file)?.or_else(built_in).with_context(|| format!("{file} is neither a file nor a built-in mod"))?;
    let program = sandbox.compile(&wasm).with_context(|| format!("{file} cannot be inspected"))?;
    let mut manifest = json!(program.manifest());
    manifest["unmet"] = json!(program.manifest().unmet);
    manifest["sha256"] = json!(Digest::of(&wasm));
    Ok(manifest)
}

fn readable_manifest(manifest: &Value) -> String {
    let row = |label: &str, value: String| vec![format!("  {label}"), value];
    let mut rows = vec![row("state", format!("version {}", manifest["state_version"]))];
    for subscription in items(&manifest["subscriptions"]) {
        let source = subscription["source_filter"].as_str().map(|source| format!(" from {source}")).unwrap_or_default();
        rows.push(row(&(text(&subscription["mode"]) + "s"), text(&subscription["pattern"]) + &source));
    }
    for (role, label) in [("emitted", "emits"), ("declared", "declares")] {
        rows.extend(
            items(&manifest["events"])
                .iter()
                .filter(|event| event["role"] == role)
                .map(|event| row(label, text(&event["name"]))),
        );
    }
    rows.extend(items(&manifest["tools"]).iter().map(|tool| row("tool", text(&tool["name"]))));
    rows.extend(items(&manifest["routes"]).iter().map(|route| row("route", text(&route["name"]))));
    rows.extend(
        manifest["config_schema"]["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| row("config", key.clone())),
    );
    rows.extend(items(&manifest["grants"]).iter().map(|grant| row("wants", text(grant))));
    rows.extend(items(&manifest["unmet"]).iter().map(|problem| row("problem", text(problem))));
    format!(
        "{} {}: {}\n{}",
        text(&manifest["name"]),
        text(&manifest["version"]),
        text(&manifest["description"]),
        table(rows)
    )
}

pub fn readable_list(reply: &Value) -> String {
    let mods = items(&reply["mods"]);
    let header =
        ["MOD", "STATE", "VERSION", "DIGEST", "CALLS", "MEAN", "ERRORS", "MEMORY", "STORED"].map(String::from).to_vec();
    let rows = mods.iter().map(|each| {
        let number = |key: &str| each[key].as_f64().unwrap_or(0.0);
        let mean = if number("calls") > 0.0 {
            format!("{:.0} µs", number("busy_seconds") * 1e6 / number("calls"))
        } else {
            "-".into()
        };
        let digest =
            text(&each["digest"]).chars().take(12).chain((each["differs_from_file"] == true).then_some('*')).collect();
        let stored = size(&json!((number("state_bytes") + number("blob_bytes")) as u64));
        let [name, state, version, calls, errors] =
            ["name", "state", "version", "calls", "errors"].map(|key| text(&each[key]));
        vec![name, state, version, digest, calls, mean, errors, size(&each["memory_bytes"]), stored]
    });
    let note =
        if mods.iter().any(|each| each["differs_from_file"] == true) { "* differs from network.yaml" } else { "" };
    table([header].into_iter().chain(rows)) + note
}

fn readable_state(page: &Value) -> String {
    let entries = items(&page["entries"]);
    let ending = match entries.last() {
        None => "there are no entries".into(),
        Some(last) if page["has_more"] == true => format!("there are more after {}", last["key"]),
        Some(_) => String::new(),
    };
    table(entries.iter().map(|entry| vec![text(&entry["key"]), text(&entry["value"])])) + &ending
}

fn readable_diff(diff: &Value) -> String {
    let milliseconds = |key: &str| diff[key].as_f64().unwrap_or(0.0) * 1e3;
    let (live, candidate) = (milliseconds("live_seconds"), milliseconds("candidate_seconds"));
    let mut out = format!(
        "Replayed {} events: the live version took {live:.1} ms, the candidate {candidate:.1} ms.\n",
        diff["events"]
    );
    for kind in ["replies", "emits", "writes"] {
        let names = diff[kind]["by_event_name"].as_object().into_iter().flatten();
        let names: Vec<_> = names.map(|(name, count)| format!("{count} {name}")).collect();
        out += &if names.is_empty() {
            format!("The {kind} are the same.\n")
        } else {
            format!("The {kind} differ for {}.\n", names.join(", "))
        };
        for example in items(&diff[kind]["examples"]) {
            out +=
                &format!("  #{} {} {}\n", example["seq"], text(&example["event_name"]), shortened(&example["payload"]));
            add_differences(&example["live"], &example["candidate"], "", &mut out);
        }
    }
    out
}

/// Only the innermost parts that differ, each with its path.
fn add_differences(live: &Value, candidate: &Value, path: &str, out: &mut String) {
    match (live, candidate) {
        _ if live == candidate => {}
        (Value::Object(one), Value::Object(other)) => {
            for key in one.keys().chain(other.keys()).collect::<BTreeSet<_>>() {
                add_differences(&live[key], &candidate[key], &format!("{path}/{key}"), out);
            }
        }
        (Value::Array(one), Value::Array(other)) => {
            (0..one.len().max(other.len()))
                .for_each(|at| add_differences(&live[at], &candidate[at], &format!("{path}/{at}"), out));
        }
        _ => {
            *out += &format!(
                "    {path}\n      live       {}\n      candidate  {}\n",
                shortened(live),
                shortened(candidate)
            )
        }
    }
}

fn shortened(value: &Value) -> String {
    let json = if value.is_null() { "nothing".into() } else { value.to_string() };
    json.char_indices().nth(200).map_or(json.clone(), |(end, _)| format!("{}...", &json[..end]))
}
