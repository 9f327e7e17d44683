//! The host calls on blobs. A file counts only while a row in the store names it.

use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::Result;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::Host;
use crate::event::{Answer, Code, Name, Refusal};
use crate::gateway::commit::keys::StateId;
use crate::gateway::commit::{self, keys};
use crate::gateway::mods::Usage;
use crate::gateway::ports::Ports;
use crate::limits;

/// What an empty blob counts for against a mod's quota: a file takes a block of the disk.
const FILE_OVERHEAD: u64 = 4_096;

#[derive(Serialize, Deserialize)]
pub struct BlobRecord {
    pub owner: StateId,
    pub size: u64,
}

/// A blob that a mod attached to its answer.
#[derive(Debug)]
pub struct Download {
    /// It may go on past `size`, with bytes from a call that was undone.
    pub file: std::fs::File,
    pub size: u64,
}

/// Deletes the files of events that never committed, and those whose deletion a crash cut short.
pub fn sweep(ports: &Ports) -> Result<()> {
    for id in ports.blobs.list()? {
        if ports.store.get(&keys::blob(&id))?.is_none() {
            ports.blobs.remove(&id)?;
        }
    }
    Ok(())
}

impl Host {
    pub fn blob_create(&mut self) -> Result<Name, Refusal> {
        // Two calls in one transaction can have the same seed.
        let id = loop {
            let id: Name = uuid::Builder::from_random_bytes(self.random().random()).into_uuid().to_string().into();
            if !self.shared.ports.blobs.is_here(&id) {
                break id;
            }
        };
        self.adopt(&id, 0)?;
        self.transaction.remove_blob_file_on_undo(id.clone());
        self.shared.ports.blobs.append(&id).map_err(Refusal::storage)?;
        Ok(id)
    }

    pub fn blob_keep_attachment(&mut self) -> Result<Option<Name>, Refusal> {
        let attachment = self.call.attachment.clone();
        let Some(attachment) = attachment.filter(|each| !self.transaction.effects.new_blobs.contains(&each.blob))
        else {
            return Ok(None);
        };
        self.adopt(&attachment.blob, attachment.size)?;
        Ok(Some(attachment.blob))
    }

    pub fn blob_append(&mut self, id: &str, bytes: &[u8]) -> Result<(), Refusal> {
        let size = self.own_blob(id)?;
        let is_attachment = self.call.attachment.as_ref().is_some_and(|attachment| attachment.blob == id);
        if is_attachment || !self.transaction.effects.new_blobs.iter().any(|new| new == id) {
            return Err(Refusal::conflict("only a blob that was created during this event can be appended to"));
        }
        // A call that was undone may have left bytes past the size that is recorded.
        let file = self.shared.ports.blobs.append(id).and_then(|file| file.set_len(size).map(|()| file));
        self.set_size(id, Some(size), Some(size + bytes.len() as u64))?;
        file.and_then(|mut file| file.write_all(bytes)).map_err(|error| {
            self.set_size(id, Some(size + bytes.len() as u64), Some(size)).ok();
            Refusal::storage(error)
        })
    }

    pub fn blob_size(&self, id: &str) -> Result<Option<u64>, Refusal> {
        let record =
            if id.len() > limits::NAME_BYTES { None } else { self.transaction.load::<BlobRecord>(&keys::blob(id))? };
        Ok(record.filter(|record| record.owner == self.active().state_id).map(|record| record.size))
    }

    pub fn blob_read(&self, id: &str, offset: u64, length: u32) -> Result<Vec<u8>, Refusal> {
        let size = self.own_blob(id)?;
        let mut bytes = vec![0; size.saturating_sub(offset).min(length.into()).min(limits::BLOB_READ_BYTES) as usize];
        let mut file = self.shared.ports.blobs.open(id).map_err(Refusal::storage)?;
        file.seek(SeekFrom::Start(offset.min(size)))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(Refusal::storage)?;
        Ok(bytes)
    }

    pub fn blob_delete(&mut self, id: &str) -> Result<(), Refusal> {
        if let Some(size) = self.blob_size(id)? {
            self.set_size(id, Some(size), None)?;
            self.transaction.effects.dead_blobs.push(id.into());
        }
        Ok(())
    }

    /// A mod may attach only its own blobs to an answer.
    pub(super) fn check_attachment(&self, answer: Answer) -> Result<Answer, Refusal> {
        match answer.attachment.as_ref().map(|id| self.blob_size(id)).transpose()? {
            Some(None) => {
                let name = &self.active().running.spec.name;
                Err(Refusal::new(Code::ModFailed, format!("the mod {name} attached a blob that it does not have")))
            }
            _ => Ok(answer),
        }
    }

    /// Opened here, since a later event of the same commit may delete it.
    pub(in crate::gateway) fn open_attachment(&self, answer: &Answer) -> Result<Option<Download>, Refusal> {
        let Some(id) = &answer.attachment else { return Ok(None) };
        let Some(BlobRecord { size, .. }) = self.transaction.load(&keys::blob(id))? else { return Ok(None) };
        Ok(Some(Download { file: self.shared.ports.blobs.open(id).map_err(Refusal::storage)?, size }))
    }

    fn own_blob(&self, id: &str) -> Result<u64, Refusal> {
        self.blob_size(id)?.ok_or_else(|| Refusal::not_found("this mod has no such blob"))
    }

    fn adopt(&mut self, id: &Name, size: u64) -> Result<(), Refusal> {
        if self.transaction.effects.new_blobs.len() >= limits::BLOBS_PER_TRANSACTION {
            return Err(Refusal::too_large(format!(
                "one event may create at most {} blobs",
                limits::BLOBS_PER_TRANSACTION
            )));
        }
        self.set_size(id, None, Some(size))?;
        self.transaction.effects.new_blobs.push(id.clone());
        Ok(())
    }

    fn set_size(&mut self, id: &str, before: Option<u64>, after: Option<u64>) -> Result<(), Refusal> {
        let (owner, quota) = (self.active().state_id, self.active().running.spec.limits.blobs_mb);
        let charge = |size: Option<u64>| size.map_or(0, |size| size + FILE_OVERHEAD);
        let usage = self.transaction.usage(owner)?;
        let blob_bytes = (usage.blob_bytes + charge(after)).saturating_sub(charge(before));
        if after > before && blob_bytes > quota.saturating_mul(1 << 20) {
            return Err(self.over_quota(self.call.slot, "blobs_mb", quota));
        }
        self.transaction.set_usage(owner, Usage { blob_bytes, ..usage });
        self.transaction.write(keys::blob(id), after.map(|size| commit::encode(&BlobRecord { owner, size })));
        Ok(())
    }
}
