//! Pages, their versions, and the indexes that find them.

use modhost_sdk::index::{Document, Ordered, Search};
use modhost_sdk::limit::ID_LENGTH;
use modhost_sdk::{Cell, Error, Result, Table, now, uuid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SNIPPET_CHARS: usize = 200;

const LAST_NUMBER: Cell<u64> = Cell::new("last_page");
const PAGES: Table<u64, Page> = Table::new("pages");
const NUMBER_BY_PATH: Table<String, u64> = Table::new("page_paths");
/// By page and version. The contents are apart, so that lists and histories never read them.
const VERSIONS: Table<(u64, u64), Version> = Table::new("versions");
const CONTENTS: Table<(u64, u64), String> = Table::new("contents");
pub const LISTS: Ordered<u64> = Ordered::new("lists");
pub const SEARCH: Search = Search::new("search");

pub const ALL: [&str; 1] = ["all"];

pub fn in_category(category: &str) -> [&str; 2] {
    ["category", category]
}

pub fn owned_by(owner: &str) -> [&str; 2] {
    ["owner", owner]
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    pub page_path: String,
    pub title: String,
    pub category: Option<String>,
    pub tags: Vec<String>,
    /// The page's owner.
    pub created_by: String,
    /// Unix milliseconds.
    pub created_timestamp: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EditType {
    Direct,
    Revert,
    ProposalApproved,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Version {
    pub version_id: String,
    /// From 1.
    pub version_number: u64,
    pub parent_version: Option<u64>,
    pub edited_by: String,
    /// Unix milliseconds.
    pub edit_timestamp: u64,
    pub edit_type: EditType,
    /// The first 200 characters, and `...` if there are more.
    pub content_snippet: String,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    /// Rises with the time of creation.
    pub number: u64,
    pub summary: Summary,
    pub latest: Version,
}

impl Page {
    pub fn create(summary: Summary, content: &str) -> Result<Self> {
        if NUMBER_BY_PATH.contains(&summary.page_path) {
            return Err(Error::conflict("page_path: a page already has this path"));
        }
        let number = LAST_NUMBER.increment()?;
        NUMBER_BY_PATH.put(&summary.page_path, &number)?;
        LISTS.insert(&ALL, number)?;
        LISTS.insert(&owned_by(&summary.created_by), number)?;
        if let Some(category) = &summary.category {
            LISTS.insert(&in_category(category), number)?;
        }
        let latest = Version::after(None, &summary.created_by, EditType::Direct, content);
        let page = Self { number, summary, latest };
        page.store(content)?;
        Ok(page)
    }

    pub fn find(path: &str) -> Result<Self> {
        Self::at(path)?.ok_or_else(|| Error::not_found("page_path: there is no such page"))
    }

    pub fn at(path: &str) -> Result<Option<Self>> {
        ID_LENGTH.check_chars("page_path", path)?;
        NUMBER_BY_PATH.get(path)?.map(Self::numbered).transpose()
    }

    pub fn numbered(number: u64) -> Result<Self> {
        PAGES.get(number)?.ok_or_else(|| Error::internal(format!("page {number} is indexed and not stored")))
    }

    pub fn require_owner(&self, agent: &str) -> Result {
        if self.summary.created_by == agent {
            return Ok(());
        }
        Err(Error::forbidden("only the page's owner may do this; others can propose a change"))
    }

    pub fn add_version(&mut self, editor: &str, edit_type: EditType, content: &str) -> Result {
        self.latest = Version::after(Some(self.latest.version_number), editor, edit_type, content);
        self.store(content)
    }

    pub fn version(&self, version: u64) -> Result<Version> {
        VERSIONS.get((self.number, version))?.ok_or_else(no_such_version)
    }

    pub fn newest_versions(&self, limit: u64) -> Result<Vec<Version>> {
        let page = VERSIONS.under((self.number,)).reversed().page(limit as usize)?;
        Ok(page.rows.into_iter().map(|(_, version)| version).collect())
    }

    pub fn content_at(&self, version: u64) -> Result<String> {
        CONTENTS.get((self.number, version))?.ok_or_else(no_such_version)
    }

    pub fn content(&self) -> Result<String> {
        self.content_at(self.latest.version_number)
    }

    fn store(&self, content: &str) -> Result {
        let version = (self.number, self.latest.version_number);
        PAGES.put(self.number, self)?;
        VERSIONS.put(version, &self.latest)?;
        CONTENTS.put_as(version, &content)?;
        SEARCH.put(self.number, Document { title: &self.summary.title, body: content, tags: &self.summary.tags })
    }
}

impl Version {
    fn after(parent_version: Option<u64>, editor: &str, edit_type: EditType, content: &str) -> Self {
        Self {
            version_id: uuid(),
            version_number: parent_version.unwrap_or(0) + 1,
            parent_version,
            edited_by: editor.into(),
            edit_timestamp: now_millis(),
            edit_type,
            content_snippet: snippet(content, SNIPPET_CHARS),
        }
    }
}

pub fn now_millis() -> u64 {
    now() / 1_000
}

pub fn opening(text: &str, chars: usize) -> &str {
    text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end])
}

pub fn snippet(text: &str, chars: usize) -> String {
    let opening = opening(text, chars);
    [opening, if opening.len() < text.len() { "..." } else { "" }].concat()
}

fn no_such_version() -> Error {
    Error::not_found("the page has no such version")
}
