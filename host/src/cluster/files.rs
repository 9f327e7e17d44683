//! Blobs and components. The object store has them all, and a node's own folder is its copy.

use std::fs::File;
use std::io::{self, Seek};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use async_nats::jetstream::Context;
use async_nats::jetstream::object_store::{Config, ObjectInfo, ObjectStore};
use futures_util::TryStreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::TICK;
use crate::gateway::ports::{DiskSpace, Files};

/// An object that nothing names is deleted after this long. Until then its commit may be on its way.
pub const UNNAMED_FOR: Duration = Duration::from_secs(60 * 60);
const ATTEMPTS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Bucket(ObjectStore);

impl Bucket {
    pub async fn open(context: &Context, bucket: String, num_replicas: usize) -> Result<Self> {
        Ok(Self(match context.get_object_store(&bucket).await {
            Ok(found) => found,
            Err(_) => context.create_object_store(Config { bucket, num_replicas, ..Config::default() }).await?,
        }))
    }

    pub async fn put(&self, name: &str, mut file: File) -> Result<()> {
        file.rewind()?;
        self.0
            .put(name, &mut tokio::fs::File::from_std(file))
            .await
            .map(drop)
            .with_context(|| format!("cannot put {name} in NATS"))
    }

    /// In place of what the file holds. The client checks it against its digest.
    pub async fn get(&self, name: &str, file: &File) -> Result<()> {
        let copy = async || {
            let (mut object, mut file, mut buffer) = (self.0.get(name).await?, file.try_clone()?, vec![0; 256 << 10]);
            file.set_len(0).and_then(|()| file.rewind())?;
            let mut file = tokio::fs::File::from_std(file);
            while let read @ 1.. = timeout(LONGEST_PAUSE, object.read(&mut buffer)).await?? {
                file.write_all(&buffer[..read]).await?;
            }
            anyhow::Ok(file.flush().await?)
        };
        // The replica that answers may not have it yet.
        for _ in 1..ATTEMPTS {
            if copy().await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(TICK).await;
        }
        copy().await.with_context(|| format!("cannot get {name} from NATS"))
    }

    pub async fn list(&self) -> Result<Vec<ObjectInfo>> {
        let mut listing = self.0.list().await?;
        let mut objects = Vec::new();
        while let Some(object) = timeout(LONGEST_PAUSE, listing.try_next()).await?? {
            objects.push(object);
        }
        Ok(objects)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        Ok(self.0.delete(name).await?)
    }
}

pub fn age(object: &ObjectInfo) -> Duration {
    object.modified.and_then(|modified| SystemTime::from(modified).elapsed().ok()).unwrap_or_default()
}

pub struct SharedFiles {
    pub local: Arc<dyn Files>,
    /// That of `local`.
    pub folder: PathBuf,
    pub bucket: Bucket,
    pub runtime: Handle,
}

impl SharedFiles {
    /// From any thread but the runtime's own.
    fn wait(&self, work: impl Future<Output = Result<()>> + Send + 'static) -> io::Result<()> {
        let (done, result) = std::sync::mpsc::channel();
        self.runtime.spawn(async move { done.send(work.await) });
        result.recv().map_err(io::Error::other)?.map_err(|error| io::Error::other(format!("{error:#}")))
    }
}

impl Files for SharedFiles {
    fn append(&self, name: &str) -> io::Result<File> {
        self.local.append(name)
    }

    fn open(&self, name: &str) -> io::Result<File> {
        if !self.is_here(name) {
            if name.contains('/') {
                return Err(io::ErrorKind::InvalidFilename.into());
            }
            let partial = tempfile::NamedTempFile::new_in(&self.folder)?;
            let (bucket, wanted, file) = (self.bucket.clone(), name.to_owned(), partial.as_file().try_clone()?);
            self.wait(async move { bucket.get(&wanted, &file).await })?;
            partial.as_file().sync_all()?;
            partial.persist(self.folder.join(name))?;
        }
        self.local.open(name)
    }

    fn is_here(&self, name: &str) -> bool {
        self.local.is_here(name)
    }

    fn sync(&self, names: &[&str]) -> io::Result<()> {
        self.local.sync(names)?;
        names.iter().try_for_each(|name| {
            let (bucket, file, name) = (self.bucket.clone(), self.local.open(name)?, name.to_string());
            self.wait(async move {
                // An old one is put again, since it may be about to be swept.
                let is_there =
                    bucket.0.info(&name).await.is_ok_and(|object| !object.deleted && age(&object) < UNNAMED_FOR / 2);
                if is_there { Ok(()) } else { bucket.put(&name, file).await }
            })
        })
    }

    /// Only this node's copy. The leader sweeps the bucket.
    fn remove(&self, name: &str) -> io::Result<()> {
        self.local.remove(name)
    }

    /// Without those that are being fetched.
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.local.list()?.into_iter().filter(|name| !name.starts_with('.')).collect())
    }

    fn space(&self) -> io::Result<DiskSpace> {
        self.local.space()
    }
}
