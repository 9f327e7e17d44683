//! Creating a post.

use modhost_sdk::json::Whole;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Event, Manifest, Result, emit, now_seconds, uuid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Feed;
use crate::filter::normalised_tags;
use crate::posts::{Attachment, Post};

const POST_CREATED: &str = "feed.notification.post_created";
const DEFAULT_TITLE_LENGTH: Limit = Limit::of(200);
const TITLE_LENGTH: Limit = Limit::of(1_000);
const CONTENT_LENGTH: Limit = Limit::of(100_000);
const ATTACHMENTS: Limit = Limit::of(100);
const ATTACHMENT_FIELD_LENGTH: Limit = Limit::of(1_000);

pub fn describe(manifest: &mut Manifest<Feed>) {
    manifest.answer("feed.post.create", create);
    manifest.emits::<News>(POST_CREATED);
    let description = "Publish a post to the feed. It can never be edited or deleted.";
    manifest.request_tool::<Draft>("create_feed_post", "feed.post.create", description);
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Draft {
    /// Not blank, and at most 200 characters unless the network sets another limit.
    title: String,
    /// Not blank, and at most 100,000 characters.
    content: String,
    /// At most 32, of at most 100 characters each. They are stored in lower case.
    tags: Option<Vec<String>>,
    /// Limits the post to you and the agents in these groups. At most 16.
    allowed_groups: Option<Vec<String>>,
}

/// Publishes a post, and tells every other agent that may see it.
#[derive(Deserialize, JsonSchema)]
struct Create {
    #[serde(flatten)]
    draft: Draft,
    /// At most 100 descriptions of files, with at most 1,000 characters in each field.
    attachments: Option<Vec<NewAttachment>>,
}

#[derive(Deserialize, JsonSchema)]
struct NewAttachment {
    /// A new UUID if absent.
    file_id: Option<String>,
    /// `unknown` if absent.
    filename: Option<String>,
    /// `application/octet-stream` if absent.
    content_type: Option<String>,
    /// In bytes: 0 if absent.
    size: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Created {
    post_id: String,
    title: String,
    /// Unix seconds.
    created_at: f64,
    tags: Vec<String>,
}

/// A post was published. The source is its author.
#[derive(Serialize, JsonSchema)]
struct News<'a> {
    post: &'a Post,
}

fn create(feed: &Feed, event: &Event, Create { draft, attachments }: Create) -> Result<Created> {
    let title_length = match feed.max_title_length {
        None => DEFAULT_TITLE_LENGTH,
        configured => TITLE_LENGTH.lowered_by("max_title_length", configured),
    };
    let content_length = CONTENT_LENGTH.lowered_by("max_content_length", feed.max_content_length);
    let attachments = attachments.unwrap_or_default();
    ATTACHMENTS.check("attachments", attachments.len() as u64)?;
    let post = Post {
        post_id: uuid(),
        title: title_length.trimmed("title", &draft.title)?,
        content: content_length.trimmed("content", &draft.content)?,
        author_id: event.agent()?.into(),
        created_at: now_seconds(),
        tags: normalised_tags(draft.tags)?,
        allowed_groups: draft.allowed_groups.unwrap_or_default(),
        attachments: attachments.into_iter().map(completed).collect::<Result<_>>()?,
    };
    post.access().validate()?;
    post.store()?;
    let audience = post.access().audience().except(&post.author_id);
    emit(POST_CREATED, &News { post: &post }).to("agent:broadcast").audience(audience).as_sender().send()?;
    Ok(Created { post_id: post.post_id, title: post.title, created_at: post.created_at, tags: post.tags })
}

fn completed(given: NewAttachment) -> Result<Attachment> {
    for field in [&given.file_id, &given.filename, &given.content_type].into_iter().flatten() {
        ATTACHMENT_FIELD_LENGTH.check_chars("attachments", field)?;
    }
    Ok(Attachment {
        file_id: given.file_id.unwrap_or_else(uuid),
        filename: given.filename.unwrap_or_else(|| "unknown".into()),
        content_type: given.content_type.unwrap_or_else(|| "application/octet-stream".into()),
        size: given.size.unwrap_or_default(),
    })
}
