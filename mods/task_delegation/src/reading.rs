//! An agent's own tasks, listed or one in full.

use modhost_sdk::index::{Order, View};
use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::history::{self, Artifact, ERRORS, Message, PAYLOADS};
use crate::tasks::{self, Role, Status, Summary, Task};
use crate::{Delegation, bounds};

pub const LIST: &str = "task.list";
pub const GET: &str = "task.get";
const DEFAULT_LIMIT: u64 = 20;

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.answer(LIST, list);
    manifest.answer(GET, get);
}

/// Lists the sender's tasks.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {
    pub filter: Option<Filter>,
    /// The most tasks to return, 20 if absent. A page ends early at 1,000 tasks or 4 MiB of descriptions.
    pub limit: Option<Whole>,
    /// Tasks to skip.
    pub offset: Option<Whole>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    /// `delegated_by_me`, which is the default, or `assigned_to_me`. Any other, such as `all`, lists both.
    role: Option<String>,
    /// Any of `submitted`, `working`, `completed`, `failed`, `rejected` and `canceled`. All if absent or empty.
    status: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Listing {
    /// Newest first.
    tasks: Vec<Summary>,
    /// Of all tasks that match the filter.
    total_count: u64,
    has_more: bool,
}

/// Reads a task in full. It is for the delegator and the assignee only.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Get {
    task_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Details {
    #[serde(flatten)]
    summary: Summary,
    context_id: String,
    payload: Box<RawValue>,
    /// Unix seconds. Null while the task is open.
    completed_at: Option<f64>,
    /// Why the task failed, was rejected or was canceled.
    error: Option<String>,
    is_timeout: bool,
    /// The request, then each report.
    history: Vec<Message>,
    /// The result, once the task is completed.
    artifacts: Vec<Artifact>,
}

fn list(_: &Delegation, event: &Event, List { filter, limit, offset }: List) -> Result<Listing> {
    let Some(matching) = matching(event.agent()?, filter.unwrap_or_default())? else {
        return Ok(Listing { tasks: Vec::new(), total_count: 0, has_more: false });
    };
    let limit = limit.map_or(DEFAULT_LIMIT, |limit| limit.0).min(bounds::PAGE_TASKS);
    let (offset, total_count) = (offset.unwrap_or_default().0, matching.len());
    let (mut tasks, mut bytes) = (Vec::new(), 0);
    for number in matching.page(Order::Descending, offset, limit)? {
        let summary = Task::numbered(number)?.summary;
        bytes += summary.description.len();
        if bytes > bounds::PAGE_BYTES {
            break;
        }
        tasks.push(summary);
    }
    Ok(Listing { has_more: offset.saturating_add(tasks.len() as u64) < total_count, tasks, total_count })
}

/// None if the filter names only statuses that no task can have.
fn matching(agent: &str, filter: Filter) -> Result<Option<View<u64>>> {
    let roles: &[Role] = match filter.role.as_deref() {
        None | Some("delegated_by_me") => &[Role::Delegator, Role::Both],
        Some("assigned_to_me") => &[Role::Assignee, Role::Both],
        Some(_) => &[Role::Delegator, Role::Assignee, Role::Both],
    };
    let named = filter.status.unwrap_or_default();
    let is_wanted = |status: &Status| named.is_empty() || named.iter().any(|name| name == status.name());
    let statuses = Status::ALL.into_iter().filter(is_wanted);
    let views = statuses.flat_map(|status| roles.iter().map(move |role| tasks::numbers(agent, *role, status)));
    Ok(views.collect::<Result<Vec<_>>>()?.into_iter().reduce(View::and))
}

fn get(_: &Delegation, event: &Event, request: Get) -> Result<Details> {
    let (task, _) = Task::find(&request.task_id, event.agent()?)?;
    let payload = PAYLOADS.get(task.number)?.ok_or_else(|| Error::internal("the task's payload is missing"))?;
    Ok(Details {
        history: history::messages(&task, &payload)?,
        artifacts: history::artifact(&task)?.into_iter().collect(),
        error: ERRORS.get(task.number)?,
        payload,
        summary: task.summary,
        context_id: task.context_id,
        completed_at: task.completed_at,
        is_timeout: task.is_timeout,
    })
}
