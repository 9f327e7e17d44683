//! Joining, leaving, making and removing channels. A change holds from the next event on.

use super::directory::Channel;
use super::{Caller, Change};
use crate::event::{ChannelRef, Name, Refusal, check_label};
use crate::gateway::Gateway;
use crate::gateway::cluster::Call;
use crate::gateway::pipeline::Transaction;
use crate::limits;

impl Gateway {
    /// Anyone may add a member. The channel is made if need be, and belongs to the caller.
    pub async fn add_channel_member(&self, caller: &Caller, channel: Name, agent: Name) -> Result<(), Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::AddMember(caller.into(), channel, agent)).await;
        }
        self.transact_as(caller, move |host, caller| {
            let transaction = &mut host.transaction;
            if transaction.directory.agent(&agent).is_none() {
                return Err(Refusal::not_found(format!("the agent {agent:?} is not registered")));
            }
            let reference = ensure(transaction, &channel, Some(&caller.id))?;
            if !transaction.directory.is_member(&channel, &agent) {
                mark(transaction, reference, agent, true);
            }
            Ok(())
        })
        .await
    }

    pub async fn remove_channel_member(&self, caller: &Caller, channel: Name, agent: Name) -> Result<(), Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::RemoveMember(caller.into(), channel, agent)).await;
        }
        self.transact_as(caller, move |host, caller| {
            let transaction = &mut host.transaction;
            let Some(found) = transaction.directory.channel(&channel).cloned() else { return Ok(()) };
            if agent != caller.id {
                require_owner(&found, caller)?;
            }
            if !transaction.directory.is_member(&channel, &agent) {
                return Err(Refusal::not_found(format!("{agent:?} is not a member of {channel:?}")));
            }
            mark(transaction, found.reference, agent, false);
            Ok(())
        })
        .await
    }

    /// Its marks stay, since they say who may see its past events.
    pub async fn remove_channel(&self, caller: &Caller, channel: Name) -> Result<(), Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::RemoveChannel(caller.into(), channel)).await;
        }
        self.transact_as(caller, move |host, caller| {
            if let Some(found) = host.transaction.directory.channel(&channel) {
                require_owner(found, caller)?;
                host.transaction.change(Change::Channel(channel, None));
            }
            Ok(())
        })
        .await
    }
}

impl Transaction {
    /// For a mod. A channel that an agent made stays as private as it was.
    pub fn open_channel(&mut self, name: &str) -> Result<(), Refusal> {
        ensure(self, name, None).map(drop)
    }
}

fn ensure(transaction: &mut Transaction, name: &str, creator: Option<&Name>) -> Result<ChannelRef, Refusal> {
    if let Some(channel) = transaction.directory.channel(name) {
        return Ok(channel.reference);
    }
    check_label("a channel's name", name)?;
    if transaction.directory.channel_names().len() >= limits::CHANNELS {
        return Err(Refusal::too_large(format!("the network has its limit of {} channels", limits::CHANNELS)));
    }
    let reference = ChannelRef { id: transaction.new_channel_id(), open: creator.is_none() };
    transaction.change(Change::Channel(name.into(), Some(Channel { reference, creator: creator.cloned() })));
    Ok(reference)
}

fn mark(transaction: &mut Transaction, channel: ChannelRef, agent: Name, joined: bool) {
    let from = transaction.next_seq();
    transaction.change(Change::Mark { channel: channel.id, agent, from, joined: Some(joined) });
}

fn require_owner(channel: &Channel, caller: &Caller) -> Result<(), Refusal> {
    if channel.creator.as_ref() == Some(&caller.id) || caller.is_admin() {
        Ok(())
    } else {
        Err(Refusal::forbidden("only the agent that made the channel, or an admin, may do this"))
    }
}
