use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{Engine, FileFolder};
use crate::gateway::commit::keys::FORMAT_VERSION;
use crate::gateway::identity::Digest;
use crate::gateway::ports::{Ports, Sandbox, Store};

const FORMAT_FILE: &str = "format.json";
const STORE_FOLDER: &str = "store";
pub const BLOBS_FOLDER: &str = "blobs";
pub const CODE_FOLDER: &str = "mods";
const TOKEN_FILE: &str = "admin.token";
const ADDRESS_FILE: &str = "admin.url";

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

    /// Whether a network has been started or restored there.
    pub fn exists(path: &Path) -> bool {
        path.join(FORMAT_FILE).exists()
    }

    /// Whether a server holds it.
    pub fn is_in_use(path: &Path) -> bool {
        File::open(path.join("lock")).is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn try_open(path: &Path, wanted: Option<Engine>) -> Result<Self> {
        let mut folder = Self::lock(path, wanted.unwrap_or_default())?;
        match fs::read(path.join(FORMAT_FILE)) {
            Ok(format) => folder.engine = recorded_engine(&format, wanted)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => folder.initialise()?,
            Err(error) => return Err(error.into()),
        }
        Ok(folder)
    }

    fn lock(path: &Path, engine: Engine) -> Result<Self> {
        create_private(path)?;
        let lock = File::create(path.join("lock"))?;
        // A command that only looks whether a server is there holds the lock for an instant.
        match lock.try_lock().or_else(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            lock.try_lock()
        }) {
            Err(TryLockError::WouldBlock) => bail!("another modhost is using it"),
            result => result?,
        }
        // The last server's address may be another program's by now.
        fs::remove_file(path.join(ADDRESS_FILE)).ok();
        Ok(Self { path: path.into(), engine, _lock: lock })
    }

    /// Makes a data folder in an empty one. It gets its format file last, so that if filling it is cut
    /// short, no server takes it for whole. After an error it is empty again.
    pub fn fill<T>(path: &Path, engine: Engine, fill: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let folder = Self::lock(path, engine)?;
        let filled = fill(&folder).and_then(|value| folder.record_format().map(|()| value));
        if filled.is_err() {
            for entry in fs::read_dir(path)?.flatten() {
                fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path()))?;
            }
        }
        filled
    }

    /// The operator's token, which is made at the first start.
    pub fn admin_token(&self) -> Result<String> {
        if !self.path.join(TOKEN_FILE).exists() {
            self.write(TOKEN_FILE, &(Digest::new_secret().0 + "\n"))?;
        }
        read_token(&self.path)
    }

    /// Tells commands on this machine where the admin API is.
    pub fn publish_admin_url(&self, url: &str) -> io::Result<()> {
        self.write(ADDRESS_FILE, url)
    }

    /// The address of the admin API of the server that holds the folder, and its token.
    pub fn admin_contact(path: &Path) -> Result<(String, String)> {
        fs::read_dir(path)
            .with_context(|| format!("cannot open the data folder {}; name it with --data-dir", path.display()))?;
        ensure!(Self::is_in_use(path), "no server is running on the data folder {}", path.display());
        Ok((fs::read_to_string(path.join(ADDRESS_FILE)).context("the server is still starting")?, read_token(path)?))
    }

    fn initialise(&self) -> Result<()> {
        if self.path.join(STORE_FOLDER).exists() {
            bail!("it has a `{STORE_FOLDER}` folder but no {FORMAT_FILE}, so it is damaged or not modhost's");
        }
        self.record_format()
    }

    fn record_format(&self) -> Result<()> {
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
                blobs: Arc::new(FileFolder::open(&self.path.join(BLOBS_FOLDER))?),
                code: Arc::new(FileFolder::open(&self.path.join(CODE_FOLDER))?),
                sandbox,
                cluster: None,
            };
            // New files and folders last only once the folder that names them is synced.
            let parent = fs::canonicalize(&self.path)?.join("..");
            [&store_path, &self.path].into_iter().try_for_each(|folder| File::open(folder)?.sync_all())?;
            File::open(parent).and_then(|parent| parent.sync_all()).ok();
            anyhow::Ok(ports)
        };
        open().with_context(|| format!("cannot open the data in {}", self.path.display()))
    }

    /// Puts a new store in the place of the folder's own, which must not be open. A crash leaves one whole, or none.
    pub fn replace_store(&self, fill: impl FnOnce(Arc<dyn Store>) -> Result<()>) -> Result<()> {
        let [current, new, old] = ["", ".new", ".old"].map(|ending| self.path.join(format!("{STORE_FOLDER}{ending}")));
        [&new, &old].into_iter().filter(|path| path.exists()).try_for_each(fs::remove_dir_all)?;
        create_private(&new)?;
        fill(self.engine.open(&new)?)?;
        fs::rename(&current, &old).and_then(|()| fs::rename(&new, &current))?;
        Ok(fs::remove_dir_all(old)?)
    }

    /// Replaces a small file, whole or not at all. Only its owner can read it.
    fn write(&self, name: &str, text: &str) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(text.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.path.join(name))?;
        File::open(&self.path)?.sync_all()
    }
}

fn read_token(folder: &Path) -> Result<String> {
    let path = folder.join(TOKEN_FILE);
    let token = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned();
    ensure!(
        token.len() >= 16,
        "{} is too short to be safe; delete it, and the next start makes another",
        path.display()
    );
    Ok(token)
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
