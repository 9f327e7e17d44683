//! `modhost send`.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value, json};

use super::client::{Address, Identity, print_line, printable};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  modhost send channel.message.posted --to channel:general content.text='TODO: ship it'"
)]
pub struct Send {
    /// The event's name, such as order.created
    name: String,
    /// The payload: a JSON object, `-` for one on standard input, or fields as KEY=TEXT and KEY:=JSON, with dots to nest
    payload: Vec<String>,
    /// An agent's id, agent:broadcast, channel:NAME, group:NAME or mod:NAME [default: whoever subscribes]
    #[arg(long, value_name = "TARGET")]
    to: Option<String>,
    /// public, network, channel, direct, restricted or mod_only [default: network]
    #[arg(long)]
    visibility: Option<String>,
    /// An agent that may see it, which makes it restricted; repeat for more
    #[arg(long = "allow", value_name = "ID")]
    allowed_agents: Vec<String>,
    /// The event's id: sending it again then changes nothing
    #[arg(long)]
    id: Option<String>,
    /// Deliver it to those listening now, without logging it
    #[arg(long)]
    no_save: bool,
    /// Print the result, or the refusal, as JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    identity: Identity,
}

impl Send {
    pub fn execute(self) -> Result<()> {
        let event = json!({
            "event_name": self.name,
            "target_id": self.to,
            "payload": payload(&self.payload)?,
            "visibility": self.visibility,
            "allowed_agents": Some(self.allowed_agents).filter(|agents| !agents.is_empty()),
            "event_id": self.id,
            "save": !self.no_save,
        });
        let client = self.address.client()?;
        let result = self.identity.call(&client, |secret| client.post("/v1/events", Some(secret), &event))?;
        match (&result["seq"], &result["data"]) {
            _ if self.json => print_line(result),
            (Value::Null, Value::Null) => print_line(format!("sent {}", self.name)),
            (seq, Value::Null) => print_line(format!("sent {} as #{seq}", self.name)),
            (_, data) => print_line(printable(&format!("{data:#}"))),
        }
    }
}

fn payload(words: &[String]) -> Result<Map<String, Value>> {
    match words {
        [dash] if dash == "-" => {
            serde_json::from_reader(std::io::stdin().lock()).context("standard input is not a JSON object")
        }
        [object] if object.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(object).context("the payload is not a JSON object")
        }
        fields => fields.iter().try_fold(Map::new(), with_field),
    }
}

fn with_field(mut payload: Map<String, Value>, field: &String) -> Result<Map<String, Value>> {
    let Some((path, text)) = field.split_once('=') else {
        bail!("{field:?} is not KEY=TEXT, KEY:=JSON or a JSON object")
    };
    let (path, value) = match path.strip_suffix(':') {
        Some(path) => (path, serde_json::from_str(text).with_context(|| format!("what follows {path}:= is not JSON"))?),
        None => (path, text.into()),
    };
    let (parents, key) = path.rsplit_once('.').unwrap_or(("", path));
    let mut object = &mut payload;
    for parent in parents.split_terminator('.') {
        let entry = object.entry(parent).or_insert(json!({}));
        object = entry.as_object_mut().with_context(|| format!("{parent} is given both a value and fields"))?;
    }
    if object.insert(key.into(), value).is_some() {
        bail!("{path} is given twice");
    }
    Ok(payload)
}
