//! Chooses a task's assignee by its capabilities, which the discovery mod knows.

use modhost_sdk::{Error, Event, Manifest, RefusalKind, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

use crate::Delegation;
use crate::assigning::{Created, Work, local_agent};

pub const ROUTE: &str = "task.route";
const DISCOVERY: &str = "openagents.mods.discovery.agent_discovery";

pub fn describe(manifest: &mut Manifest<Delegation>) {
    manifest.answer(ROUTE, route);
}

/// Hands a task to an agent that has the capabilities for it. Without the discovery mod, no agent has.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Route {
    /// What is to be done, in up to 256 KiB.
    description: String,
    /// Data for the assignee, of up to 4 MiB.
    #[schemars(with = "Option<Map<String, Value>>")]
    payload: Option<Box<RawValue>>,
    /// How long the task may stay open: above 0 and at most 1,000,000,000. 300 if absent.
    timeout_seconds: Option<Number>,
    /// The assignee must have every value listed here, up to 256 in all.
    required_capabilities: Option<Required>,
    /// Needs a language model, so it matches nobody. If given, `required_capabilities` is not used.
    capability_description: Option<String>,
    /// Which of the matching agents gets the task. `first` if absent.
    selection_strategy: Option<Strategy>,
    /// Gets the task if nobody matches. Without it, the request then fails.
    fallback_assignee_id: Option<String>,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Required {
    #[serde(skip_serializing_if = "Option::is_none")]
    skills: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    input_modes: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_modes: Option<Vec<String>>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Strategy {
    /// The one that registered first.
    First,
    /// Any one, by chance.
    Random,
}

#[derive(Serialize, JsonSchema)]
struct Routed {
    #[serde(flatten)]
    task: Created,
    assignee_id: String,
    /// How many agents matched: 0 if the task went to the fallback.
    matched_count: u64,
}

#[derive(Serialize)]
struct Pick {
    #[serde(flatten)]
    required: Required,
    random: bool,
}

#[derive(Default, Deserialize)]
struct Picked {
    agent_id: Option<String>,
    matched_count: u64,
}

fn route(_: &Delegation, event: &Event, request: Route) -> Result<Routed> {
    let work = Work::new(request.description, request.payload, request.timeout_seconds)?;
    let fallback =
        given(&request.fallback_assignee_id).map(|id| local_agent("fallback_assignee_id", id)).transpose()?;
    let required = request.required_capabilities.filter(|required| *required != Required::default());
    let picked = match (given(&request.capability_description), required) {
        (Some(_), _) => Picked::default(),
        (None, Some(required)) => {
            pick(&Pick { required, random: request.selection_strategy == Some(Strategy::Random) })?
        }
        (None, None) => {
            return Err(Error::invalid("either required_capabilities or capability_description is required"));
        }
    };
    let assignee = picked.agent_id.as_deref().or(fallback);
    let assignee = assignee.ok_or_else(|| Error::not_found("No agents found matching required capabilities"))?;
    let task = work.assign(event, assignee, true)?;
    Ok(Routed { task, assignee_id: assignee.into(), matched_count: picked.matched_count })
}

fn pick(question: &Pick) -> Result<Picked> {
    match modhost_sdk::ask(DISCOVERY, "discovery.agents.pick", question) {
        Err(absent) if absent.kind() == RefusalKind::NotFound => Ok(Picked::default()),
        answer => answer,
    }
}

/// Clients send `""` and null alike for what is absent.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
