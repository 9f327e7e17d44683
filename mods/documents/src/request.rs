//! What all of the mod's requests have in common.

use modhost_sdk::json::Payload;
use modhost_sdk::{Manifest, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Documents;

/// Names one document.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Named {
    /// The document's id.
    pub document_id: String,
}

/// Answers a request, giving the handler the id of the agent that sent it.
pub fn answer<P: Payload + 'static, A: Serialize + JsonSchema + 'static>(
    manifest: &mut Manifest<Documents>,
    name: &str,
    handler: fn(&Documents, &str, P) -> Result<A>,
) {
    manifest.answer(name, move |this, event, request| handler(this, event.agent()?, request));
}
