//! Files on their way in with an event, and out with an answer.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::cluster::Call;
use super::commit::{self, keys};
use super::identity::Caller;
use super::pipeline::{BlobRecord, Weight};
use super::ports::Files;
use super::{Accepted, Download, Gateway, Outcome};
use crate::event::{self, Attachment, Draft, Name, Refusal};

/// Dropping it deletes the file, unless a mod has kept it.
pub struct Upload {
    blobs: Arc<dyn Files>,
    id: Name,
    /// What has been written to it.
    pub size: u64,
    is_kept: bool,
}

impl Upload {
    fn end(mut self, is_kept: bool) {
        self.is_kept = is_kept;
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.is_kept {
            // What cannot be deleted now is swept at the next start.
            self.blobs.remove(&self.id).ok();
        }
    }
}

impl Gateway {
    pub fn start_upload(&self) -> Result<(Upload, File), Refusal> {
        self.require_room()?;
        let upload = self.upload(event::new_uuid(), 0);
        let file = upload.blobs.append(&upload.id).map_err(Refusal::storage)?;
        Ok((upload, file))
    }

    /// Sends an event with a file attached.
    pub async fn send_upload(&self, caller: &Caller, mut draft: Draft, upload: Upload) -> Outcome {
        let attachment = Attachment { blob: upload.id.clone(), size: upload.size };
        // Now, since every other event would wait for a commit that had this to do.
        self.with_blob(&upload.id, |blobs, id| blobs.sync(&[id])).await?;
        if let Some(leader) = self.leader() {
            let outcome = leader.call(Call::SendUpload(caller.into(), draft, attachment)).await;
            let is_kept = self.has_blob(&upload.id).unwrap_or(true);
            upload.end(is_kept);
            return outcome;
        }
        self.spend(caller, 1)?;
        draft.attachment = Some(attachment);
        let decided = self.run_for(caller, Weight { events: 1, bytes: draft.weight() }, move |host, caller| {
            let decision = host.accept(caller, draft);
            let is_kept = !matches!(host.transaction.get(&keys::blob(&upload.id)), Ok(None));
            upload.end(is_kept);
            decision
        });
        self.shared.outcome(decided.await?, &mut 0)
    }

    /// One that another node received.
    pub(super) async fn shared_upload(&self, Attachment { blob, size }: Attachment) -> Result<Upload, Refusal> {
        self.with_blob(&blob, |blobs, id| blobs.open(id)).await.map(|_| self.upload(blob, size))
    }

    /// Opens what the leader's answer has attached.
    pub(super) async fn with_download(&self, mut accepted: Accepted) -> Outcome {
        if let Some(id) = accepted.answer.as_ref().and_then(|answer| answer.attachment.as_ref())
            && let Some(BlobRecord { size, .. }) =
                commit::load(&*self.shared.ports.store, &keys::blob(id)).map_err(Refusal::storage)?
        {
            accepted.download = Some(Download { file: self.with_blob(id, |blobs, id| blobs.open(id)).await?, size });
        }
        Ok(accepted)
    }

    fn upload(&self, id: Name, size: u64) -> Upload {
        Upload { blobs: Arc::clone(&self.shared.ports.blobs), id, size, is_kept: false }
    }

    async fn with_blob<T: Send + 'static>(
        &self,
        id: &Name,
        work: fn(&dyn Files, &str) -> io::Result<T>,
    ) -> Result<T, Refusal> {
        let (blobs, id) = (Arc::clone(&self.shared.ports.blobs), id.clone());
        tokio::task::spawn_blocking(move || work(&*blobs, &id))
            .await
            .map_err(Refusal::storage)?
            .map_err(Refusal::storage)
    }
}
