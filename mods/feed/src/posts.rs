//! Posts, and the indexes that find them. Each has a number, which rises with its time.

use modhost_sdk::index::{Access, Document, Restricted, Search};
use modhost_sdk::json::Whole;
use modhost_sdk::{Cell, Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const LAST_NUMBER: Cell<u64> = Cell::new("last_post");
const POSTS: Table<u64, Post> = Table::new("posts");
const NUMBER_BY_ID: Table<String, u64> = Table::new("post_ids");
const NUMBER_BY_TIME: Table<u64, u64> = Table::new("post_times");
pub const LISTS: Restricted<u64> = Restricted::new("lists");
pub const SEARCH: Search = Search::new("search");

pub const ALL: [&str; 1] = ["all"];

pub fn by_author(author: &str) -> [&str; 2] {
    ["author", author]
}

pub fn tagged(tag: &str) -> [&str; 2] {
    ["tag", tag]
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Post {
    pub post_id: String,
    pub title: String,
    pub content: String,
    pub author_id: String,
    /// Unix seconds. Each post has a later time than the one before.
    pub created_at: f64,
    /// In lower case.
    pub tags: Vec<String>,
    /// If there are any, only these groups and the author see the post.
    pub allowed_groups: Vec<String>,
    pub attachments: Vec<Attachment>,
}

/// The description of a file. The feed does not hold the file itself.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub file_id: String,
    pub filename: String,
    pub content_type: String,
    /// In bytes.
    pub size: Whole,
}

impl Post {
    pub fn find(id: &str) -> Result<Self> {
        Self::numbered(NUMBER_BY_ID.get(id)?.ok_or_else(|| Error::not_found("post_id: there is no such post"))?)
    }

    pub fn numbered(number: u64) -> Result<Self> {
        POSTS.get(number)?.ok_or_else(|| Error::internal(format!("post {number} is indexed and not stored")))
    }

    pub fn access(&self) -> Access<'_> {
        Access { owner: &self.author_id, groups: &self.allowed_groups }
    }

    pub fn store(&self) -> Result {
        let number = LAST_NUMBER.increment()?;
        POSTS.put(number, self)?;
        NUMBER_BY_ID.put(&self.post_id, &number)?;
        NUMBER_BY_TIME.put(time_key(self.created_at), &number)?;
        LISTS.insert(&ALL, self.access(), number)?;
        LISTS.insert(&by_author(&self.author_id), self.access(), number)?;
        self.tags.iter().try_for_each(|tag| LISTS.insert(&tagged(tag), self.access(), number))?;
        SEARCH.put(number, Document { title: &self.title, body: &self.content, tags: &self.tags })
    }
}

/// The number from which posts were created at this time or later.
pub fn first_number_from(seconds: f64) -> Result<u64> {
    let first = NUMBER_BY_TIME.rows().from(time_key(seconds)).page(1)?.rows.pop();
    Ok(first.map_or(u64::MAX, |(_, number)| number))
}

/// The bits of positive floats sort as the floats do, so a client's cursor is compared without rounding.
fn time_key(seconds: f64) -> u64 {
    if seconds > 0.0 { seconds.to_bits() } else { 0 }
}
