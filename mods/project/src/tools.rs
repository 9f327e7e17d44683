//! Tools, under the names and with the arguments that OpenAgents agents know.

use modhost_sdk::json::Payload;
use modhost_sdk::{Emit, Manifest, Result, emit};
use serde::Serialize;

use crate::Projects;
use crate::lifecycle::{COMPLETE, Complete, START, STOP, Start, Stop};
use crate::messages::{SEND, SendMessage};
use crate::reading::{GET, Get};
use crate::templates::{self, ListTemplates};
use crate::values::{Kind, ListValues, Lookup, Set};

pub fn describe(manifest: &mut Manifest<Projects>) {
    manifest.tool(
        "list_project_templates",
        "List what a project can be started from.",
        sends::<ListTemplates>(templates::LIST),
    );
    manifest.tool("start_project", "Start a project from a template.", sends::<Start>(START));
    manifest.tool("complete_project", "End a project that has reached its goal.", sends::<Complete>(COMPLETE));
    manifest.tool("stop_project", "End a project short of its goal.", sends::<Stop>(STOP));
    manifest.tool("get_project", "Read a project, with its artifacts and messages.", sends::<Get>(GET));
    manifest.tool("send_project_message", "Write to a project's other members.", sends::<SendMessage>(SEND));
    for kind in Kind::ALL {
        describe_values(manifest, kind);
    }
}

fn describe_values(manifest: &mut Manifest<Projects>, kind: Kind) {
    let one = kind.name();
    let (all, place) = match kind {
        Kind::GlobalState => (one, "the state that a project's members share"),
        Kind::AgentState => (one, "your private state in a project"),
        Kind::Artifact => ("artifacts", "a project's artifacts, which are its results"),
    };
    manifest.tool(
        &format!("set_project_{one}"),
        &format!("Store a value in {place}."),
        sends::<Set>(&kind.event("set")),
    );
    manifest.tool(
        &format!("get_project_{one}"),
        &format!("Read a value from {place}."),
        sends::<Lookup>(&kind.event("get")),
    );
    manifest.tool(
        &format!("delete_project_{one}"),
        &format!("Remove a value from {place}."),
        sends::<Lookup>(&kind.event("delete")),
    );
    manifest.tool(&format!("list_project_{all}"), &format!("List {place}."), sends::<ListValues>(&kind.event("list")));
}

/// Each tool's arguments are the request itself.
fn sends<R: Payload + Serialize>(name: &str) -> impl Fn(&Projects, R) -> Result<Emit> + use<R> {
    let name = name.to_owned();
    move |_, request| Ok(emit(&name, &request))
}
