//! `modhost mod dev`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::project::Project;
use crate::cli::client::{print_line, printable};
use crate::cli::{run, tail};
use crate::event::Name;
use crate::gateway::Gateway;
use crate::gateway::delivery::Watch;
use crate::gateway::mods::LogLine;
use crate::transport::v1::event_json;
use crate::{Network, Running};

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// In one look. A flood shows its end.
const SHOWN_EVENTS: usize = 200;
/// Builds and tests write to these.
const UNWATCHED: [&str; 5] = ["target", "mods", "modhost-data", "node_modules", "venv"];
const WATCHED_EXTENSIONS: [&str; 7] = ["rs", "py", "toml", "yaml", "json", "txt", "md"];

pub fn run(project: Project, port: Option<u16>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            result = develop(&project, port) => result,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    });
    runtime.shutdown_background();
    result
}

async fn develop(project: &Project, port: Option<u16>) -> Result<()> {
    let (scratch, mut sources) = (tempfile::tempdir()?, Sources::of(&project.root));
    let events = Watch::new(SHOWN_EVENTS);
    let running = loop {
        match start(project, scratch.path(), port, &events).await {
            Ok(running) => break running,
            Err(error) => eprintln!("error: {error:#}\nwaiting for a change"),
        }
        sources.changed().await;
    };
    running.summary().warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    run::print_running(&running, "is running on scratch data");
    tokio::try_join!(show(running.gateway(), &events, &project.root), swap_on_save(project, &running, sources))
        .map(drop)
}

async fn build(project: &Project) -> Result<PathBuf> {
    let project = project.clone();
    tokio::task::spawn_blocking(move || project.build()).await?
}

async fn start(project: &Project, scratch: &Path, port: Option<u16>, events: &Arc<Watch>) -> Result<Running> {
    let (built, mut file) = (build(project).await?, project.root.join("network.yaml"));
    if !file.exists() {
        let own = json!({ "name": built.file_stem().map(|name| name.to_string_lossy()), "path": built });
        file = scratch.join("network.yaml");
        fs::write(
            &file,
            json!({ "network": { "name": "dev", "mods": [{ "name": "workspace.messaging" }, own] } }).to_string(),
        )?;
    }
    let network = Network::from_file(file)?.data_dir(scratch.join("data")).watch_events(events);
    port.into_iter().fold(network, Network::port).start().await
}

async fn swap_on_save(project: &Project, running: &Running, mut sources: Sources) -> Result<()> {
    loop {
        sources.changed().await;
        let began = Instant::now();
        let swapped = async {
            build(project).await?;
            running.reload().await
        };
        match swapped.await {
            Ok(()) => print_line(format!("live again after {:.1} s", began.elapsed().as_secs_f64()))?,
            Err(error) => eprintln!("error: {error:#}\nthe version before is still running"),
        }
    }
}

async fn show(gateway: &Gateway, events: &Watch, root: &Path) -> Result<()> {
    let mut log = NewLines::default();
    loop {
        let (records, missed) = events.take();
        if missed > 0 {
            print_line(format!("({missed} events are not shown)"))?;
        }
        for record in records.iter().filter(|record| record.event.name != "system.heartbeat") {
            print_line(tail::readable(&event_json(record))?)?;
        }
        for (name, line) in log.take(gateway) {
            let message = [line.message.as_str()]
                .into_iter()
                .chain(panicking_line(&line.message, root).as_deref())
                .collect::<Vec<_>>()
                .join("\n");
            print_line(printable(&format!(
                "{name} {}: {}",
                json!(line.level).as_str().unwrap_or_default(),
                message.replace('\n', "\n    ")
            )))?;
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

/// The line of the project's source that a Rust panic names.
fn panicking_line(message: &str, root: &Path) -> Option<String> {
    let mut place = message.split_once("panicked at ")?.1.split(':');
    let (file, number) = (place.next()?, place.next()?.parse::<usize>().ok()?);
    let path = root.join(file).canonicalize().ok().filter(|path| path.starts_with(root))?;
    Some(format!("{number} | {}", fs::read_to_string(path).ok()?.lines().nth(number.checked_sub(1)?)?.trim()))
}

/// What the running mods have logged since the last look.
#[derive(Default)]
pub struct NewLines(BTreeMap<Name, u64>);

impl NewLines {
    pub fn take(&mut self, gateway: &Gateway) -> Vec<(Name, LogLine)> {
        let mut lines = Vec::new();
        for running in &gateway.lineup().mods {
            let seen = self.0.entry(running.spec.name.clone()).or_default();
            for line in running.telemetry.lines_after(*seen) {
                *seen = line.number;
                lines.push((running.spec.name.clone(), line));
            }
        }
        lines
    }
}

/// The project's files, with when each was last written.
struct Sources {
    root: PathBuf,
    stamps: BTreeMap<PathBuf, Option<SystemTime>>,
}

impl Sources {
    fn of(root: &Path) -> Self {
        let (mut stamps, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
                if name.starts_with('.') || (folder == root && UNWATCHED.contains(&&*name)) {
                    continue;
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if path
                    .extension()
                    .is_some_and(|extension| WATCHED_EXTENSIONS.iter().any(|each| extension == *each))
                {
                    stamps.insert(path.clone(), fs::metadata(path).and_then(|file| file.modified()).ok());
                }
            }
        }
        Self { root: root.into(), stamps }
    }

    async fn changed(&mut self) {
        while Self::of(&self.root).stamps == self.stamps {
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
        // An editor may save in several steps.
        tokio::time::sleep(LOOK_INTERVAL).await;
        *self = Self::of(&self.root);
    }
}
