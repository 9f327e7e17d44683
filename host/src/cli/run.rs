//! `modhost run` and `modhost check`.

use std::io::{IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::cluster::FellBehind;
use crate::{Network, Running, Summary, limits};

#[derive(clap::Args)]
pub struct Run {
    /// A network.yaml, or the folder that holds one [default: a network with messaging and tasks]
    file: Option<PathBuf>,
    /// Where to keep the data [default: modhost-data, beside FILE]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The HTTP port, in place of the one in FILE; 0 takes any that is free
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Reload whenever FILE or a .wasm that it names changes
    #[arg(long, requires = "file")]
    watch: bool,
    /// Make the data folder of a cluster's node a network of its own, as it stands
    #[arg(long)]
    leave_cluster: bool,
    /// The form of the log on standard error; MODHOST_LOG sets its level
    #[arg(long, value_enum, default_value_t, env = "MODHOST_LOG_FORMAT")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Check {
    /// A network.yaml, or the folder that holds one
    file: PathBuf,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let mut network = self.file.map_or_else(|| Ok(Network::default()), Network::from_file)?;
        if let Some(data_dir) = self.data_dir {
            network = network.data_dir(data_dir);
        }
        if let Some(port) = self.port {
            network = network.port(port);
        }
        // The usual soft limit of 1,024 descriptors would be the limit on agents.
        rlimit::increase_nofile_limit(2 * limits::CONNECTIONS as u64).ok();
        let runtime = runtime(self.log_format)?;
        let stopped = runtime.block_on(async {
            let [interrupt, terminate, hangup] =
                [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
            let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
            let running = network.watch(self.watch).leave_cluster(self.leave_cluster).start().await?;
            running.summary().warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            print_running(&running, "is running");
            // Loading the mods took far more than running them does.
            mimalloc::collect(true);
            loop {
                tokio::select! {
                    // A refusal is logged, and the network goes on as it was.
                    _ = hangup.recv() => running.reload().await.ok(),
                    _ = interrupt.recv() => break,
                    _ = terminate.recv() => break,
                    () = running.gateway().failed() => break,
                };
            }
            running.stop().await
        });
        if stopped.as_ref().is_err_and(|error| error.is::<FellBehind>()) {
            return Err(Command::new(std::env::current_exe()?)
                .args(std::env::args_os().skip(1).filter(|word| word != "--leave-cluster"))
                .exec()
                .into());
        }
        // After a failure, a thread may be stuck in the store.
        if stopped.is_err() {
            runtime.shutdown_background();
        }
        stopped
    }
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let summary = runtime(LogFormat::Text)?.block_on(Network::from_file(self.file)?.check())?;
        summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        print(&summary, "is valid", Vec::new());
        Ok(())
    }
}

fn runtime(format: LogFormat) -> Result<Runtime> {
    let filter = EnvFilter::try_from_env("MODHOST_LOG").unwrap_or_else(|_| "error,modhost=info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
    // The pipeline and the commits have a thread each, and do not share a core well.
    let workers = std::thread::available_parallelism()?.get().saturating_sub(2).max(1);
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?)
}

pub fn print_running(running: &Running, state: &str) {
    let data = format!("{} ({})", running.data_folder().path().display(), running.data_folder().engine());
    let console = running.console_link().map(|link| ("console".into(), link));
    print(&running.summary(), state, [("data".into(), data)].into_iter().chain(console).collect());
}

fn print(summary: &Summary, state: &str, further: Vec<(String, String)>) {
    let listeners = summary.listeners.iter().map(|(kind, url)| (kind.to_string(), url.clone()));
    let mods = summary.mods.iter().map(|(name, version)| ("mod".into(), format!("{name} {version}")));
    let shown = |each: char| if each.is_control() { each.escape_debug().to_string() } else { each.to_string() };
    let name: String = summary.name.chars().map(shown).collect();
    let mut text = format!("The network \"{name}\" {state}.\n");
    for (label, value) in listeners.chain(mods).chain(further) {
        text += &format!("  {label:<10}{value}\n");
    }
    // A closed standard output is no reason to stop serving.
    std::io::stdout().write_all(text.as_bytes()).ok();
}
