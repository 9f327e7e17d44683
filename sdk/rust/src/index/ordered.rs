use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::View;
use super::tree::Tree;
use crate::Result;

/// What an index sorts by, such as `u64` or `(i64, u64)`. End it with the item's id, so that it is unique.
pub trait SortKey: Ord + Clone + Serialize + DeserializeOwned {}

impl<K: Ord + Clone + Serialize + DeserializeOwned> SortKey for K {}

/// Sorted sets of keys, one for each partition. Declare it as a constant.
///
/// A partition is named by a path, such as `&["tag", tag]`, and exists while it has keys. Changing one,
/// counting it and reading a page at any offset all take time logarithmic in its size.
///
/// ```no_run
/// use modhost_sdk::index::{Order, Ordered};
///
/// const NOTES: Ordered<u64> = Ordered::new("notes_by_author");
///
/// NOTES.insert(&["ada"], 7)?;
/// let notes = NOTES.view(&["ada"])?.and(NOTES.view(&["bob"])?);
/// let (total, newest) = (notes.len(), notes.page(Order::Descending, 0, 50)?);
/// # Ok::<(), modhost_sdk::Error>(())
/// ```
pub struct Ordered<K> {
    name: &'static str,
    key: PhantomData<fn() -> K>,
}

impl<K: SortKey> Ordered<K> {
    /// The name follows the rules for a table's, and no table or cell of the mod shares it.
    pub const fn new(name: &'static str) -> Self {
        Self { name, key: PhantomData }
    }

    /// Adds a key to a partition, unless it is there.
    pub fn insert(&self, partition: &[&str], key: K) -> Result {
        self.tree(partition).insert(key)
    }

    /// Takes a key out of a partition, if it is there.
    pub fn remove(&self, partition: &[&str], key: K) -> Result {
        self.remove_all(partition, &[key])
    }

    /// As [`Ordered::remove`] for each key, and much quicker.
    pub fn remove_all(&self, partition: &[&str], keys: &[K]) -> Result {
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        self.tree(partition).remove(&keys)
    }

    /// A partition's keys, to count or read. Do not change the partition while you hold it.
    pub fn view(&self, partition: &[&str]) -> Result<View<K>> {
        View::of(self.tree(partition))
    }

    fn tree(&self, partition: &[&str]) -> Tree<K> {
        let mut path = String::with_capacity(48);
        for part in partition {
            path.push('/');
            for character in part.chars() {
                if matches!(character, '/' | '\\') {
                    path.push('\\');
                }
                path.push(character);
            }
        }
        Tree::new(self.name, path)
    }
}
