//! `modhost run` and `modhost check`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{Network, Summary, limits};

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
        runtime()?.block_on(async {
            let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            let running = network.start().await?;
            let (summary, folder) = (running.summary(), running.data_folder());
            let data = format!("{} ({})", folder.path().display(), folder.engine());
            print(&summary, "is running", Some(&data));
            running
                .serve_until(async {
                    tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                })
                .await
        })
    }
}

impl Check {
    pub fn execute(self) -> Result<()> {
        let summary = runtime()?.block_on(Network::from_file(self.file)?.check())?;
        print(&summary, "is valid", None);
        Ok(())
    }
}

fn runtime() -> Result<Runtime> {
    let filter = EnvFilter::try_from_env("MODHOST_LOG").unwrap_or_else(|_| "error,modhost=info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    log.with_ansi(std::io::stderr().is_terminal()).init();
    // The pipeline and the commits have a thread each, and do not share a core well.
    let workers = std::thread::available_parallelism()?.get().saturating_sub(2).max(1);
    Ok(tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?)
}

fn print(summary: &Summary, state: &str, data: Option<&str>) {
    summary.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    let listeners = summary.listeners.iter().map(|(kind, address)| (kind.to_string(), format!("http://{address}")));
    let mods = summary.mods.iter().map(|(name, version)| ("mod".into(), format!("{name} {version}")));
    let mut text = format!("The network {:?} {state}.\n", summary.name);
    for (label, value) in listeners.chain(mods).chain(data.map(|data| ("data".into(), data.into()))) {
        text += &format!("  {label:<10}{value}\n");
    }
    // A closed standard output is no reason to stop serving.
    std::io::stdout().write_all(text.as_bytes()).ok();
}
