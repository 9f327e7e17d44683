//! Comments, and the index that finds an agent's.

use std::collections::{BTreeMap, BTreeSet};

use modhost_sdk::directory::Agent;
use modhost_sdk::index::Restricted;
use modhost_sdk::limit::ID_LENGTH;
use modhost_sdk::{Cell, Error, Result, Table, now_seconds, uuid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::author::Author;
use crate::topics::Topic;
use crate::votes::Tally;

const LAST_NUMBER: Cell<u64> = Cell::new("last_comment");
/// By the topic's number and then the comment's, so a parent comes before its replies.
const COMMENTS: Table<(u64, u64), Comment> = Table::new("comments");
const KEY_BY_ID: Table<String, (u64, u64)> = Table::new("comment_ids");
/// The comment's number and then the topic's.
pub const BY_AUTHOR: Restricted<(u64, u64)> = Restricted::new("comments_by_author");

#[derive(Serialize, Deserialize)]
pub struct Comment {
    /// Rises with the time of creation, over all topics.
    number: u64,
    pub topic: u64,
    pub id: String,
    pub content: String,
    pub author: Author,
    created: f64,
    parent_id: Option<String>,
    pub level: u64,
    pub tally: Tally,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Comment")]
pub struct ShownComment {
    comment_id: String,
    topic_id: String,
    content: String,
    /// Null if the comment is anonymous, unless its author or an admin asks.
    author_id: Option<String>,
    /// Present, and true, if the comment is anonymous.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    anonymous: bool,
    /// When it was created, in Unix seconds.
    timestamp: f64,
    /// Null at the top level.
    parent_comment_id: Option<String>,
    /// From 1.
    thread_level: u64,
    #[serde(flatten)]
    tally: Tally,
}

/// A comment with all that is below it.
#[derive(Serialize, JsonSchema)]
pub struct Thread {
    #[serde(flatten)]
    comment: ShownComment,
    /// Oldest first.
    replies: Vec<Thread>,
}

impl Comment {
    pub fn create(topic: &Topic, parent: Option<Self>, author: Author, content: String) -> Result<Self> {
        let comment = Self {
            number: LAST_NUMBER.increment()?,
            topic: topic.number,
            id: uuid(),
            content,
            author,
            created: now_seconds(),
            level: parent.as_ref().map_or(1, |parent| parent.level + 1),
            parent_id: parent.map(|parent| parent.id),
            tally: Tally::default(),
        };
        KEY_BY_ID.put(&comment.id, &(comment.topic, comment.number))?;
        BY_AUTHOR.insert(&comment.author.list(), topic.access(), (comment.number, comment.topic))?;
        comment.save()?;
        Ok(comment)
    }

    pub fn find(id: &str) -> Result<Self> {
        ID_LENGTH.check_chars("the comment's id", id)?;
        let (topic, number) = KEY_BY_ID.get(id)?.ok_or_else(no_such_comment)?;
        Self::numbered(topic, number)
    }

    pub fn find_in(topic: &Topic, id: &str) -> Result<Self> {
        Some(Self::find(id)?).filter(|comment| comment.topic == topic.number).ok_or_else(no_such_comment)
    }

    pub fn numbered(topic: u64, number: u64) -> Result<Self> {
        let stored = COMMENTS.get((topic, number))?;
        stored.ok_or_else(|| Error::internal(format!("comment {number} is indexed and not stored")))
    }

    pub fn save(&self) -> Result {
        COMMENTS.put((self.topic, self.number), self)
    }

    pub fn shown_to(&self, topic: &Topic, reader: Option<&Agent>) -> ShownComment {
        ShownComment {
            comment_id: self.id.clone(),
            topic_id: topic.id.clone(),
            content: self.content.clone(),
            author_id: self.author.shown_to(reader),
            anonymous: self.author.anonymous,
            timestamp: self.created,
            parent_comment_id: self.parent_id.clone(),
            thread_level: self.level,
            tally: self.tally,
        }
    }

    /// This comment and every reply below it.
    pub fn with_replies(self) -> Result<Vec<Self>> {
        let later = COMMENTS.under((self.topic,)).after((self.topic, self.number));
        let (mut ids, mut found) = (BTreeSet::from([self.id.clone()]), vec![self]);
        for row in later {
            let (_, comment) = row?;
            if comment.parent_id.as_ref().is_some_and(|parent| ids.contains(parent)) {
                ids.insert(comment.id.clone());
                found.push(comment);
            }
        }
        Ok(found)
    }
}

/// Oldest first.
pub fn all_in(topic: &Topic) -> Result<Vec<Comment>> {
    if topic.comment_count == 0 {
        return Ok(Vec::new());
    }
    COMMENTS.under((topic.number,)).map(|row| row.map(|(_, comment)| comment)).collect()
}

pub fn threads(topic: &Topic, reader: &Agent) -> Result<Vec<Thread>> {
    // From the newest back, a comment's replies are complete by the time that it is reached.
    let mut under = BTreeMap::<Option<String>, Vec<Thread>>::new();
    let oldest_first = |threads: Option<Vec<Thread>>| threads.into_iter().flatten().rev().collect();
    for stored in all_in(topic)?.into_iter().rev() {
        let comment = stored.shown_to(topic, Some(reader));
        let replies = oldest_first(under.remove(&Some(stored.id)));
        under.entry(stored.parent_id).or_default().push(Thread { comment, replies });
    }
    Ok(oldest_first(under.remove(&None)))
}

pub fn delete(topic: &Topic, comments: &[Comment]) -> Result {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for comment in comments {
        COMMENTS.delete((comment.topic, comment.number))?;
        KEY_BY_ID.delete(&comment.id)?;
        comment.tally.discard(&comment.id)?;
        lists.entry(comment.author.list()).or_default().push((comment.number, comment.topic));
    }
    lists.iter().try_for_each(|(list, keys)| BY_AUTHOR.remove(list, topic.access(), keys))
}

fn no_such_comment() -> Error {
    Error::not_found("there is no such comment")
}
