//! Between the types of `wit/types.wit` and the gateway's. What comes from a mod is checked here.

use anyhow::{Context, Result, ensure};

use super::bindings::modhost::gateway::types as wit;
use crate::event::{
    Answer, Code, Draft, Event, Json, Name, Pattern, Polling, Principal, Recipients, Refusal, Visibility,
};
use crate::event::{bare_agent_id, check_event_name};
use crate::gateway::ports::{EventSchema, Fault, Grant, Load, LoadReason, Manifest, ModSubscription, Mode, SchemaRole};
use crate::gateway::ports::{ShownSource, Tool, Verdict};
use crate::limits;

/// Maps each variant of one enum to its namesake in another.
macro_rules! same_variant {
    ($value:expr, $from:ty => $to:ty: $($variant:ident),+) => {
        match $value { $(<$from>::$variant => <$to>::$variant),+ }
    };
}

pub fn event(event: &Event) -> wit::Event<'_> {
    wit::Event {
        seq: event.seq,
        id: &event.id,
        name: &event.name,
        source: &event.source,
        target: event.target.as_deref(),
        payload: event.payload.as_string(),
        metadata: event.metadata.as_ref().map(Json::as_string),
        visibility: same_variant!(event.visibility, Visibility => wit::Visibility: Public, Network, Channel, Direct, Restricted, ModOnly),
        timestamp: event.time,
        cause: event.cause,
        principal: match &event.principal {
            Principal::Agent(id) => wit::Principal::Agent(id),
            Principal::Mod(name) => wit::Principal::Mod(name),
            Principal::Host => wit::Principal::Host,
        },
        saved: event.saved,
    }
}

pub fn load<'a>(load: &Load<'a>) -> wit::Load<'a> {
    let reason = same_variant!(load.reason, LoadReason => wit::LoadReason: Start, HotLoad, Recover);
    wit::Load { reason, state_version: load.state_version, config: load.config.as_string() }
}

pub fn refusal_for_mod(refusal: Refusal) -> wit::Refusal {
    let kind = match refusal.code {
        Code::Invalid | Code::SchemaMismatch => wit::RefusalKind::Invalid,
        Code::Forbidden | Code::Unauthenticated => wit::RefusalKind::Forbidden,
        Code::NotFound | Code::Unanswered => wit::RefusalKind::NotFound,
        Code::Conflict => wit::RefusalKind::Conflict,
        Code::TooLarge => wit::RefusalKind::TooLarge,
        _ => wit::RefusalKind::Internal,
    };
    wit::Refusal { kind, message: refusal.message, data: refusal.data.map(|data| data.as_str().into()) }
}

pub fn refusal_from_mod(refusal: wit::Refusal) -> Result<Refusal, Fault> {
    let code = match refusal.kind {
        wit::RefusalKind::Invalid => Code::Invalid,
        wit::RefusalKind::Forbidden => Code::Forbidden,
        wit::RefusalKind::NotFound => Code::NotFound,
        wit::RefusalKind::Conflict => Code::Conflict,
        wit::RefusalKind::TooLarge => Code::TooLarge,
        wit::RefusalKind::Internal => Code::ModFailed,
    };
    Ok(Refusal { code, message: shortened(refusal.message), data: returned("data", refusal.data)? })
}

pub fn verdict(verdict: wit::Verdict) -> Result<Verdict, Fault> {
    Ok(match verdict {
        wit::Verdict::Pass => Verdict::Pass,
        wit::Verdict::Rewrite(wit::Rewrite { payload, metadata, quiet }) => Verdict::Rewrite {
            payload: returned("a payload", payload)?,
            metadata: returned("metadata", metadata)?,
            quiet,
        },
        wit::Verdict::Answer(answer) => Verdict::Answer(Answer {
            message: answer.message.map(shortened),
            data: returned("data", answer.data)?.and_then(Json::non_empty),
            attachment: answer.attachment.map(Name::from),
        }),
        wit::Verdict::Reject(refusal) => Verdict::Reject(refusal_from_mod(refusal)?),
    })
}

fn returned(what: &str, json: Option<String>) -> Result<Option<Json>, Fault> {
    json.map(Json::from_mod).transpose().map_err(|problem| Fault::Breach(format!("returned {what} that {problem}")))
}

fn shortened(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(limits::LOG_LINE_BYTES));
    message
}

pub fn object(what: &str, json: String) -> Result<Json, Refusal> {
    Json::from_mod(json).map_err(|problem| Refusal::invalid(format!("the {what} of an event {problem}")))
}

pub fn draft(draft: wit::Draft) -> Result<(Draft, ShownSource), Refusal> {
    let names = |names: Vec<String>| names.into_iter().map(Name::from).collect();
    let recipients = draft.audience.map(|audience| Recipients {
        everyone: audience.everyone,
        agents: names(audience.agents),
        groups: names(audience.groups),
        channel: audience.channel.map(Name::from),
        except: names(audience.except),
        each_as_target: audience.each_as_target,
    });
    let converted = Draft {
        id: draft.id.map(Name::from),
        name: draft.name.into(),
        target: draft.target.filter(|target| !target.is_empty()).map(Name::from),
        payload: object("payload", draft.payload)?,
        metadata: draft.metadata.map(|json| object("metadata", json)).transpose()?.and_then(Json::non_empty),
        visibility: same_variant!(draft.visibility, wit::Visibility => Visibility: Public, Network, Channel, Direct, Restricted, ModOnly),
        unsaved: !draft.save,
        recipients: recipients.map(Box::new),
        for_subscribers: true,
        polling: if draft.quiet { Polling::NarrowPattern } else { Polling::Unfiltered },
        allowed_agents: None,
        required_permission: None,
        attachment: None,
    };
    Ok((converted, same_variant!(draft.source, wit::Source => ShownSource: Mod, Sender, Network)))
}

pub fn manifest(manifest: wit::Manifest, mut unmet: Vec<String>) -> Result<Manifest> {
    let limit = limits::SUBSCRIPTIONS_PER_MOD;
    ensure!(
        manifest.subscriptions.len().max(manifest.events.len()) <= limit,
        "its manifest has over {limit} subscriptions or schemas"
    );
    let grants = manifest.grants.into_iter().map(|grant| match grant {
        wit::Grant::ShowSource => Grant::ShowSource,
        wit::Grant::Host(host) => Grant::Host(host),
        wit::Grant::Folder(name) => Grant::Folder(name),
        wit::Grant::Command(name) => Grant::Command(name),
    });
    let mut tools = Vec::new();
    for wit::EntryPoint { name, description, kind, input } in manifest.entry_points.into_iter().take(limit) {
        match kind {
            wit::EntryKind::Tool => {
                tools.push(Tool { input: schema(&name, &input)?, name, description: shortened(description) })
            }
            wit::EntryKind::Route(_) => {
                unmet.push(format!("its entry point {name} is a route, and this modhost serves only tools"))
            }
        }
    }
    Ok(Manifest {
        name: shortened(manifest.name),
        version: shortened(manifest.version),
        description: shortened(manifest.description),
        state_version: manifest.state_version,
        requires_adapter: manifest.requires_adapter,
        subscriptions: manifest
            .subscriptions
            .into_iter()
            .map(subscription)
            .collect::<Result<_, _>>()
            .context("in its manifest")?,
        events: manifest.events.into_iter().map(event_schema).collect::<Result<_>>().context("in its manifest")?,
        config_schema: manifest.config_schema.map(|json| schema("its config", &json)).transpose()?,
        grants: grants.collect(),
        tools,
        unmet,
    })
}

fn subscription(subscription: wit::Subscription) -> Result<ModSubscription, Refusal> {
    Ok(ModSubscription {
        pattern: Pattern::new(&subscription.pattern)?,
        source_filter: subscription.source_filter.as_deref().map(bare_agent_id).map(Name::from),
        mode: same_variant!(subscription.mode, wit::Mode => Mode: Listen, Intercept, Guard),
        handler: subscription.handler,
    })
}

fn event_schema(event: wit::EventSchema) -> Result<EventSchema> {
    check_event_name(&event.name)?;
    Ok(EventSchema {
        role: same_variant!(event.role, wit::SchemaRole => SchemaRole: Request, Emitted, Declared),
        payload: schema(&event.name, &event.payload)?,
        answer: event.answer.map(|json| schema(&event.name, &json)).transpose()?,
        name: event.name.into(),
    })
}

fn schema(of: &str, json: &str) -> Result<serde_json::Value> {
    serde_json::from_str(json).with_context(|| format!("the schema for {of} is not JSON"))
}
