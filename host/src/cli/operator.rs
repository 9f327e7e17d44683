//! How the operator's commands find a server, show progress and print.

use std::io::{BufRead, BufReader, IsTerminal};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde_json::Value;
use ureq::Body;
use ureq::http::Response;

use super::client::{Client, Refused, print_line, printable};
use crate::gateway::Progress;
use crate::network::DEFAULT_DATA_FOLDER;
use crate::store::DataFolder;
use crate::transport::admin::WITH_PROGRESS;

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the server")]
pub struct Server {
    /// The data folder of a server on this machine [default: modhost-data]
    #[arg(long, value_name = "DIR", env = "MODHOST_DATA_DIR", global = true)]
    data_dir: Option<PathBuf>,
    /// The address of a server, in place of its data folder
    #[arg(long, global = true)]
    url: Option<String>,
    /// The contents of that server's admin.token
    #[arg(long, env = "MODHOST_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// A PEM certificate to trust for an https address, in place of the public authorities
    #[arg(long, value_name = "FILE", env = "MODHOST_CA_CERT", global = true)]
    ca_cert: Option<PathBuf>,
}

pub struct Admin {
    client: Client,
    token: String,
}

impl Server {
    pub fn data_dir(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or(DEFAULT_DATA_FOLDER.into())
    }

    pub fn is_running(&self) -> bool {
        self.url.is_some() || DataFolder::is_in_use(&self.data_dir())
    }

    pub fn connect(&self) -> Result<Admin> {
        if let Some(url) = &self.url {
            let token = self
                .token
                .clone()
                .context("--url needs --token, or MODHOST_TOKEN, with the contents of the server's admin.token")?;
            return Ok(Admin { client: Client::new(url, self.ca_cert.as_deref())?, token: token.trim().into() });
        }
        let folder = self.data_dir();
        let (url, token) = DataFolder::admin_contact(&folder)?;
        Ok(Admin { client: Client::new(&url, None)?, token })
    }
}

impl Admin {
    pub fn get(&self, path: &str) -> Result<Value> {
        self.client.get(path, Some(&self.token))
    }

    pub fn open(&self, path: &str) -> Result<Response<Body>> {
        self.client.run(self.client.request("GET", path, Some(&self.token)), ())
    }

    /// Shows the server's progress until it has a result.
    pub fn work(&self, path: &str, body: &[u8]) -> Result<Value> {
        with_progress(|progress| {
            let request = self.client.request("POST", path, Some(&self.token)).header("accept", WITH_PROGRESS);
            for line in BufReader::new(self.client.run(request, body)?.into_body().into_reader()).lines() {
                let Ok(mut line) = line.map(|line| serde_json::from_str::<Value>(&line).unwrap_or_default()) else {
                    break;
                };
                match (line["result"].take(), line["error"].take()) {
                    (Value::Null, Value::Null) => progress.report(line["progress"].as_str().unwrap_or_default()),
                    (Value::Null, problem) => {
                        bail!(Refused { status: problem["status"].as_u64().unwrap_or(500) as u16, problem })
                    }
                    (result, _) => return Ok(result),
                }
            }
            bail!("the connection ended before the server's answer, so the change may or may not have been made")
        })
    }
}

/// Runs work, and once it has taken a while, says on standard error how far it has come.
pub fn with_progress<T>(work: impl FnOnce(&Progress) -> T) -> T {
    let (progress, began, is_terminal) = (Progress::default(), Instant::now(), std::io::stderr().is_terminal());
    let (finished, waiting) = std::sync::mpsc::channel::<()>();
    let steps = progress.watch();
    let interval = Duration::from_millis(if is_terminal { 200 } else { 1_000 });
    let shower = std::thread::spawn(move || {
        while waiting.recv_timeout(interval) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
            let step = Some(printable(&steps.borrow())).filter(|step| !step.is_empty()).unwrap_or("working".into());
            let line = format!("{step} ({} s)", began.elapsed().as_secs());
            if is_terminal { eprint!("\r\x1b[K{line}") } else { eprintln!("{line}") }
        }
        if is_terminal {
            eprint!("\r\x1b[K");
        }
    });
    let result = work(&progress);
    drop(finished);
    shower.join().ok();
    result
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print the result, or the failure, as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Output {
    pub fn print(self, result: &Value, readable: impl FnOnce(&Value) -> String) -> Result<()> {
        if self.json { print_line(result) } else { print_line(printable(readable(result).trim_end())) }
    }
}

/// A string without its quotes, and anything else as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| if value.is_null() { "-".into() } else { value.to_string() }, Into::into)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn size(bytes: &Value) -> String {
    bytesize::ByteSize(bytes.as_u64().unwrap_or(0)).to_string()
}

pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

/// For a result of `describe_change`.
pub fn readable_change(result: &Value) -> String {
    items(&result["warnings"]).iter().for_each(|warning| eprintln!("warning: {}", printable(&text(warning))));
    let mut lines: Vec<_> = items(&result["changes"]).iter().map(text).collect();
    if lines.is_empty() {
        return "nothing has changed".into();
    }
    lines.extend(result["backfilled_events"].as_u64().map(|events| format!("backfilled {events} events")));
    lines.push(format!("events waited {:.1} ms", result["pause_ms"].as_f64().unwrap_or(0.0)));
    lines.join("\n")
}
