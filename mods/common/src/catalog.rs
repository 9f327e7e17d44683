//! Lists in creation order, of only the items that a reader may see.

use std::marker::PhantomData;

use modhost_sdk::index::{Order, Ordered};
use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Result, Table};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// An item's position is the time of the event that added it, so an event adds at most one.
const SHELVES: Ordered<u64> = Ordered::new("shelf");
const POSITIONS: Table<String, u64> = Table::new("position");
/// By position, so that a page of neighbours is one read.
const ITEMS: Table<u64, Box<RawValue>> = Table::new(ITEMS_NAME);
const ITEMS_NAME: &str = "item";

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

/// A page of items, as they are stored.
#[derive(Serialize, JsonSchema)]
#[serde(transparent, bound = "")]
#[schemars(inline, bound = "T: JsonSchema")]
pub struct Listed<T>(#[schemars(with = "Vec<T>")] Vec<Box<RawValue>>, #[serde(skip)] PhantomData<T>);

/// Where an item stands in the order of creation.
#[derive(Clone, Copy)]
pub struct Position(u64);

pub fn add(shelves: &[Shelf], id: &str, item: &impl Serialize) -> Result<Position> {
    let position = modhost_sdk::now();
    POSITIONS.put(id, &position)?;
    ITEMS.put_as(position, item)?;
    shelves.iter().try_for_each(|shelf| SHELVES.insert(shelf, position))?;
    Ok(Position(position))
}

pub fn find<T: Serialize + DeserializeOwned>(id: &str) -> Result<Option<(Position, T)>> {
    let Some(position) = POSITIONS.get(id)? else { return Ok(None) };
    Ok(Table::<u64, T>::new(ITEMS_NAME).get(position)?.map(|item| (Position(position), item)))
}

pub fn update(position: Position, item: &impl Serialize) -> Result {
    ITEMS.put_as(position.0, item)
}

pub fn remove(shelves: &[Shelf], id: &str, Position(position): Position) -> Result {
    POSITIONS.delete(id)?;
    ITEMS.delete(position)?;
    shelves.iter().try_for_each(|shelf| SHELVES.remove(shelf, position))
}

/// One page of the items on two shelves that have no item in common.
pub fn page<T>(open: &Shelf, own: Option<&Shelf>, paging: &Paging) -> Result<(Listed<T>, Continuation)> {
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
    let items = ITEMS.get_sorted(&positions)?.into_iter().collect::<Option<_>>();
    let items = items.ok_or_else(|| Error::internal("a listed item is missing"))?;
    Ok((Listed(items, PhantomData), Continuation { has_more, next }))
}
