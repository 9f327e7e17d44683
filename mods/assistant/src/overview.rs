//! The requests that show what the assistant has: personas, skills and channels.

use modhost_sdk::{Manifest, Result, ask};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Assistant;
use crate::library::Library;
use crate::requests::{Nothing, serve};
use crate::roles::User;

const BRIDGES: [&str; 2] = ["telegram", "discord"];

pub fn describe(manifest: &mut Manifest<Assistant>) {
    serve(manifest, ("assistant.persona.list", "GET personas"), "List the personas.", personas);
    serve(manifest, ("assistant.skill.list", "GET skills"), "List the skills.", skills);
    serve(manifest, ("assistant.channel.list", "GET channels"), "Show the bridges that are loaded.", channels);
}

#[derive(Serialize, JsonSchema)]
struct Personas {
    /// Each with its `id`, `name` and `emoji`.
    personas: Vec<Value>,
}

#[derive(Serialize, JsonSchema)]
struct Skills {
    /// Each with its `name`, `description`, `emoji`, `user_invocable`, `eligible` and what it `lacks`.
    skills: Vec<Value>,
}

#[derive(Serialize, JsonSchema)]
struct Channels {
    /// Each bridge's status, by its name.
    channels: Map<String, Value>,
}

fn personas(this: &Assistant, _: &User, _: Nothing) -> Result<Personas> {
    let personas = Library::current(this)?.personas.into_iter();
    Ok(Personas {
        personas: personas
            .map(|each| json!({ "id": each.id, "name": each.name, "emoji": each.identity.emoji }))
            .collect(),
    })
}

fn skills(this: &Assistant, _: &User, _: Nothing) -> Result<Skills> {
    let skills = Library::current(this)?.skills.into_iter().map(|each| {
        json!({ "name": each.name, "description": each.description, "emoji": each.emoji, "user_invocable": each.user_invocable, "eligible": each.lacks.is_empty(), "lacks": each.lacks })
    });
    Ok(Skills { skills: skills.collect() })
}

fn channels(_: &Assistant, _: &User, _: Nothing) -> Result<Channels> {
    let status = |name: &str| Some((name.into(), ask(name, &format!("{name}.status"), &json!({})).ok()?));
    Ok(Channels { channels: BRIDGES.into_iter().filter_map(status).collect() })
}
