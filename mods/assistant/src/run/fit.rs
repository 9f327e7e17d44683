//! Trims what the model is sent. The stored history stays whole.

use modhost_sdk::{Error, Result};

use crate::model::{Message, Role};

const DROPPED: &str = "[dropped to make room]";

/// Drops the oldest exchanges, and then the oldest results of the last one. Gives the size of what is left.
pub fn trim(messages: &mut Vec<Message>, room: usize) -> Result<usize> {
    let mut bytes: usize = messages.iter().map(Message::bytes).sum();
    // Only before a user's message, so that no call loses its result.
    while bytes > room
        && let Some(next) = messages.iter().skip(1).position(|message| message.role == Role::User)
    {
        bytes -= messages.drain(..=next).map(|message| message.bytes()).sum::<usize>();
    }
    for message in messages.iter_mut().filter(|message| message.role == Role::Tool || message.image.is_some()) {
        if bytes > room && message.bytes() > 4 * DROPPED.len() {
            bytes -= message.bytes();
            (message.text, message.image) = (DROPPED.into(), None);
            bytes += message.bytes();
        }
    }
    if bytes > room {
        return Err(Error::too_large(
            "the message, with the prompt and the tools, is too long for the model (context_tokens)",
        ));
    }
    Ok(bytes)
}
