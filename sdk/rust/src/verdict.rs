use serde::Serialize;

use crate::bindings::modhost::gateway::types::{self, Answer, Rewrite};
use crate::blobs::Blob;
use crate::{Result, json};

/// What an intercept decides. To reject the event, return an [`crate::Error`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Verdict(pub(crate) types::Verdict);

impl Verdict {
    /// The event goes on unchanged.
    pub fn pass() -> Self {
        Self(types::Verdict::Pass)
    }

    /// The event goes on with this payload.
    pub fn rewrite(payload: &impl Serialize) -> Result<Self> {
        let payload = json::to_string(payload)?;
        Ok(Self::pass().rewriting(|rewrite| rewrite.payload = Some(payload)))
    }

    /// The event ends here, and the sender gets this object as `data`. `()` gives no data.
    pub fn answer(data: &impl Serialize) -> Result<Self> {
        json::to_string(data).map(Self::answer_json)
    }

    /// As [`Verdict::answer`], for data that is already JSON text.
    pub fn answer_json(data: String) -> Self {
        let data = Some(data).filter(|data| data != "null");
        Self(types::Verdict::Answer(Answer { message: None, data, attachment: None }))
    }

    /// Also replaces the metadata of an event that goes on.
    pub fn with_metadata(self, metadata: &impl Serialize) -> Result<Self> {
        let metadata = json::to_string(metadata)?;
        Ok(self.rewriting(|rewrite| rewrite.metadata = Some(metadata)))
    }

    /// Keeps an event that goes on from polling agents, as [`crate::Emit::quiet`] does.
    pub fn quiet(self) -> Self {
        self.rewriting(|rewrite| rewrite.quiet = true)
    }

    /// Adds a blob to an answer, for a transport that can stream it.
    pub fn with_attachment(mut self, blob: &Blob) -> Self {
        if let types::Verdict::Answer(answer) = &mut self.0 {
            answer.attachment = Some(blob.0.clone());
        }
        self
    }

    fn rewriting(mut self, change: impl FnOnce(&mut Rewrite)) -> Self {
        if self.0 == types::Verdict::Pass {
            self.0 = types::Verdict::Rewrite(Rewrite { payload: None, metadata: None, quiet: false });
        }
        if let types::Verdict::Rewrite(rewrite) = &mut self.0 {
            change(rewrite);
        }
        self
    }
}
