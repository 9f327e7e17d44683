//! What the model can call. A toolbox only ever narrows, and a call is looked up in the box of whoever makes it,
//! so a tool that the model was not offered is refused however it comes to ask.

pub mod browser;
pub mod files;
mod requests;
mod shell;
mod subagents;
mod web;

use std::rc::Rc;

use modhost_sdk::jobs::Job;
use modhost_sdk::json::{self, Payload};
use modhost_sdk::{Error, Result};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Assistant;
use crate::model::Call;
use crate::roles::Named;
use crate::run::Run;
use crate::text::clipped;

/// The most that OpenAI takes in one request.
const MOST_OFFERED: usize = 128;
const RESULT_CHARS: usize = 20_000;

type Work = dyn Fn(&mut Run, &Toolbox, &str) -> Result<Output>;

struct Tool {
    name: String,
    /// `mod:NAME`, for another mod's tool.
    owner: Option<String>,
    description: String,
    schema: Box<dyn Fn() -> String>,
    work: Box<Work>,
}

#[derive(Default)]
pub struct Toolbox(Vec<Rc<Tool>>);

pub struct Output {
    pub text: String,
    /// A PNG in base64.
    pub image: Option<String>,
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Self { text, image: None }
    }
}

impl Toolbox {
    /// The assistant's own that are granted, and then those of the other mods.
    pub fn all(config: &Assistant, job: &Job) -> Self {
        let mut toolbox = Self::default();
        web::offer(&mut toolbox);
        browser::offer(&mut toolbox, config);
        files::offer(&mut toolbox);
        shell::offer(&mut toolbox);
        subagents::offer(&mut toolbox);
        crate::requests::offer_all(&mut toolbox);
        for tool in job.tools() {
            let is_callable = (1..=64).contains(&tool.name.len())
                && tool.name.chars().all(|each| each.is_ascii_alphanumeric() || "_-".contains(each));
            if !is_callable || toolbox.has(&tool.name) {
                continue;
            }
            let name = tool.name.clone();
            let work = move |run: &mut Run, _: &Self, arguments: &str| {
                Ok(answer_text(run.job.call_tool(&name, &json::parse::<&RawValue>(arguments)?)?))
            };
            let (owner, schema) = (Some(format!("mod:{}", tool.mod_name)), Box::new(move || tool.input.clone()));
            toolbox.0.push(
                Tool { name: tool.name, owner, description: tool.description, schema, work: Box::new(work) }.into(),
            );
        }
        toolbox
    }

    pub fn narrowed(&self, keep: impl Fn(Named) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|tool| keep(Named { name: &tool.name, owner: tool.owner.as_deref() }))
                .take(MOST_OFFERED)
                .cloned()
                .collect(),
        )
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|tool| tool.name == name)
    }

    pub fn described(&self) -> Vec<Value> {
        let describe = |tool: &Rc<Tool>| {
            let mut schema: serde_json::Map<String, Value> = json::parse(&(tool.schema)()).unwrap_or_default();
            schema.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "title" | "description"));
            schema.insert("type".into(), "object".into());
            schema.entry("properties").or_insert(json!({}));
            json!({ "name": tool.name, "description": tool.description, "parameters": schema })
        };
        self.0.iter().map(describe).collect()
    }

    pub fn call(&self, run: &mut Run, call: &Call) -> Result<Output> {
        let tool = self.0.iter().find(|tool| tool.name == call.name);
        let tool = tool
            .ok_or_else(|| Error::forbidden(format!("the tool {:?} is not available here", clipped(&call.name, 64))))?;
        let output = (tool.work)(run, self, if call.arguments.trim().is_empty() { "{}" } else { &call.arguments })?;
        Ok(Output { text: clipped(&output.text, RESULT_CHARS), ..output })
    }

    fn names(&self) -> Vec<String> {
        self.0.iter().map(|tool| tool.name.clone()).collect()
    }

    fn add<P: Payload + 'static, O: Into<Output> + 'static>(
        &mut self,
        name: &str,
        description: &str,
        work: fn(&mut Run, P) -> Result<O>,
    ) {
        self.add_raw::<P>(name, description, move |run, _, arguments| work(run, P::parse(arguments)?).map(Into::into));
    }

    fn add_raw<P: Payload + 'static>(
        &mut self,
        name: &str,
        description: &str,
        work: impl Fn(&mut Run, &Self, &str) -> Result<Output> + 'static,
    ) {
        self.0.push(
            Tool {
                name: name.into(),
                owner: None,
                description: description.into(),
                schema: Box::new(P::schema),
                work: Box::new(work),
            }
            .into(),
        );
    }
}

fn answer_text(data: Option<Box<RawValue>>) -> Output {
    data.map_or("done".into(), |data| data.get().to_owned()).into()
}
