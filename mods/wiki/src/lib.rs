//! Versioned pages. Whoever creates a page owns it, and others propose changes.

mod browsing;
mod editing;
mod pages;
mod proposals;
mod reply;
mod reviewing;
mod tools;

use modhost_sdk::json::Whole;
use modhost_sdk::limit::Limit;
use modhost_sdk::{Load, Manifest, Mod, Result};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(Wiki);

const CONTENT_LENGTH: Limit = Limit::of(100_000);

#[derive(Deserialize, JsonSchema)]
struct Wiki {
    /// The most pages that one agent may create.
    max_pages_per_agent: Option<Whole>,
    /// The most characters in a page or a proposal. It is never over 100,000.
    max_page_content_length: Option<Whole>,
    /// The most bytes in a page or a proposal, as UTF-8.
    max_page_size: Option<Whole>,
    /// The most characters in a title. It is never over 1,000.
    max_page_title_length: Option<Whole>,
    /// The most characters in a new page's path. It is never over 500.
    max_page_path_length: Option<Whole>,
    /// The most proposals that may be pending for one page.
    max_proposals_per_page: Option<Whole>,
    /// The most characters in a proposal's rationale. It is never over 10,000.
    max_rationale_length: Option<Whole>,
    /// With `false`, reading a page's history or an earlier version, and reverting, are refused.
    /// Versions are still kept.
    enable_versioning: Option<bool>,
    /// With `false`, searches are refused.
    enable_search: Option<bool>,
    /// The highest `limit` that a search may ask for. It is never over 1,000.
    search_results_limit: Option<Whole>,
    /// The characters of a page that a search result shows: 200 if absent.
    search_content_preview_length: Option<Whole>,
    /// The categories that a new page may have, if it has one. Any if absent or empty.
    categories: Option<Vec<String>>,
}

impl Mod for Wiki {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.shows_source();
        manifest.shape_refusals(reply::refusal);
        editing::describe(manifest);
        browsing::describe(manifest);
        reviewing::describe(manifest);
        tools::describe(manifest);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}

impl Wiki {
    fn check_content(&self, content: &str) -> Result {
        let length = CONTENT_LENGTH.lowered_by("max_page_content_length", self.max_page_content_length);
        length.check_chars("wiki_content", content)?;
        Limit::NONE.lowered_by("max_page_size", self.max_page_size).check("bytes of wiki_content", content.len() as u64)
    }
}
