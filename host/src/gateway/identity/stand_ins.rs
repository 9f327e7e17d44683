//! The agents that the server itself acts as: for a transport's callers, and for a mod and its users.

use serde::{Deserialize, Serialize};

use super::directory::Claim;
use super::registration::{check_not_banned, register, unregister};
use super::{Agent, Caller, Change, Directory, Registration};
use crate::event::{Name, Refusal, check_agent_id, check_label};
use crate::gateway::cluster::{Call, Credential};
use crate::gateway::mods::{Lineup, RunningMod};
use crate::gateway::ports::Grant;
use crate::gateway::{Gateway, Host};

/// No client can register an id with a colon.
const USER_PREFIX: &str = "via:";

/// Nobody else may register these ids.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum StandIn {
    Mcp,
    A2a,
    /// The operator, on the pages for people.
    Console,
}

impl StandIn {
    pub fn id(self) -> &'static str {
        match self {
            Self::Mcp => "mcp_client",
            Self::A2a => "a2a_client",
            Self::Console => "console:operator",
        }
    }

    fn transport(self) -> &'static str {
        self.id().split(['_', ':']).next().unwrap_or_default()
    }
}

impl Gateway {
    /// The agent that a transport acts as for callers who are no agents. It is registered at first use.
    pub async fn stand_in(&self, id: StandIn, group: Name) -> Result<Caller, Refusal> {
        if let Some(caller) = in_group(&self.directory(), id.id(), &group) {
            return Ok(caller);
        }
        if let Some(leader) = self.leader() {
            return self.caller(leader.call::<Credential>(Call::StandIn(id, group)).await?);
        }
        self.transact(move |host| host.stand_in(id.id(), group, id.transport())).await
    }
}

impl Host {
    /// An agent that the server itself acts as, and so keeps no secret for. It is registered if need be.
    pub(in crate::gateway) fn stand_in(&mut self, id: &str, group: Name, transport: &str) -> Result<Caller, Refusal> {
        if let Some(caller) = in_group(&self.transaction.directory, id, &group) {
            return Ok(caller);
        }
        check_not_banned(&self.transaction.directory, id)?;
        let registration = Registration { transport: transport.into(), ..Registration::new(id) };
        register(self, registration, group, 0).map(|registered| registered.caller)
    }

    /// The agent that a mod acts as for one of its users, or with no user for itself.
    pub(in crate::gateway) fn agent_of_mod(
        &mut self,
        running: &RunningMod,
        user: &str,
        group: Name,
    ) -> Result<Caller, Refusal> {
        let (name, owner) = (&running.spec.name, &running.source);
        if !user.is_empty() {
            let id = id_of_user(name, user);
            return check_label("the id of a user's agent", &id).and_then(|()| self.stand_in(&id, group, owner));
        }
        check_agent_id(name)?;
        let directory = &self.transaction.directory;
        let bound_to = directory.claim(name).group;
        if bound_to.as_ref() != Some(owner) && (bound_to.is_some() || directory.agent(name).is_some()) {
            return Err(Refusal::conflict(format!("another agent has the id {name:?}")));
        }
        let caller = self.stand_in(name, group, owner)?;
        // Bound to a group that no client can be in.
        if self.transaction.directory.claim(name).group.as_ref() != Some(owner) {
            self.transaction
                .change(Change::Claim(name.clone(), Some(Claim { group: Some(owner.clone()), banned_until: 0 })));
        }
        Ok(caller)
    }

    pub fn dismiss(&mut self, user: &str) {
        let id = id_of_user(&self.running().spec.name, user);
        if self.directory().agent(&id).is_some() {
            unregister(&mut self.transaction, &id.into());
        }
    }

    /// Unregisters the users of mods that have gone, or that may no longer stand for their groups.
    pub(in crate::gateway) fn dismiss_unsupported(&mut self, lineup: &Lineup) {
        let is_supported = |agent: &Agent| {
            let owner = lineup.mods.iter().find(|running| running.source == agent.transport);
            owner.is_some_and(|running| running.require(&Grant::Group(agent.group.to_string())).is_ok())
        };
        let users = self.directory().agents_in_any_order().filter(|agent| agent.id.starts_with(USER_PREFIX));
        let unsupported: Vec<_> = users.filter(|agent| !is_supported(agent)).map(|agent| agent.id.clone()).collect();
        unsupported.iter().for_each(|id| unregister(&mut self.transaction, id));
    }
}

fn id_of_user(mod_name: &str, user: &str) -> String {
    format!("{USER_PREFIX}{mod_name}:{user}")
}

fn in_group(directory: &Directory, id: &str, group: &str) -> Option<Caller> {
    directory.agent(id).filter(|agent| agent.group == group).map(Caller::seen)
}
