//! The `system.*` commands, which every transport takes as events. They are never logged and never
//! answered from a cache: only their effects are stored.

mod agents;
mod channels;
mod groups;
mod mods;
mod profile;
pub mod tree;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Service;
use super::openagents::health;
use crate::event::{self, Answer, Draft, Json, Refusal};
use crate::gateway::identity::Caller;
use crate::gateway::{Accepted, Outcome};

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Command {
    HealthCheck,
    RegisterAgent,
    VerifyPassword,
    UnregisterAgent,
    PollMessages,
    #[serde(alias = "heartbeat")]
    PingAgent,
    ListAgents,
    ClaimAgentId,
    ValidateCertificate,
    SubscribeEvents,
    UnsubscribeEvents,
    KickAgent,
    GetNetworkInfo,
    AddChannelMember,
    RemoveChannelMember,
    GetChannelMembers,
    RemoveChannel,
    ListChannels,
    ListMods,
    GetModManifest,
    #[serde(rename = "mod.load")]
    LoadMod,
    #[serde(rename = "mod.unload")]
    UnloadMod,
    #[serde(rename(deserialize = "mod.enable"))]
    EnableMod,
    #[serde(rename(deserialize = "mod.disable"))]
    DisableMod,
    UpdateNetworkProfile,
    UpdateExternalAccess,
    UpdateAgentGroups,
}

impl Command {
    fn named(event_name: &str) -> Option<Self> {
        let name =
            serde::de::value::StrDeserializer::<serde::de::value::Error>::new(event_name.strip_prefix("system.")?);
        Self::deserialize(name).ok()
    }
}

/// Any other `system.*` name is an ordinary event.
pub fn is_command(event_name: &str) -> bool {
    Command::named(event_name).is_some()
}

/// Whether it reads the caller's inbox, or changes what arrives there.
pub fn uses_inbox(event_name: &str) -> bool {
    matches!(
        Command::named(event_name),
        Some(Command::PollMessages | Command::SubscribeEvents | Command::UnsubscribeEvents | Command::UnregisterAgent)
    )
}

pub async fn run_or_send(service: &Service, caller: Result<Caller, Refusal>, draft: Draft) -> Outcome {
    if is_command(&draft.name) {
        // Boxed, so that ordinary events do not carry the state of every command.
        Box::pin(run(service, caller, draft)).await
    } else {
        service.gateway.send(&caller?, draft).await
    }
}

/// Three commands need no caller, so a failure to authenticate is passed in.
async fn run(service: &Service, caller: Result<Caller, Refusal>, draft: Draft) -> Outcome {
    let command = Command::named(&draft.name).ok_or_else(|| Refusal::not_found("there is no such command"))?;
    let payload = &draft.payload;
    tree::check("a command's payload", payload.as_str().as_bytes())?;
    let header = Header::new(command, payload);
    let data = match command {
        Command::HealthCheck => Json::of(&health::describe(service)),
        Command::RegisterAgent => Json::of(&agents::register(service, payload).await?),
        Command::VerifyPassword => header.with(groups::verify_password(service, payload)?),
        Command::PollMessages => agents::poll(service, &caller?, &header).await?,
        Command::ListAgents => agents::list(service, &caller?, &header),
        Command::UnregisterAgent => service.gateway.unregister(&caller?).await.map(|()| Json::default())?,
        Command::LoadMod => Json::of(&mods::load(service, &caller?, payload).await?),
        Command::UnloadMod => Json::of(&mods::unload(service, &caller?, payload).await?),
        _ => header.with(respond(service, command, &caller?, &draft).await?),
    };
    let answer = Answer { data: data.non_empty(), ..Answer::default() };
    Ok(Accepted { id: draft.id.unwrap_or_else(event::new_uuid), seq: None, answer: Some(answer), download: None })
}

/// The commands whose data is an ordinary value under the [`Header`].
async fn respond(service: &Service, command: Command, caller: &Caller, draft: &Draft) -> Result<Value, Refusal> {
    let payload = &draft.payload;
    match command {
        Command::PingAgent => agents::ping(service, caller, draft),
        Command::ClaimAgentId => agents::claim(payload),
        Command::SubscribeEvents => agents::subscribe(service, caller, payload).await,
        Command::UnsubscribeEvents => agents::unsubscribe(service, caller, payload).await,
        Command::KickAgent => agents::kick(service, caller, payload).await,
        Command::GetNetworkInfo => Ok(network_info(service)),
        Command::AddChannelMember => channels::add_member(service, caller, payload).await,
        Command::RemoveChannelMember => channels::remove_member(service, caller, payload).await,
        Command::GetChannelMembers => channels::members(service, payload),
        Command::RemoveChannel => channels::remove(service, caller, payload).await,
        Command::ListChannels => Ok(channels::list(service)),
        Command::ListMods => Ok(mods::list(service)),
        Command::GetModManifest => mods::manifest(service, payload),
        Command::EnableMod => mods::switch_at_start(service, caller, payload, true).await,
        Command::DisableMod => mods::switch_at_start(service, caller, payload, false).await,
        Command::UpdateNetworkProfile => profile::update(service, caller, payload).await,
        Command::UpdateExternalAccess => profile::update_external_access(service, caller, payload).await,
        Command::UpdateAgentGroups => groups::update(service, caller, payload).await,
        _ => Err(Refusal::forbidden("this network issues no certificate that it would accept")),
    }
}

fn network_info(service: &Service) -> Value {
    let (network, lineup) = (service.config.network(), service.gateway.lineup());
    json!({ "network_info": {
        "name": network.name,
        "node_id": service.gateway.options().network_id,
        "mode": network.mode.unwrap_or_default(),
        "mods": lineup.mods.iter().map(|running| &running.spec.name).collect::<Vec<_>>(),
        "agent_count": service.gateway.directory().agent_count(),
    }})
}

/// What most commands' data starts with.
#[derive(Serialize)]
struct Header {
    r#type: &'static str,
    command: Command,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<Value>,
}

impl Header {
    fn new(command: Command, payload: &Json) -> Self {
        #[derive(Deserialize)]
        struct Payload {
            request_id: Option<Value>,
        }
        Self {
            r#type: "system_response",
            command,
            request_id: payload.parse().ok().and_then(|payload: Payload| payload.request_id),
        }
    }

    fn with(&self, data: impl Serialize) -> Json {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            header: &'a Header,
            #[serde(flatten)]
            data: T,
        }
        Json::of(&Both { header: self, data })
    }
}
