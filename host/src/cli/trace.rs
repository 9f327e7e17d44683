//! `modhost trace`.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::Value;

use super::client::encoded;
use super::operator::{Output, Server, items, text};

/// A timer that sets itself again makes a chain of any length.
const DEEPEST_INDENT: usize = 16;

#[derive(clap::Args)]
pub struct Trace {
    event_id: String,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    server: Server,
}

impl Trace {
    pub fn execute(self) -> Result<()> {
        let path = format!("/admin/events/{}/trace", encoded(&self.event_id));
        self.output.print(&self.server.connect()?.work(&path, &[])?, readable)
    }
}

/// Each event is indented under its cause.
fn readable(trace: &Value) -> String {
    let mut caused: HashMap<&Value, Vec<&Value>> = HashMap::new();
    items(&trace["events"]).iter().skip(1).for_each(|event| caused.entry(&event["cause"]).or_default().push(event));
    let (mut lines, mut unvisited) = (Vec::new(), vec![(&trace["events"][0], 0)]);
    while let Some((event, depth)) = unvisited.pop() {
        let indent = "    ".repeat(DEEPEST_INDENT.min(depth));
        let to = event["target_id"].as_str().map_or(String::new(), |_| format!(" to {}", text(&event["target_id"])));
        let (name, source) = (text(&event["event_name"]), text(&event["source_id"]));
        lines.push(format!("{indent}{name} from {source}{to}, seq {}", event["seq"]));
        let steps = items(&event["steps"]).iter();
        lines.extend(steps.map(|step| format!("{indent}  {} {}", text(&step["mod"]), text(&step["decided"]))));
        unvisited.extend(caused.remove(&event["seq"]).into_iter().flatten().rev().map(|each| (each, depth + 1)));
    }
    if trace["has_more"] == true {
        lines.push("It caused more events than these.".into());
    }
    lines.join("\n")
}
