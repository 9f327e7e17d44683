//! Joining, proving who one is, and leaving.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::directory::Claim;
use super::{Agent, Caller, Change, Digest, Directory, Presence, StandIn};
use crate::event::{
    self, Code, Draft, Json, Micros, Name, Polling, Refusal, Visibility, bare_agent_id, check_agent_id,
};
use crate::gateway::cluster::{Call, Credential};
use crate::gateway::commit::keys;
use crate::gateway::pipeline::Transaction;
use crate::gateway::{Gateway, Host};
use crate::limits;

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub id: Name,
    pub metadata: Json,
    pub group: Option<Name>,
    pub credential: Option<Digest>,
    pub transport: Name,
    /// Take the id from a holder that has not timed out, as a restarted agent must.
    pub replace: bool,
}

impl Registration {
    /// For the default group, replacing any holder of the id that is not connected.
    pub fn new(id: &str) -> Self {
        Self {
            id: id.into(),
            metadata: Json::default(),
            group: None,
            credential: None,
            transport: "http".into(),
            replace: true,
        }
    }
}

pub struct Registered {
    pub secret: String,
    pub caller: Caller,
}

impl Gateway {
    pub async fn register(&self, mut registration: Registration) -> Result<Registered, Refusal> {
        registration.id = bare_agent_id(&registration.id).into();
        check_agent_id(&registration.id)?;
        if [StandIn::Mcp, StandIn::A2a].iter().any(|stand_in| stand_in.id() == registration.id) {
            return Err(Refusal::invalid(format!("the agent id {} is reserved", registration.id)));
        }
        if registration.id == self.options().network_id {
            return Err(Refusal::invalid("an agent cannot have the network's id, which mods send under"));
        }
        if registration.metadata.as_str().len() > limits::AGENT_METADATA_BYTES {
            return Err(Refusal::too_large(format!("metadata is at most {} bytes", limits::AGENT_METADATA_BYTES)));
        }
        registration.credential.map(|credential| self.try_password(credential)).transpose()?;
        if let Some(leader) = self.leader() {
            let secret: String = leader.call(Call::Register(registration)).await?;
            return Ok(Registered { caller: self.caller(Credential::Registered(Digest::of(&secret)))?, secret });
        }
        self.wait_for_holder(&registration).await?;
        let timeout = self.options().agent_timeout.as_micros() as Micros;
        self.transact(move |host| {
            let group = admit(&host.transaction.directory, &registration)?;
            register(host, registration, group, timeout)
        })
        .await
    }

    /// Whether a group has it. Once too many have been wrong, even a right one is refused, or a refusal would tell.
    pub fn try_password(&self, credential: Digest) -> Result<bool, Refusal> {
        let directory = self.directory();
        let (access, allowance) = (directory.access(), &self.shared.wrong_passwords);
        let (is_right, has_any) =
            (access.group_with(credential).is_some(), access.groups.iter().any(|group| group.credential.is_some()));
        if has_any && !allowance.spend(1, limits::WRONG_PASSWORDS_PER_SECOND, limits::WRONG_PASSWORDS_AT_ONCE, is_right)
        {
            return Err(Refusal::new(Code::RateLimited, "too many wrong passwords have been tried; retry later"));
        }
        Ok(is_right)
    }

    /// For a password as a person types it.
    pub async fn register_by_password(
        &self,
        registration: Registration,
        password: Option<&str>,
    ) -> Result<Registered, Refusal> {
        let credential = password.filter(|password| !password.is_empty()).map(Digest::of_password);
        // OpenAgents makes such an agent a guest, which then fails in puzzling ways.
        if credential.map(|credential| self.try_password(credential)).transpose()? == Some(false) {
            return Err(Refusal::unauthenticated("no group has this password"));
        }
        self.register(Registration { credential, ..registration }).await
    }

    /// An id without a password can be taken over, but not from under an agent that is still there.
    async fn wait_for_holder(&self, registration: &Registration) -> Result<(), Refusal> {
        let asked_at = event::now();
        let (holder, is_bound) = {
            let directory = self.directory();
            admit(&directory, registration)?;
            (directory.agent(&registration.id).cloned(), directory.claim(&registration.id).group.is_some())
        };
        let Some(holder) = holder else { return Ok(()) };
        let look = async || holder.presence.signs().and(self.sighting_elsewhere(&holder).await.signs);
        let (signs, lately) = (look().await, asked_at.saturating_sub(limits::HOLDER_GRACE.as_micros() as Micros));
        holder.presence.mark_seen_at(signs.seen);
        if is_bound || !(signs.polled >= lately || signs.holds_stream) {
            return Ok(());
        }
        tokio::time::sleep(limits::HOLDER_GRACE).await;
        let signs = look().await;
        let is_heard = signs.seen >= asked_at || signs.holds_stream;
        if is_heard && self.directory().is_current(&holder) { Err(in_use(&holder.id)) } else { Ok(()) }
    }

    /// Frees an id that is bound to a group, and unregisters its holder. Gives that group.
    pub async fn release_id(&self, id: Name) -> Result<Name, Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Release(id)).await;
        }
        self.transact(move |host| {
            let transaction = &mut host.transaction;
            let group = transaction.directory.claim(&id).group;
            let group = group.ok_or_else(|| Refusal::not_found(format!("the id {id:?} is not bound to a group")))?;
            if transaction.directory.agent(&id).is_some() {
                unregister(transaction, &id);
            }
            transaction.change(Change::Claim(id, None));
            Ok(group)
        })
        .await
    }

    /// For protocols in which the sender names itself.
    pub async fn authenticate(&self, id: &str, secret: Option<&str>) -> Result<Caller, Refusal> {
        let (id, checks_secrets, digest) = (bare_agent_id(id), self.options().checks_secrets, secret.map(Digest::of));
        let found = self.find_caller(|directory| {
            directory.agent(id).filter(|agent| !checks_secrets || digest == Some(agent.secret))
        });
        match found.await? {
            Some(caller) => Ok(caller),
            None if !checks_secrets => check_agent_id(id).map(|()| Caller::visitor(id, &self.directory())),
            None => Err(Refusal::unauthenticated("the agent is not registered, or its secret is missing or wrong")),
        }
    }

    pub async fn authenticate_secret(&self, secret: &str) -> Result<Caller, Refusal> {
        let digest = Digest::of(secret);
        let caller = self.find_caller(|directory| directory.agent_with(&digest)).await?;
        caller.ok_or_else(|| Refusal::unauthenticated("no registered agent has this secret"))
    }

    /// It may have registered on another node a moment ago.
    async fn find_caller(&self, find: impl Fn(&Directory) -> Option<&Arc<Agent>>) -> Result<Option<Caller>, Refusal> {
        let look = || find(&self.directory()).map(Caller::seen);
        match look() {
            None => self.catch_up().await.map(|()| look()),
            found => Ok(found),
        }
    }

    pub async fn unregister(&self, caller: &Caller) -> Result<(), Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Unregister(caller.into())).await;
        }
        self.transact_as(caller, |host, caller| {
            if caller.registered {
                unregister(&mut host.transaction, &caller.id);
            }
            Ok(())
        })
        .await
    }

    /// For a transport that registered the agent itself, and so keeps no secret for it.
    pub async fn evict(&self, id: Name) -> Result<(), Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Evict(id)).await;
        }
        self.transact(move |host| {
            if host.transaction.directory.agent(&id).is_some() {
                unregister(&mut host.transaction, &id);
            }
            Ok(())
        })
        .await
    }

    /// Unregisters an agent and keeps its id out for a while. Gives its group.
    pub async fn kick(&self, caller: &Caller, target: Name) -> Result<Name, Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Kick(caller.into(), target)).await;
        }
        caller.require_admin()?;
        self.transact_as(caller, move |host, caller| {
            let transaction = &mut host.transaction;
            if target == caller.id {
                return Err(Refusal::invalid("an agent cannot kick itself"));
            }
            let group = transaction.directory.agent(&target).map(|agent| agent.group.clone());
            let group = group.ok_or_else(|| Refusal::not_found(format!("the agent {target:?} is not registered")))?;
            unregister(transaction, &target);
            let now = event::now();
            let claim = Claim {
                banned_until: now + limits::KICK_BAN.as_micros() as Micros,
                ..transaction.directory.claim(&target)
            };
            transaction.change(Change::Claim(target.clone(), Some(claim)));
            let notice = json!({
                "target_agent_id": target,
                "kicked_by": caller.id,
                "target_group": group,
                "reason": "kicked by an admin",
                "timestamp": now / 1_000_000,
            });
            let draft = Draft::new("system.agent_kicked", Json::of(&notice));
            transaction.announce("system", Draft { target: Some("agent:broadcast".into()), ..draft });
            Ok(group)
        })
        .await
    }
}

impl Caller {
    pub(in crate::gateway) fn seen(agent: &Arc<Agent>) -> Self {
        agent.presence.mark_seen();
        Self { agent: Arc::clone(agent), registered: true }
    }

    /// A sender with the default group's rights and no inbox.
    pub(in crate::gateway) fn visitor(id: &str, directory: &Directory) -> Self {
        let agent = Agent {
            id: id.into(),
            group: directory.access().default_group.clone(),
            secret: Digest::of(id),
            metadata: Json::default(),
            transport: "http".into(),
            since: u64::MAX,
            registered_at: 0,
            presence: Presence::default(),
        };
        Self { agent: Arc::new(agent), registered: false }
    }
}

/// The group that the registration would join.
fn admit(directory: &Directory, registration: &Registration) -> Result<Name, Refusal> {
    let group = directory.access().admit(registration.group.as_deref(), registration.credential)?;
    let id = &registration.id;
    check_not_banned(directory, id)?;
    if directory.claim(id).group.is_some_and(|bound| bound != group) {
        return Err(Refusal::forbidden(format!("the id {id:?} is bound to another group until an admin releases it")));
    }
    Ok(group)
}

pub(super) fn check_not_banned(directory: &Directory, id: &str) -> Result<(), Refusal> {
    if directory.claim(id).banned_until > event::now() {
        return Err(Refusal::forbidden(format!("{id:?} was kicked, and may return after {:?}", limits::KICK_BAN)));
    }
    Ok(())
}

fn in_use(id: &str) -> Refusal {
    Refusal::conflict(format!("the id {id:?} is in use by a connected agent"))
}

pub(super) fn register(
    host: &mut Host,
    registration: Registration,
    group: Name,
    timeout: Micros,
) -> Result<Registered, Refusal> {
    let transaction = &mut host.transaction;
    let Registration { id, metadata, transport, replace, .. } = registration;
    let now = event::now();
    let holder = transaction.directory.agent(&id).cloned();
    match &holder {
        None if transaction.directory.agent_count() >= limits::AGENTS => {
            return Err(Refusal::too_large(format!("the network has its limit of {} agents", limits::AGENTS)));
        }
        Some(holder) if !replace && holder.last_seen() + timeout > now => {
            let restored = holder.presence.signs().seen == 0;
            if !(restored && holder.group == group) {
                return Err(in_use(&id));
            }
        }
        _ => {}
    }

    // The inbox passes on only within one group.
    let inherited = holder.as_ref().filter(|holder| holder.group == group).map(|holder| holder.since);
    if holder.is_some() && inherited.is_none() {
        unregister(transaction, &id);
    }
    if transaction.directory.access().has_password(&group) {
        transaction.change(Change::Claim(id.clone(), Some(Claim { group: Some(group.clone()), banned_until: 0 })));
    }
    notify_mods(
        transaction,
        "system.notification.register_agent",
        Json::of(&Joined { agent_id: &id, metadata: &metadata }),
    );
    notify_subscribers(transaction, "agent.joined", &id);

    let (secret, digest) = Digest::new_secret();
    let since = inherited.unwrap_or_else(|| transaction.skip_seq());
    let presence = Presence::default();
    let agent = Arc::new(Agent {
        id: id.clone(),
        group,
        secret: digest,
        metadata,
        transport,
        since,
        registered_at: now,
        presence,
    });
    transaction.change(Change::Agent(id, Some(Arc::clone(&agent))));
    Ok(Registered { secret, caller: Caller::seen(&agent) })
}

#[derive(Serialize)]
struct Joined<'a> {
    agent_id: &'a str,
    metadata: &'a Json,
}

pub(super) fn unregister(transaction: &mut Transaction, id: &Name) {
    for change in transaction.directory.forget(id) {
        transaction.change(change);
    }
    transaction.change(Change::Agent(id.clone(), None));
    transaction.write(keys::cursor(id), None);
    notify_mods(transaction, "system.notification.unregister_agent", Json::of(&json!({ "agent_id": id })));
    notify_subscribers(transaction, "agent.left", id);
}

fn notify_mods(transaction: &mut Transaction, name: &str, payload: Json) {
    transaction.announce("system:system", Draft { visibility: Visibility::ModOnly, ..Draft::new(name, payload) });
}

fn notify_subscribers(transaction: &mut Transaction, name: &str, id: &Name) {
    let others = event::Recipients { everyone: true, except: vec![id.clone()], ..Default::default() };
    let draft = Draft::new(name, Json::of(&json!({ "agent_id": id })));
    transaction.announce("system", Draft { recipients: Some(others.into()), polling: Polling::ExactName, ..draft });
}
