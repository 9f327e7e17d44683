//! Creates tasks.

use modhost_sdk::{Error, Event, Manifest, Result, bare_agent_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

use crate::history::PAYLOADS;
use crate::notices::{self, Assigned};
use crate::tasks::{self, Status, Summary, Task};
use crate::{Delegation, bounds, lifecycle};

pub const DELEGATE: &str = "task.delegate";
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.answer(DELEGATE, delegate);
}

/// Hands a task to an agent.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Delegate {
    /// An agent of this network. It need not be connected.
    assignee_id: String,
    /// What is to be done, in up to 256 KiB.
    description: String,
    /// Data for the assignee, of up to 4 MiB.
    #[schemars(with = "Option<Map<String, Value>>")]
    payload: Option<Box<RawValue>>,
    /// How long the task may stay open: above 0 and at most 1,000,000,000. 300 if absent.
    timeout_seconds: Option<Number>,
}

#[derive(Serialize, JsonSchema)]
pub struct Created {
    task_id: String,
    status: Status,
    /// Unix seconds.
    created_at: f64,
}

/// A valid task that has no assignee yet.
pub struct Work {
    description: String,
    payload: Box<RawValue>,
    timeout_seconds: Number,
    timeout_micros: u64,
}

fn delegate(_: &Delegation, event: &Event, request: Delegate) -> Result<Created> {
    let assignee = local_agent("assignee_id", &request.assignee_id)?;
    Work::new(request.description, request.payload, request.timeout_seconds)?.assign(event, assignee, false)
}

/// No agent's id has a colon, which rules out `http://`, `https://` and `a2a:`.
pub fn local_agent<'a>(field: &str, id: &'a str) -> Result<&'a str> {
    let id = bare_agent_id(id);
    bounds::agent_id(field, id)?;
    if id.contains(':') {
        return Err(Error::invalid(format!(
            "{field}: must be an agent of this network, since delegation is local only"
        )));
    }
    Ok(id)
}

impl Work {
    pub fn new(description: String, payload: Option<Box<RawValue>>, timeout_seconds: Option<Number>) -> Result<Self> {
        bounds::filled("description", &description)?;
        bounds::text("description", &description)?;
        let timeout_seconds = timeout_seconds.unwrap_or_else(|| DEFAULT_TIMEOUT_SECONDS.into());
        let most = bounds::TIMEOUT_SECONDS;
        let Some(seconds) = timeout_seconds.as_f64().filter(|seconds| *seconds > 0.0 && *seconds <= most) else {
            return Err(Error::invalid(format!("timeout_seconds: must be above 0 and at most {most}")));
        };
        let payload = bounds::object("payload", payload)?;
        Ok(Self { description, payload, timeout_seconds, timeout_micros: (seconds * 1e6).ceil() as u64 })
    }

    pub fn assign(self, event: &Event, assignee: &str, routed_by_capability: bool) -> Result<Created> {
        let task = Task::create(Summary {
            task_id: modhost_sdk::uuid(),
            delegator_id: event.agent()?.into(),
            assignee_id: assignee.into(),
            description: self.description,
            status: Status::Submitted,
            timeout_seconds: self.timeout_seconds,
            created_at: tasks::now(),
        })?;
        PAYLOADS.put(task.number, &self.payload)?;
        lifecycle::set_deadline(&task, modhost_sdk::now() + self.timeout_micros)?;

        let summary = task.summary;
        let Summary { description, timeout_seconds, .. } = &summary;
        let assigned = Assigned { description, payload: &self.payload, timeout_seconds, routed_by_capability };
        notices::tell_assignee(&summary, assigned)?;
        Ok(Created { task_id: summary.task_id, status: summary.status, created_at: summary.created_at })
    }
}
