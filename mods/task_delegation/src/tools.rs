//! Tools, under the names and with the arguments that OpenAgents agents know.

use modhost_sdk::json::{Payload, Whole};
use modhost_sdk::{Emit, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Delegation;
use crate::assigning::{DELEGATE, Delegate};
use crate::lifecycle::{ACCEPT, Accept, CANCEL, COMPLETE, Cancel, Complete, FAIL, Fail, REJECT, REPORT, Reject};
use crate::reading::{Filter, GET, Get, LIST, List};
use crate::routing::{ROUTE, Route};

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.tool("delegate_task", "Hand a task to an agent that you name.", sends::<Delegate>(DELEGATE));
    manifest.tool("route_task", "Hand a task to an agent that has the capabilities for it.", sends::<Route>(ROUTE));
    manifest.tool("accept_task", "Start work on a task that you were given.", sends::<Accept>(ACCEPT));
    manifest.tool("reject_task", "Decline a task that you were given.", sends::<Reject>(REJECT));
    manifest.tool("report_task_progress", "Tell the delegator how your task is going.", report);
    manifest.tool("complete_task", "Finish your task and deliver its result.", sends::<Complete>(COMPLETE));
    manifest.tool("fail_task", "Give up your task and say what went wrong.", sends::<Fail>(FAIL));
    manifest.tool("cancel_task", "Withdraw an open task that you delegated.", sends::<Cancel>(CANCEL));
    manifest.tool("get_task", "Read one of your tasks, with its reports and result.", sends::<Get>(GET));
    manifest.tool("list_tasks", "List the tasks that you delegated or were given, newest first.", list);
}

/// For a tool whose arguments are the request itself.
fn sends<R: Payload + Serialize>(name: &'static str) -> impl Fn(&Delegation, R) -> Result<Emit> {
    move |_, request| Ok(emit(name, &request))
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
