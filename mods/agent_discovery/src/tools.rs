//! Tools, under the names and with the arguments that OpenAgents agents know.

use std::collections::BTreeSet;

use modhost_sdk::{Emit, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Discovery;
use crate::capabilities::{GET, Get, SET, Set};
use crate::routing::DEFAULT_MODE;
use crate::search::{Find, LIST, SEARCH};

pub fn describe(manifest: &mut Manifest<Discovery>) {
    manifest.tool("set_capabilities", "Say what you can do, in place of what you said before.", |_, set: Set| {
        Ok(emit(SET, &set))
    });
    manifest.tool(
        "announce_skills",
        "Replace your capabilities with a list of skills, so that tasks can be routed to you.",
        announce,
    );
    manifest.tool("get_agent_capabilities", "Read what one agent can do.", |_, get: Get| Ok(emit(GET, &get)));
    manifest.tool("search_agents", "Find the agents whose capabilities match a filter.", |_, find: Find| {
        Ok(emit(SEARCH, &find))
    });
    manifest.tool("list_agents", "List the agents in the network, with their capabilities.", |_, find: Find| {
        Ok(emit(LIST, &find))
    });
}

#[derive(Deserialize, JsonSchema)]
struct Announce {
    skills: Vec<Skill>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Skill {
    /// What a routed task asks for.
    id: String,
    name: String,
    description: Option<String>,
    #[serde(default)]
    tags: Vec<String>,
    /// The kinds of content that the skill takes.
    #[serde(default = "default_modes")]
    input_modes: Vec<String>,
    /// The kinds of content that the skill gives.
    #[serde(default = "default_modes")]
    output_modes: Vec<String>,
}

fn default_modes() -> Vec<String> {
    vec![DEFAULT_MODE.into()]
}

fn announce(_: &Discovery, Announce { skills }: Announce) -> Result<Emit> {
    let all = |field: fn(&Skill) -> &Vec<String>| skills.iter().flat_map(field).collect::<BTreeSet<_>>();
    let capabilities = json!({
        "skills": skills,
        "tags": all(|skill| &skill.tags),
        "input_modes": all(|skill| &skill.input_modes),
        "output_modes": all(|skill| &skill.output_modes),
    });
    Ok(emit(SET, &json!({ "capabilities": capabilities })))
}
