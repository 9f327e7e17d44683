//! A bound for a caller's JSON that is to become a `Value`, in which two bytes of text can take a hundred.

use crate::event::Refusal;
use crate::limits::PARSED_VALUES;

/// Long strings pass, since they take no more room parsed than as text.
pub fn check(what: &str, json: &[u8]) -> Result<(), Refusal> {
    if json.len() > PARSED_VALUES && count_values(json) > PARSED_VALUES {
        return Err(Refusal::too_large(format!("{what} has more than {PARSED_VALUES} JSON values")));
    }
    Ok(())
}

/// Roughly the memory that it takes as a `Value`.
pub fn weight(json: &[u8]) -> usize {
    json.len() + count_values(json) * size_of::<serde_json::Value>()
}

fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}
