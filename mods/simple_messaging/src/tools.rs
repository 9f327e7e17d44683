//! Tools, under the names that OpenAgents agents know. A file is given by its content, never by a path.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use modhost_sdk::{Emit, Error, Manifest, Result, emit};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::SimpleMessaging;

pub fn describe(manifest: &mut Manifest<SimpleMessaging>) {
    manifest.tool("send_text_message", "Send one agent a text.", |_, direct: Direct<Text>| {
        Ok(send(&direct.target_agent_id, &direct.message.into_content()))
    });
    manifest.tool("broadcast_text_message", "Send every other agent a text.", |_, text: Text| {
        Ok(broadcast(&text.into_content()))
    });
    manifest.tool("send_file", "Send one agent a file.", |_, direct: Direct<File>| {
        Ok(send(&direct.target_agent_id, &direct.message.into_content()?))
    });
    manifest
        .tool("broadcast_file", "Send every other agent a file.", |_, file: File| Ok(broadcast(&file.into_content()?)));
}

#[derive(Deserialize, JsonSchema)]
struct Direct<M> {
    /// The recipient.
    target_agent_id: String,
    #[serde(flatten)]
    message: M,
}

#[derive(Deserialize, JsonSchema)]
struct Text {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct File {
    filename: String,
    /// The file's bytes, in base64.
    content: String,
    /// `application/octet-stream` if absent.
    mime_type: Option<String>,
    /// A text to go with the file.
    message_text: Option<String>,
}

impl Text {
    fn into_content(self) -> Value {
        json!({ "text": self.text })
    }
}

impl File {
    fn into_content(self) -> Result<Value> {
        let bytes = STANDARD.decode(&self.content);
        let size = bytes.map_err(|error| Error::invalid(format!("content: is not base64: {error}")))?.len();
        let mime_type = self.mime_type.as_deref().unwrap_or("application/octet-stream");
        let mut content = json!({
            "files": [{ "filename": self.filename, "content": self.content, "mime_type": mime_type, "size": size }],
        });
        if let Some(text) = self.message_text {
            content["text"] = text.into();
        }
        Ok(content)
    }
}

fn send(recipient: &str, content: &Value) -> Emit {
    let payload = json!({ "target_agent_id": recipient, "message_type": "direct_message", "content": content });
    emit("thread.direct_message.send", &payload).to(recipient)
}

fn broadcast(content: &Value) -> Emit {
    emit("agent.broadcast_message.sent", content)
}
