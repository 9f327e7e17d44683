//! What the two parties to a task are told.

use modhost_sdk::{Audience, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Number;
use serde_json::value::RawValue;

use crate::Delegation;
use crate::tasks::Summary;

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.shows_source();
    manifest.emits::<ToAssignee<Assigned>>(Assigned::NAME);
    manifest.emits::<ToAssignee<Canceled>>(Canceled::NAME);
    manifest.emits::<ToDelegator<Accepted>>(Accepted::NAME);
    manifest.emits::<ToDelegator<Progressed>>(Progressed::NAME);
    manifest.emits::<ToDelegator<Completed>>(Completed::NAME);
    manifest.emits::<ToDelegator<Failed>>(Failed::NAME);
    manifest.emits::<ToDelegator<Rejected>>(Rejected::NAME);
    manifest.emits::<TimedOut>(TimedOut::NAME);
}

pub trait Notice: Serialize {
    const NAME: &'static str;
}

macro_rules! name_notices {
    ($($notice:ty => $name:literal,)+) => {
        $(impl Notice for $notice {
            const NAME: &'static str = concat!("task.notification.", $name);
        })+
    };
}

name_notices! {
    Assigned<'_> => "assigned",
    Canceled => "canceled",
    Accepted => "accepted",
    Progressed<'_> => "progress",
    Completed<'_> => "completed",
    Failed<'_> => "failed",
    Rejected<'_> => "rejected",
    TimedOut<'_> => "timeout",
}

#[derive(Serialize, JsonSchema)]
struct ToAssignee<'a, N> {
    task_id: &'a str,
    delegator_id: &'a str,
    #[serde(flatten)]
    notice: N,
}

#[derive(Serialize, JsonSchema)]
struct ToDelegator<'a, N> {
    task_id: &'a str,
    assignee_id: &'a str,
    #[serde(flatten)]
    notice: N,
}

/// Tells the assignee of a new task.
#[derive(Serialize, JsonSchema)]
pub struct Assigned<'a> {
    pub description: &'a str,
    pub payload: &'a RawValue,
    pub timeout_seconds: &'a Number,
    /// True after `task.route`, and otherwise absent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub routed_by_capability: bool,
}

/// Tells the assignee that the task was withdrawn.
#[derive(Serialize, JsonSchema)]
pub struct Canceled {}

/// Tells the delegator that work has begun.
#[derive(Serialize, JsonSchema)]
pub struct Accepted {}

/// Gives the delegator a report.
#[derive(Serialize, JsonSchema)]
pub struct Progressed<'a> {
    /// As the assignee sent it.
    pub progress: &'a RawValue,
}

/// Gives the delegator the result.
#[derive(Serialize, JsonSchema)]
pub struct Completed<'a> {
    pub result: &'a RawValue,
}

/// Tells the delegator that the assignee gave up.
#[derive(Serialize, JsonSchema)]
pub struct Failed<'a> {
    pub error: &'a str,
}

/// Tells the delegator that the assignee declined.
#[derive(Serialize, JsonSchema)]
pub struct Rejected<'a> {
    pub reason: &'a str,
}

/// Tells both parties that the task failed for lack of time.
#[derive(Serialize, JsonSchema)]
struct TimedOut<'a> {
    task_id: &'a str,
    delegator_id: &'a str,
    assignee_id: &'a str,
    description: &'a str,
}

pub fn tell_assignee<N: Notice>(task: &Summary, notice: N) -> Result {
    let payload = ToAssignee { task_id: &task.task_id, delegator_id: &task.delegator_id, notice };
    send(N::NAME, &payload, Audience::default().agent(&task.assignee_id))
}

pub fn tell_delegator<N: Notice>(task: &Summary, notice: N) -> Result {
    let payload = ToDelegator { task_id: &task.task_id, assignee_id: &task.assignee_id, notice };
    send(N::NAME, &payload, Audience::default().agent(&task.delegator_id))
}

pub fn tell_of_timeout(Summary { task_id, delegator_id, assignee_id, description, .. }: &Summary) -> Result {
    let both = Audience::default().agent(delegator_id).agent(assignee_id);
    send(TimedOut::NAME, &TimedOut { task_id, delegator_id, assignee_id, description }, both)
}

/// By audience and not by target, so that an assignee named `broadcast` is one agent and not all.
fn send(name: &str, payload: &impl Serialize, audience: Audience) -> Result {
    emit(name, payload).as_network().audience(audience.each_as_target()).send()
}
