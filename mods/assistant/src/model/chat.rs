//! Chat Completions.

use serde_json::{Value, json};

use super::{Answer, Message, Question, Role, Usage};

pub fn request(question: &Question) -> Value {
    let mut messages = vec![json!({ "role": "system", "content": question.instructions })];
    messages.extend(question.messages.iter().map(message));
    let mut request = json!({
        "model": question.model,
        "messages": messages,
        "max_completion_tokens": question.max_tokens,
        "stream": true,
        "stream_options": { "include_usage": true },
    });
    if !question.tools.is_empty() {
        request["tools"] = question.tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect();
    }
    request
}

fn message(message: &Message) -> Value {
    let text = &message.text;
    match (message.role, message.image_url()) {
        (Role::Tool, _) => json!({ "role": "tool", "tool_call_id": message.call_id, "content": text }),
        (Role::Assistant, _) if message.calls.is_empty() => json!({ "role": "assistant", "content": text }),
        (Role::Assistant, _) => {
            let calls = message.calls.iter().map(|call| json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": call.valid_arguments() } }));
            json!({ "role": "assistant", "content": text, "tool_calls": calls.collect::<Value>() })
        }
        (_, Some(url)) => {
            json!({ "role": "user", "content": [{ "type": "text", "text": text }, { "type": "image_url", "image_url": { "url": url } }] })
        }
        // Many models' templates take a system message only at the start.
        (Role::User | Role::Note, None) => json!({ "role": "user", "content": text }),
    }
}

pub fn take(chunk: &Value, answer: &mut Answer) {
    let (choice, text) = (&chunk["choices"][0], |value: &'_ Value| value.as_str().unwrap_or_default().to_owned());
    let delta = &choice["delta"];
    answer.text += &(text(&delta["content"]) + &text(&delta["refusal"]));
    answer.reasoning += delta["reasoning_content"].as_str().or(delta["reasoning"].as_str()).unwrap_or_default();
    for fragment in delta["tool_calls"].as_array().into_iter().flatten() {
        let (id, function) = (text(&fragment["id"]), &fragment["function"]);
        // Without an index, a new id starts the next call.
        let following =
            answer.calls.last().map_or(0, |(index, last)| index + u64::from(!id.is_empty() && id != last.id));
        let call = answer.call(fragment["index"].as_u64().unwrap_or(following));
        for (field, given) in [(&mut call.id, id), (&mut call.name, text(&function["name"]))] {
            if field.is_empty() {
                *field = given;
            }
        }
        call.arguments += &text(&function["arguments"]);
    }
    if let Some(reason) = choice["finish_reason"].as_str() {
        (answer.is_complete, answer.is_cut) = (true, matches!(reason, "length" | "content_filter"));
    }
    if let (Some(input_tokens), Some(output_tokens)) =
        (chunk["usage"]["prompt_tokens"].as_u64(), chunk["usage"]["completion_tokens"].as_u64())
    {
        answer.usage = Some(Usage { input_tokens, output_tokens });
    }
}
