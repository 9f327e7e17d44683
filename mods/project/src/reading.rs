//! An agent's projects, listed or one in full.

use std::collections::BTreeSet;

use modhost_sdk::index::{Order, View};
use modhost_sdk::json::{self, Whole};
use modhost_sdk::{Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::Projects;
use crate::bounds::{PAGE_BYTES, PAGE_ITEMS};
use crate::members::{self, Roster};
use crate::messages::{self, Latest};
use crate::projects::{self, Project, Record, Status};
use crate::spaces::{Contents, Space};

pub const GET: &str = "project.get";

pub fn describe(manifest: &mut Manifest<Projects>) {
    manifest.answer("project.list", list);
    manifest.answer(GET, get);
}

/// Lists the projects in which the sender is a member.
#[derive(Deserialize, JsonSchema)]
struct List {
    /// Keeps only those that are `running`, `completed` or `stopped`.
    status: Option<String>,
    /// False keeps only running projects. True if absent.
    include_archived: Option<bool>,
    /// The most projects to return. A page ends at 10,000 projects or 8 MiB in any case.
    limit: Option<Whole>,
    /// Projects to skip.
    offset: Option<Whole>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Listing {
    /// Newest first.
    #[schemars(with = "Vec<Entry>")]
    projects: Vec<Box<RawValue>>,
    /// Of all projects that match. If it is above `offset` plus those returned, there are more.
    total_count: u64,
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    #[serde(flatten)]
    record: Record,
    /// The members at this moment.
    authorized_agents: BTreeSet<String>,
}

/// Reads a project, with its artifacts and messages.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    project_id: String,
    /// For the earlier messages of a long project: the `messages_before` of the last answer.
    messages_before: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    project: Details,
}

#[derive(Serialize, JsonSchema)]
struct Details {
    #[serde(flatten)]
    entry: Entry,
    /// The template's instructions.
    context: String,
    artifacts: Contents,
    #[serde(flatten)]
    messages: Latest,
}

impl Entry {
    fn new(record: Record, roster: &mut Roster) -> Self {
        Self { authorized_agents: roster.members(&record), record }
    }
}

impl List {
    fn keeps(&self, status: Status) -> bool {
        (status == Status::Running || self.include_archived != Some(false))
            && self.status.as_deref().is_none_or(|only| only.is_empty() || only == status.name())
    }
}

fn list(_: &Projects, _: &Event, request: List) -> Result<Listing> {
    let sender = members::sender()?;
    let statuses = Status::ALL.into_iter().filter(|status| request.keeps(*status));
    let views = statuses.map(|status| projects::numbers(&sender, status)).collect::<Result<Vec<_>>>()?;
    let Some(matching) = views.into_iter().reduce(View::and) else { return Ok(Listing::default()) };

    let limit = request.limit.map_or(PAGE_ITEMS, |limit| limit.0.min(PAGE_ITEMS));
    let mut listing = Listing { projects: Vec::new(), total_count: matching.len() };
    let (mut roster, mut bytes) = (Roster::default(), 0);
    for number in matching.page(Order::Descending, request.offset.unwrap_or_default().0, limit)? {
        let entry = json::to_raw(&Entry::new(Project::numbered(number)?.record, &mut roster))?;
        bytes += entry.get().len();
        listing.projects.push(entry);
        if bytes >= PAGE_BYTES {
            break;
        }
    }
    Ok(listing)
}

fn get(_: &Projects, _: &Event, request: Get) -> Result<Found> {
    let (project, _) = Project::open(&request.project_id)?;
    let details = Details {
        artifacts: Space::artifacts(&project).contents()?,
        messages: messages::latest(&project, request.messages_before.map_or(u64::MAX, |before| before.0))?,
        entry: Entry::new(project.record, &mut Roster::default()),
        context: project.context,
    };
    Ok(Found { project: details })
}
