use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Access, Agent, Digest, Subscription};
use crate::event::{ChannelRef, Micros, Name, Seq};
use crate::gateway::settings::{Settings, StoredSettings};

/// The pipeline changes one copy of this, and the commit applies the same [`Change`]s to the copy
/// that everything else reads.
#[derive(Debug, Clone, Default)]
pub struct Directory {
    settings: Arc<StoredSettings>,
    agents: HashMap<Name, Arc<Agent>>,
    by_secret: HashMap<Digest, Arc<Agent>>,
    by_group: HashMap<Name, BTreeSet<Name>>,
    claims: HashMap<Name, Claim>,
    channels: BTreeMap<Name, Channel>,
    /// By channel id and agent: from which `seq` on it is in or out, in order.
    marks: HashMap<u64, HashMap<Name, Vec<(Seq, bool)>>>,
    subscriptions: HashMap<Name, BTreeMap<Name, Subscription>>,
}

/// What stays with an id after its agent has gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The group with a password that it was registered in.
    pub group: Option<Name>,
    pub banned_until: Micros,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Channel {
    pub reference: ChannelRef,
    /// None if a mod made it.
    pub creator: Option<Name>,
}

/// One row of the directory, or with `None` its removal. Rows are stored as the JSON of this.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Change {
    Settings(Arc<StoredSettings>),
    Agent(Name, Option<Arc<Agent>>),
    Claim(Name, Option<Claim>),
    Channel(Name, Option<Channel>),
    Mark { channel: u64, agent: Name, from: Seq, joined: Option<bool> },
    Subscription { agent: Name, id: Name, subscription: Option<Subscription> },
}

impl Change {
    /// What tells this row from the others, and whether it remains.
    pub fn row(&self) -> (String, bool) {
        match self {
            Self::Settings(_) => ("settings".into(), true),
            Self::Agent(id, agent) => (format!("agent\n{id}"), agent.is_some()),
            Self::Claim(id, claim) => (format!("claim\n{id}"), claim.is_some()),
            Self::Channel(name, channel) => (format!("channel\n{name}"), channel.is_some()),
            Self::Mark { channel, agent, from, joined } => {
                (format!("mark\n{channel}\n{agent}\n{from:020}"), joined.is_some())
            }
            Self::Subscription { agent, id, subscription } => {
                (format!("subscription\n{agent}\n{id}"), subscription.is_some())
            }
        }
    }
}

impl Directory {
    /// Gives the change that undoes this one.
    pub fn apply(&mut self, change: Change) -> Change {
        match change {
            Change::Settings(settings) => Change::Settings(std::mem::replace(&mut self.settings, settings)),
            Change::Agent(id, agent) => {
                let before = self.agents.remove(&id).inspect(|before| {
                    self.by_secret.remove(&before.secret);
                    self.by_group.entry(before.group.clone()).or_default().remove(&id);
                });
                if let Some(agent) = agent {
                    self.by_secret.insert(agent.secret, Arc::clone(&agent));
                    self.by_group.entry(agent.group.clone()).or_default().insert(id.clone());
                    self.agents.insert(id.clone(), agent);
                }
                Change::Agent(id, before)
            }
            Change::Claim(id, claim) => {
                let before = self.claims.remove(&id);
                self.claims.extend(claim.map(|claim| (id.clone(), claim)));
                Change::Claim(id, before)
            }
            Change::Channel(name, channel) => {
                let before = self.channels.remove(&name);
                self.channels.extend(channel.map(|channel| (name.clone(), channel)));
                Change::Channel(name, before)
            }
            Change::Mark { channel, agent, from, joined } => {
                let before = self.set_mark(channel, &agent, from, joined);
                Change::Mark { channel, agent, from, joined: before }
            }
            Change::Subscription { agent, id, subscription } => {
                let own = self.subscriptions.entry(agent.clone()).or_default();
                let before = own.remove(&id);
                own.extend(subscription.map(|subscription| (id.clone(), subscription)));
                if own.is_empty() {
                    self.subscriptions.remove(&agent);
                }
                Change::Subscription { agent, id, subscription: before }
            }
        }
    }

    fn set_mark(&mut self, channel: u64, agent: &Name, from: Seq, joined: Option<bool>) -> Option<bool> {
        let by_agent = self.marks.entry(channel).or_default();
        let marks = by_agent.entry(agent.clone()).or_default();
        let at = marks.partition_point(|mark| mark.0 < from);
        let before = marks.get(at).is_some_and(|mark| mark.0 == from).then(|| marks.remove(at).1);
        if let Some(joined) = joined {
            marks.insert(at, (from, joined));
        } else if marks.is_empty() {
            by_agent.remove(agent);
            if by_agent.is_empty() {
                self.marks.remove(&channel);
            }
        }
        before
    }

    pub fn stored_settings(&self) -> &Arc<StoredSettings> {
        &self.settings
    }

    pub fn settings(&self) -> &Settings {
        &self.settings.live
    }

    pub fn access(&self) -> &Access {
        &self.settings.live.access
    }

    pub fn agent(&self, id: &str) -> Option<&Arc<Agent>> {
        self.agents.get(id)
    }

    pub fn agent_with(&self, secret: &Digest) -> Option<&Arc<Agent>> {
        self.by_secret.get(secret)
    }

    pub fn agent_count(&self) -> usize {
        self.agents.len()
    }

    pub fn agents_in_any_order(&self) -> impl Iterator<Item = &Arc<Agent>> {
        self.agents.values()
    }

    /// Sorted by id.
    pub fn agents(&self) -> Vec<&Arc<Agent>> {
        let mut agents: Vec<_> = self.agents.values().collect();
        agents.sort_unstable_by_key(|agent| &agent.id);
        agents
    }

    /// Whether this registration has been neither ended nor replaced.
    pub fn is_current(&self, agent: &Agent) -> bool {
        self.agents.get(&agent.id).is_some_and(|current| std::ptr::eq(&**current, agent))
    }

    pub fn claim(&self, id: &str) -> Claim {
        self.claims.get(id).cloned().unwrap_or_default()
    }

    pub fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.get(name)
    }

    pub fn channel_names(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.channels.keys()
    }

    pub fn was_member(&self, channel: ChannelRef, agent: &str, seq: Seq) -> bool {
        let marks = self.marks.get(&channel.id).and_then(|by_agent| by_agent.get(agent));
        let last = marks.and_then(|marks| marks[..marks.partition_point(|mark| mark.0 <= seq)].last());
        last.map_or(channel.open, |mark| mark.1)
    }

    pub fn is_member(&self, channel: &str, agent: &str) -> bool {
        let channel = self.channel(channel).filter(|_| self.agents.contains_key(agent));
        channel.is_some_and(|channel| self.was_member(channel.reference, agent, Seq::MAX))
    }

    /// Sorted.
    pub fn members(&self, channel: &str) -> Vec<&Name> {
        let Some(channel) = self.channel(channel).map(|channel| channel.reference) else { return Vec::new() };
        let mut members: Vec<_> =
            if channel.open { self.agents.keys().collect() } else { self.ever_marked(channel).collect() };
        members.retain(|agent| self.was_member(channel, agent, Seq::MAX));
        members.sort_unstable();
        members
    }

    /// Those registered in it, and those that its metadata lists. Sorted.
    pub fn group_members(&self, group: &str) -> BTreeSet<&str> {
        let listed = self.access().group(group).into_iter().flat_map(|group| group.listed_agents());
        self.by_group.get(group).into_iter().flatten().map(Name::as_str).chain(listed).collect()
    }

    /// The agents that have joined or left. Unless the channel is open, no others were ever members.
    pub fn ever_marked(&self, channel: ChannelRef) -> impl Iterator<Item = &Name> {
        self.marks.get(&channel.id).into_iter().flat_map(HashMap::keys)
    }

    /// The agents that have any subscription.
    pub fn subscribers(&self) -> impl Iterator<Item = &Name> {
        self.subscriptions.keys()
    }

    /// Ended ones included, until the agent has polled past them.
    pub fn subscriptions(&self, agent: &str) -> impl Iterator<Item = (&Name, &Subscription)> + Clone {
        self.subscriptions.get(agent).into_iter().flatten()
    }

    /// The changes that drop an agent's memberships and subscriptions.
    pub(super) fn forget(&self, agent: &Name) -> Vec<Change> {
        let marks = self.marks.iter().flat_map(|(&channel, by_agent)| {
            let marks = by_agent.get(agent).into_iter().flatten();
            marks.map(move |mark| Change::Mark { channel, agent: agent.clone(), from: mark.0, joined: None })
        });
        let subscriptions = self.subscriptions(agent);
        marks
            .chain(subscriptions.map(|(id, _)| Change::Subscription {
                agent: agent.clone(),
                id: id.clone(),
                subscription: None,
            }))
            .collect()
    }
}
