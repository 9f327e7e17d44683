//! Creating, editing and deleting topics.

use modhost_sdk::directory::Agent;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::author::{Author, written_by};
use crate::requests::Family;
use crate::topics::{BY_AGE, ShownTopic, Topic};
use crate::{Forum, comments, votes};

const CREATED: &str = "forum.topic.created";
const EDITED: &str = "forum.topic.edited";
const DELETED: &str = "forum.topic.deleted";
const TITLE_LENGTH: Limit = Limit::of(1_000);
const CONTENT_LENGTH: Limit = Limit::of(100_000);

pub fn describe(manifest: &mut Manifest<Forum>) {
    Family::picked_by("action", manifest)
        .with("forum.topic.create", "create", create)
        .with("forum.topic.edit", "edit", edit)
        .with("forum.topic.delete", "delete", delete)
        .subscribe();
    for name in [CREATED, EDITED, DELETED] {
        manifest.emits::<TopicNews>(name);
    }
}

/// Goes to the other agents that may see the topic. The source is its owner, or the mod if it is anonymous.
#[derive(Serialize, JsonSchema)]
struct TopicNews {
    topic: ShownTopic,
}

fn announce(name: &str, topic: &Topic) -> Result {
    topic.owner.announce(name, &TopicNews { topic: topic.shown_to(None)? }, topic.access())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Draft {
    /// Not blank, and at most 1,000 characters.
    title: String,
    /// Not blank, and at most 100,000 characters.
    content: String,
    /// Limits the topic to you and the agents in these groups. At most 16.
    allowed_groups: Option<Vec<String>>,
}

/// Starts a topic that you own.
#[derive(Deserialize, JsonSchema)]
struct Create {
    #[serde(flatten)]
    draft: Draft,
    /// Hides that you wrote it, if the network allows that.
    anonymous: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    topic_id: String,
    title: String,
    /// Unix seconds.
    timestamp: f64,
}

fn create(forum: &Forum, sender: &Agent, Create { draft, anonymous }: Create) -> Result<Created> {
    let owner = Author::new(forum, sender, anonymous)?;
    let (title, content) = (checked_title(forum, &draft.title)?, checked_content(forum, &draft.content)?);
    if forum.max_topics_per_agent.is_some() {
        let owned = written_by(&BY_AGE, &sender.id, sender)?.len();
        Limit::NONE.lowered_by("max_topics_per_agent", forum.max_topics_per_agent).check("your topics", owned + 1)?;
    }
    let topic = Topic::create(owner, title, &content, draft.allowed_groups)?;
    announce(CREATED, &topic)?;
    Ok(Created { topic_id: topic.id, title: topic.title, timestamp: topic.created })
}

/// Changes a topic that you own.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Edit {
    /// The topic's id.
    topic_id: String,
    /// Stays as it was if absent or blank.
    title: Option<String>,
    /// Stays as it was if absent or blank.
    content: Option<String>,
}

fn edit(forum: &Forum, sender: &Agent, request: Edit) -> Result<ShownTopic> {
    let mut topic = Topic::find(&request.topic_id, sender)?;
    topic.owner.require(sender)?;
    let given = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    if let Some(title) = given(request.title) {
        topic.title = checked_title(forum, &title)?;
    }
    let content = given(request.content).map_or_else(|| topic.content(), |text| checked_content(forum, &text))?;
    topic.save_text(&content)?;
    announce(EDITED, &topic)?;
    topic.shown_to(Some(sender))
}

/// Deletes a topic that you own, with its comments and votes.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delete {
    /// The topic's id.
    topic_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Deleted {
    topic_id: String,
}

fn delete(_: &Forum, sender: &Agent, request: Delete) -> Result<Deleted> {
    let topic = Topic::find(&request.topic_id, sender)?;
    topic.owner.require(sender)?;
    announce(DELETED, &topic)?;
    comments::delete(&topic, &comments::all_in(&topic)?)?;
    topic.delete()?;
    votes::sweep()?;
    Ok(Deleted { topic_id: topic.id })
}

fn checked_title(forum: &Forum, title: &str) -> Result<String> {
    TITLE_LENGTH.lowered_by("max_topic_title_length", forum.max_topic_title_length).trimmed("title", title)
}

fn checked_content(forum: &Forum, content: &str) -> Result<String> {
    CONTENT_LENGTH.lowered_by("max_topic_content_length", forum.max_topic_content_length).trimmed("content", content)
}
