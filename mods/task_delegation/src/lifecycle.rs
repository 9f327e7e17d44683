//! A task's way from `submitted` to its end.

use modhost_sdk::{Error, Event, Manifest, Result, json, timers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::history::{self, ERRORS, RESULTS};
use crate::notices::{self, Accepted, Canceled, Completed, Failed, Progressed, Rejected};
use crate::tasks::{self, Role, Status, Task};
use crate::{Delegation, bounds};

pub const ACCEPT: &str = "task.accept";
pub const REPORT: &str = "task.report";
pub const COMPLETE: &str = "task.complete";
pub const FAIL: &str = "task.fail";
pub const REJECT: &str = "task.reject";
pub const CANCEL: &str = "task.cancel";
const DEADLINE: &str = "task.deadline.reached";

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.answer(ACCEPT, accept);
    manifest.answer(REPORT, report);
    manifest.answer(COMPLETE, complete);
    manifest.answer(FAIL, fail);
    manifest.answer(REJECT, reject);
    manifest.answer(CANCEL, cancel);
    manifest.on_timer(DEADLINE, time_out);
}

/// From the assignee: starts work on a task that is `submitted`.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Accept {
    task_id: String,
}

/// From the assignee: tells how an open task is going, which makes it `working`. It does not extend the timeout.
/// A task keeps up to 10,000 reports, of 8 MiB in all.
#[derive(Deserialize, JsonSchema)]
struct Report {
    task_id: String,
    /// Up to 4 MiB. Further keys are passed on to the delegator.
    #[schemars(with = "Option<Progress>")]
    progress: Option<Box<RawValue>>,
}

#[derive(Deserialize, JsonSchema)]
struct Progress {
    message: Option<String>,
    #[schemars(with = "Option<Map<String, Value>>")]
    data: Option<Box<RawValue>>,
}

/// From the assignee: ends an open task with its result.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Complete {
    task_id: String,
    /// Any JSON of up to 4 MiB. `{}` if absent.
    result: Option<Box<RawValue>>,
}

/// From the assignee: gives up an open task.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Fail {
    task_id: String,
    /// What went wrong, in up to 256 KiB.
    error: Option<String>,
}

/// From the assignee: declines an open task.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Reject {
    task_id: String,
    /// Why, in up to 256 KiB.
    reason: Option<String>,
}

/// From the delegator: withdraws an open task.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Cancel {
    task_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Deadline {
    number: u64,
}

#[derive(Serialize, JsonSchema)]
struct Changed {
    task_id: String,
    status: Status,
}

#[derive(Serialize, JsonSchema)]
struct Finished {
    #[serde(flatten)]
    task: Changed,
    /// Unix seconds.
    completed_at: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Reported {
    task_id: String,
    /// The task's reports so far.
    progress_count: u64,
}

impl From<Task> for Changed {
    fn from(task: Task) -> Self {
        Self { task_id: task.summary.task_id, status: task.summary.status }
    }
}

impl From<Task> for Finished {
    fn from(task: Task) -> Self {
        Self { completed_at: task.completed_at, task: task.into() }
    }
}

fn accept(_: &Delegation, event: &Event, request: Accept) -> Result<Changed> {
    let mut task = open_task(event, &request.task_id, Role::Assignee)?;
    if task.summary.status == Status::Working {
        return Err(Error::conflict("the task is already working"));
    }
    task.save(Status::Working)?;
    notices::tell_delegator(&task.summary, Accepted {})?;
    Ok(task.into())
}

fn report(_: &Delegation, event: &Event, request: Report) -> Result<Reported> {
    let mut task = open_task(event, &request.task_id, Role::Assignee)?;
    let progress = bounds::object("progress", request.progress)?;
    let Progress { message, data } =
        json::parse(progress.get()).map_err(|error| Error::invalid(format!("progress.{error}")))?;
    history::add_report(&mut task, message.unwrap_or_default(), bounds::object("progress.data", data)?)?;
    task.save(Status::Working)?;
    notices::tell_delegator(&task.summary, Progressed { progress: &progress })?;
    Ok(Reported { task_id: task.summary.task_id, progress_count: task.reports })
}

fn complete(_: &Delegation, event: &Event, request: Complete) -> Result<Finished> {
    let mut task = open_task(event, &request.task_id, Role::Assignee)?;
    let result = bounds::json("result", request.result)?;
    RESULTS.put(task.number, &result)?;
    end(&mut task, Status::Completed)?;
    notices::tell_delegator(&task.summary, Completed { result: &result })?;
    Ok(task.into())
}

fn fail(_: &Delegation, event: &Event, request: Fail) -> Result<Finished> {
    let mut task = open_task(event, &request.task_id, Role::Assignee)?;
    let error = request.error.as_deref().unwrap_or("Unknown error");
    bounds::text("error", error)?;
    abandon(&mut task, Status::Failed, error)?;
    notices::tell_delegator(&task.summary, Failed { error })?;
    Ok(task.into())
}

fn reject(_: &Delegation, event: &Event, request: Reject) -> Result<Changed> {
    let mut task = open_task(event, &request.task_id, Role::Assignee)?;
    let reason = request.reason.as_deref().unwrap_or("Task rejected by assignee");
    bounds::text("reason", reason)?;
    abandon(&mut task, Status::Rejected, reason)?;
    notices::tell_delegator(&task.summary, Rejected { reason })?;
    Ok(task.into())
}

fn cancel(_: &Delegation, event: &Event, request: Cancel) -> Result<Changed> {
    let mut task = open_task(event, &request.task_id, Role::Delegator)?;
    abandon(&mut task, Status::Canceled, "Task canceled by delegator")?;
    notices::tell_assignee(&task.summary, Canceled {})?;
    Ok(task.into())
}

/// `due` is in Unix microseconds.
pub fn set_deadline(task: &Task, due: u64) -> Result {
    timers::set(&task.summary.task_id, due, DEADLINE, &Deadline { number: task.number })
}

fn time_out(_: &Delegation, _: &Event, deadline: Deadline) -> Result {
    let mut task = Task::numbered(deadline.number)?;
    if !task.summary.status.is_open() {
        return Ok(());
    }
    task.is_timeout = true;
    abandon(&mut task, Status::Failed, "Task timed out")?;
    notices::tell_of_timeout(&task.summary)
}

fn open_task(event: &Event, id: &str, needed: Role) -> Result<Task> {
    let (task, role) = Task::find(id, event.agent()?)?;
    if role != needed && role != Role::Both {
        return Err(Error::forbidden(format!("only the task's {} can send {}", needed.name(), event.name())));
    }
    if !task.summary.status.is_open() {
        return Err(Error::conflict(format!("the task is already {}", task.summary.status.name())));
    }
    Ok(task)
}

fn abandon(task: &mut Task, status: Status, why: &str) -> Result {
    ERRORS.put_as(task.number, &why)?;
    end(task, status)
}

fn end(task: &mut Task, status: Status) -> Result {
    timers::cancel(&task.summary.task_id)?;
    task.completed_at = Some(tasks::now());
    task.save(status)
}
