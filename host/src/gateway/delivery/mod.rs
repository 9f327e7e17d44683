//! Delivery. Every reader is a cursor over the log with a bounded queue of shared records in front,
//! so a recipient costs no write and no copy, and a slow one delays nobody.

mod hub;
mod inbox;
mod reader;
mod watchers;

pub(super) use hub::Hub;
pub(super) use inbox::Inboxes;
pub use reader::{Reader, Selector};
pub use watchers::{Watch, Watchers};
