//! The `modhost mod harness` process behind a network. Each request is a line of JSON, and so is its reply.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::Refusal;

const NO_BINARY: &str = "cannot run modhost: put it on the PATH, or name it in MODHOST";

fn modhost(command: &str) -> Command {
    let recorded = || std::fs::read_to_string(".modhost/binary").ok().filter(|path| Path::new(path).is_file());
    let mut modhost = Command::new(std::env::var("MODHOST").ok().or_else(recorded).unwrap_or("modhost".into()));
    modhost.args(["mod", command]);
    modhost
}

/// Built once, however many tests ask.
pub fn built_component() -> &'static Path {
    static BUILT: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
        let output = modhost("build").output().map_err(|error| format!("{NO_BINARY}: {error}"))?;
        let path = String::from_utf8_lossy(&output.stdout).trim().into();
        if output.status.success() { Ok(path) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
    });
    BUILT.as_ref().unwrap_or_else(|cause| panic!("{cause}"))
}

pub struct Server {
    process: Child,
    replies: BufReader<ChildStdout>,
    pub events: Vec<Value>,
    pub log: Vec<String>,
}

impl Server {
    pub fn start(start: &Value) -> Result<Self, String> {
        let process = modhost("harness").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut process = process.map_err(|error| format!("{NO_BINARY}: {error}"))?;
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut server = Self { process, replies, events: Vec::new(), log: Vec::new() };
        server.exchange(start).map(|_| server)
    }

    pub fn call(&mut self, request: &Value) -> Result<Value, Refusal> {
        let mut reply = self.exchange(request).unwrap_or_else(|cause| panic!("{cause}"));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match reply["error"].take() {
            Value::Null => Ok(reply["result"].take()),
            error => Err(Refusal {
                code: text(&error["code"]),
                message: text(&error["detail"]),
                data: error["data"].clone(),
            }),
        }
    }

    /// The error is what the server said as it ended.
    fn exchange(&mut self, request: &Value) -> Result<Value, String> {
        let (mut line, input) = (String::new(), self.process.stdin.as_mut().expect("it is piped"));
        writeln!(input, "{request}").and_then(|()| self.replies.read_line(&mut line)).ok();
        let Ok(reply) = serde_json::from_str::<Value>(&line) else {
            let mut cause = String::new();
            self.process.stdin.take();
            self.process.stderr.take().map(|mut errors| errors.read_to_string(&mut cause));
            return Err(cause);
        };
        self.events.extend(reply["events"].as_array().into_iter().flatten().cloned());
        for entry in reply["log"].as_array().into_iter().flatten() {
            let [name, level, message] = ["mod", "level", "message"].map(|key| entry[key].as_str().unwrap_or_default());
            println!("{name} {level}: {message}");
            self.log.push(message.into());
        }
        Ok(reply)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // This closes its input first, at which it ends.
        self.process.wait().ok();
    }
}
