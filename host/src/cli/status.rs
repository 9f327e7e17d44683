//! `modhost status`, `reload` and `release`.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::client::encoded;
use super::mods::readable_list;
use super::operator::{Output, Server, items, readable_change, size, table, text};

#[derive(clap::Args)]
pub struct Plain {
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct Release {
    agent_id: String,
    #[command(flatten)]
    pub plain: Plain,
}

impl Plain {
    /// Fails if the network is not healthy, so that a script can ask.
    pub fn status(self) -> Result<()> {
        let status = self.server.connect()?.get("/admin/status")?;
        self.output.print(&status, readable_status)?;
        ensure!(status["healthy"] == true, super::AlreadyPrinted("the network is not healthy"));
        Ok(())
    }

    pub fn console(self) -> Result<()> {
        self.output.print(&self.server.connect()?.work("/admin/console", &[])?, |link| text(&link["url"]))
    }

    pub fn reload(self) -> Result<()> {
        self.output.print(&self.server.connect()?.work("/admin/reload", &[])?, readable_change)
    }
}

impl Release {
    pub fn execute(self) -> Result<()> {
        let (admin, path) =
            (self.plain.server.connect()?, format!("/admin/agents/{}/release", encoded(&self.agent_id)));
        let released = admin.work(&path, &[])?;
        self.plain.output.print(&released, |released| {
            format!("released {} from the group {}", self.agent_id, text(&released["released_from"]))
        })
    }
}

fn readable_status(status: &Value) -> String {
    let uptime = humantime::format_duration(Duration::from_secs(status["uptime_seconds"].as_u64().unwrap_or(0)));
    let health = if status["healthy"] == true { "healthy" } else { "not healthy" };
    let row = |label: &str, value: String| vec![format!("  {label}"), value];
    let problems = items(&status["problems"]).iter().map(|problem| row("problem", text(problem)));
    let listeners =
        items(&status["listeners"]).iter().map(|listener| row(&text(&listener["type"]), text(&listener["url"])));
    let log = &status["log"];
    let facts = [
        row("agents", text(&status["agents"])),
        row("queue", format!("{} events", status["queued_events"])),
        row("log", format!("after seq {} up to {}, {}", log["dropped_up_to"], log["last_seq"], size(&log["bytes"]))),
    ];
    let cluster = &status["cluster"];
    let nodes = items(&cluster["nodes"]).iter().map(|node| {
        let role = if node["name"] == cluster["leader"] { "leader".into() } else { format!("{} behind", node["lag"]) };
        let own = if node["name"] == cluster["node"] { " (this one)" } else { "" };
        row("node", format!("{}{own}: {role}, at seq {}", text(&node["name"]), node["last_seq"]))
    });
    let (name, version) = (&status["name"], text(&status["version"]));
    let facts = table(problems.chain(listeners).chain(facts).chain(nodes));
    format!("The network {name} is {health}: modhost {version}, up for {uptime}.\n{facts}\n{}", readable_list(status))
}
