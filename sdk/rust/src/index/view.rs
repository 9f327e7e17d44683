use std::ops::Range;

use super::SortKey;
use super::tree::Tree;
use crate::Result;

/// The direction in which to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// From the lowest key up.
    Ascending,
    /// From the highest key down.
    Descending,
}

/// The keys of one or more partitions, as one sorted set.
#[must_use]
pub struct View<K> {
    spans: Vec<Span<K>>,
    /// The keys that two of the spans hold, which would otherwise count twice.
    overlaps: Vec<Span<K>>,
}

/// The part of a tree that is still in view.
struct Span<K> {
    tree: Tree<K>,
    ranks: Range<u64>,
}

impl<K: SortKey> Span<K> {
    fn len(&self) -> u64 {
        self.ranks.end - self.ranks.start
    }

    /// The last of the next `count` keys, or of all that are left.
    fn reach(&mut self, order: Order, count: u64) -> Result<Option<K>> {
        let rank = match (order, count.min(self.len())) {
            (_, 0) => return Ok(None),
            (Order::Ascending, count) => self.ranks.start + count - 1,
            (Order::Descending, count) => self.ranks.end - count,
        };
        self.tree.select(rank).map(Some)
    }

    /// Drops the keys up to and including this one.
    fn pass(&mut self, order: Order, key: &K) -> Result {
        let (below, is_there) = self.tree.rank(key)?;
        match order {
            Order::Ascending => self.ranks.start = self.within(below + u64::from(is_there)),
            Order::Descending => self.ranks.end = self.within(below),
        }
        Ok(())
    }

    fn within(&self, rank: u64) -> u64 {
        rank.clamp(self.ranks.start, self.ranks.end)
    }
}

impl<K: SortKey> View<K> {
    pub(super) fn of(mut tree: Tree<K>) -> Result<Self> {
        let spans = match tree.len()? {
            0 => Vec::new(),
            len => vec![Span { tree, ranks: 0..len }],
        };
        Ok(Self { spans, overlaps: Vec::new() })
    }

    /// Adds the keys of another view, which has none in common with this one.
    pub fn and(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        self.overlaps.extend(other.overlaps);
        self
    }

    /// Names the keys that two joined views have in common after all.
    pub(super) fn overlapping_in(mut self, common: Self) -> Self {
        self.overlaps.extend(common.spans);
        self
    }

    /// Keeps the keys from this one up.
    pub fn from(mut self, key: &K) -> Result<Self> {
        for span in self.spans.iter_mut().chain(&mut self.overlaps) {
            let (below, _) = span.tree.rank(key)?;
            span.ranks.start = span.within(below);
        }
        Ok(self)
    }

    /// The number of keys. It reads nothing.
    pub fn len(&self) -> u64 {
        self.spans.iter().map(Span::len).sum::<u64>() - self.overlaps.iter().map(Span::len).sum::<u64>()
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the key is in view. Asking about neighbouring keys costs almost nothing.
    pub fn contains(&mut self, key: &K) -> Result<bool> {
        for span in &mut self.spans {
            if matches!(span.tree.rank(key)?, (rank, true) if span.ranks.contains(&rank)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Up to `limit` keys, after skipping `offset` without reading them.
    pub fn page(mut self, order: Order, offset: u64, limit: u64) -> Result<Vec<K>> {
        let left_after_skip = self.len().saturating_sub(offset);
        if left_after_skip == 0 {
            return Ok(Vec::new());
        }
        while self.len() > left_after_skip {
            // No span gives up more than its share, so together they cannot overshoot.
            let share = (self.len() - left_after_skip) / self.spans.len() as u64;
            self.advance(order, share.max(1))?;
        }
        (0..limit.min(left_after_skip)).filter_map(|_| self.advance(order, 1).transpose()).collect()
    }

    /// Passes at most `count` keys of each span, and gives the last key passed.
    fn advance(&mut self, order: Order, count: u64) -> Result<Option<K>> {
        let mut nearest = None;
        for span in &mut self.spans {
            let both = nearest.into_iter().chain(span.reach(order, count)?);
            nearest = if order == Order::Ascending { both.min() } else { both.max() };
        }
        if let Some(key) = &nearest {
            self.spans.iter_mut().chain(&mut self.overlaps).try_for_each(|span| span.pass(order, key))?;
        }
        Ok(nearest)
    }
}
