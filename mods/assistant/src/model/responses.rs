//! The Responses API. Each request carries the whole history, so the server need keep nothing.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Call, Message, Question, Role, Usage};

/// The API refuses a lower limit.
const FEWEST_TOKENS: u64 = 16;

pub fn request(question: &Question) -> Value {
    let mut request = json!({
        "model": question.model,
        "instructions": question.instructions,
        "input": question.messages.iter().flat_map(items).collect::<Value>(),
        "max_output_tokens": question.max_tokens.max(FEWEST_TOKENS),
        "store": false,
        "stream": true,
    });
    if !question.tools.is_empty() {
        // Strict schemas may have no optional fields.
        let flat = |tool: &Value| json!({ "type": "function", "name": tool["name"], "description": tool["description"], "parameters": tool["parameters"], "strict": false });
        request["tools"] = question.tools.iter().map(flat).collect();
    }
    request
}

fn items(message: &Message) -> Vec<Value> {
    let text = &message.text;
    match message.role {
        Role::Tool => vec![json!({ "type": "function_call_output", "call_id": message.call_id, "output": text })],
        Role::Assistant => {
            let said = (!text.is_empty()).then(|| json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] }));
            let call = |call: &Call| json!({ "type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.valid_arguments() });
            said.into_iter().chain(message.calls.iter().map(call)).collect()
        }
        Role::User | Role::Note => {
            let image = message.image_url().map(|url| json!({ "type": "input_image", "image_url": url }));
            let content: Value = [json!({ "type": "input_text", "text": text })].into_iter().chain(image).collect();
            vec![json!({ "type": "message", "role": "user", "content": content })]
        }
    }
}

pub fn take(event: &Value, answer: &mut Answer) {
    let (item, text) = (&event["item"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    match event["type"].as_str().unwrap_or_default() {
        "response.output_text.delta" | "response.refusal.delta" => answer.text += &text(&event["delta"]),
        "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
            answer.reasoning += &text(&event["delta"])
        }
        "response.output_item.done" if item["type"] == "function_call" => {
            *answer.call(answer.calls.len() as u64) =
                Call { id: text(&item["call_id"]), name: text(&item["name"]), arguments: text(&item["arguments"]) };
        }
        kind @ ("response.completed" | "response.incomplete") => {
            (answer.is_complete, answer.is_cut) = (true, kind == "response.incomplete");
            answer.usage = Usage::deserialize(&event["response"]["usage"]).ok();
        }
        _ => {}
    }
}
