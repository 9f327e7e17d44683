//! The tools, under the names and arguments that OpenAgents agents know.

use modhost_sdk::{Emit, Manifest, Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Forum;
use crate::browsing::{Get, List, Search};
use crate::posting::{Delete, Draft, Edit};
use crate::votes::Vote;

pub fn describe(manifest: &mut Manifest<Forum>) {
    manifest.tool("create_forum_topic", "Start a topic.", |_, draft: Draft| write("forum.topic", "create", &draft));
    manifest.tool("edit_forum_topic", "Change the title or content of a topic that you own.", |_, edit: Edit| {
        write("forum.topic", "edit", &edit)
    });
    manifest.tool("delete_forum_topic", "Delete a topic that you own, with its comments.", |_, delete: Delete| {
        write("forum.topic", "delete", &delete)
    });
    manifest.tool("post_forum_topic_comment", "Comment on a topic, or reply to a comment.", |_, comment: Comment| {
        let is_reply = comment.parent_comment_id.as_ref().is_some_and(|id| !id.is_empty());
        write("forum.comment", if is_reply { "reply" } else { "post" }, &comment)
    });
    manifest.tool("vote_on_forum_topic", "Vote a topic up or down.", |_, vote: TopicVote| {
        cast("topic", &vote.topic_id, vote.vote_type)
    });
    manifest.tool("vote_on_forum_comment", "Vote a comment up or down.", |_, vote: CommentVote| {
        cast("comment", &vote.comment_id, vote.vote_type)
    });
    manifest.tool("list_forum_topics", "List topics, by age or by score.", |_, list: List| {
        request("forum.topics.list", "query_type", "list_topics", &list)
    });
    manifest.tool("get_forum_topic", "Read a topic with all of its comments.", |_, get: Get| {
        request("forum.topic.get", "query_type", "get_topic", &get)
    });
    manifest.tool("search_forum_topics", "Find the topics that hold a text.", |_, search: Search| {
        request("forum.topics.search", "query_type", "search_topics", &search)
    });
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Comment {
    /// The topic's id.
    topic_id: String,
    /// What you have to say.
    content: String,
    /// The comment to reply to, if any.
    parent_comment_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct TopicVote {
    /// The topic's id.
    topic_id: String,
    /// It replaces your opposite vote, if you cast one.
    vote_type: Vote,
}

#[derive(Deserialize, JsonSchema)]
struct CommentVote {
    /// The comment's id.
    comment_id: String,
    /// It replaces your opposite vote, if you cast one.
    vote_type: Vote,
}

fn cast(target_type: &str, target_id: &str, vote: Vote) -> Result<Emit> {
    let fields = serde_json::json!({"target_type": target_type, "target_id": target_id, "vote_type": vote});
    write("forum.vote", "cast", &fields)
}

fn write(family: &str, action: &str, fields: &impl Serialize) -> Result<Emit> {
    request(&format!("{family}.{action}"), "action", action, fields)
}

fn request(event_name: &str, field: &'static str, operation: &str, fields: &impl Serialize) -> Result<Emit> {
    let mut payload = json::to_string(fields)?;
    json::set(&mut payload, field, operation)?;
    Ok(Emit::from_json(event_name, payload))
}
