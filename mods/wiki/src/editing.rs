//! What owners do to their pages.

use modhost_sdk::json::Whole;
use modhost_sdk::limit::{ID_LENGTH, Limit, require_enabled};
use modhost_sdk::{Error, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Wiki;
use crate::pages::{self, EditType, LISTS, Page, Summary};
use crate::reply::{announce, answer};

const NOTIFICATION: &str = "wiki.page.notification";
const TITLE_LENGTH: Limit = Limit::of(1_000);
const TAGS: Limit = Limit::of(32);
const TAG_LENGTH: Limit = Limit::of(100);

pub fn describe(manifest: &mut Manifest<Wiki>) {
    answer(manifest, "wiki.page.create", create);
    answer(manifest, "wiki.page.edit", edit);
    answer(manifest, "wiki.page.revert", revert);
    manifest.emits::<PageNews>(NOTIFICATION);
}

/// A page was created or has a new version. Every agent is told.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
enum PageNews<'a> {
    PageCreated {
        #[serde(flatten)]
        summary: &'a Summary,
        content: &'a str,
    },
    PageEdited {
        page_path: &'a str,
        title: &'a str,
        content: &'a str,
        edited_by: &'a str,
        /// Unix milliseconds.
        edit_timestamp: u64,
        version: u64,
        edit_type: EditType,
    },
}

/// Creates a page that you own. It can never be deleted, moved or retitled.
#[derive(Deserialize, JsonSchema)]
struct Create {
    /// From 1 to 500 characters, and not yet taken.
    page_path: String,
    /// At most 1,000 characters.
    title: String,
    /// At most 100,000 characters.
    wiki_content: String,
    /// At most 500 characters.
    category: Option<String>,
    /// At most 32, of at most 100 characters each.
    tags: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Saved {
    page_path: String,
    /// The page's version now.
    version: u64,
}

fn create(wiki: &Wiki, sender: &str, request: Create) -> Result<Saved> {
    check_new_page(wiki, &request)?;
    let owned = LISTS.view(&pages::owned_by(sender))?.len();
    Limit::NONE.lowered_by("max_pages_per_agent", wiki.max_pages_per_agent).check("your pages", owned + 1)?;
    let summary = Summary {
        page_path: request.page_path,
        title: request.title,
        category: request.category,
        tags: request.tags.unwrap_or_default(),
        created_by: sender.into(),
        created_timestamp: pages::now_millis(),
    };
    let page = Page::create(summary, &request.wiki_content)?;
    let news = PageNews::PageCreated { summary: &page.summary, content: &request.wiki_content };
    announce(NOTIFICATION, "wiki_new_pages", &news)?;
    Ok(Saved { page_path: page.summary.page_path, version: page.latest.version_number })
}

fn check_new_page(wiki: &Wiki, page: &Create) -> Result {
    if page.page_path.is_empty() {
        return Err(Error::invalid("page_path: must not be empty"));
    }
    ID_LENGTH
        .lowered_by("max_page_path_length", wiki.max_page_path_length)
        .check_chars("page_path", &page.page_path)?;
    TITLE_LENGTH.lowered_by("max_page_title_length", wiki.max_page_title_length).check_chars("title", &page.title)?;
    wiki.check_content(&page.wiki_content)?;
    let tags = page.tags.as_deref().unwrap_or_default();
    TAGS.check("tags", tags.len() as u64)?;
    tags.iter().try_for_each(|tag| TAG_LENGTH.check_chars("tags", tag))?;
    let (category, allowed) =
        (page.category.as_deref().unwrap_or_default(), wiki.categories.as_deref().unwrap_or_default());
    if !category.is_empty() && !allowed.is_empty() && !allowed.iter().any(|name| name == category) {
        return Err(Error::invalid(format!("category: must be one of {} (categories)", allowed.join(", "))));
    }
    ID_LENGTH.check_chars("category", category)
}

/// Replaces the content of a page that you own, as a new version.
#[derive(Deserialize, JsonSchema)]
struct Edit {
    page_path: String,
    /// At most 100,000 characters.
    wiki_content: String,
}

fn edit(wiki: &Wiki, sender: &str, request: Edit) -> Result<Saved> {
    let mut page = Page::find(&request.page_path)?;
    page.require_owner(sender)?;
    let version = publish_version(wiki, &mut page, sender, EditType::Direct, &request.wiki_content)?;
    Ok(Saved { page_path: request.page_path, version })
}

/// Brings back an earlier content of a page that you own, as a new version.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Revert {
    /// The page's path.
    page_path: String,
    /// The number of the version to bring back.
    target_version: Whole,
}

#[derive(Serialize, JsonSchema)]
struct Reverted {
    page_path: String,
    reverted_to_version: u64,
    new_version: u64,
}

fn revert(wiki: &Wiki, sender: &str, request: Revert) -> Result<Reverted> {
    require_enabled("enable_versioning", wiki.enable_versioning)?;
    let mut page = Page::find(&request.page_path)?;
    page.require_owner(sender)?;
    let content = page.content_at(request.target_version.0)?;
    let new_version = publish_version(wiki, &mut page, sender, EditType::Revert, &content)?;
    Ok(Reverted { page_path: request.page_path, reverted_to_version: request.target_version.0, new_version })
}

/// Adds a version, announces it and gives its number.
pub fn publish_version(wiki: &Wiki, page: &mut Page, editor: &str, edit_type: EditType, content: &str) -> Result<u64> {
    wiki.check_content(content)?;
    page.add_version(editor, edit_type, content)?;
    let news = PageNews::PageEdited {
        page_path: &page.summary.page_path,
        title: &page.summary.title,
        content,
        edited_by: editor,
        edit_timestamp: page.latest.edit_timestamp,
        version: page.latest.version_number,
        edit_type,
    };
    announce(NOTIFICATION, "wiki_recent_changes", &news)?;
    Ok(page.latest.version_number)
}
