//! Bytes that are kept in state while they are small, and in a blob otherwise.

use modhost_sdk::blobs::Blob;
use modhost_sdk::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::base64;

/// A blob costs a file and a sync of its own, and a large row slows the store's compaction.
const MAX_INLINE_BYTES: usize = 64 << 10;

/// Whoever drops a stored one calls [`Content::free`].
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Content {
    Text(String),
    Base64(String),
    Blob(Blob),
}

impl Content {
    pub fn keep(bytes: &[u8]) -> Result<Self> {
        if bytes.len() > MAX_INLINE_BYTES {
            let blob = Blob::create()?;
            blob.append(bytes)?;
            return Ok(Self::Blob(blob));
        }
        Ok(str::from_utf8(bytes).map_or_else(|_| Self::Base64(base64::encode(bytes)), |text| Self::Text(text.into())))
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        match self {
            Self::Text(text) => Ok(text.as_bytes().into()),
            Self::Base64(text) => base64::decode("stored content", text),
            Self::Blob(blob) => blob.read_all(),
        }
    }

    pub fn text(&self) -> Result<String> {
        String::from_utf8(self.bytes()?).map_err(|_| Error::internal("stored text is not UTF-8"))
    }

    pub fn free(self) -> Result {
        match self {
            Self::Blob(blob) => blob.delete(),
            Self::Text(_) | Self::Base64(_) => Ok(()),
        }
    }
}
