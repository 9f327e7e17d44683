//! Reading, listing and searching pages.

use modhost_sdk::index::Order;
use modhost_sdk::json::Whole;
use modhost_sdk::limit::{ID_LENGTH, require_enabled};
use modhost_sdk::paging::{Entries, PAGE_SIZE};
use modhost_sdk::{Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Wiki;
use crate::pages::{self, LISTS, Page, SEARCH, SNIPPET_CHARS, Summary, Version};
use crate::reply::answer;

const DEFAULT_VERSIONS: u64 = 20;
const DEFAULT_LISTED: u64 = 50;
const DEFAULT_FOUND: u64 = 10;

pub fn describe(manifest: &mut Manifest<Wiki>) {
    manifest.answer("wiki.page.get", get);
    answer(manifest, "wiki.page.history", history);
    answer(manifest, "wiki.pages.list", list);
    answer(manifest, "wiki.pages.search", search);
}

/// Reads a page.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    /// The page's path.
    page_path: String,
    /// The number of the version to read. The latest if absent.
    version: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Shown {
    #[serde(flatten)]
    summary: Summary,
    wiki_content: String,
    /// The same as `created_by`.
    creator_id: String,
    version: u64,
    /// The time of this version, in Unix milliseconds.
    last_modified: u64,
}

#[derive(Serialize, JsonSchema)]
struct ShownEdit {
    /// Only if the request named a version.
    edited_by: String,
    /// Only if the request named a version.
    edit_timestamp: u64,
}

impl Shown {
    fn new(summary: Summary, version: &Version, wiki_content: String) -> Self {
        Self {
            creator_id: summary.created_by.clone(),
            summary,
            wiki_content,
            version: version.version_number,
            last_modified: version.edit_timestamp,
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct WholePage {
    #[serde(flatten)]
    page: Shown,
    /// Always false.
    is_locked: bool,
    /// Always `open`.
    protection_level: &'static str,
    #[serde(flatten)]
    edit: Option<ShownEdit>,
}

fn get(wiki: &Wiki, event: &Event, request: Get) -> Result<WholePage> {
    event.agent()?;
    let page = Page::find(&request.page_path)?;
    let number = request.version.map_or(page.latest.version_number, |version| version.0);
    if number != page.latest.version_number {
        require_enabled("enable_versioning", wiki.enable_versioning)?;
    }
    let content = page.content_at(number)?;
    let version = if number == page.latest.version_number { page.latest } else { page.version(number)? };
    Ok(WholePage {
        page: Shown::new(page.summary, &version, content),
        is_locked: false,
        protection_level: "open",
        edit: request
            .version
            .map(|_| ShownEdit { edited_by: version.edited_by, edit_timestamp: version.edit_timestamp }),
    })
}

/// Lists a page's versions, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct History {
    /// The page's path.
    page_path: String,
    /// The most versions to return: 20 if absent, at most 1,000.
    limit: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Versions {
    versions: Vec<Version>,
    page_path: String,
    /// All that the page has.
    total_versions: u64,
}

fn history(wiki: &Wiki, _: &str, request: History) -> Result<Versions> {
    require_enabled("enable_versioning", wiki.enable_versioning)?;
    let page = Page::find(&request.page_path)?;
    let versions = page.newest_versions(PAGE_SIZE.page_size(request.limit, DEFAULT_VERSIONS)?)?;
    Ok(Versions { versions, page_path: request.page_path, total_versions: page.latest.version_number })
}

/// Lists pages, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {
    /// Only pages with exactly this category.
    category: Option<String>,
    /// The most pages to return: 50 if absent, at most 1,000.
    limit: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    pages: Entries<Listed>,
    category: Option<String>,
    /// The pages returned.
    total_listed: u64,
}

/// A page, with only its first 200 characters as `wiki_content`.
#[derive(Serialize, JsonSchema)]
struct Listed {
    #[serde(flatten)]
    page: Shown,
    /// The same as `version`.
    current_version: u64,
}

fn list(_: &Wiki, _: &str, request: List) -> Result<Listing> {
    let view = match request.category.as_deref().unwrap_or_default() {
        "" => LISTS.view(&pages::ALL)?,
        category => {
            ID_LENGTH.check_chars("category", category)?;
            LISTS.view(&pages::in_category(category))?
        }
    };
    let numbers = view.page(Order::Descending, 0, PAGE_SIZE.page_size(request.limit, DEFAULT_LISTED)?)?;
    let pages = Entries::collect(numbers, |number| {
        let Page { summary, latest, .. } = Page::numbered(number)?;
        let opening = pages::opening(&latest.content_snippet, SNIPPET_CHARS).into();
        Ok(Listed { page: Shown::new(summary, &latest, opening), current_version: latest.version_number })
    })?;
    Ok(Listing { total_listed: pages.count(), pages, category: request.category })
}

/// Finds pages, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Search {
    /// Looked for as a whole in titles, contents and tags, ignoring case. At most 1,000 characters.
    /// An empty one matches every page.
    query: String,
    /// The most pages to return: 10 if absent, at most 1,000.
    limit: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Results {
    pages: Entries<Found>,
    query: String,
    /// The pages returned.
    total_found: u64,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    #[serde(flatten)]
    summary: Summary,
    current_version: u64,
    /// The start of the content, and `...` if there is more.
    content_snippet: String,
}

fn search(wiki: &Wiki, _: &str, request: Search) -> Result<Results> {
    require_enabled("enable_search", wiki.enable_search)?;
    let size = PAGE_SIZE.lowered_by("search_results_limit", wiki.search_results_limit);
    let numbers = SEARCH.newest(&request.query, size.page_size(request.limit, DEFAULT_FOUND)? as usize)?;
    let preview = wiki.search_content_preview_length.map(|chars| usize::try_from(chars.0).unwrap_or(usize::MAX));
    let pages = Entries::collect(numbers, |number| {
        let page = Page::numbered(number)?;
        let content_snippet = match preview.unwrap_or(SNIPPET_CHARS) {
            chars @ ..=SNIPPET_CHARS => pages::snippet(&page.latest.content_snippet, chars),
            chars => pages::snippet(&page.content()?, chars),
        };
        Ok(Found { summary: page.summary, current_version: page.latest.version_number, content_snippet })
    })?;
    Ok(Results { total_found: pages.count(), pages, query: request.query })
}
