//! Lists in creation order, of only the items that a reader may see.

use modhost_sdk::index::{Order, Ordered};
use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An item's position is the time of the event that added it, so an event adds at most one.
const SHELVES: Ordered<u64> = Ordered::new("shelf");
const IDS: Table<u64, String> = Table::new("position");

const MAX_LIMIT: u64 = 1_000;

/// Names one way of finding items, such as `["group", name]`.
pub type Shelf<'a> = Vec<&'a str>;

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    /// The most to give, from 1 to 1,000, which is the default.
    limit: Option<Whole>,
    /// The `next` of the page before.
    after: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
pub struct Continuation {
    /// Whether another page follows.
    has_more: bool,
    /// The `after` of that page.
    next: Option<u64>,
}

/// Gives the item's position.
pub fn add(shelves: &[Shelf], id: &str) -> Result<u64> {
    let position = modhost_sdk::now();
    IDS.put_as(position, &id)?;
    shelves.iter().try_for_each(|shelf| SHELVES.insert(shelf, position))?;
    Ok(position)
}

pub fn remove(shelves: &[Shelf], position: u64) -> Result {
    IDS.delete(position)?;
    shelves.iter().try_for_each(|shelf| SHELVES.remove(shelf, position))
}

/// One page of the ids on two shelves that have no item in common.
pub fn page(open: &Shelf, own: Option<&Shelf>, paging: &Paging) -> Result<(Vec<String>, Continuation)> {
    let limit = paging.limit.map_or(MAX_LIMIT, |limit| limit.0);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(Error::invalid(format!("limit: must be from 1 to {MAX_LIMIT}")));
    }
    let mut view = SHELVES.view(open)?;
    if let Some(own) = own {
        view = view.and(SHELVES.view(own)?);
    }
    if let Some(Whole(after)) = paging.after {
        view = view.from(&after.saturating_add(1))?;
    }
    let has_more = view.len() > limit;
    let positions = view.page(Order::Ascending, 0, limit)?;
    let next = positions.last().copied().filter(|_| has_more);
    let id = |position| IDS.get(position)?.ok_or_else(|| Error::internal("a listed item is missing"));
    Ok((positions.into_iter().map(id).collect::<Result<_>>()?, Continuation { has_more, next }))
}
