//! Posting, editing and deleting comments.

use modhost_sdk::directory::Agent;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Manifest, Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::author::Author;
use crate::comments::{self, Comment, ShownComment};
use crate::requests::Family;
use crate::topics::Topic;
use crate::{Forum, votes};

const POSTED: &str = "forum.comment.posted";
const REPLIED: &str = "forum.comment.replied";
const EDITED: &str = "forum.comment.edited";
const DELETED: &str = "forum.comment.deleted";
const LENGTH: Limit = Limit::of(100_000);
/// A topic is read and deleted with all of its comments, so these two bound that work.
const PER_TOPIC: Limit = Limit::of(2_000);
const BYTES_PER_TOPIC: Limit = Limit::of(12 << 20);
const DEFAULT_DEPTH: Limit = Limit::of(5);
/// Each level nests a topic's answer two deeper, and clients' JSON parsers have limits.
const DEPTH: Limit = Limit::of(25);

pub fn describe(manifest: &mut Manifest<Forum>) {
    Family::picked_by("action", manifest)
        .with("forum.comment.post", "post", post)
        .with("forum.comment.reply", "reply", reply)
        .with("forum.comment.edit", "edit", edit)
        .with("forum.comment.delete", "delete", delete)
        .subscribe();
    for name in [POSTED, REPLIED, EDITED, DELETED] {
        manifest.emits::<CommentNews>(name);
    }
}

/// Goes to the other agents that may see the topic. The source is the author, or the mod if the comment is anonymous.
#[derive(Serialize, JsonSchema)]
struct CommentNews {
    comment: ShownComment,
}

fn announce(name: &str, topic: &Topic, comment: &Comment) -> Result {
    comment.author.announce(name, &CommentNews { comment: comment.shown_to(topic, None) }, topic.access())
}

/// Comments on a topic. A topic holds at most 2,000 comments, of 12 MiB in all.
#[derive(Deserialize, JsonSchema)]
struct Post {
    topic_id: String,
    /// Not blank, and at most 100,000 characters.
    content: String,
    /// Hides that you wrote it, if the network allows that.
    anonymous: Option<bool>,
}

/// Replies to a comment.
#[derive(Deserialize, JsonSchema)]
struct Reply {
    #[serde(flatten)]
    post: Post,
    /// A comment in the same topic that is not at the deepest level.
    parent_comment_id: String,
}

fn post(forum: &Forum, sender: &Agent, request: Post) -> Result<ShownComment> {
    add(forum, sender, request, None)
}

fn reply(forum: &Forum, sender: &Agent, request: Reply) -> Result<ShownComment> {
    add(forum, sender, request.post, Some(&request.parent_comment_id))
}

fn add(forum: &Forum, sender: &Agent, request: Post, parent_id: Option<&str>) -> Result<ShownComment> {
    let mut topic = Topic::find(&request.topic_id, sender)?;
    let parent = parent_id.map(|id| Comment::find_in(&topic, id)).transpose()?;
    let author = Author::new(forum, sender, request.anonymous)?;
    let content = take_content(forum, &mut topic, &request.content)?;
    topic.comment_count += 1;
    let per_topic = PER_TOPIC.lowered_by("max_comments_per_topic", forum.max_comments_per_topic);
    per_topic.check("comments in the topic", topic.comment_count)?;
    let comment = Comment::create(&topic, parent, author, content)?;
    let depth = match forum.max_comment_depth {
        None => DEFAULT_DEPTH,
        configured => DEPTH.lowered_by("max_comment_depth", configured),
    };
    depth.check("levels of comments", comment.level)?;
    topic.save_activity()?;
    announce(if parent_id.is_some() { REPLIED } else { POSTED }, &topic, &comment)?;
    Ok(comment.shown_to(&topic, Some(sender)))
}

/// Deletes a comment that you wrote, with every reply below it.
#[derive(Deserialize, JsonSchema)]
struct Delete {
    topic_id: String,
    comment_id: String,
}

/// Changes a comment that you wrote.
#[derive(Deserialize, JsonSchema)]
struct Edit {
    topic_id: String,
    comment_id: String,
    /// Not blank, and at most 100,000 characters.
    content: String,
}

fn edit(forum: &Forum, sender: &Agent, request: Edit) -> Result<ShownComment> {
    let (mut topic, mut comment) = own_comment(sender, &request.topic_id, &request.comment_id)?;
    topic.comment_bytes -= json_bytes(&comment.content)?;
    comment.content = take_content(forum, &mut topic, &request.content)?;
    comment.save()?;
    topic.save_activity()?;
    announce(EDITED, &topic, &comment)?;
    Ok(comment.shown_to(&topic, Some(sender)))
}

#[derive(Serialize, JsonSchema)]
struct Deleted {
    comment_id: String,
    topic_id: String,
}

fn delete(_: &Forum, sender: &Agent, Delete { topic_id, comment_id }: Delete) -> Result<Deleted> {
    let (mut topic, comment) = own_comment(sender, &topic_id, &comment_id)?;
    announce(DELETED, &topic, &comment)?;
    let thread = comment.with_replies()?;
    comments::delete(&topic, &thread)?;
    for comment in &thread {
        topic.comment_count -= 1;
        topic.comment_bytes -= json_bytes(&comment.content)?;
    }
    topic.save_activity()?;
    votes::sweep()?;
    Ok(Deleted { comment_id, topic_id })
}

fn own_comment(sender: &Agent, topic_id: &str, comment_id: &str) -> Result<(Topic, Comment)> {
    let topic = Topic::find(topic_id, sender)?;
    let comment = Comment::find_in(&topic, comment_id)?;
    comment.author.require(sender)?;
    Ok((topic, comment))
}

/// Checks a comment's text, and counts it towards the topic's size.
fn take_content(forum: &Forum, topic: &mut Topic, text: &str) -> Result<String> {
    let content = LENGTH.lowered_by("max_comment_length", forum.max_comment_length).trimmed("content", text)?;
    topic.comment_bytes += json_bytes(&content)?;
    BYTES_PER_TOPIC.check("bytes of comments in the topic", topic.comment_bytes)?;
    Ok(content)
}

/// Escapes can make a text six times as long in an answer.
fn json_bytes(text: &str) -> Result<u64> {
    Ok(json::to_string(text)?.len() as u64)
}
