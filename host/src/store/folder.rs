use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::{Engine, FileFolder};
use crate::gateway::ports::{Ports, Sandbox, Store};

/// Raised with any change to what is stored, together with a migration from the version before.
const FORMAT_VERSION: u32 = 1;
const FORMAT_FILE: &str = "format.json";
const STORE_FOLDER: &str = "store";

/// A data folder, locked against other servers for as long as the value lives.
pub struct DataFolder {
    path: PathBuf,
    engine: Engine,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Format<E> {
    format_version: u32,
    engine: E,
}

impl DataFolder {
    /// With no engine asked for, a folder keeps the one that it has.
    pub fn open(path: &Path, engine: Option<Engine>) -> Result<Self> {
        Self::try_open(path, engine).with_context(|| format!("cannot use the data folder {}", path.display()))
    }

    fn try_open(path: &Path, wanted: Option<Engine>) -> Result<Self> {
        create_private(path)?;
        let lock = File::create(path.join("lock"))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another modhost is using it"),
            result => result?,
        }
        let mut folder = Self { path: path.into(), engine: wanted.unwrap_or_default(), _lock: lock };
        match fs::read(path.join(FORMAT_FILE)) {
            Ok(format) => folder.engine = recorded_engine(&format, wanted)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => folder.initialise()?,
            Err(error) => return Err(error.into()),
        }
        Ok(folder)
    }

    fn initialise(&self) -> Result<()> {
        if self.path.join(STORE_FOLDER).exists() {
            bail!("it has a `{STORE_FOLDER}` folder but no {FORMAT_FILE}, so it is damaged or not modhost's");
        }
        let format = Format { format_version: FORMAT_VERSION, engine: self.engine };
        Ok(self.write(FORMAT_FILE, &(serde_json::to_string(&format)? + "\n"))?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// Opens what the folder holds. A `store` takes the place of the folder's own.
    pub fn ports(&self, store: Option<Arc<dyn Store>>, sandbox: Arc<dyn Sandbox>) -> Result<Ports> {
        let open = || {
            let store_path = self.path.join(STORE_FOLDER);
            create_private(&store_path)?;
            let ports = Ports {
                store: store.map_or_else(|| self.engine.open(&store_path), Ok)?,
                blobs: Arc::new(FileFolder::open(&self.path.join("blobs"))?),
                code: Arc::new(FileFolder::open(&self.path.join("mods"))?),
                sandbox,
            };
            // New files and folders last only once the folder that names them is synced.
            let parent = fs::canonicalize(&self.path)?.join("..");
            [&store_path, &self.path].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())?;
            File::open(parent).and_then(|parent| parent.sync_all()).ok();
            anyhow::Ok(ports)
        };
        open().with_context(|| format!("cannot open the data in {}", self.path.display()))
    }

    /// Replaces a small file, whole or not at all. Only its owner can read it.
    pub fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.path.join(name))?;
        File::open(&self.path)?.sync_all()
    }
}

fn recorded_engine(format: &[u8], wanted: Option<Engine>) -> Result<Engine> {
    // A newer format may name an engine that this release does not know.
    let format: Format<serde_json::Value> =
        serde_json::from_slice(format).context(format!("{FORMAT_FILE} is damaged"))?;
    if format.format_version > FORMAT_VERSION {
        bail!(
            "it has format version {}, and this modhost reads up to {FORMAT_VERSION}; use a newer modhost",
            format.format_version
        );
    }
    let engine = Engine::deserialize(format.engine).context(format!("{FORMAT_FILE} is damaged"))?;
    match wanted {
        Some(wanted) if wanted != engine => bail!("it holds a {engine} store, but storage.engine is {wanted}"),
        _ => Ok(engine),
    }
}

pub(super) fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}
