//! Tagged posts that are never edited or deleted.

mod filter;
mod posts;
mod publishing;
mod reading;

use modhost_sdk::json::Whole;
use modhost_sdk::{Load, Manifest, Mod, Result};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(Feed);

#[derive(Deserialize, JsonSchema)]
struct Feed {
    /// The most characters in a title: 200 if absent, and never over 1,000.
    max_title_length: Option<Whole>,
    /// The most characters in a post's content. It is never over 100,000.
    max_content_length: Option<Whole>,
    /// With `false`, searches are refused.
    enable_search: Option<bool>,
    /// The highest `limit` that a search may ask for. It is never over 1,000.
    search_results_limit: Option<Whole>,
}

impl Mod for Feed {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        manifest.requires_adapter();
        manifest.shows_source();
        manifest.shape_refusals(|_, error| error.without_default_data());
        publishing::describe(manifest);
        reading::describe(manifest);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}
