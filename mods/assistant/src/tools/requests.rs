//! The tools that send one of the assistant's own requests, as the user.

use modhost_sdk::json::{self, Payload};
use modhost_sdk::{Emit, Error, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Output, Toolbox, answer_text, files};
use crate::cron::{self, MadeIn};
use crate::projects::{self, Project};
use crate::requests::{Handler, Offers, Request};
use crate::run::Run;

impl Offers for Toolbox {
    fn offer<P: Payload + 'static, A: Serialize + JsonSchema + 'static>(&mut self, request: Request, _: Handler<P, A>) {
        if !request.tool.starts_with("project_") || files::is_on() {
            self.add_raw::<P>(request.tool, request.description, move |run, toolbox, arguments| {
                send(run, toolbox, request.event, arguments)
            });
        }
    }
}

fn send(run: &mut Run, toolbox: &Toolbox, event: &str, arguments: &str) -> Result<Output> {
    let mut payload: serde_json::Map<String, serde_json::Value> = json::parse(arguments)?;
    if event == cron::CREATE {
        let made_in = MadeIn {
            conversation: Some(run.ticket.conversation.clone()),
            persona: Some(run.persona.id.clone()),
            tools: Some(toolbox.names()),
        };
        payload.insert("made_in".into(), serde_json::json!(made_in));
    }
    if event == projects::REGISTER && !files::in_workspace(run, &json::parse::<Project>(arguments)?.path)?.is_dir() {
        return Err(Error::not_found("path: the workspace has no such folder"));
    }
    let output = answer_text(run.job.send_as_agent(Emit::request(event, json::to_string(&payload)?))?);
    if event == projects::SWITCH {
        run.project = json::parse(&output.text)?;
    }
    Ok(output)
}
