//! Backups that show one moment although the network goes on, in a form that either engine can take.
//!
//! The store is copied as it changes, and every commit made meanwhile is added after that copy.
//! Applied in order, they give the store as it stood at the last of them.

mod archive;
mod verify;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::ControlFlow;

use anyhow::{Context, Result, bail};
use archive::{Folder, Frame};
pub use verify::{Inventory, verify};

use super::commit::{self, Head, keys};
use super::mods::component_file;
use super::ports::{Direction, Key, KeyRange, Ports, Space, Write};
use super::{Gateway, Progress};
use crate::event::Refusal;

const CHUNK_BYTES: usize = 4 << 20;

impl Gateway {
    /// Blocks until it is all written. `spool` is an empty scratch file.
    pub fn back_up(&self, out: impl io::Write, spool: File) -> Result<()> {
        self.write_archive(out, spool, true)
    }

    pub(super) fn write_archive(&self, out: impl io::Write, mut spool: File, with_files: bool) -> Result<()> {
        let mut tapped = spool.try_clone()?;
        let mut disk = self.shared.disk.lock();
        if disk.is_backing_up() {
            bail!(Refusal::conflict("another backup is in progress"));
        }
        disk.begin_backup(Box::new(move |writes| Frame::of_writes(writes).write(&mut tapped)));
        drop(disk);
        let copied = copy(self, out, &mut spool, with_files);
        self.shared.disk.lock().end_backup(&self.shared.ports);
        copied
    }
}

fn copy(gateway: &Gateway, out: impl io::Write, spool: &mut File, with_files: bool) -> Result<()> {
    let (shared, components_at_first) = (&gateway.shared, gateway.components());
    let (ports, mut archive, mut blobs) = (&shared.ports, archive::start(out)?, BTreeSet::new());
    let mut add = |frame: Frame| {
        if let Frame::Writes(writes) = &frame {
            blobs.extend(
                writes
                    .iter()
                    .filter(|(_, value)| value.is_some())
                    .filter_map(|(key, _)| keys::blob_id(key))
                    .map(str::to_owned),
            );
        }
        frame.write(&mut archive)
    };
    let head: Head = commit::load(&*ports.store, &keys::head())?.unwrap_or_default();
    for space in Space::ALL {
        // These only grow, so a copy could chase their end for ever. What they gain comes with the commits.
        let mut range = match space {
            Space::Log => KeyRange { start: keys::log_block(0), end: keys::log_block(head.seq + 1) },
            Space::Receipts => KeyRange { start: keys::receipts(0), end: keys::receipts(head.seq + 1) },
            _ => KeyRange::space(space),
        };
        while let Some(entries) = next_chunk(ports, &mut range)? {
            add(Frame::Writes(entries))?;
        }
    }
    shared.disk.lock().close_tap().context("cannot keep the commits made during the backup")?;
    spool.rewind()?;
    let mut commits = BufReader::new(spool);
    while let Some(frame) = Frame::read(&mut commits)? {
        add(frame)?;
    }

    // A node of a cluster may not have fetched them all.
    let named = components_at_first.into_iter().chain(gateway.components()).map(|digest| component_file(&digest));
    let components: BTreeSet<_> = ports.code.list()?.into_iter().chain(named).collect();
    let components = components.into_iter().map(|name| (Folder::Code, name));
    for (folder, name) in blobs.into_iter().map(|id| (Folder::Blobs, id)).chain(components).filter(|_| with_files) {
        let mut file = folder.of(ports).open(&name).with_context(|| format!("cannot read the stored file {name}"))?;
        loop {
            let mut bytes = Vec::new();
            let is_last = (&mut file).take(CHUNK_BYTES as u64).read_to_end(&mut bytes)? < CHUNK_BYTES;
            Frame::File { folder, name: name.clone(), bytes }.write(&mut archive)?;
            if is_last {
                break;
            }
        }
    }
    Frame::End.write(&mut archive)?;
    Ok(archive.finish()?.flush()?)
}

/// Each chunk is a scan of its own, so that a slow reader holds nothing in the engine.
fn next_chunk(ports: &Ports, range: &mut KeyRange) -> Result<Option<archive::Writes>> {
    let (mut entries, mut bytes) = (Vec::new(), 0);
    ports.store.scan(range, Direction::Ascending, &mut |key, value| {
        bytes += key.len() + value.len();
        entries.push((key.to_vec(), Some(value.to_vec())));
        Ok(if bytes < CHUNK_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    let Some(last) = entries.last().and_then(|(key, _)| Key::from_bytes(key)) else { return Ok(None) };
    range.start = last.successor();
    Ok(Some(entries))
}

/// Reads a backup to its end, to see that it is whole.
pub fn check_whole(backup: impl Read) -> Result<()> {
    archive::read(backup, |_| Ok(()))
}

/// Fills empty storage from a backup.
pub fn restore(backup: impl Read, ports: &Ports, progress: &Progress) -> Result<()> {
    // Many small commits become one, in which a key's last value stands.
    let (mut pending, mut pending_bytes, mut restored) = (commit::Writes::new(), 0, 0);
    let commit = |writes: commit::Writes| {
        ports.store.commit(&writes.iter().map(|(key, value)| (key, value.as_deref())).collect::<Vec<Write>>())
    };
    archive::read(backup, |frame| {
        match frame {
            Frame::Writes(writes) => {
                for (key, value) in writes {
                    pending_bytes += key.len() + value.as_ref().map_or(0, Vec::len);
                    pending.insert(
                        Key::from_bytes(&key).filter(|_| key.len() <= u16::MAX.into()).context("it holds a bad key")?,
                        value,
                    );
                }
                if pending_bytes >= CHUNK_BYTES {
                    restored += std::mem::take(&mut pending_bytes);
                    commit(std::mem::take(&mut pending))?;
                }
            }
            Frame::File { folder, name, bytes } => {
                restored += bytes.len();
                io::Write::write_all(&mut folder.of(ports).append(&name)?, &bytes)?;
            }
            Frame::End => {}
        }
        progress.report(format!("restored {} MiB", restored >> 20));
        Ok(())
    })?;
    for files in [&ports.blobs, &ports.code] {
        files.sync(&files.list()?.iter().map(String::as_str).collect::<Vec<_>>())?;
    }
    commit(pending)
}
