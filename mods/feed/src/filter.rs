//! Which posts a request asks for, of those that its sender may see.

use modhost_sdk::index::{Order, View};
use modhost_sdk::limit::{ID_LENGTH, Limit};
use modhost_sdk::{Result, bare_agent_id, directory};

use crate::posts::{self, LISTS};

const TAGS: Limit = Limit::of(32);
const TAG_LENGTH: Limit = Limit::of(100);

pub fn normalised_tags(tags: Option<Vec<String>>) -> Result<Vec<String>> {
    let tags = tags.unwrap_or_default();
    TAGS.check("tags", tags.len() as u64)?;
    let given = tags.iter().filter(|tag| !tag.trim().is_empty());
    given.map(|tag| Ok(TAG_LENGTH.trimmed("tags", tag)?.to_lowercase())).collect()
}

/// The posts that are in each of some lists.
pub struct Filter {
    shortest: View<u64>,
    others: Vec<View<u64>>,
}

pub enum Selection {
    /// One list, which the index counts and pages.
    Indexed(View<u64>),
    /// What several lists share, in order.
    Listed(Vec<u64>),
}

impl Filter {
    pub fn new(author: Option<&str>, tags: Option<Vec<String>>, since: Option<f64>) -> Result<Self> {
        let (reader, tags) = (directory::sending_agent()?, normalised_tags(tags)?);
        let author = author.map(bare_agent_id).filter(|author| !author.is_empty());
        ID_LENGTH.check_chars("author_id", author.unwrap_or_default())?;
        let first = since.map(posts::first_number_from).transpose()?;
        let view = |list: &[&str]| {
            let view = LISTS.view(list, &reader)?;
            if let Some(first) = &first { view.from(first) } else { Ok(view) }
        };
        let lists = author.map(posts::by_author).into_iter().chain(tags.iter().map(|tag| posts::tagged(tag)));
        let mut others = lists.map(|list| view(&list)).collect::<Result<Vec<_>>>()?;
        others.sort_by_key(View::len);
        let shortest = if others.is_empty() { view(&posts::ALL)? } else { others.remove(0) };
        Ok(Self { shortest, others })
    }

    pub fn admits(&mut self, number: u64) -> Result<bool> {
        Ok(self.shortest.contains(&number)? && in_all(&mut self.others, number)?)
    }

    pub fn select(mut self, order: Order) -> Result<Selection> {
        if self.others.is_empty() {
            return Ok(Selection::Indexed(self.shortest));
        }
        let mut shared = Vec::new();
        for number in self.shortest.page(order, 0, u64::MAX)? {
            shared.extend(in_all(&mut self.others, number)?.then_some(number));
        }
        Ok(Selection::Listed(shared))
    }
}

fn in_all(views: &mut [View<u64>], number: u64) -> Result<bool> {
    views.iter_mut().try_fold(true, |so_far, view| Ok(so_far && view.contains(&number)?))
}
