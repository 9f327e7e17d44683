//! Large values, kept in files. A blob is written during one event and never changes afterwards.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::bindings::modhost::gateway::blobs;

/// A handle to one of this mod's blobs. Keep it in a table to find the blob again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Blob(pub(crate) String);

impl Blob {
    /// Starts an empty blob.
    pub fn create() -> Result<Self> {
        Ok(Self(blobs::create()?))
    }

    /// Takes over the stream that came with the current event, if one did.
    pub fn from_attachment() -> Result<Option<Self>> {
        Ok(blobs::keep_attachment()?.map(Self))
    }

    /// Adds to a blob that was created during this event.
    pub fn append(&self, bytes: &[u8]) -> Result {
        Ok(blobs::append(&self.0, bytes)?)
    }

    /// Its length in bytes, or `None` once it is deleted.
    pub fn size(&self) -> Option<u64> {
        blobs::size(&self.0)
    }

    /// Up to `length` bytes from `offset`. Nothing means the end.
    pub fn read(&self, offset: u64, length: u32) -> Result<Vec<u8>> {
        Ok(blobs::read(&self.0, offset, length)?)
    }

    /// The whole blob, which must fit in the mod's memory.
    pub fn read_all(&self) -> Result<Vec<u8>> {
        let mut bytes = self.read(0, u32::MAX)?;
        while (bytes.len() as u64) < self.size().unwrap_or(0) {
            bytes.extend(self.read(bytes.len() as u64, u32::MAX)?);
        }
        Ok(bytes)
    }

    /// Removes it once the event has committed.
    pub fn delete(self) -> Result {
        Ok(blobs::delete(&self.0)?)
    }
}
