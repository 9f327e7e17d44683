use serde::{Deserialize, Serialize};

use super::Name;

/// Who may see an event, as it stood at the event's `seq`. Its size does not depend on how many that is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Audience {
    /// From the target.
    pub addressed: AgentSet,
    /// From the visibility: of those addressed, only these.
    pub only: Option<Box<AgentSet>>,
    /// Sorted.
    pub except: Vec<Name>,
    pub polling: Polling,
    /// The source finds it in its own inbox only if it is addressed by name.
    pub skips_source: bool,
    pub each_as_target: bool,
}

impl Audience {
    pub(super) fn listed(&self) -> usize {
        self.addressed.agents.len() + self.only.as_ref().map_or(0, |only| only.agents.len()) + self.except.len()
    }
}

/// The union of its parts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct AgentSet {
    pub everyone: bool,
    /// Sorted.
    pub agents: Vec<Name>,
    pub groups: Vec<Name>,
    pub channel: Option<ChannelRef>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChannelRef {
    /// A channel that is removed and made again gets a new id.
    pub id: u64,
    /// Every agent is a member until it leaves.
    pub open: bool,
}

/// Which polling agents get an event that they may see. OpenAgents clients act on all that they poll,
/// so events that they never knew reach them only on request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Polling {
    /// Those with no subscription, or with one that matches.
    #[default]
    Unfiltered,
    /// Those with a subscription that matches.
    AnyPattern,
    /// Those with a subscription that matches by a pattern other than `*`.
    NarrowPattern,
    /// Those that subscribed to the exact name.
    ExactName,
}
