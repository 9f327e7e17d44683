use std::num::NonZeroU32;

use modhost_sdk::Result;
use modhost_sdk::limit::ID_LENGTH;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::number;
use crate::roles::{Named, matches};

// Unknown keys are refused, since a misspelt limit would otherwise be no limit.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Persona {
    pub id: String,
    pub name: String,
    /// With none marked, the first is the default.
    #[serde(default)]
    pub default: bool,
    /// The conversations that it answers, such as `channel:support` or `telegram:*`.
    #[serde(default)]
    pub routes: Vec<String>,
    /// In place of the configured model's name.
    pub model: Option<String>,
    pub system_prompt: Option<String>,
    #[serde(default)]
    pub identity: Identity,
    #[serde(default)]
    pub tools: ToolLists,
    /// The skills that it has: all if absent.
    pub skills: Option<Vec<String>>,
    /// The subagents that it may start: all if absent.
    pub subagent_allow: Option<Vec<String>>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Identity {
    pub name: Option<String>,
    pub emoji: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolLists {
    /// All if absent.
    allow: Option<Vec<String>>,
    /// It wins over `allow`.
    #[serde(default)]
    deny: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subagent {
    pub id: String,
    pub name: String,
    pub description: String,
    pub system_prompt: String,
    /// In place of that of the turn that starts it.
    pub model: Option<String>,
    /// Of the tools that the turn has: all if absent.
    pub tools: Option<Vec<String>>,
    #[serde(default)]
    pub denied_tools: Vec<String>,
    /// To the model.
    #[serde(default = "number::<10>")]
    pub max_requests: NonZeroU32,
}

fn permits(allow: &Option<Vec<String>>, deny: &[String], tool: Named) -> bool {
    let lists = |patterns: &[String]| patterns.iter().any(|pattern| tool.is_matched_by(pattern));
    allow.as_deref().is_none_or(lists) && !lists(deny)
}

fn is_listed(list: &Option<Vec<String>>, name: &str) -> bool {
    list.as_ref().is_none_or(|list| list.iter().any(|pattern| matches(pattern, name)))
}

impl Persona {
    pub(super) fn built_in() -> Self {
        Self { id: "default".into(), name: "Assistant".into(), ..Self::default() }
    }

    pub(super) fn check(&self) -> Result {
        ID_LENGTH.trimmed("a persona's id", &self.id).map(drop)
    }

    pub fn permits(&self, tool: Named) -> bool {
        permits(&self.tools.allow, &self.tools.deny, tool)
    }

    pub fn has_skill(&self, name: &str) -> bool {
        is_listed(&self.skills, name)
    }

    pub fn may_start(&self, subagent: &Subagent) -> bool {
        is_listed(&self.subagent_allow, &subagent.id)
    }
}

impl Subagent {
    pub(super) fn built_in() -> [Self; 3] {
        let subagent = |id: &str, description: &str, prompt: &str, tools: &[&str], max_requests| Self {
            id: id.into(),
            name: id.replace('_', " "),
            description: description.into(),
            system_prompt: prompt.into(),
            model: None,
            tools: Some(tools.iter().map(|tool| (*tool).into()).collect()),
            denied_tools: Vec::new(),
            max_requests,
        };
        [
            subagent(
                "code_analyzer",
                "Reads the current project's code and explains it.",
                "Answer the question about the code by reading it. Cite each file and line that you rely on.",
                &["file_read", "file_list", "file_search", "list_dir"],
                number::<15>(),
            ),
            subagent(
                "web_researcher",
                "Looks a question up on the web.",
                "Answer the question from web pages. Give each claim's URL, and say what you could not confirm.",
                &["web_fetch", "web_browse", "web_screenshot", "memory_set", "memory_get"],
                number::<20>(),
            ),
            subagent(
                "summarizer",
                "Shortens a text that is given to it.",
                "Shorten the text to about a fifth. Keep its facts, and add none.",
                &[],
                number::<5>(),
            ),
        ]
    }

    /// Never another subagent, so they nest one deep.
    pub fn permits(&self, tool: Named) -> bool {
        permits(&self.tools, &self.denied_tools, tool) && !tool.is_matched_by("subagent_*")
    }
}
