//! A turn's job: the model, then the tools that it asks for, and again, until it has a reply.

mod fit;
mod prompt;
mod step;

use std::time::Instant;

use modhost_sdk::jobs::Job;
use modhost_sdk::{Error, Result};
use serde_json::{Value, json};

use crate::Assistant;
use crate::library::{Library, Persona};
use crate::model::{BYTES_PER_TOKEN, Call, Message, Role, Usage};
use crate::projects::Project;
use crate::tools::{Output, Toolbox};
use crate::turns::Ticket;
use crate::turns::reports::{BEGIN, Context, Joined, PROGRESS, Progress, STEP, Step};

/// What a turn and its subagents have in common.
pub struct Run<'a> {
    pub config: &'a Assistant,
    pub job: &'a Job,
    pub ticket: Ticket,
    pub persona: Persona,
    pub library: Library,
    pub project: Project,
    pub usage: Usage,
}

/// The turn itself, or one of its subagents.
pub struct Agent {
    pub model: String,
    pub instructions: String,
    pub toolbox: Toolbox,
    pub messages: Vec<Message>,
    pub steps_left: u32,
    /// A subagent has one, and the user is not shown its text.
    pub deadline: Option<Instant>,
}

pub fn turn(config: &Assistant, job: &Job, ticket: Ticket) -> Result {
    let context: Context = job.report(BEGIN, &ticket)?;
    let toolbox = Toolbox::all(config, job).narrowed(|tool| {
        let is_inherited = context.tools.as_ref().is_none_or(|names| names.iter().any(|name| name == tool.name));
        config.allows(&ticket.user, tool) && context.persona.permits(tool) && is_inherited
    });
    let toolbox = toolbox.fitted(config.model.context_tokens.get() as usize * BYTES_PER_TOKEN / 2);
    let instructions = prompt::build(config, &ticket.user, &context, &toolbox)?;
    let Context { history: messages, persona, library, project, .. } = context;
    let model = persona.model.clone().unwrap_or(config.model.name.clone());
    let mut agent =
        Agent { model, instructions, toolbox, messages, steps_left: config.model.max_steps.get(), deadline: None };
    let mut run = Run { config, job, ticket, persona, library, project, usage: Usage::default() };
    loop {
        let (messages, is_cut) = run.step(&mut agent)?;
        let joined: Joined =
            job.report(STEP, &Step { ticket: run.ticket.clone(), messages, usage: run.usage, is_cut })?;
        if joined.is_done {
            return Ok(());
        }
        agent.messages.extend(joined.messages);
    }
}

impl Run<'_> {
    /// Asks the model once and runs its calls. Gives its message and their results, and whether it was cut short.
    pub fn step(&mut self, agent: &mut Agent) -> Result<(Vec<Message>, bool)> {
        agent.steps_left = agent
            .steps_left
            .checked_sub(1)
            .ok_or_else(|| Error::too_large("the model has had as many requests as it may (max_steps)"))?;
        let mut answer = self.ask(agent)?;
        // A call that was cut short may have lost part of an argument.
        let calls = if answer.is_cut { Vec::new() } else { answer.take_calls() };
        let (mut messages, mut images) =
            (vec![Message { calls: calls.clone(), ..Message::new(Role::Assistant, answer.text) }], Vec::new());
        for call in calls {
            let Output { text, image } = self.call(agent, &call)?;
            messages.push(Message { call_id: Some(call.id), ..Message::new(Role::Tool, text) });
            // Only a user's message may hold an image.
            images.extend(
                image.map(|png| Message { image: Some(png), ..Message::new(Role::Note, "The screenshot:".into()) }),
            );
        }
        agent.messages.extend(messages.iter().cloned().chain(images));
        Ok((messages, answer.is_cut))
    }

    /// A tool's failure is its result, and the turn goes on.
    fn call(&mut self, agent: &Agent, call: &Call) -> Result<Output> {
        let is_of_subagent = agent.deadline.is_some();
        let news = |kind: &'static str, field: &str, value: &str| {
            (kind, json!({ "callId": call.id, "name": call.name, "subagent": is_of_subagent, field: value }))
        };
        // It is also what keeps a turn whose user has left from running another tool.
        self.tell(vec![
            ("tool_call.start", json!({ "callId": call.id, "name": call.name })),
            news("tool_call.done", "arguments", &call.arguments),
        ])?;
        let output = agent
            .check_time()
            .and_then(|()| agent.toolbox.call(self, call))
            .unwrap_or_else(|error| format!("Error: {error}").into());
        self.tell(vec![news("tool_result.done", "result", &output.text)]).map(|()| output)
    }

    fn tell(&self, news: Vec<(&str, Value)>) -> Result {
        let news = news.into_iter().map(|(kind, fields)| (kind.into(), fields)).collect();
        self.job.report(PROGRESS, &Progress { ticket: self.ticket.clone(), news })
    }
}

impl Agent {
    pub fn check_time(&self) -> Result {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Error::too_large("its time ran out"))
        } else {
            Ok(())
        }
    }
}
