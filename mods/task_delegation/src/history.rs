//! What was asked, reported and delivered for a task, and its form as A2A messages and artifacts.

use modhost_sdk::json::{self, Object};
use modhost_sdk::{Error, Result, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::bounds;
use crate::tasks::{self, Task};

// Each by the task's number.
pub const PAYLOADS: Table<u64, Box<RawValue>> = Table::new("payload");
pub const RESULTS: Table<u64, Box<RawValue>> = Table::new("result");
pub const ERRORS: Table<u64, String> = Table::new("error");
const REPORTS: Table<(u64, u64), Report> = Table::new("report");

#[derive(Serialize, Deserialize)]
struct Report {
    message: String,
    data: Box<RawValue>,
    timestamp: f64,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text { text: String },
    Data { data: Box<RawValue> },
}

#[derive(Serialize, JsonSchema)]
pub struct Message {
    /// `user` for the request, `agent` for a report.
    role: &'static str,
    parts: Vec<Part>,
    /// The request's `delegator_id`, or a report's `type`, `reporter_id` and `timestamp`.
    metadata: Value,
}

#[derive(Serialize, JsonSchema)]
pub struct Artifact {
    /// Always `result`.
    name: &'static str,
    /// The result as data, under `value` unless it is an object. Its text, if it has one, comes first.
    parts: Vec<Part>,
    index: u64,
    append: bool,
    #[serde(rename = "lastChunk")]
    last_chunk: bool,
    /// Has `created_at`.
    metadata: Value,
}

/// The caller saves the task, which counts its reports.
pub fn add_report(task: &mut Task, message: String, data: Box<RawValue>) -> Result {
    task.reports += 1;
    task.report_bytes += json::to_string(&message)?.len() + data.get().len();
    if task.reports > bounds::REPORTS || task.report_bytes > bounds::HISTORY_BYTES {
        let most = format!("{} reports, of {} bytes in all", bounds::REPORTS, bounds::HISTORY_BYTES);
        return Err(Error::too_large(format!("progress: a task keeps at most {most}")));
    }
    REPORTS.put((task.number, task.reports), &Report { message, data, timestamp: tasks::now() })
}

pub fn messages(task: &Task, payload: &RawValue) -> Result<Vec<Message>> {
    let summary = &task.summary;
    let mut messages = vec![Message {
        role: "user",
        parts: vec![Part::Text { text: summary.description.clone() }, Part::Data { data: payload.to_owned() }],
        metadata: json!({ "delegator_id": summary.delegator_id }),
    }];
    for row in REPORTS.under((task.number,)) {
        let (_, Report { message, data, timestamp }) = row?;
        let mut parts = vec![Part::Text { text: message }];
        if !is_empty_object(&data) {
            parts.push(Part::Data { data });
        }
        let metadata = json!({ "type": "progress_report", "reporter_id": summary.assignee_id, "timestamp": timestamp });
        messages.push(Message { role: "agent", parts, metadata });
    }
    Ok(messages)
}

pub fn artifact(task: &Task) -> Result<Option<Artifact>> {
    let Some(result) = RESULTS.get(task.number)? else { return Ok(None) };
    let (text, data) = if bounds::is_object(&result) {
        (json::parse::<Object>(result.get()).unwrap_or_default().get("text").and_then(as_text), result)
    } else {
        (as_text(&result), json::parse(&format!(r#"{{"value":{result}}}"#))?)
    };
    Ok(Some(Artifact {
        name: "result",
        parts: text.into_iter().chain([Part::Data { data }]).collect(),
        index: 0,
        append: false,
        last_chunk: true,
        metadata: json!({ "created_at": task.completed_at }),
    }))
}

fn as_text(value: &RawValue) -> Option<Part> {
    serde_json::from_str(value.get()).ok().map(|text| Part::Text { text })
}

fn is_empty_object(object: &RawValue) -> bool {
    object.get()[1..].trim_start().starts_with('}')
}
