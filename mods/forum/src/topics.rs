//! Topics, and the indexes that find them.

use modhost_sdk::directory::Agent;
use modhost_sdk::index::{Access, Document, Restricted, Search};
use modhost_sdk::limit::ID_LENGTH;
use modhost_sdk::{Cell, Error, Result, Table, now_seconds, uuid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::author::Author;
use crate::votes::Tally;

const LAST_NUMBER: Cell<u64> = Cell::new("last_topic");
const TOPICS: Table<u64, Topic> = Table::new("topics");
/// Apart from the rest, which every comment and vote rewrites.
const CONTENTS: Table<u64, String> = Table::new("topic_contents");
const NUMBER_BY_ID: Table<String, u64> = Table::new("topic_ids");
pub const BY_AGE: Restricted<u64> = Restricted::new("topics_by_age");
pub const BY_SCORE: Restricted<(i64, u64)> = Restricted::new("topics_by_score");
pub const SEARCH: Search = Search::new("search");

pub const ALL: [&str; 1] = ["all"];

#[derive(Serialize, Deserialize)]
pub struct Topic {
    /// Rises with the time of creation.
    pub number: u64,
    pub id: String,
    pub title: String,
    pub owner: Author,
    allowed_groups: Option<Vec<String>>,
    pub created: f64,
    last_activity: f64,
    pub tally: Tally,
    pub comment_count: u64,
    pub comment_bytes: u64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Topic")]
pub struct ShownTopic {
    topic_id: String,
    title: String,
    content: String,
    /// Null if the topic is anonymous, unless its owner or an admin asks.
    owner_id: Option<String>,
    /// Present, and true, if the topic is anonymous.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    anonymous: bool,
    /// If there are any, only these groups and the owner see the topic.
    allowed_groups: Option<Vec<String>>,
    /// When it was created, in Unix seconds.
    timestamp: f64,
    /// When it or its comments last changed, in Unix seconds. Votes do not count.
    last_activity: f64,
    #[serde(flatten)]
    tally: Tally,
    /// At all levels.
    comment_count: u64,
}

impl Topic {
    pub fn create(owner: Author, title: String, content: &str, allowed_groups: Option<Vec<String>>) -> Result<Self> {
        let mut topic = Self {
            number: LAST_NUMBER.increment()?,
            id: uuid(),
            title,
            owner,
            allowed_groups,
            created: now_seconds(),
            last_activity: now_seconds(),
            tally: Tally::default(),
            comment_count: 0,
            comment_bytes: 0,
        };
        topic.access().validate()?;
        NUMBER_BY_ID.put(&topic.id, &topic.number)?;
        BY_AGE.insert(&ALL, topic.access(), topic.number)?;
        BY_AGE.insert(&topic.owner.list(), topic.access(), topic.number)?;
        BY_SCORE.insert(&ALL, topic.access(), topic.rank())?;
        topic.save_text(content)?;
        Ok(topic)
    }

    /// Refuses a reader that may not see it.
    pub fn find(id: &str, reader: &Agent) -> Result<Self> {
        ID_LENGTH.check_chars("the topic's id", id)?;
        let topic = Self::numbered(NUMBER_BY_ID.get(id)?.ok_or_else(|| Error::not_found("there is no such topic"))?)?;
        topic.access().admit(reader)?;
        Ok(topic)
    }

    pub fn numbered(number: u64) -> Result<Self> {
        TOPICS.get(number)?.ok_or_else(|| Error::internal(format!("topic {number} is indexed and not stored")))
    }

    pub fn access(&self) -> Access<'_> {
        Access { owner: &self.owner.id, groups: self.allowed_groups.as_deref().unwrap_or_default() }
    }

    pub fn content(&self) -> Result<String> {
        Ok(CONTENTS.get(self.number)?.unwrap_or_default())
    }

    pub fn shown_to(&self, reader: Option<&Agent>) -> Result<ShownTopic> {
        Ok(ShownTopic {
            topic_id: self.id.clone(),
            title: self.title.clone(),
            content: self.content()?,
            owner_id: self.owner.shown_to(reader),
            anonymous: self.owner.anonymous,
            allowed_groups: self.allowed_groups.clone(),
            timestamp: self.created,
            last_activity: self.last_activity,
            tally: self.tally,
            comment_count: self.comment_count,
        })
    }

    /// Saves it with this content, after a change of that or of the title.
    pub fn save_text(&mut self, content: &str) -> Result {
        CONTENTS.put_as(self.number, &content)?;
        SEARCH.put(self.number, Document { title: &self.title, body: content, tags: &[] })?;
        self.save_activity()
    }

    pub fn save_activity(&mut self) -> Result {
        self.last_activity = now_seconds();
        TOPICS.put(self.number, self)
    }

    pub fn save_tally(&mut self, tally: Tally) -> Result {
        BY_SCORE.remove(&ALL, self.access(), &[self.rank()])?;
        self.tally = tally;
        BY_SCORE.insert(&ALL, self.access(), self.rank())?;
        TOPICS.put(self.number, self)
    }

    pub fn delete(&self) -> Result {
        BY_AGE.remove(&ALL, self.access(), &[self.number])?;
        BY_AGE.remove(&self.owner.list(), self.access(), &[self.number])?;
        BY_SCORE.remove(&ALL, self.access(), &[self.rank()])?;
        SEARCH.remove(self.number)?;
        self.tally.discard(&self.id)?;
        NUMBER_BY_ID.delete(&self.id)?;
        CONTENTS.delete(self.number)?;
        TOPICS.delete(self.number)
    }

    fn rank(&self) -> (i64, u64) {
        (self.tally.vote_score, self.number)
    }
}
