//! `modhost backup`, `restore` and `verify`.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::operator::{Output, Server, size, with_progress};
use crate::gateway::backup::{self, Inventory};
use crate::gateway::ports::Ports;
use crate::gateway::{Bookmark, Progress};
use crate::sandbox::Wasmtime;
use crate::store::{DataFolder, Engine};

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, which is replaced only once the new backup is whole
    file: PathBuf,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file that `modhost backup` wrote
    file: PathBuf,
    /// The data folder to make, which must be new or empty
    #[arg(long, value_name = "DIR")]
    data_dir: PathBuf,
    /// The engine to restore into, whichever the backup came from
    #[arg(long, default_value_t)]
    engine: Engine,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args)]
pub struct Verify {
    /// A backup [default: the network's own data, whether it is running or not]
    file: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    server: Server,
}

impl Backup {
    pub fn execute(self) -> Result<()> {
        let folder = folder_of(&self.file);
        let mut partial =
            NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        let bytes = with_progress(|progress| {
            let mut download = self.server.connect()?.open("/admin/backup")?.into_body().into_reader();
            let mut bytes = 0;
            while let copied @ 1.. =
                io::copy(&mut (&mut download).take(1 << 20), &mut partial).context("the backup was cut short")?
            {
                bytes += copied;
                progress.report(format!("received {} MiB", bytes >> 20));
            }
            progress.report("checking");
            partial.rewind()?;
            backup::check_whole(&mut partial).context("the backup is not whole").map(|()| bytes)
        })?;
        partial.flush().and_then(|()| partial.as_file().sync_all())?;
        partial.persist(&self.file)?;
        File::open(folder)?.sync_all()?;
        self.output.print(&json!({ "file": self.file, "bytes": bytes }), |saved| {
            format!("wrote {}, {}", self.file.display(), size(&saved["bytes"]))
        })
    }
}

impl Restore {
    pub fn execute(self) -> Result<()> {
        let target = &self.data_dir;
        ensure!(
            fs::read_dir(target).map_or(true, |mut entries| entries.next().is_none()),
            "{} is not empty, and is left as it is",
            target.display()
        );
        let backup = open(&self.file)?;
        let inventory =
            with_progress(|progress| DataFolder::fill(target, self.engine, |folder| restore(backup, folder, progress)));
        let inventory = inventory.with_context(|| format!("cannot restore {}", self.file.display()))?;
        self.output.print(&json!(inventory), |found| {
            format!("restored {} into {} ({})", readable(found), target.display(), self.engine)
        })
    }
}

impl Verify {
    pub fn execute(self) -> Result<()> {
        let inventory = with_progress(|progress| {
            let in_scratch = |backup: Box<dyn Read>| {
                let scratch = tempfile::tempdir()?;
                restore(backup, &DataFolder::open(scratch.path(), None)?, progress)
            };
            match (&self.file, self.server.data_dir()) {
                (Some(file), _) => {
                    in_scratch(Box::new(open(file)?)).with_context(|| format!("{} is not sound", file.display()))
                }
                // A running network is checked as a backup shows it, at one moment.
                (None, _) if self.server.is_running() => {
                    in_scratch(Box::new(self.server.connect()?.open("/admin/backup")?.into_body().into_reader()))
                        .context("the data is not sound")
                }
                (None, folder) => {
                    ensure!(DataFolder::exists(&folder), "{} is not a data folder", folder.display());
                    let folder = DataFolder::open(&folder, None)?;
                    backup::verify(&ports(&folder)?, progress).context("the data is not sound")
                }
            }
        });
        self.output.print(&json!(inventory?), |found| format!("sound: {}", readable(found)))
    }
}

fn restore(backup: impl Read, folder: &DataFolder, progress: &Progress) -> Result<Inventory> {
    let ports = ports(folder)?;
    backup::restore(backup, &ports, progress)?;
    Bookmark::save(None, &*ports.store)?;
    backup::verify(&ports, progress)
}

fn ports(folder: &DataFolder) -> Result<Ports> {
    folder.ports(None, Arc::new(Wasmtime::new(None)?))
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn readable(found: &Value) -> String {
    let [events, agents, entries, blobs, components] =
        ["events", "agents", "state_entries", "blobs", "components"].map(|key| &found[key]);
    format!("{events} events, {agents} agents, {entries} entries of state, {blobs} blobs and {components} components")
}
