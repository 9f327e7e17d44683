//! What the model can call. A toolbox only ever narrows, and a call is looked up in the box of whoever makes it,
//! so a tool that the model was not offered is refused however it comes to ask.

pub mod browser;
pub mod files;
mod requests;
mod shell;
mod subagents;
mod web;

use std::cell::OnceCell;
use std::rc::Rc;

use modhost_sdk::jobs::Job;
use modhost_sdk::json::{self, Payload};
use modhost_sdk::{Error, Level, Result, log};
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
    described: OnceCell<Value>,
    work: Box<Work>,
}

impl Tool {
    fn described(&self) -> &Value {
        self.described.get_or_init(|| {
            let mut schema: serde_json::Map<String, Value> = json::parse(&(self.schema)()).unwrap_or_default();
            schema.retain(|keyword, _| !matches!(keyword.as_str(), "$schema" | "title" | "description"));
            schema.insert("type".into(), "object".into());
            schema.entry("properties").or_insert(json!({}));
            schema.values_mut().for_each(give_arrays_items);
            json!({ "name": self.name, "description": self.description, "parameters": schema })
        })
    }

    fn bytes(&self) -> usize {
        self.described().to_string().len()
    }
}

/// OpenAI refuses a schema for an array that has none.
fn give_arrays_items(schema: &mut Value) {
    let kind = &schema["type"];
    let is_array = kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array"));
    match schema {
        Value::Object(keywords) => {
            if is_array {
                keywords.entry("items").or_insert(json!({}));
            }
            keywords.values_mut().for_each(give_arrays_items);
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(give_arrays_items),
        _ => {}
    }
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
                Tool {
                    name: tool.name,
                    owner,
                    description: tool.description,
                    schema,
                    described: OnceCell::new(),
                    work: Box::new(work),
                }
                .into(),
            );
        }
        toolbox
    }

    pub fn narrowed(&self, keep: impl Fn(Named) -> bool) -> Self {
        let kept = self.0.iter().filter(|tool| keep(Named { name: &tool.name, owner: tool.owner.as_deref() }));
        Self(kept.cloned().collect())
    }

    /// Leaves out the last of the other mods' tools, until the rest are few and small enough to offer.
    pub fn fitted(mut self, room: usize) -> Self {
        let (mut bytes, mut left_out) = (self.0.iter().map(|tool| tool.bytes()).sum::<usize>(), Vec::new());
        while (bytes > room || self.0.len() > MOST_OFFERED)
            && let Some(tool) = self.0.pop_if(|tool| tool.owner.is_some())
        {
            bytes -= tool.bytes();
            left_out.push(tool.name.clone());
        }
        if !left_out.is_empty() {
            log(
                Level::Warn,
                format!(
                    "the model is not offered {}: raise context_tokens, or deny tools in the persona",
                    left_out.join(", ")
                ),
            );
        }
        self
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|tool| tool.name == name)
    }

    pub fn described(&self) -> Vec<Value> {
        self.0.iter().map(|tool| tool.described().clone()).collect()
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
                described: OnceCell::new(),
                work: Box::new(work),
            }
            .into(),
        );
    }
}

fn answer_text(data: Option<Box<RawValue>>) -> Output {
    data.map_or("done".into(), |data| data.get().to_owned()).into()
}
