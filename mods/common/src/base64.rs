//! Base64 as Python's clients write it: padded, and with any bits in the last character's spare room.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use modhost_sdk::{Error, Result};

const ENGINE: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

pub fn encode(bytes: &[u8]) -> String {
    ENGINE.encode(bytes)
}

pub fn decode(field: &str, text: impl AsRef<[u8]>) -> Result<Vec<u8>> {
    ENGINE.decode(text).map_err(|error| Error::invalid(format!("{field}: is not base64: {error}")))
}

/// Skips what is outside the alphabet, such as line breaks.
pub fn decode_leniently(field: &str, text: String) -> Result<Vec<u8>> {
    let mut text = text.into_bytes();
    text.retain(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'='));
    decode(field, text)
}
