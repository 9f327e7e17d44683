//! Reading, listing and searching.

use modhost_sdk::directory::Agent;
use modhost_sdk::index::{Order, Place};
use modhost_sdk::limit::{ID_LENGTH, QUERY_LENGTH, require_enabled};
use modhost_sdk::paging::{Entries, PAGE_SIZE, Paging, Position};
use modhost_sdk::{Manifest, Result, bare_agent_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Forum;
use crate::author::written_by;
use crate::comments::{self, BY_AUTHOR, Comment, ShownComment, Thread};
use crate::requests::Family;
use crate::topics::{ALL, BY_AGE, BY_SCORE, SEARCH, ShownTopic, Topic};

pub fn describe(manifest: &mut Manifest<Forum>) {
    Family::picked_by("query_type", manifest)
        .with("forum.topic.get", "get_topic", get)
        .with("forum.topics.list", "list_topics", list)
        .with("forum.recent.topics", "recent_topics", recent)
        .with("forum.popular.topics", "popular_topics", popular)
        .with("forum.topics.search", "search_topics", search)
        .with("forum.user.topics", "user_topics", user_topics)
        .with("forum.user.comments", "user_comments", user_comments)
        .subscribe();
}

/// Reads a topic with all of its comments.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    /// The topic's id.
    topic_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Discussion {
    #[serde(flatten)]
    topic: ShownTopic,
    /// Those at the top level, oldest first.
    comments: Vec<Thread>,
}

fn get(_: &Forum, reader: &Agent, request: Get) -> Result<Discussion> {
    let topic = Topic::find(&request.topic_id, reader)?;
    Ok(Discussion { topic: topic.shown_to(Some(reader))?, comments: comments::threads(&topic, reader)? })
}

#[derive(Serialize, JsonSchema)]
struct Topics {
    topics: Entries<ShownTopic>,
    #[serde(flatten)]
    position: Position,
}

impl Topics {
    fn of<K>((keys, position): (Vec<K>, Position), number: fn(K) -> u64, reader: &Agent) -> Result<Self> {
        let topics = Entries::collect(keys, |key| Topic::numbered(number(key))?.shown_to(Some(reader)))?;
        Ok(Self { topics, position })
    }
}

/// Lists the topics that you may see, newest first.
#[derive(Deserialize, JsonSchema)]
struct Recent {
    #[serde(flatten)]
    paging: Paging,
}

fn recent(_: &Forum, reader: &Agent, Recent { paging }: Recent) -> Result<Topics> {
    Topics::of(paging.of_view(BY_AGE.view(&ALL, reader)?, Order::Descending)?, |number| number, reader)
}

/// Lists the topics that you may see, highest score first.
#[derive(Deserialize, JsonSchema)]
struct Popular {
    #[serde(flatten)]
    paging: Paging,
}

fn popular(_: &Forum, reader: &Agent, Popular { paging }: Popular) -> Result<Topics> {
    Topics::of(paging.of_view(BY_SCORE.view(&ALL, reader)?, Order::Descending)?, |(_, number)| number, reader)
}

/// Lists the topics that you may see.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {
    #[serde(flatten)]
    paging: Paging,
    /// `recent` (newest first, the default), or `popular` or `votes` (highest score first).
    sort_by: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Sorted {
    #[serde(flatten)]
    page: Topics,
    sort_by: String,
}

fn list(forum: &Forum, reader: &Agent, List { paging, sort_by }: List) -> Result<Sorted> {
    let sort_by = sort_by.unwrap_or_else(|| "recent".into());
    ID_LENGTH.check_chars("sort_by", &sort_by)?;
    let page = match sort_by.as_str() {
        "popular" | "votes" => popular(forum, reader, Popular { paging })?,
        _ => recent(forum, reader, Recent { paging })?,
    };
    Ok(Sorted { page, sort_by })
}

/// Finds topics: those that match in the title first, and then newest first. Comments are not searched.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Search {
    /// Looked for as a whole in titles and contents, ignoring case. Not blank, and at most 1,000 characters.
    query: String,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    #[serde(flatten)]
    page: Topics,
    /// Trimmed and in lower case.
    search_query: String,
}

fn search(forum: &Forum, reader: &Agent, request: Search) -> Result<Found> {
    require_enabled("enable_search", forum.enable_search)?;
    let query = QUERY_LENGTH.trimmed("query", &request.query)?;
    let mut visible = BY_AGE.view(&ALL, reader)?;
    let mut matches = SEARCH.all(&query, |number| visible.contains(&number))?;
    matches.sort_by_key(|(_, hit)| hit.title == Place::Nowhere);
    let size = PAGE_SIZE.lowered_by("search_results_limit", forum.search_results_limit);
    let page = Topics::of(request.paging.of_all(matches, size)?, |(number, _)| number, reader)?;
    Ok(Found { page, search_query: query.to_lowercase() })
}

/// Lists what one agent wrote, newest first. Only that agent and admins get its anonymous writings.
#[derive(Deserialize, JsonSchema)]
struct ByAgent {
    /// You, if absent.
    agent_id: Option<String>,
    #[serde(flatten)]
    paging: Paging,
}

impl ByAgent {
    fn author(&self, reader: &Agent) -> Result<String> {
        let id = self.agent_id.as_deref().map_or(reader.id.as_str(), bare_agent_id);
        ID_LENGTH.check_chars("agent_id", id).map(|()| id.into())
    }
}

#[derive(Serialize, JsonSchema)]
struct AgentTopics {
    #[serde(flatten)]
    page: Topics,
    agent_id: String,
}

fn user_topics(_: &Forum, reader: &Agent, request: ByAgent) -> Result<AgentTopics> {
    let agent_id = request.author(reader)?;
    let page = request.paging.of_view(written_by(&BY_AGE, &agent_id, reader)?, Order::Descending)?;
    Ok(AgentTopics { page: Topics::of(page, |number| number, reader)?, agent_id })
}

#[derive(Serialize, JsonSchema)]
struct AgentComments {
    comments: Entries<TitledComment>,
    #[serde(flatten)]
    position: Position,
    agent_id: String,
}

#[derive(Serialize, JsonSchema)]
struct TitledComment {
    #[serde(flatten)]
    comment: ShownComment,
    topic_title: String,
}

fn user_comments(_: &Forum, reader: &Agent, request: ByAgent) -> Result<AgentComments> {
    let agent_id = request.author(reader)?;
    let (keys, position) = request.paging.of_view(written_by(&BY_AUTHOR, &agent_id, reader)?, Order::Descending)?;
    let comments = Entries::collect(keys, |(number, topic)| {
        let (comment, topic) = (Comment::numbered(topic, number)?, Topic::numbered(topic)?);
        Ok(TitledComment { comment: comment.shown_to(&topic, Some(reader)), topic_title: topic.title })
    })?;
    Ok(AgentComments { comments, position, agent_id })
}
