use serde::{Deserialize, Serialize};

use super::{Json, Name, Polling, Refusal, Visibility, check_event_name};
use crate::limits;

/// An event as a client or a mod hands it over.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Draft {
    /// Made by the host if absent.
    pub id: Option<Name>,
    pub name: Name,
    pub target: Option<Name>,
    pub payload: Json,
    pub metadata: Option<Json>,
    pub visibility: Visibility,
    pub unsaved: bool,
    pub allowed_agents: Option<Vec<Name>>,
    pub required_permission: Option<Name>,
    /// In place of those that the target implies.
    pub recipients: Option<Box<Recipients>>,
    /// With no target it is for whoever subscribes, rather than for mods alone.
    pub for_subscribers: bool,
    pub polling: Polling,
    pub attachment: Option<Attachment>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipients {
    pub everyone: bool,
    pub agents: Vec<Name>,
    pub groups: Vec<Name>,
    pub channel: Option<Name>,
    pub except: Vec<Name>,
    pub each_as_target: bool,
}

/// A blob that was streamed in ahead of its event, for a mod to keep.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub blob: Name,
    pub size: u64,
}

impl Draft {
    pub fn new(name: &str, payload: Json) -> Self {
        Self { name: name.into(), payload, ..Self::default() }
    }

    /// For a draft from a client or a mod.
    pub fn check(&self) -> Result<(), Refusal> {
        check_event_name(&self.name)?;
        if is_host_notice(&self.name) {
            return Err(Refusal::forbidden(format!("only the server sends {}", self.name)));
        }
        let length = |text: &Option<Name>| text.as_ref().map_or(0, |text| text.len());
        within("event_id", length(&self.id), limits::EVENT_ID_BYTES, "bytes")?;
        within("the target", length(&self.target), limits::TARGET_BYTES, "bytes")?;
        within("required_permission", length(&self.required_permission), limits::NAME_BYTES, "bytes")?;
        if let Some(target @ ("agent" | "channel" | "agent:" | "channel:" | "group:")) = self.target.as_deref() {
            return Err(Refusal::invalid(format!(
                "the target {target:?} needs a name, as in agent:ID or channel:NAME"
            )));
        }
        let restricts = self.required_permission.is_some() || self.allowed_agents.iter().any(|list| !list.is_empty());
        if restricts && self.visibility != Visibility::Restricted {
            return Err(Refusal::invalid("allowed_agents and required_permission need the visibility \"restricted\""));
        }
        within("the list of recipients", self.listed().count(), limits::LISTED_RECIPIENTS, "names")?;
        within(
            "a recipient's name",
            self.listed().map(|name| name.len()).max().unwrap_or(0),
            limits::TARGET_BYTES,
            "bytes",
        )
    }

    fn listed(&self) -> impl Iterator<Item = &Name> {
        let recipients = self
            .recipients
            .iter()
            .flat_map(|to| to.agents.iter().chain(&to.groups).chain(&to.except).chain(&to.channel));
        recipients.chain(self.allowed_agents.iter().flatten())
    }

    /// Roughly the bytes that it keeps in memory.
    pub fn weight(&self) -> usize {
        let listed: usize = self.listed().map(|name| size_of::<Name>() + name.len()).sum();
        size_of::<Self>()
            + listed
            + self.payload.as_str().len()
            + self.metadata.as_ref().map_or(0, |json| json.as_str().len())
    }
}

/// Mods and agents act on these, so nobody else may send them.
fn is_host_notice(name: &str) -> bool {
    name.starts_with("system.notification.")
        || matches!(name, "system.agent_kicked" | "system.gap" | "agent.joined" | "agent.left")
}

fn within(what: &str, size: usize, limit: usize, unit: &str) -> Result<(), Refusal> {
    if size > limit {
        Err(Refusal::too_large(format!("{what} has {size} {unit}, and the limit is {limit}")))
    } else {
        Ok(())
    }
}
