//! Starting, completing and stopping a project.

use std::collections::BTreeSet;

use modhost_sdk::{Error, Event, Manifest, Result, bare_agent_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Projects;
use crate::bounds::{self, COLLABORATORS, NAME_BYTES, TEXT_BYTES};
use crate::members::{self, Roster};
use crate::projects::{self, Project, Record, Status};

pub const START: &str = "project.start";
pub const COMPLETE: &str = "project.complete";
pub const STOP: &str = "project.stop";
const STARTED: &str = "project.notification.started";
const COMPLETED: &str = "project.notification.completed";
const STOPPED: &str = "project.notification.stopped";
const DEFAULT_MAX_RUNNING: u64 = 10;

pub fn describe(manifest: &mut Manifest<Projects>) {
    manifest.answer(START, start);
    manifest.answer(COMPLETE, complete);
    manifest.answer(STOP, stop);
    manifest.emits::<StartNews>(STARTED);
    manifest.emits::<CompletionNews>(COMPLETED);
    manifest.emits::<StopNews>(STOPPED);
}

/// Starts a project. Its members are the sender, the collaborators and the agents in the template's groups.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Start {
    template_id: String,
    /// What the project is to achieve, in up to 256 KiB.
    goal: String,
    /// Up to 1 KiB. If absent, `Project-` and the start of the project's id.
    name: Option<String>,
    /// The ids of up to 256 further members.
    collaborators: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Started {
    project_id: String,
    /// The members at this moment.
    authorized_agents: BTreeSet<String>,
}

/// Tells every member that a project has started.
#[derive(Serialize, JsonSchema)]
struct StartNews<'a> {
    project_id: &'a str,
    goal: &'a str,
    /// The template's instructions.
    context: &'a str,
    initiator_agent_id: &'a str,
    template_id: &'a str,
    /// Unix seconds.
    started_timestamp: u64,
}

/// Ends a running project that has reached its goal. Its messages, state and artifacts stay writable.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Complete {
    project_id: String,
    /// What was achieved, in up to 256 KiB.
    summary: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Completed {
    project_id: String,
    /// Unix seconds.
    completed_timestamp: u64,
}

/// Tells every member that a project is completed.
#[derive(Serialize, JsonSchema)]
struct CompletionNews<'a> {
    #[serde(flatten)]
    completed: &'a Completed,
    completed_by: String,
    summary: Option<&'a str>,
}

/// Ends a running project short of its goal. Its messages, state and artifacts stay writable.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    project_id: String,
    /// Why, in up to 256 KiB.
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Stopped {
    project_id: String,
    /// Unix seconds.
    stopped_timestamp: u64,
}

/// Tells every member that a project was stopped.
#[derive(Serialize, JsonSchema)]
struct StopNews<'a> {
    #[serde(flatten)]
    stopped: &'a Stopped,
    stopped_by: String,
    reason: Option<String>,
}

fn start(config: &Projects, event: &Event, request: Start) -> Result<Started> {
    bounds::filled("goal", &request.goal, TEXT_BYTES)?;
    bounds::optional("name", request.name.as_deref(), NAME_BYTES)?;
    let collaborators = agent_ids(&request.collaborators.unwrap_or_default())?;
    let template = config.template(&request.template_id)?;
    if projects::running()? >= config.max_concurrent_projects.map_or(DEFAULT_MAX_RUNNING, |most| most.0) {
        return Err(Error::conflict("Project limit exceeded"));
    }
    let project_id = modhost_sdk::uuid();
    let record = Record {
        name: request.name.filter(|name| !name.is_empty()).unwrap_or_else(|| format!("Project-{}", &project_id[..8])),
        project_id,
        goal: request.goal,
        template_id: template.template_id,
        status: Status::Running,
        initiator_agent_id: members::sender()?.id,
        collaborators,
        agent_groups: template.agent_groups,
        created_timestamp: event.timestamp(),
        started_timestamp: event.timestamp(),
        completed_timestamp: None,
        summary: None,
    };
    let Project { record, context, .. } = Project::start(record, template.context)?;
    let news = StartNews {
        project_id: &record.project_id,
        goal: &record.goal,
        context: &context,
        initiator_agent_id: &record.initiator_agent_id,
        template_id: &record.template_id,
        started_timestamp: record.started_timestamp,
    };
    members::tell_all(&record, STARTED, &news)?;
    Ok(Started { authorized_agents: Roster::default().members(&record), project_id: record.project_id })
}

fn agent_ids(collaborators: &[String]) -> Result<Vec<String>> {
    if collaborators.len() > COLLABORATORS {
        return Err(Error::too_large(format!("collaborators: must be at most {COLLABORATORS}")));
    }
    let ids = collaborators.iter().map(|id| bare_agent_id(id));
    ids.map(|id| bounds::filled("collaborators", id, NAME_BYTES).map(|()| id.into())).collect()
}

fn complete(_: &Projects, event: &Event, request: Complete) -> Result<Completed> {
    bounds::optional("summary", request.summary.as_deref(), TEXT_BYTES)?;
    let (mut project, completed_by) = Project::open(&request.project_id)?;
    project.end(Status::Completed, event.timestamp(), request.summary)?;
    let completed = Completed { project_id: request.project_id, completed_timestamp: event.timestamp() };
    let news = CompletionNews { completed: &completed, completed_by, summary: project.record.summary.as_deref() };
    members::tell_all(&project.record, COMPLETED, &news)?;
    Ok(completed)
}

fn stop(_: &Projects, event: &Event, request: Stop) -> Result<Stopped> {
    bounds::optional("reason", request.reason.as_deref(), TEXT_BYTES)?;
    let (mut project, stopped_by) = Project::open(&request.project_id)?;
    project.end(Status::Stopped, event.timestamp(), None)?;
    let stopped = Stopped { project_id: request.project_id, stopped_timestamp: event.timestamp() };
    members::tell_all(&project.record, STOPPED, &StopNews { stopped: &stopped, stopped_by, reason: request.reason })?;
    Ok(stopped)
}
