//! Indexes that keep lists, counts and searches quick however much a mod stores.
//!
//! An index lives in the mod's state, so it commits with the rows that it describes. It holds keys
//! only: look the rows up in your own [`Table`](crate::Table).

mod ordered;
mod restricted;
mod search;
mod tree;
mod view;

pub use ordered::{Ordered, SortKey};
pub use restricted::{Access, Restricted};
pub use search::{Document, Hit, Place, Search};
pub use view::{Order, View};
