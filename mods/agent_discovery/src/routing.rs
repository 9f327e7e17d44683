//! Picks an agent for a task. It is done here, beside the index, so that routing need not read every agent.

use std::collections::BTreeSet;

use modhost_sdk::{Event, Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::index::{self, Hits, Search};
use crate::terms::Term;
use crate::{Discovery, entries};

const SKILL: &str = "skill";
const TAG: &str = "tag";
const INPUT_MODES: &str = "input_modes";
const OUTPUT_MODES: &str = "output_modes";
pub const DEFAULT_MODE: &str = "text";

pub fn describe(manifest: &mut Manifest<Discovery>) {
    manifest.answer("discovery.agents.pick", pick);
}

/// Picks one of the agents that have every listed value, up to 256 in all. An agent without capabilities is
/// never picked.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Pick {
    /// Looked for in an agent's `skills` (an object by its `id`, else its `name`), `tools`, `abilities` and `functions`.
    skills: Vec<String>,
    /// Looked for in an agent's `tags`, `categories` and `labels`, and in the `tags` of its skills.
    tags: Vec<String>,
    /// An agent that lists none has `text`.
    input_modes: Vec<String>,
    /// An agent that lists none has `text`.
    output_modes: Vec<String>,
    /// Whether to pick by chance, and not the agent that registered first.
    random: bool,
}

#[derive(Serialize, JsonSchema)]
struct Picked {
    /// Null if no agent matches.
    agent_id: Option<String>,
    /// How many agents match.
    matched_count: u64,
}

fn candidate() -> Term {
    Term::derived("candidate", "")
}

/// What [`pick`] finds an agent by.
pub fn terms(capabilities: &Map<String, Value>) -> BTreeSet<Term> {
    if capabilities.is_empty() {
        return BTreeSet::new();
    }
    let list = |key| capabilities.get(key).and_then(Value::as_array);
    let items = |keys: &'static [&'static str]| keys.iter().filter_map(move |key| list(*key)).flatten();
    let skills = items(&["skills"]).map(|skill| skill.get("id").or(skill.get("name")).unwrap_or(skill));
    let skill_tags = items(&["skills"]).filter_map(|skill| skill.get("tags")?.as_array()).flatten();

    let mut terms = BTreeSet::from([candidate()]);
    terms.extend(named(SKILL, skills.chain(items(&["tools", "abilities", "functions"]))));
    terms.extend(named(TAG, skill_tags.chain(items(&["tags", "categories", "labels"]))));
    for key in [INPUT_MODES, OUTPUT_MODES] {
        match list(key) {
            Some(modes) => terms.extend(named(key, modes.iter())),
            None => terms.extend([Term::derived(key, DEFAULT_MODE)]),
        }
    }
    terms
}

fn named<'a>(rule: &'a str, values: impl Iterator<Item = &'a Value>) -> impl Iterator<Item = Term> {
    values.filter_map(Value::as_str).map(move |name| Term::derived(rule, name))
}

fn pick(_: &Discovery, _: &Event, request: Pick) -> Result<Picked> {
    let wanted = [
        (SKILL, request.skills),
        (TAG, request.tags),
        (INPUT_MODES, request.input_modes),
        (OUTPUT_MODES, request.output_modes),
    ];
    let terms = wanted.iter().flat_map(|(rule, names)| names.iter().map(|name| Term::derived(rule, name)));
    // One past the limit is enough for the search to refuse.
    let mut query: Vec<_> = terms.take(Search::MAX_TERMS + 1).map(|term| BTreeSet::from([term])).collect();
    if query.is_empty() {
        query.push([candidate()].into());
    }
    let (mut search, mut blocks) = (Search::new(query, 0)?, Vec::new());
    while let Some(hits) = search.next_hits()? {
        blocks.push(hits);
    }
    let matched_count = blocks.iter().map(Hits::count).sum();
    let rank = if request.random { modhost_sdk::random().checked_rem(matched_count).unwrap_or(0) } else { 0 };
    let position = index::nth(&blocks, rank);
    Ok(Picked { agent_id: position.map(entries::at).transpose()?.map(|entry| entry.agent_id), matched_count })
}
