use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Too few for English, so that other scripts, code and JSON fit too.
pub const BYTES_PER_TOKEN: usize = 3;
/// What a message or a call costs besides its text.
const FRAMING_BYTES: usize = 24;
const IMAGE_BYTES: usize = 1_500 * BYTES_PER_TOKEN;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    /// The result of a call.
    Tool,
    /// From the assistant's own code, to the model.
    Note,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: Role,
    pub text: String,
    /// The tools that the model asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The call that this is the result of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    /// A PNG in base64, which the model sees only in the turn that took it.
    #[serde(skip)]
    pub image: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// As the model wrote them, so not always JSON.
    pub arguments: String,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Message {
    pub fn new(role: Role, text: String) -> Self {
        Self { role, text, calls: Vec::new(), call_id: None, image: None }
    }

    /// What it takes of the model's context.
    pub fn bytes(&self) -> usize {
        FRAMING_BYTES
            + self.text.len()
            + self.calls.iter().map(Call::bytes).sum::<usize>()
            + self.image.as_ref().map_or(0, |_| IMAGE_BYTES)
    }

    pub(super) fn image_url(&self) -> Option<String> {
        self.image.as_ref().map(|png| format!("data:image/png;base64,{png}"))
    }
}

impl Call {
    pub(super) fn bytes(&self) -> usize {
        FRAMING_BYTES + self.id.len() + self.name.len() + self.arguments.len()
    }

    /// Some servers refuse a history in which a call's arguments are not an object.
    pub(super) fn valid_arguments(&self) -> &str {
        if modhost_sdk::json::parse::<modhost_sdk::json::Object>(&self.arguments).is_ok() {
            &self.arguments
        } else {
            "{}"
        }
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}
