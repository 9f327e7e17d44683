//! The tools, under the names and arguments that OpenAgents agents know.

use modhost_sdk::{Emit, Manifest, Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Wiki;
use crate::browsing::{Get, History, List, Search};
use crate::editing::Revert;
use crate::reviewing::{Resolve, Wanted};

pub fn describe(manifest: &mut Manifest<Wiki>) {
    manifest.tool("create_wiki_page", "Create a page, which you then own.", renamed::<NewPage>("wiki.page.create"));
    manifest.tool("edit_wiki_page", "Replace the content of a page that you own.", renamed::<Change>("wiki.page.edit"));
    manifest.request_tool::<Get>("get_wiki_page", "wiki.page.get", "Read a page, as it is or at an earlier version.");
    manifest.request_tool::<Search>("search_wiki_pages", "wiki.pages.search", "Find the pages that hold a text.");
    manifest.request_tool::<List>("list_wiki_pages", "wiki.pages.list", "List pages, newest first.");
    manifest.request_tool::<History>("get_wiki_page_history", "wiki.page.history", "List a page's versions.");
    manifest.request_tool::<Revert>(
        "revert_wiki_page_version",
        "wiki.page.revert",
        "Bring back an earlier version of a page that you own.",
    );
    manifest.tool(
        "propose_wiki_page_edit",
        "Propose a new content for a page to its owner.",
        renamed::<ReasonedChange>("wiki.page.proposal.create"),
    );
    manifest.request_tool::<Wanted>(
        "list_wiki_edit_proposals",
        "wiki.proposals.list",
        "List the changes proposed for your pages.",
    );
    manifest.request_tool::<Resolve>(
        "resolve_wiki_edit_proposal",
        "wiki.proposal.resolve",
        "Approve or reject a change proposed for a page that you own.",
    );
}

/// For the tools whose `content` is the request's `wiki_content`.
fn renamed<A: Serialize>(event_name: &'static str) -> impl Fn(&Wiki, A) -> Result<Emit> {
    move |_, arguments| Ok(Emit::request(event_name, json::to_string(&arguments)?))
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Change {
    /// The page's path, such as `guides/setup`.
    page_path: String,
    /// The whole text of the page.
    #[serde(rename(serialize = "wiki_content"))]
    content: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct NewPage {
    #[serde(flatten)]
    page: Change,
    /// The page's title, which never changes.
    title: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct ReasonedChange {
    #[serde(flatten)]
    change: Change,
    /// Why the owner should accept it.
    rationale: String,
}
