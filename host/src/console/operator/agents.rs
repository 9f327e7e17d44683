use std::collections::BTreeMap;

use maud::html;
use serde_json::json;

use crate::console::form::Query;
use crate::console::session::Operator;
use crate::console::view::{Page, Rendered, badge, count, empty, heading, search, table, time};

pub const PATH: &str = "/console/agents";
const SHOWN: usize = 200;

pub async fn page(Operator(visitor): Operator, query: Query) -> Rendered {
    let (wanted, directory) = (query.text("q"), visitor.site.gateway.directory());
    let (agents, access) = (directory.agents().into_iter().cloned().collect::<Vec<_>>(), directory.access().clone());
    drop(directory);
    let mut sizes: BTreeMap<_, u64> =
        access.groups.iter().map(|group| &group.name).chain([&access.default_group]).map(|name| (name, 0)).collect();
    agents.iter().for_each(|agent| *sizes.entry(&agent.group).or_default() += 1);
    let found: Vec<_> =
        agents.iter().filter(|agent| agent.id.contains(wanted.trim()) || agent.group == wanted.trim()).collect();
    let body = html! {
        (heading("Agents", search(PATH, "q", wanted, "Find an id or a group")))
        div #agents data-live {
            @if found.is_empty() {
                (empty("No agents", html! { "An agent joins with " code { "POST /v1/agents" } " or the openagents package, and a person by signing in here." }))
            } @else {
                (table(&["Agent", "Group", "Through", "Last seen"], html! {
                    @for agent in found.iter().take(SHOWN) {
                        tr {
                            td { (agent.id) @if agent.presence.signs().holds_stream { " " (badge("good", "listening")) } }
                            td { (agent.group) }
                            td.muted { (agent.transport) }
                            td.muted { (time(&json!(agent.last_seen() / 1_000_000))) }
                        }
                    }
                }))
                @if found.len() > SHOWN { p.muted { "And " (found.len() - SHOWN) " more. Search to find one." } }
            }
            h2 { "Groups" }
            (table(&["Group", "Has", "Is joined", "Permissions"], html! {
                @for (name, size) in sizes {
                    @let group = access.group(name);
                    tr {
                        td { (name) @if let Some(group) = group { " " small { (group.description) } } }
                        td { (count(size, "agent")) }
                        td { @if access.has_password(name) { "by password" } @else if *name == access.default_group { "by default" } @else { "by name" } }
                        td { @for permission in group.into_iter().flat_map(|group| group.permissions()) { code { (permission) } " " } }
                    }
                }
            }))
        }
    };
    visitor.show(Page {
        section: PATH,
        title: "Agents",
        stream: Some(crate::console::people::watching("agent.joined,agent.left")),
        body,
    })
}
