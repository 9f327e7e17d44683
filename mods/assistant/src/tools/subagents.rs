//! A subagent is given a task and nothing else of the conversation, and runs within the turn that waits for it.

use std::time::{Duration, Instant};

use modhost_sdk::json::Payload;
use modhost_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Output, Toolbox};
use crate::library::Subagent;
use crate::model::{Message, Role};
use crate::requests::Nothing;
use crate::run::{Agent, Run};

const DEFAULT_SECONDS: u64 = 300;
const MOST_SECONDS: u64 = 3_600;

pub(super) fn offer(toolbox: &mut Toolbox) {
    toolbox.add_raw::<Delegate>(
        "subagent_delegate",
        "Give a subagent a task, and wait for its result.",
        |run, toolbox, arguments| delegate(run, toolbox, Payload::parse(arguments)?),
    );
    toolbox.add_raw::<Nothing>("subagent_list", "List the subagents, with their tools.", |run, toolbox, _| {
        let describe = |each: &Subagent| json!({ "id": each.id, "description": each.description, "tools": toolbox.narrowed(|tool| each.permits(tool)).names() });
        Ok(allowed(run).map(describe).collect::<Value>().to_string().into())
    });
}

#[derive(Deserialize, JsonSchema)]
struct Delegate {
    subagent_id: String,
    /// All that it needs to know, since it sees nothing else.
    task: String,
    /// 300 if absent.
    timeout_seconds: Option<u64>,
}

fn allowed<'a>(run: &'a Run) -> impl Iterator<Item = &'a Subagent> {
    run.library.subagents.iter().filter(|subagent| run.persona.may_start(subagent))
}

fn delegate(run: &mut Run, toolbox: &Toolbox, request: Delegate) -> Result<Output> {
    let subagent = allowed(run).find(|subagent| subagent.id == request.subagent_id);
    let subagent = subagent
        .ok_or_else(|| Error::forbidden(format!("the subagent {:?} is not available here", request.subagent_id)))?;
    let mut agent = Agent {
        model: [&subagent.model, &run.persona.model]
            .into_iter()
            .flatten()
            .next()
            .unwrap_or(&run.config.model.name)
            .clone(),
        instructions: subagent.system_prompt.clone(),
        toolbox: toolbox.narrowed(|tool| subagent.permits(tool)),
        messages: vec![Message::new(Role::User, request.task)],
        steps_left: subagent.max_requests.get(),
        deadline: Some(
            Instant::now() + Duration::from_secs(request.timeout_seconds.unwrap_or(DEFAULT_SECONDS).min(MOST_SECONDS)),
        ),
    };
    let tokens_before = run.usage.output_tokens;
    let (status, field, text) = loop {
        match run.step(&mut agent) {
            Ok((mut messages, _)) if messages.len() == 1 => break ("success", "output", messages.remove(0).text),
            Ok(_) => {}
            Err(error) => {
                break (if agent.check_time().is_err() { "timeout" } else { "error" }, "error", error.to_string());
            }
        }
    };
    Ok(json!({ "status": status, field: text, "output_tokens": run.usage.output_tokens - tokens_before })
        .to_string()
        .into())
}
