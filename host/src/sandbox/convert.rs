//! Between the types of `wit/types.wit` and the gateway's. What comes from a mod is checked here.

use anyhow::{Context, Result, ensure};

use super::bindings::modhost::gateway::types as wit;
use crate::event::{
    Answer, Code, Draft, Event, Json, Name, Pattern, Polling, Principal, Recipients, Refusal, Visibility,
};
use crate::event::{bare_agent_id, check_event_name, check_label};
use crate::gateway::ports::{EventSchema, Fault, Grant, Load, LoadReason, Manifest, ModSubscription, Mode, SchemaRole};
use crate::gateway::ports::{Follow, Route, ShownSource, Tool, Verdict};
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

pub fn returned(what: &str, json: Option<String>) -> Result<Option<Json>, Fault> {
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

pub fn manifest(manifest: wit::Manifest, unmet: Vec<String>) -> Result<Manifest> {
    let limit = limits::SUBSCRIPTIONS_PER_MOD;
    ensure!(
        manifest.subscriptions.len().max(manifest.events.len()) <= limit,
        "its manifest has over {limit} subscriptions or schemas"
    );
    let (mut tools, mut routes) = (Vec::new(), Vec::new());
    for wit::EntryPoint { name, description, kind, input } in manifest.entry_points.into_iter().take(limit) {
        let entry = Tool { input: schema(&name, &input)?, name, description: shortened(description) };
        match kind {
            wit::EntryKind::Tool => tools.push(entry),
            wit::EntryKind::Route(served) => routes.push(route(served, entry).context("in its manifest")?),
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
        grants: manifest.grants.into_iter().take(limit).map(grant).collect(),
        tools,
        routes,
        unmet,
    })
}

pub fn grant(grant: wit::Grant) -> Grant {
    match grant {
        wit::Grant::ShowSource => Grant::ShowSource,
        wit::Grant::ActAsSender => Grant::ActAsSender,
        wit::Grant::Group(name) => Grant::Group(shortened(name)),
        wit::Grant::Host(host) => Grant::Host(shortened(host)),
        wit::Grant::Folder(name) => Grant::Folder(shortened(name)),
        wit::Grant::Command(name) => Grant::Command(shortened(name)),
    }
}

pub fn answer_for_mod(answer: Answer) -> wit::Answer {
    wit::Answer { message: answer.message, data: answer.data.map(|data| data.as_str().into()), attachment: None }
}

fn route(wit::Route { method, path, follow }: wit::Route, entry: Tool) -> Result<Route> {
    const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
    ensure!(METHODS.contains(&method.as_str()), "the method of a route is one of {}", METHODS.join(", "));
    check_label("the path of a route", &path)?;
    let follow = follow.map(|wit::Follow { pattern, field, until }| {
        Pattern::new(&pattern).map(|pattern| Follow { pattern, field, until })
    });
    Ok(Route { method, path: path.trim_matches('/').into(), follow: follow.transpose()?, entry })
}

pub fn subscription(subscription: wit::Subscription) -> Result<ModSubscription, Refusal> {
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
