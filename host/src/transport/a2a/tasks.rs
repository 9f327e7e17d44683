//! A message becomes an event, and its task ends when the pipeline has dealt with it. The event is in
//! the log; the tasks are only a recent record of the outcomes, kept in memory.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Endpoint, Failure};
use crate::event::{self, Draft, Json, Name};
use crate::limits;
use crate::transport::commands::tree;
use crate::transport::outsiders::Gate;

const EVENT_NAME: &str = "agent.task.message.received";

/// Oldest first, each with its size.
#[derive(Default)]
pub struct Tasks {
    by_id: IndexMap<String, (Value, usize)>,
    bytes: usize,
}

impl Tasks {
    fn keep(&mut self, id: String, task: Value) {
        let bytes = tree::weight(task.to_string().as_bytes());
        self.bytes += bytes;
        self.bytes -= self.by_id.insert(id, (task, bytes)).map_or(0, |(_, replaced)| replaced);
        while self.by_id.len() > limits::A2A_TASKS || self.bytes > limits::A2A_TASK_BYTES {
            self.bytes -= self.by_id.shift_remove_index(0).map_or(0, |(_, (_, dropped))| dropped);
        }
    }

    fn find(&self, id: &str) -> Result<Value, Failure> {
        self.by_id.get(id).map(|(task, _)| task.clone()).ok_or_else(|| Failure(-32001, "there is no such task".into()))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Send {
    message: Map<String, Value>,
    // OpenAgents' clients put these beside the message, and others in it.
    context_id: Option<String>,
    task_id: Option<String>,
}

impl Endpoint {
    pub(super) async fn send_message(&self, params: &Json) -> Result<Value, Failure> {
        tree::check("a message", params.as_str().as_bytes())?;
        let Send { message, context_id, task_id } = params.parse()?;
        let mut message = Value::Object(message);
        let text_of = |key: &str| message[key].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        let earlier =
            task_id.or(text_of("taskId")).map(|id| self.tasks.lock().find(&id)).transpose()?.unwrap_or_default();
        let or_new = |id: Option<String>| id.unwrap_or_else(|| event::new_uuid().into());
        let id = or_new(earlier["id"].as_str().map(Into::into));
        let context_id = or_new(earlier["contextId"].as_str().map(Into::into).or(context_id).or(text_of("contextId")));
        let (message_id, role) = (or_new(text_of("messageId")), text_of("role").unwrap_or("user".into()));

        let metadata =
            json!({ "a2a_task_id": id, "a2a_context_id": context_id, "a2a_message_metadata": message["metadata"] });
        let draft = Draft {
            target: message["metadata"]["target_id"].as_str().map(Name::from),
            metadata: Some(Json::of(&metadata)),
            ..Draft::new(EVENT_NAME, Json::of(&payload(&message, &role)))
        };
        let outcome = self.site.gateway.send(&self.caller().await?, draft).await;

        for (key, value) in [("kind", "message"), ("messageId", &message_id), ("role", &role)] {
            message[key] = value.into();
        }
        let with = |key: &str, more: Option<Value>| {
            earlier[key].as_array().into_iter().flatten().cloned().chain(more).collect::<Value>()
        };
        let (mut status, mut artifact) = (json!({ "state": "completed" }), None);
        match outcome.map(|accepted| accepted.answer.and_then(|answer| answer.data)) {
            Ok(None) => {}
            Ok(Some(data)) => {
                let text = data.to_value()?["text"].as_str().unwrap_or(data.as_str()).to_owned();
                artifact =
                    Some(json!({ "artifactId": event::new_uuid(), "name": "response", "parts": [text_part(&text)] }));
            }
            Err(refusal) => {
                let reason = json!({ "kind": "message", "messageId": event::new_uuid(), "role": "agent", "parts": [text_part(&refusal.message)] });
                status = json!({ "state": "failed", "message": reason });
            }
        }
        let (artifacts, history) = (with("artifacts", artifact), with("history", Some(message)));
        let task = json!({ "kind": "task", "id": id, "contextId": context_id, "status": status, "artifacts": artifacts, "history": history });
        self.tasks.lock().keep(id, task.clone());
        Ok(task)
    }

    pub(super) fn get_task(&self, params: &Json) -> Result<Value, Failure> {
        #[derive(Deserialize)]
        struct Get {
            id: String,
        }
        self.tasks.lock().find(&params.parse::<Get>()?.id)
    }

    /// Newest first. Callers without a token are strangers to each other, so they must name a context.
    pub(super) fn list_tasks(&self, params: &Json) -> Result<Value, Failure> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct List {
            context_id: Option<String>,
            limit: Option<usize>,
            offset: Option<usize>,
        }
        let (List { context_id, limit, offset }, tasks) = (params.parse()?, self.tasks.lock());
        let is_shown = |task: &&Value| {
            context_id.as_ref().map_or(matches!(self.gate, Gate::Token(_)), |id| task["contextId"] == *id)
        };
        let shown = tasks.by_id.values().rev().map(|(task, _)| task).filter(is_shown);
        Ok(json!({ "tasks": shown.skip(offset.unwrap_or(0)).take(limit.unwrap_or(100)).collect::<Vec<_>>() }))
    }
}

/// A2A calls a part's sort `kind`, and OpenAgents calls it `type`.
fn text_part(text: &str) -> Value {
    json!({ "kind": "text", "type": "text", "text": text })
}

fn payload(message: &Value, role: &str) -> Value {
    let parts = || message["parts"].as_array().into_iter().flatten();
    let text: String = parts().filter_map(|part| part["text"].as_str()).collect();
    let data: Map<_, _> = parts()
        .filter_map(|part| part["data"].as_object())
        .flatten()
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let files = parts().filter(|part| part["kind"] == "file" || part["type"] == "file").map(|part| {
        let file = part.get("file").unwrap_or(part);
        json!({ "name": file["name"], "mime_type": file["mimeType"], "uri": file["uri"], "bytes": file["bytes"] })
    });
    json!({ "text": text, "data": data, "files": files.collect::<Value>(), "role": role })
}
