//! Requests for a project's global state, its artifacts and each member's own state.

use modhost_sdk::{Event, Manifest, Result, bare_agent_id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::projects::Project;
use crate::spaces::{Contents, Space};
use crate::{Projects, members};

const ARTIFACT_UPDATED: &str = "project.notification.artifact_updated";

pub fn describe(manifest: &mut Manifest<Projects>) {
    for kind in Kind::ALL {
        manifest.answer(&kind.event("set"), move |_, event, request| set(kind, event, request));
        manifest.answer(&kind.event("get"), move |_, _, request| get(kind, request));
        manifest.answer(&kind.event("delete"), move |_, event, request| delete(kind, event, request));
    }
    for kind in [Kind::GlobalState, Kind::AgentState] {
        manifest.answer(&kind.event("list"), move |_, _, request| list_state(kind, request));
    }
    manifest.answer(&Kind::Artifact.event("list"), list_artifacts);
    manifest.emits::<ArtifactNews>(ARTIFACT_UPDATED);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    GlobalState,
    AgentState,
    Artifact,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::GlobalState, Self::AgentState, Self::Artifact];

    pub fn name(self) -> &'static str {
        match self {
            Self::GlobalState => "global_state",
            Self::AgentState => "agent_state",
            Self::Artifact => "artifact",
        }
    }

    pub fn event(self, action: &str) -> String {
        format!("project.{}.{action}", self.name())
    }
}

/// Stores a value. A project's artifacts, its global state and each member's state hold up to 10,000 keys and
/// 8 MiB each.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Set {
    project_id: String,
    /// Up to 1 KiB.
    key: String,
    /// Any JSON of up to 4 MiB.
    value: Box<RawValue>,
    #[schemars(skip)]
    agent_id: Option<String>,
}

/// Names one value in a project. Agent state is the sender's own, and naming another `agent_id` is denied.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Lookup {
    project_id: String,
    key: String,
    #[schemars(skip)]
    agent_id: Option<String>,
}

/// Lists a project's values. Agent state is the sender's own, and naming another `agent_id` is denied.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListValues {
    project_id: String,
    #[schemars(skip)]
    agent_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Reply<A> {
    /// The sender. Only for agent state.
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_id: Option<String>,
    #[serde(flatten)]
    answer: A,
}

#[derive(Serialize, JsonSchema)]
struct Stored {
    key: String,
    /// What was replaced, unless that was null. Not for agent state.
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_value: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct Found {
    key: String,
    /// Null if the key is not set.
    value: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct Deleted {
    key: String,
    /// Null if the key was not set.
    deleted_value: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct State {
    state: Contents,
}

#[derive(Serialize, JsonSchema)]
struct Artifacts {
    /// Their keys, sorted.
    artifacts: Vec<String>,
}

/// Tells the other members that an artifact has changed.
#[derive(Serialize, JsonSchema)]
struct ArtifactNews<'a> {
    project_id: &'a str,
    updated_by: &'a str,
    key: &'a str,
    /// `set` or `delete`.
    action: &'a str,
    /// Unix seconds.
    timestamp: u64,
}

/// A member's access to one space.
struct Visit {
    kind: Kind,
    project: Project,
    sender: String,
    space: Space,
}

impl Visit {
    fn begin(kind: Kind, project_id: &str, agent_id: Option<&str>) -> Result<Self> {
        let (project, sender) = Project::open(project_id)?;
        let names_another = agent_id.is_some_and(|id| !id.is_empty() && bare_agent_id(id) != sender);
        let space = match kind {
            Kind::GlobalState => Space::global_state(&project),
            Kind::Artifact => Space::artifacts(&project),
            Kind::AgentState if names_another => return Err(members::denied()),
            Kind::AgentState => Space::agent_state(&project, &sender),
        };
        Ok(Self { kind, project, sender, space })
    }

    fn replace(&self, event: &Event, key: &str, value: Option<&RawValue>) -> Result<Option<Box<RawValue>>> {
        let old = self.space.replace(key, value)?;
        if self.kind == Kind::Artifact {
            let news = ArtifactNews {
                project_id: &self.project.record.project_id,
                updated_by: &self.sender,
                key,
                action: if value.is_some() { "set" } else { "delete" },
                timestamp: event.timestamp(),
            };
            members::tell_others(&self.project.record, &self.sender, ARTIFACT_UPDATED, &news)?;
        }
        Ok(old)
    }

    fn reply<A>(self, answer: A) -> Result<Reply<A>> {
        Ok(Reply { agent_id: (self.kind == Kind::AgentState).then_some(self.sender), answer })
    }
}

fn set(kind: Kind, event: &Event, Set { project_id, key, value, agent_id }: Set) -> Result<Reply<Stored>> {
    let visit = Visit::begin(kind, &project_id, agent_id.as_deref())?;
    let old = visit.replace(event, &key, Some(&value))?;
    visit.reply(Stored { key, previous_value: old.filter(|old| kind != Kind::AgentState && old.get() != "null") })
}

fn get(kind: Kind, Lookup { project_id, key, agent_id }: Lookup) -> Result<Reply<Found>> {
    let visit = Visit::begin(kind, &project_id, agent_id.as_deref())?;
    let value = visit.space.get(&key)?;
    visit.reply(Found { key, value })
}

fn delete(kind: Kind, event: &Event, Lookup { project_id, key, agent_id }: Lookup) -> Result<Reply<Deleted>> {
    let visit = Visit::begin(kind, &project_id, agent_id.as_deref())?;
    let deleted_value = visit.replace(event, &key, None)?;
    visit.reply(Deleted { key, deleted_value })
}

fn list_state(kind: Kind, request: ListValues) -> Result<Reply<State>> {
    let visit = Visit::begin(kind, &request.project_id, request.agent_id.as_deref())?;
    let state = visit.space.contents()?;
    visit.reply(State { state })
}

fn list_artifacts(_: &Projects, _: &Event, request: ListValues) -> Result<Artifacts> {
    let (project, _) = Project::open(&request.project_id)?;
    Ok(Artifacts { artifacts: Space::artifacts(&project).contents()?.into_keys().collect() })
}
