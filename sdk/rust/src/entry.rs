//! Tools and routes: the ways into a mod besides sending it events.

use std::marker::PhantomData;

use crate::bindings::modhost::gateway::types::{self, EntryKind, Follow};
use crate::json::Payload;
use crate::{Emit, Manifest, Mod, Result, Visibility};

type ToEvent<M> = Box<dyn Fn(&M, &str) -> Result<Emit>>;

pub(crate) struct EntryPoint<M> {
    pub name: String,
    description: String,
    kind: EntryKind,
    input: fn() -> String,
    pub to_event: ToEvent<M>,
}

impl<M> EntryPoint<M> {
    pub fn for_host(&self) -> types::EntryPoint {
        let (name, description, kind) = (self.name.clone(), self.description.clone(), self.kind.clone());
        types::EntryPoint { name, description, kind, input: (self.input)() }
    }
}

/// Described as a `P` and left as text, since the request's handler parses it.
struct Unparsed<P>(String, PhantomData<P>);

impl<P: Payload> Payload for Unparsed<P> {
    fn parse(json: &str) -> Result<Self> {
        Ok(Self(json.into(), PhantomData))
    }

    fn schema() -> String {
        P::schema()
    }
}

impl Emit {
    /// The event that carries out a call of a tool or a route. Only mods see it.
    pub fn request(event_name: &str, payload: String) -> Self {
        Self::from_json(event_name, payload).visibility(Visibility::ModOnly)
    }
}

impl<M: Mod> Manifest<M> {
    /// Offers a tool to MCP clients and assistants. The function turns a call's arguments into an event,
    /// without sending it. The host sends it as the caller, so it meets the same checks as any other.
    pub fn tool<P: Payload>(
        &mut self,
        name: &str,
        description: &str,
        to_event: impl Fn(&M, P) -> Result<Emit> + 'static,
    ) {
        self.add_entry_point(name, description, EntryKind::Tool, to_event);
    }

    /// Offers the request `event_name`, whose payload is a `P`, as a tool.
    pub fn request_tool<P: Payload>(&mut self, name: &str, event_name: &str, description: &str) {
        let event_name = event_name.to_owned();
        self.tool(name, description, move |_, input: Unparsed<P>| Ok(Emit::request(&event_name, input.0)));
    }

    /// Serves the request `event_name`, whose payload is a `P`, at `/v1/mods/NAME/PATH`. The payload is the
    /// body, with the parameters of the query and of the path, as in `notes/{id}`, added.
    pub fn route<P: Payload>(
        &mut self,
        method: &str,
        path: &str,
        event_name: &'static str,
        description: &str,
    ) -> Route<'_> {
        let kind = EntryKind::Route(types::Route { method: method.into(), path: path.into(), follow: None });
        let to_event = move |_: &M, input: Unparsed<P>| Ok(Emit::request(event_name, input.0));
        Route(self.add_entry_point(&format!("{method} {path}"), description, kind, to_event))
    }

    fn add_entry_point<P: Payload>(
        &mut self,
        name: &str,
        description: &str,
        kind: EntryKind,
        to_event: impl Fn(&M, P) -> Result<Emit> + 'static,
    ) -> &mut EntryKind {
        let to_event = Box::new(move |this: &M, input: &str| to_event(this, P::parse(input)?));
        let entry = EntryPoint { name: name.into(), description: description.into(), kind, input: P::schema, to_event };
        &mut self.entry_points.push_mut(entry).kind
    }
}

/// A route that was just added.
pub struct Route<'a>(&'a mut EntryKind);

impl Route<'_> {
    /// Keeps the request open while work goes on. The work's events are the mod's own that match `pattern`
    /// and have the same `field` as the answer, up to one named in `until`. A client that accepts
    /// `text/event-stream` gets them all, and any other the payload of the last.
    pub fn follows(self, pattern: &str, field: &str, until: &[&str]) {
        if let EntryKind::Route(route) = self.0 {
            let until = until.iter().map(|name| (*name).into()).collect();
            route.follow = Some(Follow { pattern: pattern.into(), field: field.into(), until });
        }
    }
}
