//! Describes the running network: the routes, and the events that it has schemas for.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::agents::{NewAgent, RegisteredAgent};
use super::routes;
use super::wire::{Event, NewEvent, SendResult};
use crate::event::Name;
use crate::gateway::mods::{Described, Lineup};
use crate::gateway::ports::{Route, SchemaRole};
use crate::limits;
use crate::transport::Service;
use crate::transport::http::Problem;

const COMPONENTS: &str = "#/components/schemas";

#[derive(Serialize, JsonSchema)]
pub struct Schemas<'a> {
    /// By event name. A name that is not here carries any object.
    #[schemars(with = "BTreeMap<String, Described>")]
    schemas: &'a BTreeMap<Name, Described>,
}

pub fn schemas(lineup: &Lineup) -> Schemas<'_> {
    Schemas { schemas: &lineup.schemas.described }
}

pub fn document(service: &Service) -> Value {
    let settings =
        || SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut read, mut written) = (settings().into_generator(), settings().for_serialize().into_generator());
    let mut components = Map::new();
    let sendable =
        sendable_events(&service.gateway.lineup(), read.subschema_for::<NewEvent>().to_value(), &mut components);
    components.insert("SendableEvent".into(), sendable);
    let mut paths = paths(&mut read, &mut written);
    add_routes(&service.gateway.lineup(), &mut paths, &mut components);
    components.extend(read.take_definitions(true).into_iter().chain(written.take_definitions(true)));
    json!({
        "openapi": "3.1.0",
        "info": { "title": service.config.network().name, "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "secret": [] }],
        "paths": paths,
        "components": { "schemas": components, "securitySchemes": { "secret": { "type": "http", "scheme": "bearer" } } },
    })
}

/// Any event, with the payload of each name that binds its sender spelled out.
fn sendable_events(lineup: &Lineup, any_event: Value, components: &mut Map<String, Value>) -> Value {
    let (mut names, mut choices) = (Vec::new(), Vec::new());
    for (name, described) in &lineup.schemas.described {
        let payload = add_component(components, format!("{name}.payload"), &described.payload);
        described.answer.iter().for_each(|answer| _ = add_component(components, format!("{name}.answer"), answer));
        if described.role != SchemaRole::Emitted {
            names.push(name);
            choices
                .push(json!({ "title": name, "properties": { "event_name": { "const": name }, "payload": payload } }));
        }
    }
    if choices.is_empty() {
        return any_event;
    }
    choices.push(json!({ "title": "any other", "properties": { "event_name": { "not": { "enum": names } } } }));
    json!({ "allOf": [any_event, { "anyOf": choices }] })
}

fn add_routes(lineup: &Lineup, paths: &mut Value, components: &mut Map<String, Value>) {
    let refused = paths["/v1/agents"]["post"]["responses"]["default"].clone();
    for running in &lineup.mods {
        for (number, Route { method, path, follow, entry }) in running.manifest().routes.iter().enumerate() {
            let (name, in_path) =
                (&running.spec.name, path.split('/').filter_map(routes::parameter).collect::<Vec<_>>());
            let mut input = entry.input.clone();
            if let Some(required) = input.get_mut("required").and_then(Value::as_array_mut) {
                required.retain(|field| !in_path.iter().any(|each| field == each));
            }
            let has_body = !matches!(method.as_str(), "GET" | "DELETE");
            let in_query = input["properties"]
                .as_object()
                .into_iter()
                .flat_map(Map::keys)
                .filter(|field| !has_body && !in_path.contains(&field.as_str()));
            let parameter = |name: &str, place: &str| json!({ "name": name, "in": place, "required": place == "path", "schema": { "type": "string" }, "description": input["properties"][name]["description"].as_str().unwrap_or_default() });
            let parameters =
                in_path.iter().map(|name| parameter(name, "path")).chain(in_query.map(|name| parameter(name, "query")));
            let answer = if follow.is_some() {
                "The payload of the work's last event, or with `Accept: text/event-stream` all of its events"
            } else {
                "The mod's answer"
            };
            let mut operation = json!({
                "summary": entry.description, "tags": [name], "parameters": parameters.collect::<Value>(),
                "responses": { "200": { "description": answer, "content": { "application/json": { "schema": { "type": "object" } } } }, "default": refused },
            });
            if has_body {
                let schema = add_component(components, format!("{name}.route{number}"), &input);
                operation["requestBody"] = json!({ "content": { "application/json": { "schema": schema } } });
            }
            paths[format!("{}{name}/{path}", routes::PREFIX)][method.to_lowercase()] = operation;
        }
    }
}

/// Gives a reference to it. Its own references were to its root, which now lies deeper.
fn add_component(components: &mut Map<String, Value>, name: String, schema: &Value) -> Value {
    fn rebase(schema: &mut Value, root: &str) {
        match schema {
            Value::Array(items) => items.iter_mut().for_each(|item| rebase(item, root)),
            Value::Object(entries) => {
                for (key, entry) in entries {
                    match entry.as_str().and_then(|text| text.strip_prefix('#')).filter(|_| key == "$ref") {
                        Some(pointer) => *entry = format!("{root}{pointer}").into(),
                        None => rebase(entry, root),
                    }
                }
            }
            _ => {}
        }
    }
    let (root, mut schema) = (format!("{COMPONENTS}/{name}"), schema.clone());
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| keyword != "$schema" && keyword != "$id");
    }
    rebase(&mut schema, &root);
    components.insert(name, schema);
    json!({ "$ref": root })
}

fn paths(read: &mut SchemaGenerator, written: &mut SchemaGenerator) -> Value {
    let body = |description: &str, schema: Value| json!({ "description": description, "content": { "application/json": { "schema": schema } } });
    let request = |schema: Value| json!({ "required": true, "content": { "application/json": { "schema": schema } } });
    let refused = json!({ "description": "Refused", "content": { "application/problem+json": { "schema": written.subschema_for::<Problem>() } } });
    let query = |name: &str, schema: Value, description: &str| json!({ "name": name, "in": "query", "schema": schema, "description": description });
    let (text, bytes) =
        (json!({ "type": "string" }), json!({ "*/*": { "schema": { "type": "string", "format": "binary" } } }));
    let (sendable, result) =
        (json!({ "$ref": format!("{COMPONENTS}/SendableEvent") }), written.subschema_for::<SendResult>());
    let seq = json!({ "type": "integer", "minimum": 0 });
    let secret_is_optional = json!([{}, { "secret": [] }]);

    let mut page = body(
        "A page, or with `Accept: text/event-stream` a stream in which each `data:` is an Event and `id:` its seq",
        json!({ "type": "object", "required": ["events", "next", "has_more"], "properties": {
            "events": { "type": "array", "items": written.subschema_for::<Event>() },
            "next": { "type": "integer", "description": "The `after` of the following page" },
            "has_more": { "type": "boolean" },
        }}),
    );
    page["content"]["text/event-stream"] = json!({ "schema": text });

    json!({
        "/v1/agents": { "post": {
            "operationId": "register", "summary": "Register an agent and get its secret", "security": [],
            "requestBody": request(read.subschema_for::<NewAgent>().to_value()),
            "responses": { "201": body("Registered", written.subschema_for::<RegisteredAgent>().to_value()), "default": refused },
        }},
        "/v1/agents/me": { "delete": {
            "operationId": "unregister", "summary": "Unregister, discarding the secret, inbox and memberships",
            "responses": { "204": { "description": "Unregistered" }, "default": refused },
        }},
        "/v1/events": {
            "post": {
                "operationId": "send", "summary": "Send one event, or a batch in which each succeeds or fails by itself",
                "requestBody": request(json!({ "anyOf": [sendable, { "type": "array", "items": sendable, "maxItems": limits::BATCH_EVENTS }] })),
                "responses": {
                    "200": body("On disk. A batch has a result for each event, in order", json!({ "anyOf": [result, { "type": "array", "items": result }] })),
                    "default": refused,
                },
            },
            "get": {
                "operationId": "read", "summary": "Read events: without a secret, only public ones", "security": secret_is_optional,
                "parameters": [
                    query("pattern", text.clone(), "`*`, a prefix followed by `*`, or an exact name. Join several with commas"),
                    query("source", text.clone(), "Only events from this source"),
                    query("after", seq, "Only events after this seq. If absent, a page starts at the beginning and a stream now"),
                    query("limit", json!({ "type": "integer", "minimum": 1, "maximum": limits::PAGE_EVENTS }), "Events in a page: 100 if absent"),
                    query("wait", json!({ "type": "number", "minimum": 0, "maximum": limits::LONG_POLL.as_secs() }), "Seconds to wait if the page is empty"),
                    { "name": "Last-Event-ID", "in": "header", "schema": text, "description": "For a stream, in place of `after`" },
                ],
                "responses": { "200": page, "default": refused },
            },
        },
        "/v1/ws": { "get": {
            "operationId": "socket", "summary": "Open a WebSocket for sends and subscriptions", "security": secret_is_optional,
            "responses": { "101": { "description": "Switched" }, "default": refused },
        }},
        "/v1/files": { "post": {
            "operationId": "upload", "summary": "Upload the body as a file",
            "parameters": [
                { "name": "filename", "in": "query", "required": true, "schema": text },
                query("target_id", text.clone(), "Who hears of the file. If absent, whoever subscribes"),
            ],
            "requestBody": { "content": { "application/octet-stream": bytes["*/*"] } },
            "responses": { "201": body("The file's description, with its `file_id`", json!({ "type": "object" })), "default": refused },
        }},
        "/v1/files/{file_id}": { "get": {
            "operationId": "download", "summary": "Download a file",
            "parameters": [{ "name": "file_id", "in": "path", "required": true, "schema": text }],
            "responses": { "200": { "description": "The file", "content": bytes }, "default": refused },
        }},
        "/v1/schemas": { "get": {
            "operationId": "schemas", "summary": "The schemas of this network's events", "security": [],
            "responses": { "200": body("The schemas", written.subschema_for::<Schemas>().to_value()) },
        }},
        "/v1/openapi.json": { "get": {
            "operationId": "describe", "summary": "This document", "security": [],
            "responses": { "200": body("This document", json!({ "type": "object" })) },
        }},
    })
}
