//! Tools, under the names and with the arguments that OpenAgents agents know.

use modhost_sdk::json::Whole;
use modhost_sdk::{Emit, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::Delegation;
use crate::assigning::{DELEGATE, Delegate};
use crate::lifecycle::{ACCEPT, Accept, CANCEL, COMPLETE, Cancel, Complete, FAIL, Fail, REJECT, REPORT, Reject};
use crate::reading::{Filter, GET, Get, LIST, List};
use crate::routing::{ROUTE, Route};

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.request_tool::<Delegate>("delegate_task", DELEGATE, "Hand a task to an agent that you name.");
    manifest.request_tool::<Route>("route_task", ROUTE, "Hand a task to an agent that has the capabilities for it.");
    manifest.request_tool::<Accept>("accept_task", ACCEPT, "Start work on a task that you were given.");
    manifest.request_tool::<Reject>("reject_task", REJECT, "Decline a task that you were given.");
    manifest.tool("report_task_progress", "Tell the delegator how your task is going.", report);
    manifest.request_tool::<Complete>("complete_task", COMPLETE, "Finish your task and deliver its result.");
    manifest.request_tool::<Fail>("fail_task", FAIL, "Give up your task and say what went wrong.");
    manifest.request_tool::<Cancel>("cancel_task", CANCEL, "Withdraw an open task that you delegated.");
    manifest.request_tool::<Get>("get_task", GET, "Read one of your tasks, with its reports and result.");
    manifest.tool("list_tasks", "List the tasks that you delegated or were given, newest first.", list);
}

#[derive(Deserialize, JsonSchema)]
struct ReportProgress {
    task_id: String,
    /// How the work stands.
    message: String,
    /// Details for a program to read.
    data: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
struct ListTasks {
    #[serde(flatten)]
    filter: Filter,
    /// The most tasks to return, 20 if absent.
    limit: Option<Whole>,
    /// Tasks to skip.
    offset: Option<Whole>,
}

fn report(_: &Delegation, ReportProgress { task_id, message, data }: ReportProgress) -> Result<Emit> {
    Ok(emit(REPORT, &json!({ "task_id": task_id, "progress": { "message": message, "data": data } })))
}

fn list(_: &Delegation, ListTasks { filter, limit, offset }: ListTasks) -> Result<Emit> {
    Ok(emit(LIST, &List { filter: Some(filter), limit, offset }))
}
