//! Proposed changes, and the lists that owners read them from.

use modhost_sdk::index::{Ordered, View};
use modhost_sdk::limit::ID_LENGTH;
use modhost_sdk::{Cell, Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::pages::Page;

const LAST_NUMBER: Cell<u64> = Cell::new("last_proposal");
const PROPOSALS: Table<u64, Proposal> = Table::new("proposals");
const NUMBER_BY_ID: Table<String, u64> = Table::new("proposal_ids");
const LISTS: Ordered<u64> = Ordered::new("proposal_lists");

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pending,
    Approve,
    Reject,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approve => "approve",
            Self::Reject => "reject",
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub proposal_id: String,
    pub page_path: String,
    pub proposed_content: String,
    pub rationale: String,
    pub proposed_by: String,
    /// Unix milliseconds.
    pub created_timestamp: u64,
    pub status: Status,
    pub resolved_by: Option<String>,
    /// Unix milliseconds.
    pub resolved_timestamp: Option<u64>,
    pub resolution_comments: Option<String>,
}

impl Proposal {
    pub fn number_of(id: &str) -> Result<u64> {
        ID_LENGTH.check_chars("proposal_id", id)?;
        NUMBER_BY_ID.get(id)?.ok_or_else(|| Error::not_found("proposal_id: there is no such proposal"))
    }

    pub fn numbered(number: u64) -> Result<Self> {
        PROPOSALS.get(number)?.ok_or_else(|| Error::internal(format!("proposal {number} is indexed and not stored")))
    }

    pub fn create(&self, page: &Page) -> Result {
        let number = LAST_NUMBER.increment()?;
        NUMBER_BY_ID.put(&self.proposal_id, &number)?;
        self.store(number, page)
    }

    /// Stores a proposal that was pending until now.
    pub fn close(&self, number: u64, page: &Page) -> Result {
        lists(page, Status::Pending).iter().try_for_each(|list| LISTS.remove(list, number))?;
        self.store(number, page)
    }

    fn store(&self, number: u64, page: &Page) -> Result {
        lists(page, self.status).iter().try_for_each(|list| LISTS.insert(list, number))?;
        PROPOSALS.put(number, self)
    }
}

pub fn for_owner(owner: &str, status: Status) -> Result<View<u64>> {
    LISTS.view(&owner_list(owner, status))
}

pub fn for_page(page: &Page, status: Status) -> Result<View<u64>> {
    LISTS.view(&page_list(page, status))
}

fn lists(page: &Page, status: Status) -> [[&str; 3]; 2] {
    [owner_list(&page.summary.created_by, status), page_list(page, status)]
}

fn owner_list(owner: &str, status: Status) -> [&str; 3] {
    ["owner", owner, status.name()]
}

fn page_list(page: &Page, status: Status) -> [&str; 3] {
    ["page", &page.summary.page_path, status.name()]
}
