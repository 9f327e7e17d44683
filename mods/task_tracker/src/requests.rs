//! The requests that the tracker answers.

use modhost_sdk::json::Whole;
use modhost_sdk::{Error, Event, Result, bare_agent_id, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TaskTracker;
use crate::tasks::{self, Status, Task, TaskNews};

const DEFAULT_LIMIT: u64 = 100;
const MAX_LIMIT: u64 = 500;
const MAX_OFFSET: u64 = 10_000;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct List {
    channel: Option<String>,
    status: Option<Status>,
    /// From 1 to 500; 100 if absent.
    limit: Option<Whole>,
    /// The `next` of the page before.
    after: Option<Whole>,
    /// Tasks to skip, up to 10,000.
    offset: Option<Whole>,
}

#[derive(Serialize, JsonSchema)]
pub struct Listing {
    /// Oldest first.
    tasks: Vec<Task>,
    has_more: bool,
    /// The `after` of the following page, if there is one.
    next: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Assign {
    task_id: Whole,
    assignee: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Close {
    task_id: Whole,
}

impl TaskTracker {
    pub fn list(&self, event: &Event, request: List) -> Result<Listing> {
        let agent = event.agent()?;
        let limit = request.limit.map_or(DEFAULT_LIMIT, |limit| limit.0);
        let offset = request.offset.unwrap_or_default().0;
        if !(1..=MAX_LIMIT).contains(&limit) {
            return Err(Error::invalid(format!("limit: must be from 1 to {MAX_LIMIT}")));
        }
        if offset > MAX_OFFSET {
            return Err(Error::invalid(format!("offset: must be at most {MAX_OFFSET}; page with `after` instead")));
        }
        let (after, end) = (request.after.unwrap_or_default().0, (offset + limit) as usize);
        let ids = tasks::visible_ids(agent, request.channel, request.status, after, end + 1)?;
        let tasks = ids.iter().take(end).skip(offset as usize).map(|&id| Task::find(id, agent));
        let next = (ids.len() > end).then(|| ids[end - 1]);
        Ok(Listing { tasks: tasks.collect::<Result<_>>()?, has_more: next.is_some(), next })
    }

    pub fn assign(&self, event: &Event, request: Assign) -> Result<TaskNews> {
        let mut task = open_task(event, request.task_id)?;
        let assignee = bare_agent_id(&request.assignee);
        if !task.is_visible_to(assignee) {
            return Err(Error::invalid(format!("assignee: {assignee:?} is not a member of the task's channel")));
        }
        task.assignee = Some(assignee.into());
        task.save()?;
        self.announce("task.assigned", task)
    }

    pub fn close(&self, event: &Event, request: Close) -> Result<TaskNews> {
        let mut task = open_task(event, request.task_id)?;
        task.close(event.timestamp())?;
        self.announce("task.closed", task)
    }

    fn announce(&self, name: &str, task: Task) -> Result<TaskNews> {
        let news = TaskNews { task };
        emit(name, &news).to(self.target_for(&news.task)).send()?;
        Ok(news)
    }
}

fn open_task(event: &Event, id: Whole) -> Result<Task> {
    let task = Task::find(id.0, event.agent()?)?;
    match task.status {
        Status::Open => Ok(task),
        Status::Closed => Err(Error::conflict(format!("task {} is closed", task.id))),
    }
}
