//! Tools, under the names and with the arguments that OpenAgents agents know.

use modhost_sdk::Manifest;

use crate::Projects;
use crate::lifecycle::{COMPLETE, Complete, START, STOP, Start, Stop};
use crate::messages::{SEND, SendMessage};
use crate::reading::{GET, Get};
use crate::templates::{self, ListTemplates};
use crate::values::{Kind, ListValues, Lookup, Set};

pub fn describe(manifest: &mut Manifest<Projects>) {
    manifest.request_tool::<ListTemplates>(
        "list_project_templates",
        templates::LIST,
        "List what a project can be started from.",
    );
    manifest.request_tool::<Start>("start_project", START, "Start a project from a template.");
    manifest.request_tool::<Complete>("complete_project", COMPLETE, "End a project that has reached its goal.");
    manifest.request_tool::<Stop>("stop_project", STOP, "End a project short of its goal.");
    manifest.request_tool::<Get>("get_project", GET, "Read a project, with its artifacts and messages.");
    manifest.request_tool::<SendMessage>("send_project_message", SEND, "Write to a project's other members.");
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
    manifest.request_tool::<Set>(
        &format!("set_project_{one}"),
        &kind.event("set"),
        &format!("Store a value in {place}."),
    );
    manifest.request_tool::<Lookup>(
        &format!("get_project_{one}"),
        &kind.event("get"),
        &format!("Read a value from {place}."),
    );
    manifest.request_tool::<Lookup>(
        &format!("delete_project_{one}"),
        &kind.event("delete"),
        &format!("Remove a value from {place}."),
    );
    manifest.request_tool::<ListValues>(&format!("list_project_{all}"), &kind.event("list"), &format!("List {place}."));
}
