//! Projects started from templates, with messages, state and artifacts.

mod bounds;
mod lifecycle;
mod members;
mod messages;
mod projects;
mod reading;
mod spaces;
mod templates;
mod tools;
mod values;

use std::collections::BTreeMap;

use modhost_sdk::json::{Any, Whole};
use modhost_sdk::{Error, Event, Load, Manifest, Mod, Principal, Result, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

modhost_sdk::export!(Projects);

#[derive(Deserialize, JsonSchema)]
struct Projects {
    /// The most projects that may be running in the whole network: 10 if absent.
    max_concurrent_projects: Option<Whole>,
    /// What projects can be started from, by template id.
    project_templates: Option<BTreeMap<String, Option<templates::Configured>>>,
}

impl Mod for Projects {
    type Config = Self;

    fn describe(manifest: &mut Manifest<Self>) {
        templates::describe(manifest);
        lifecycle::describe(manifest);
        reading::describe(manifest);
        messages::describe(manifest);
        values::describe(manifest);
        tools::describe(manifest);
        manifest.intercept("project.notification.*", refuse_imitation);
    }

    fn load(config: Self, _: Load) -> Result<Self> {
        Ok(config)
    }
}

fn refuse_imitation(_: &Projects, event: &Event, _: Any) -> Result<Verdict> {
    match event.principal() {
        Principal::Agent(_) => Err(Error::forbidden("an agent cannot send project.notification.* events")),
        _ => Ok(Verdict::pass()),
    }
}
