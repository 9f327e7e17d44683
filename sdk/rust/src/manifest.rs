use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Serialize;
use serde_json::Value;

use crate::bindings::modhost::gateway::types::{self, EventSchema, Grant, Mode, SchemaRole};
use crate::entry::EntryPoint;
use crate::jobs::Work;
use crate::json::{self, Payload};
use crate::{Error, Event, Mod, Result, Verdict};

pub(crate) type Handler<M> = Box<dyn Fn(&M, &Event) -> Result<Verdict>>;

/// Schemas are made only when the host asks, so that replacing an instance stays quick.
struct LazySchema {
    name: String,
    role: SchemaRole,
    payload: fn() -> String,
    answer: Option<fn() -> String>,
    /// A field that the payload must have besides those of its type, and its one value.
    tag: Option<(&'static str, &'static str)>,
}

impl LazySchema {
    fn payload(&self) -> String {
        let text = (self.payload)();
        let Some((field, value)) = self.tag else { return text };
        let mut schema: Value = serde_json::from_str(&text).unwrap_or_default();
        schema["properties"][field] = serde_json::json!({"type": "string", "const": value});
        let others = schema["required"].as_array().into_iter().flatten().cloned();
        schema["required"] = others.chain([field.into()]).collect();
        schema.to_string()
    }
}

/// What a mod subscribes to, emits and needs. Schemas are derived from the handlers' types.
///
/// A pattern is `*`, a prefix followed by `*`, or an exact name. Handlers whose patterns match an
/// event run in the order in which they are added here.
pub struct Manifest<M> {
    declared: types::Manifest,
    schemas: Vec<LazySchema>,
    pub(crate) handlers: Vec<Handler<M>>,
    /// Those of the [`crate::Listener`]s, by number.
    pub(crate) listeners: Vec<(u32, Handler<M>)>,
    pub(crate) entry_points: Vec<EntryPoint<M>>,
    pub(crate) jobs: Vec<(&'static str, Work)>,
    pub(crate) shape_refusal: fn(&Event, Error) -> Error,
}

impl<M: Mod> Manifest<M> {
    pub(crate) fn new(name: &str, version: &str, description: &str) -> Self {
        let declared = types::Manifest {
            name: name.into(),
            version: version.into(),
            description: description.into(),
            state_version: 1,
            requires_adapter: false,
            subscriptions: Vec::new(),
            events: Vec::new(),
            config_schema: None,
            grants: Vec::new(),
            entry_points: Vec::new(),
        };
        let mut manifest = Self {
            declared,
            schemas: Vec::new(),
            handlers: Vec::new(),
            listeners: Vec::new(),
            entry_points: Vec::new(),
            jobs: Vec::new(),
            shape_refusal: |_, error| error,
        };
        M::describe(&mut manifest);
        manifest
    }

    pub(crate) fn for_host(&self) -> types::Manifest {
        let events = self.schemas.iter().map(|schema| EventSchema {
            name: schema.name.clone(),
            role: schema.role,
            payload: schema.payload(),
            answer: schema.answer.map(|make| make()),
        });
        types::Manifest {
            events: events.collect(),
            entry_points: self.entry_points.iter().map(EntryPoint::for_host).collect(),
            config_schema: Some(M::Config::schema()),
            ..self.declared.clone()
        }
    }

    /// Observes events. If the handler fails, only its own effects are undone and the event goes on.
    pub fn listen<P: Payload>(
        &mut self,
        pattern: &str,
        handler: impl Fn(&M, &Event, P) -> Result + 'static,
    ) -> Subscription<'_> {
        self.subscribe(pattern, Mode::Listen, move |this, event, payload| {
            handler(this, event, payload).map(|()| Verdict::pass())
        })
    }

    /// Answers a request, which then goes no further. The handler's value is the reply's `data`.
    pub fn answer<P: Payload, A: Serialize + JsonSchema>(
        &mut self,
        name: &str,
        handler: impl Fn(&M, &Event, P) -> Result<A> + 'static,
    ) -> Subscription<'_> {
        self.add_schema(name, SchemaRole::Request, P::schema, Some(written_schema::<A>));
        self.intercept(name, move |this, event, payload| Verdict::answer(&handler(this, event, payload)?))
    }

    /// Decides what becomes of events. If the handler fails, the event is refused and undone.
    pub fn intercept<P: Payload>(
        &mut self,
        pattern: &str,
        handler: impl Fn(&M, &Event, P) -> Result<Verdict> + 'static,
    ) -> Subscription<'_> {
        self.subscribe(pattern, Mode::Intercept, handler)
    }

    /// As [`Manifest::intercept`], and also sees events that are addressed to a later mod.
    pub fn guard<P: Payload>(
        &mut self,
        pattern: &str,
        handler: impl Fn(&M, &Event, P) -> Result<Verdict> + 'static,
    ) -> Subscription<'_> {
        self.subscribe(pattern, Mode::Guard, handler)
    }

    /// Handles the mod's own timers that bring this event. The same name from anyone else is passed on.
    pub fn on_timer<P: Payload>(&mut self, name: &str, handler: impl Fn(&M, &Event, P) -> Result + 'static) {
        self.intercept(name, move |this, event, json::Any| {
            if event.is_from_self() {
                handler(this, event, P::parse(event.payload())?)?;
            }
            Ok(Verdict::pass())
        });
    }

    /// Describes a request that an intercept parses and answers by itself.
    pub fn accepts<P: Payload, A: JsonSchema>(&mut self, name: &str) {
        self.add_schema(name, SchemaRole::Request, P::schema, Some(written_schema::<A>));
    }

    /// As [`Manifest::accepts`], for a request that must also have `field` set to `value`.
    pub fn accepts_tagged<P: Payload, A: JsonSchema>(&mut self, name: &str, field: &'static str, value: &'static str) {
        let (role, answer) = (SchemaRole::Request, Some(written_schema::<A> as fn() -> String));
        self.schemas.push(LazySchema {
            name: name.into(),
            role,
            payload: P::schema,
            answer,
            tag: Some((field, value)),
        });
    }

    /// Describes an event that the mod emits.
    pub fn emits<P: JsonSchema>(&mut self, name: &str) {
        self.add_schema(name, SchemaRole::Emitted, json::read_schema::<P>, None);
    }

    /// Declares a typed channel: whoever sends this event, the host refuses a payload that does not fit.
    pub fn declares<P: Payload>(&mut self, name: &str) {
        self.add_schema(name, SchemaRole::Declared, P::schema, None);
    }

    /// Passes every handler's refusal through this function, those of payloads that do not parse included.
    pub fn shape_refusals(&mut self, shape: fn(&Event, Error) -> Error) {
        self.shape_refusal = shape;
    }

    /// Asks for the grant behind [`crate::Emit::as_sender`] and [`crate::Emit::as_network`].
    pub fn shows_source(&mut self) {
        self.needs(Grant::ShowSource);
    }

    /// Keeps the mod from loading without this grant. The error says what to add to `network.yaml`.
    pub fn needs(&mut self, grant: Grant) {
        self.declared.grants.push(grant);
    }

    /// The version of the layout of the mod's state, 1 by default. Raise it with each migration.
    pub fn state_version(&mut self, version: u32) {
        self.declared.state_version = version;
    }

    /// Tells OpenAgents clients to load their Python adapter for this mod.
    pub fn requires_adapter(&mut self) {
        self.declared.requires_adapter = true;
    }

    fn add_schema(&mut self, name: &str, role: SchemaRole, payload: fn() -> String, answer: Option<fn() -> String>) {
        self.schemas.push(LazySchema { name: name.into(), role, payload, answer, tag: None });
    }

    fn subscribe<P: Payload>(
        &mut self,
        pattern: &str,
        mode: Mode,
        handler: impl Fn(&M, &Event, P) -> Result<Verdict> + 'static,
    ) -> Subscription<'_> {
        let subscription = types::Subscription {
            pattern: pattern.into(),
            source_filter: None,
            mode,
            handler: self.handlers.len() as u32,
        };
        self.handlers.push(Box::new(move |this, event| handler(this, event, P::parse(event.payload())?)));
        Subscription(self.declared.subscriptions.push_mut(subscription))
    }
}

fn written_schema<T: JsonSchema>() -> String {
    SchemaSettings::default().for_serialize().into_generator().into_root_schema_for::<T>().to_value().to_string()
}

/// A subscription that was just added.
pub struct Subscription<'a>(&'a mut types::Subscription);

impl Subscription<'_> {
    /// Matches only events from this source: an agent's id or `mod:NAME`.
    pub fn from_source(self, source: &str) {
        self.0.source_filter = Some(source.into());
    }
}
