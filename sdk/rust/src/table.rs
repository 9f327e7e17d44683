use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bindings::modhost::gateway::state;
use crate::key::{ESCAPE, SEPARATOR};
use crate::{AsKey, Error, Key, Prefix, Result, json};

/// Rows fetched by an iterator's first host call. Each further call fetches twice as many.
const FIRST_FETCH: u32 = 16;
/// A read by key costs about as much as this many rows of a range.
const SPARSE: usize = 4;

/// Values stored as JSON in key order. Declare one as a constant.
pub struct Table<K, V> {
    name: &'static str,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K: Key, V: Serialize + DeserializeOwned> Table<K, V> {
    /// The name starts every key. It has no spaces, and no other table or cell of the mod shares it.
    pub const fn new(name: &'static str) -> Self {
        Self { name: checked(name), types: PhantomData }
    }

    /// The value under a key.
    pub fn get(&self, key: impl AsKey<K>) -> Result<Option<V>> {
        get(&encode(self.name, key))
    }

    /// Whether the key has a value.
    pub fn contains(&self, key: impl AsKey<K>) -> bool {
        state::get(&encode(self.name, key)).is_some()
    }

    /// Stores a value, in place of any other under that key.
    pub fn put(&self, key: impl AsKey<K>, value: &V) -> Result {
        put(&encode(self.name, key), value)
    }

    /// As [`Table::put`], for a borrowed form of the value that is written as the same JSON.
    pub fn put_as(&self, key: impl AsKey<K>, value: &impl Serialize) -> Result {
        put(&encode(self.name, key), value)
    }

    /// Removes a key, if it is there.
    pub fn delete(&self, key: impl AsKey<K>) -> Result {
        Ok(state::delete(&encode(self.name, key))?)
    }

    /// The values under keys that are given in ascending order. Neighbours are fetched together, which is
    /// several times quicker than one by one.
    pub fn get_sorted(&self, keys: &[impl AsKey<K>]) -> Result<Vec<Option<V>>> {
        let keys: Vec<_> = keys.iter().map(|key| encode(self.name, key)).collect();
        let (mut values, mut fetch) = (Vec::with_capacity(keys.len()), FIRST_FETCH);
        let end = keys.last().cloned().map(successor);
        while let rest @ [first, ..] = &keys[values.len()..] {
            let page = state::range(first, end.as_deref(), false, fetch);
            let covered = page
                .entries
                .last()
                .filter(|_| page.more)
                .map_or(rest.len(), |last| rest.partition_point(|key| *key <= last.key));
            for key in &rest[..covered] {
                let found = page.entries.binary_search_by(|entry| entry.key.cmp(key)).ok();
                values.push(found.map(|at| decode(key, &page.entries[at].value)).transpose()?);
            }
            if covered * SPARSE < page.entries.len() {
                break;
            }
            fetch = fetch.saturating_mul(4);
        }
        keys[values.len()..].iter().try_for_each(|key| get(key).map(|value| values.push(value)))?;
        Ok(values)
    }

    /// Every row, in key order.
    pub fn rows(&self) -> Rows<K, V> {
        Rows::under(self.name, self.name.into())
    }

    /// The rows whose keys start with these parts, such as `under((channel,))`.
    pub fn under(&self, prefix: impl Prefix<K>) -> Rows<K, V> {
        let mut key = self.name.to_owned();
        prefix.encode_prefix(&mut key);
        Rows::under(self.name, key)
    }
}

/// One value, stored as JSON. Declare it as a constant.
pub struct Cell<V> {
    name: &'static str,
    value: PhantomData<fn() -> V>,
}

impl<V: Serialize + DeserializeOwned> Cell<V> {
    /// The name is its key. It has no spaces, and no other table or cell of the mod shares it.
    pub const fn new(name: &'static str) -> Self {
        Self { name: checked(name), value: PhantomData }
    }

    /// The value, if one was set.
    pub fn get(&self) -> Result<Option<V>> {
        get(self.name)
    }

    /// Stores the value.
    pub fn set(&self, value: &V) -> Result {
        put(self.name, value)
    }
}

impl Cell<u64> {
    /// Adds one and returns the result, so the first call gives 1.
    pub fn increment(&self) -> Result<u64> {
        let next = self.get()?.unwrap_or(0) + 1;
        self.set(&next)?;
        Ok(next)
    }
}

/// A range of a table, fetched as it is read.
#[must_use]
pub struct Rows<K, V> {
    table: &'static str,
    start: String,
    end: String,
    reverse: bool,
    fetched: std::vec::IntoIter<state::Entry>,
    next_fetch: u32,
    more: bool,
    types: PhantomData<fn() -> (K, V)>,
}

/// Some rows of a range. To go on, give the last key to [`Rows::after`], or in reverse to [`Rows::before`].
#[derive(Debug)]
pub struct Page<K, V> {
    /// In the range's order.
    pub rows: Vec<(K, V)>,
    /// Whether the range holds more.
    pub has_more: bool,
}

impl<K: Key, V: DeserializeOwned> Rows<K, V> {
    fn under(table: &'static str, prefix: String) -> Self {
        Self {
            table,
            start: format!("{prefix}{SEPARATOR}"),
            end: format!("{prefix}{ESCAPE}"),
            reverse: false,
            fetched: Vec::new().into_iter(),
            next_fetch: FIRST_FETCH,
            more: true,
            types: PhantomData,
        }
    }

    /// Keeps the keys from this one up.
    pub fn from(mut self, key: impl AsKey<K>) -> Self {
        self.start = self.start.max(encode(self.table, key));
        self
    }

    /// Keeps the keys above this one.
    pub fn after(mut self, key: impl AsKey<K>) -> Self {
        self.start = self.start.max(successor(encode(self.table, key)));
        self
    }

    /// Keeps the keys below this one.
    pub fn before(mut self, key: impl AsKey<K>) -> Self {
        self.end = self.end.min(encode(self.table, key));
        self
    }

    /// Reads from the highest key down.
    pub fn reversed(mut self) -> Self {
        self.reverse = true;
        self
    }

    /// The first `limit` rows.
    pub fn page(mut self, limit: usize) -> Result<Page<K, V>> {
        self.next_fetch = u32::try_from(limit).unwrap_or(u32::MAX).max(1);
        let rows = self.by_ref().take(limit).collect::<Result<_>>()?;
        if limit == 0 {
            self.fetch();
        }
        Ok(Page { rows, has_more: self.more || self.fetched.len() > 0 })
    }

    fn fetch(&mut self) {
        let page = state::range(&self.start, Some(&self.end), self.reverse, self.next_fetch);
        match page.entries.last() {
            Some(last) if self.reverse => self.end.clone_from(&last.key),
            Some(last) => self.start = successor(last.key.clone()),
            None => {}
        }
        self.more = page.more;
        self.fetched = page.entries.into_iter();
        self.next_fetch = self.next_fetch.saturating_mul(2);
    }
}

impl<K: Key, V: DeserializeOwned> Iterator for Rows<K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.fetched.len() == 0 && self.more {
            self.fetch();
        }
        let entry = self.fetched.next()?;
        Some(match K::decode(&mut entry.key.split(SEPARATOR).skip(1)) {
            Some(key) => decode(&entry.key, &entry.value).map(|value| (key, value)),
            None => Err(Error::internal(format!("a stored key does not fit the table {}", self.table))),
        })
    }
}

const fn checked(name: &'static str) -> &'static str {
    let mut at = 0;
    while at < name.len() {
        assert!(name.as_bytes()[at] > ESCAPE as u8, "the name of a table or cell has no spaces and no `!`");
        at += 1;
    }
    name
}

fn encode<K>(table: &str, key: impl AsKey<K>) -> String {
    let mut text = String::with_capacity(64);
    text.push_str(table);
    key.encode(&mut text);
    text
}

fn successor(mut key: String) -> String {
    key.push('\0');
    key
}

fn get<V: DeserializeOwned>(key: &str) -> Result<Option<V>> {
    state::get(key).map(|value| decode(key, &value)).transpose()
}

fn put(key: &str, value: &impl Serialize) -> Result {
    Ok(state::put(key, &json::to_string(value)?)?)
}

fn decode<V: DeserializeOwned>(key: &str, value: &str) -> Result<V> {
    serde_json::from_str(value).map_err(|error| {
        // The cause can quote stored data, so it goes to the operator and not to the sender.
        crate::log(crate::Level::Error, format!("the value stored under {key:?} does not fit its type: {error}"));
        Error::internal("a stored value does not fit its type; see the server's log")
    })
}
