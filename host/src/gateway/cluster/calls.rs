//! What only the leader can do. A method that changes anything first asks for [`Gateway::leader`], and if there
//! is one, has it run that same method.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::event::{Attachment, Code, Draft, Json, Name, Refusal, Seq};
use crate::gateway::identity::{Caller, Digest, Registration, StandIn, Subscription};
use crate::gateway::mods::Revision;
use crate::gateway::ports::Cluster;
use crate::gateway::{Gateway, Progress};

/// For this node to apply what the leader had when it replied.
const CATCH_UP_TIME: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Does nothing, so its reply only brings the caller up to date.
    CatchUp,
    SendAll(Credential, Vec<Draft>),
    Send(Credential, Draft),
    SendUpload(Credential, Draft, Attachment),
    Entry(Credential, Option<Name>, String, Json),
    Heartbeat(Json),
    Register(Registration),
    StandIn(StandIn, Name),
    Unregister(Credential),
    Evict(Name),
    Release(Name),
    Kick(Credential, Name),
    AddMember(Credential, Name, Name),
    RemoveMember(Credential, Name, Name),
    RemoveChannel(Credential, Name),
    Subscribe(Credential, Subscription),
    Unsubscribe(Credential, Option<Name>),
    /// Each agent with its `since` and its cursor.
    StoreCursors(Vec<(Name, Seq, Seq)>),
    Revise(Box<Revision>),
    Purge(Name),
}

/// A [`Caller`], between nodes.
#[derive(Serialize, Deserialize)]
pub enum Credential {
    Registered(Digest),
    Visitor(Name),
}

impl From<&Caller> for Credential {
    fn from(caller: &Caller) -> Self {
        if caller.registered { Self::Registered(caller.secret) } else { Self::Visitor(caller.id.clone()) }
    }
}

/// Another node, or whichever is next to lead.
pub struct Leader<'a> {
    gateway: &'a Gateway,
    cluster: &'a dyn Cluster,
}

impl Leader<'_> {
    /// Takes its place in the order of this node's calls at once. It resolves when this node has its effects.
    pub fn call<T: DeserializeOwned + Send + 'static>(&self, call: Call) -> BoxFuture<'static, Result<T, Refusal>> {
        let reply =
            self.cluster.forward(encode(&call)).unwrap_or_else(|call| self.gateway.serve(&call).map(Ok).boxed());
        let mut bookmark = self.gateway.shared.bookmark.subscribe();
        Box::pin(async move {
            let reply = reply.await?;
            let (position, result): (u64, _) = postcard::take_from_bytes(&reply).map_err(unreadable)?;
            let applied = tokio::time::timeout(CATCH_UP_TIME, bookmark.wait_for(|here| here.position >= position));
            if !applied.await.is_ok_and(|applied| applied.is_ok()) {
                return Err(Refusal::new(Code::OutcomeUnknown, "this node is too far behind the leader to answer"));
            }
            postcard::from_bytes(result).map_err(unreadable)?
        })
    }
}

impl Gateway {
    /// None if the work is this node's own.
    pub(in crate::gateway) fn leader(&self) -> Option<Leader<'_>> {
        let cluster =
            self.shared.ports.cluster.as_deref().filter(|cluster| !self.is_direct && !cluster.is_leading())?;
        Some(Leader { gateway: self, cluster })
    }

    /// A handle that never forwards.
    pub(super) fn direct(&self) -> Self {
        Self { is_direct: true, ..self.clone() }
    }

    /// Waits until this node has all that any node has acknowledged.
    pub async fn catch_up(&self) -> Result<(), Refusal> {
        match self.leader() {
            Some(leader) => leader.call(Call::CatchUp).await,
            None => self.confirm_lease(),
        }
    }

    fn confirm_lease(&self) -> Result<(), Refusal> {
        let is_held = self.shared.ports.cluster.as_ref().is_none_or(|cluster| cluster.holds_lease());
        if is_held { Ok(()) } else { Err(Refusal::new(Code::Overloaded, "the leader is changing; retry later")) }
    }

    pub(in crate::gateway) fn caller(&self, credential: Credential) -> Result<Caller, Refusal> {
        let directory = self.directory();
        match credential {
            Credential::Registered(secret) => {
                directory.agent_with(&secret).map(Caller::seen).ok_or_else(Refusal::ended)
            }
            Credential::Visitor(id) => Ok(Caller::visitor(&id, &directory)),
        }
    }

    /// Carries out another node's call. A batch of events is queued before this returns, so batches keep their order.
    pub fn serve(&self, call: &[u8]) -> BoxFuture<'static, Vec<u8>> {
        let (gateway, shared) = (self.direct(), Arc::clone(&self.shared));
        let result = match postcard::from_bytes(call).map_err(unreadable) {
            Ok(Call::SendAll(sender, drafts)) => {
                let queued = gateway.caller(sender).map(|caller| gateway.send_all(&caller, drafts));
                async { done(queued?.await?) }.boxed()
            }
            call => async move { gateway.carry_out(call?).await }.boxed(),
        };
        Box::pin(async move {
            let result = result.await.unwrap_or_else(|refusal| encode(&Err::<(), _>(refusal)));
            [encode(&shared.bookmark.borrow().position), result].concat()
        })
    }

    async fn carry_out(&self, call: Call) -> Result<Vec<u8>, Refusal> {
        match call {
            Call::CatchUp => done(self.confirm_lease()?),
            Call::SendAll(sender, drafts) => done(self.send_all(&self.caller(sender)?, drafts).await?),
            Call::Send(sender, draft) => done(self.send(&self.caller(sender)?, draft).await?),
            Call::SendUpload(sender, draft, file) => {
                done(self.send_upload(&self.caller(sender)?, draft, self.shared_upload(file).await?).await?)
            }
            Call::Entry(sender, owner, name, input) => {
                done(self.call_entry(&self.caller(sender)?, owner, &name, input).await?)
            }
            Call::Heartbeat(payload) => {
                self.announce_heartbeat(payload);
                done(())
            }
            Call::Register(registration) => done(self.register(registration).await?.secret),
            Call::StandIn(id, group) => done(Credential::from(&self.stand_in(id, group).await?)),
            Call::Unregister(agent) => done(self.unregister(&self.caller(agent)?).await?),
            Call::Evict(id) => done(self.evict(id).await?),
            Call::Release(id) => done(self.release_id(id).await?),
            Call::Kick(admin, id) => done(self.kick(&self.caller(admin)?, id).await?),
            Call::AddMember(by, channel, id) => done(self.add_channel_member(&self.caller(by)?, channel, id).await?),
            Call::RemoveMember(by, channel, id) => {
                done(self.remove_channel_member(&self.caller(by)?, channel, id).await?)
            }
            Call::RemoveChannel(by, channel) => done(self.remove_channel(&self.caller(by)?, channel).await?),
            Call::Subscribe(agent, subscription) => done(self.subscribe(&self.caller(agent)?, subscription).await?),
            Call::Unsubscribe(agent, id) => done(self.unsubscribe(&self.caller(agent)?, id).await?),
            Call::StoreCursors(cursors) => done(self.store_cursors(cursors).await?),
            Call::Revise(revision) => done(self.revise(*revision).await?),
            Call::Purge(name) => done(self.purge_mod(name, Progress::default()).await?),
        }
    }
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("every list in it has a length")
}

fn done(value: impl Serialize) -> Result<Vec<u8>, Refusal> {
    Ok(encode(&Ok::<_, Refusal>(value)))
}

fn unreadable(error: impl std::fmt::Display) -> Refusal {
    Refusal::storage(format!("another node's message cannot be read: {error}"))
}
