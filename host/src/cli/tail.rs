//! `modhost tail`.

use std::io::{BufRead, BufReader, IsTerminal};
use std::time::Duration;

use anyhow::{Context, Result};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Address, Client, Identity, Refused, print_line, printable, query_string};

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  modhost tail 'task.*' 'channel.message.*'")]
pub struct Tail {
    /// `*`, a prefix followed by `*`, or an exact name [default: *]
    patterns: Vec<String>,
    /// Only events from this source
    #[arg(long, value_name = "ID")]
    source: Option<String>,
    /// Start after this seq; 0 is all that the agent may see [default: now]
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Stop after this many events
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Print each event as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    address: Address,
    #[command(flatten)]
    identity: Identity,
}

#[derive(Deserialize)]
struct Event<'a> {
    seq: Option<u64>,
    event_name: String,
    source_id: String,
    target_id: Option<String>,
    timestamp: u64,
    #[serde(borrow)]
    payload: &'a RawValue,
}

impl Tail {
    pub fn execute(mut self) -> Result<()> {
        let client = self.address.client()?;
        let mut stream = self.open(&client)?;
        if std::io::stderr().is_terminal() {
            eprintln!("waiting for events; Ctrl-C stops");
        }
        while !self.follow(stream)? {
            eprintln!("the connection was lost; trying again");
            stream = loop {
                std::thread::sleep(RECONNECT_PAUSE);
                match self.open(&client) {
                    Ok(stream) => break stream,
                    Err(error) if error.downcast_ref().is_some_and(|refused: &Refused| refused.status < 429) => {
                        return Err(error);
                    }
                    Err(_) => {}
                }
            };
        }
        Ok(())
    }

    fn open(&self, client: &Client) -> Result<impl BufRead + use<>> {
        let patterns = self.patterns.iter().map(|pattern| ("pattern", Some(pattern.clone())));
        let others = [("source", self.source.clone()), ("after", self.after.map(|after| after.to_string()))];
        let path = format!("/v1/events?{}", query_string(patterns.chain(others)));
        let response = self.identity.call(client, |secret| {
            client.run(client.request("GET", &path, Some(secret)).header("accept", "text/event-stream"), ())
        })?;
        Ok(BufReader::new(response.into_body().into_reader()))
    }

    /// True once it has printed all that was asked for, and false if the stream ends first.
    fn follow(&mut self, mut stream: impl BufRead) -> Result<bool> {
        let (mut line, mut id) = (String::new(), None);
        // A line without its end was cut off with the connection, and comes again on the next.
        while stream.read_line(&mut line).is_ok() && line.pop() == Some('\n') {
            if let Some(seq) = line.strip_prefix("id: ") {
                id = seq.parse().ok();
            } else {
                if let Some(json) = line.strip_prefix("data: ") {
                    print_line(if self.json { json.into() } else { readable(json)? })?;
                    self.count = self.count.map(|count| count - 1);
                }
                self.after = id.take().or(self.after);
            }
            if self.count == Some(0) {
                return Ok(true);
            }
            line.clear();
        }
        Ok(false)
    }
}

pub fn readable(json: &str) -> Result<String> {
    let event: Event = serde_json::from_str(json).context("the server sent something other than an event")?;
    let (hours, minutes, seconds) = (event.timestamp / 3_600 % 24, event.timestamp / 60 % 60, event.timestamp % 60);
    let seq = event.seq.map_or("unsaved".into(), |seq| format!("#{seq}"));
    let target = event.target_id.map(|target| format!(" → {}", target.escape_debug())).unwrap_or_default();
    let Event { event_name, source_id, payload, .. } = event;
    Ok(printable(&format!("{hours:02}:{minutes:02}:{seconds:02}Z {seq} {event_name}  {source_id}{target}  {payload}")))
}
