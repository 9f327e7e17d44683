//! Proposing a change to a page, and the owner's decision on it.

use modhost_sdk::index::Order;
use modhost_sdk::json::Whole;
use modhost_sdk::limit::{ID_LENGTH, Limit};
use modhost_sdk::paging::{Entries, PAGE_SIZE};
use modhost_sdk::{Error, Manifest, Result, uuid};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Wiki;
use crate::editing::publish_version;
use crate::pages::{EditType, Page, now_millis};
use crate::proposals::{self, Proposal, Status};
use crate::reply::{announce, answer};

const NOTIFICATION: &str = "wiki.proposal.notification";
const REMARK_LENGTH: Limit = Limit::of(10_000);
/// The host allows a target of 512 bytes, and a path can be longer.
const MAX_PATH_BYTES_IN_CHANNEL: usize = 480;

pub fn describe(manifest: &mut Manifest<Wiki>) {
    answer(manifest, "wiki.page.proposal.create", propose);
    answer(manifest, "wiki.proposals.list", list);
    answer(manifest, "wiki.proposal.resolve", resolve);
    manifest.emits::<ProposalNews>(NOTIFICATION);
}

/// A proposal was made or decided on. Every agent is told.
#[derive(Serialize, JsonSchema)]
struct ProposalNews<'a> {
    proposal_id: &'a str,
    page_path: &'a str,
    proposed_by: &'a str,
    #[serde(flatten)]
    step: Step<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Step<'a> {
    ProposalCreated {
        created_timestamp: u64,
        rationale: &'a str,
    },
    ProposalResolved {
        resolved_by: &'a str,
        resolved_timestamp: u64,
        status: Status,
        resolution_comments: Option<&'a str>,
    },
}

fn notify(proposal: &Proposal, step: Step) -> Result {
    let Proposal { proposal_id, page_path, proposed_by, .. } = proposal;
    let label = page_path[..page_path.floor_char_boundary(MAX_PATH_BYTES_IN_CHANNEL)].replace('/', "_");
    let news = ProposalNews { proposal_id, page_path, proposed_by, step };
    announce(NOTIFICATION, &format!("wiki_page_{label}_proposals"), &news)
}

/// Proposes a new content for a page, for its owner to approve or reject.
#[derive(Deserialize, JsonSchema)]
struct Propose {
    page_path: String,
    /// The whole page as it should be. At most 100,000 characters.
    wiki_content: String,
    /// Why. At most 10,000 characters.
    rationale: String,
}

#[derive(Serialize, JsonSchema)]
struct Proposed {
    proposal_id: String,
    page_path: String,
}

fn propose(wiki: &Wiki, sender: &str, request: Propose) -> Result<Proposed> {
    let page = Page::find(&request.page_path)?;
    wiki.check_content(&request.wiki_content)?;
    let rationale_length = REMARK_LENGTH.lowered_by("max_rationale_length", wiki.max_rationale_length);
    rationale_length.check_chars("rationale", &request.rationale)?;
    let pending = proposals::for_page(&page, Status::Pending)?.len();
    let most = Limit::NONE.lowered_by("max_proposals_per_page", wiki.max_proposals_per_page);
    most.check("pending proposals for the page", pending + 1)?;
    let proposal = Proposal {
        proposal_id: uuid(),
        page_path: request.page_path,
        proposed_content: request.wiki_content,
        rationale: request.rationale,
        proposed_by: sender.into(),
        created_timestamp: now_millis(),
        status: Status::Pending,
        resolved_by: None,
        resolved_timestamp: None,
        resolution_comments: None,
    };
    proposal.create(&page)?;
    notify(&proposal, Step::ProposalCreated { created_timestamp: now_millis(), rationale: &proposal.rationale })?;
    Ok(Proposed { proposal_id: proposal.proposal_id, page_path: proposal.page_path })
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Wanted {
    /// Only proposals for this page.
    page_path: Option<String>,
    /// `pending` (the default), `approved` or `rejected`. The last two may be written `approve` and `reject`.
    status: Option<String>,
}

/// Lists the proposals for your pages, newest first.
#[derive(Deserialize, JsonSchema)]
struct List {
    #[serde(flatten)]
    wanted: Wanted,
    /// The most proposals to return: 1,000 if absent, and at most that.
    limit: Option<Whole>,
    /// The proposals to skip: 0 if absent.
    offset: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    proposals: Entries<Listed>,
    page_path: Option<String>,
    status: String,
    /// The proposals returned.
    total_listed: u64,
}

#[derive(Serialize, JsonSchema)]
struct Listed {
    #[serde(flatten)]
    proposal: Proposal,
    /// The page as it is now.
    old_content: String,
}

fn list(_: &Wiki, sender: &str, request: List) -> Result<Listing> {
    let (page_path, status) = (request.wanted.page_path, request.wanted.status.unwrap_or_else(|| "pending".into()));
    ID_LENGTH.check_chars("status", &status)?;
    let (offset, limit) = (request.offset.unwrap_or_default().0, PAGE_SIZE.page_size(request.limit, u64::MAX)?);
    let view = match (status_named(&status), page_path.as_deref().unwrap_or_default()) {
        (None, _) => None,
        (Some(status), "") => Some(proposals::for_owner(sender, status)?),
        (Some(status), path) => {
            let own_page = Page::at(path)?.filter(|page| page.summary.created_by == sender);
            own_page.map(|page| proposals::for_page(&page, status)).transpose()?
        }
    };
    let numbers = view.map(|view| view.page(Order::Descending, offset, limit)).transpose()?.unwrap_or_default();
    let proposals = Entries::collect(numbers, |number| {
        let proposal = Proposal::numbered(number)?;
        Ok(Listed { old_content: Page::find(&proposal.page_path)?.content()?, proposal })
    })?;
    Ok(Listing { total_listed: proposals.count(), proposals, page_path, status })
}

/// Clients also ask for `superseded`, which no proposal ever is, so an unknown name is not an error.
fn status_named(name: &str) -> Option<Status> {
    match name {
        "pending" => Some(Status::Pending),
        "approve" | "approved" => Some(Status::Approve),
        "reject" | "rejected" => Some(Status::Reject),
        _ => None,
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum Decision {
    Approve,
    Reject,
}

/// Decides on a proposal for a page that you own. Approval makes its content the page's new version.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Resolve {
    /// The id of a pending proposal.
    proposal_id: String,
    /// Your decision, which is final.
    action: Decision,
    /// A word for the proposer. At most 10,000 characters.
    comments: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Resolved {
    proposal_id: String,
    action: Decision,
    page_path: String,
    /// Null unless the proposal was approved.
    new_version: Option<u64>,
}

fn resolve(wiki: &Wiki, sender: &str, Resolve { proposal_id, action, comments }: Resolve) -> Result<Resolved> {
    REMARK_LENGTH.check_chars("comments", comments.as_deref().unwrap_or_default())?;
    let number = Proposal::number_of(&proposal_id)?;
    let pending = Proposal::numbered(number)?;
    let mut page = Page::find(&pending.page_path)?;
    page.require_owner(sender)?;
    if pending.status != Status::Pending {
        return Err(Error::conflict("the proposal is already resolved"));
    }
    let (status, new_version) = match action {
        Decision::Reject => (Status::Reject, None),
        Decision::Approve => {
            let (editor, content) = (&pending.proposed_by, &pending.proposed_content);
            (Status::Approve, Some(publish_version(wiki, &mut page, editor, EditType::ProposalApproved, content)?))
        }
    };
    let resolved_timestamp = now_millis();
    let proposal = Proposal {
        status,
        resolved_by: Some(sender.into()),
        resolved_timestamp: Some(resolved_timestamp),
        resolution_comments: comments,
        ..pending
    };
    proposal.close(number, &page)?;
    let resolution_comments = proposal.resolution_comments.as_deref();
    notify(&proposal, Step::ProposalResolved { resolved_by: sender, resolved_timestamp, status, resolution_comments })?;
    Ok(Resolved { proposal_id, action, page_path: proposal.page_path, new_version })
}
