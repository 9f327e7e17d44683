//! The one way by which anything is written to the store of a running network.

use std::io;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{encode, keys};
use crate::event::{Name, Seq};
use crate::gateway::ports::{Ports, Space, Write};

/// How much of the log is there.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    /// Retention has dropped every event up to here.
    pub floor: Seq,
    /// Before compression.
    pub bytes: u64,
}

/// Is given every commit while a backup runs.
pub type Tap = Box<dyn FnMut(&[Write]) -> io::Result<()> + Send>;

#[derive(Default)]
pub struct Disk {
    pub extent: Extent,
    backup: Option<Backup>,
}

struct Backup {
    /// Or why it has stopped taking commits.
    tap: io::Result<Tap>,
    /// They stay until it has been able to copy them.
    dead_blobs: Vec<Name>,
}

impl Disk {
    pub fn new(extent: Extent) -> Self {
        Self { extent, backup: None }
    }

    pub fn commit(&mut self, ports: &Ports, writes: Vec<Write>, mut extent: Extent) -> Result<()> {
        let logged = writes.iter().filter(|(key, _)| key.space() == Space::Log).filter_map(|(_, value)| *value);
        extent.bytes += logged.map(|block| block.len() as u64).sum::<u64>();
        let (key, value) = (keys::log_extent(), encode(&extent));
        let mut writes: Vec<Write> = writes;
        writes.push((&key, Some(&value)));
        // A node gets back from its cluster whatever a power cut takes.
        if ports.cluster.is_some() { ports.store.write(&writes) } else { ports.store.commit(&writes) }?;
        self.extent = extent;
        // A backup that fails must not take the network with it.
        if let Some(backup) = &mut self.backup
            && let Ok(tap) = &mut backup.tap
            && let Err(error) = tap(&writes)
        {
            backup.tap = Err(error);
        }
        Ok(())
    }

    pub fn remove_blobs(&mut self, ports: &Ports, blobs: &[Name]) {
        if let Some(backup) = &mut self.backup {
            return backup.dead_blobs.extend_from_slice(blobs);
        }
        for blob in blobs {
            if let Err(error) = ports.blobs.remove(blob) {
                tracing::warn!("cannot delete the blob {blob}, which the next start will try again: {error}");
            }
        }
    }

    pub fn is_backing_up(&self) -> bool {
        self.backup.is_some()
    }

    pub fn begin_backup(&mut self, tap: Tap) {
        self.backup = Some(Backup { tap: Ok(tap), dead_blobs: Vec::new() });
    }

    /// Fixes the moment that the backup shows. Files still stay until [`Disk::end_backup`].
    pub fn close_tap(&mut self) -> io::Result<()> {
        let closed = || Err(io::ErrorKind::BrokenPipe.into());
        self.backup.as_mut().map_or_else(closed, |backup| std::mem::replace(&mut backup.tap, closed())).map(drop)
    }

    pub fn end_backup(&mut self, ports: &Ports) {
        if let Some(backup) = self.backup.take() {
            self.remove_blobs(ports, &backup.dead_blobs);
        }
    }
}
