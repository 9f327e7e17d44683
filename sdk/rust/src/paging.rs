//! Answers that hold one page of a list.

use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::index::{Order, SortKey, View};
use crate::json::{self, Whole};
use crate::limit::Limit;
use crate::{Error, Result};

/// The most entries that a request may ask for.
pub const PAGE_SIZE: Limit = Limit::of(1_000);
const DEFAULT_PAGE_SIZE: u64 = 50;
const MAX_PAGE_BYTES: usize = 16 << 20;

/// The fields of a request that choose a page. Flatten it into the request.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Paging {
    /// The most entries to return: 50 if absent, at most 1,000.
    limit: Option<Whole>,
    /// The entries to skip: 0 if absent.
    offset: Option<Whole>,
}

/// The fields of an answer that place its page in the list. Flatten it into the answer.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
pub struct Position {
    /// The entries on all pages.
    total_count: u64,
    /// The entries skipped.
    offset: u64,
    /// The most entries on this page.
    limit: u64,
    /// Whether entries follow this page.
    has_more: bool,
}

impl Paging {
    /// The page of an index's keys.
    pub fn of_view<K: SortKey>(self, view: View<K>, order: Order) -> Result<(Vec<K>, Position)> {
        let position = self.position(view.len(), PAGE_SIZE)?;
        Ok((view.page(order, position.offset, position.limit)?, position))
    }

    /// The page of entries that are already in order, refusing a `limit` above `size`.
    pub fn of_all<T>(self, all: Vec<T>, size: Limit) -> Result<(Vec<T>, Position)> {
        let position = self.position(all.len() as u64, size)?;
        let skipped = position.offset.min(position.total_count) as usize;
        Ok((all.into_iter().skip(skipped).take(position.limit as usize).collect(), position))
    }

    fn position(self, total_count: u64, size: Limit) -> Result<Position> {
        let (offset, limit) = (self.offset.unwrap_or_default().0, size.page_size(self.limit, DEFAULT_PAGE_SIZE)?);
        Ok(Position { total_count, offset, limit, has_more: offset.saturating_add(limit) < total_count })
    }
}

/// A list of `T` for an answer. Collecting one stops with a refusal once it passes 16 MiB.
pub struct Entries<T>(Vec<Box<RawValue>>, PhantomData<T>);

impl<T: Serialize> Entries<T> {
    /// Makes an entry of each item, holding only its JSON.
    pub fn collect<I>(items: impl IntoIterator<Item = I>, mut entry: impl FnMut(I) -> Result<T>) -> Result<Self> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for item in items {
            let entry = json::to_raw(&entry(item)?)?;
            bytes += entry.get().len();
            if bytes > MAX_PAGE_BYTES {
                let (most, fitting) = (MAX_PAGE_BYTES >> 20, entries.len());
                return Err(Error::too_large(format!("limit: an answer holds {most} MiB, here {fitting} entries")));
            }
            entries.push(entry);
        }
        Ok(Self(entries, PhantomData))
    }

    /// The number of entries.
    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }
}

impl<T> Serialize for Entries<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<T: JsonSchema> JsonSchema for Entries<T> {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        Vec::<T>::schema_name()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Vec::<T>::json_schema(generator)
    }
}
