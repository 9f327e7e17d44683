//! Following, taking the lead, and giving it up.

use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Bookmark;
use crate::event::Refusal;
use crate::gateway::Gateway;
use crate::gateway::commit::{self, Commit, keys};
use crate::gateway::identity::{Change, Digest};
use crate::gateway::mods::{Filed, read_component};
use crate::gateway::ports::{Direction, KeyRange};

impl Gateway {
    pub fn bookmark(&self) -> Bookmark {
        *self.shared.bookmark.borrow()
    }

    /// Stores and delivers one of the leader's commits.
    pub fn follow(&self, entry: &[u8], bookmark: Bookmark) -> Result<()> {
        let commit = Commit::decode(entry).context("a commit in the cluster's stream is damaged")?;
        commit::Applier::default().apply(&self.shared, &commit, Some(bookmark))?;
        if commit.changes.iter().any(|change| matches!(change, Change::Settings(_))) {
            let gateway = self.clone();
            tokio::spawn(async move { gateway.follow_settings().await });
        }
        if !commit.new_blobs.is_empty() {
            let gateway = self.clone();
            tokio::task::spawn_blocking(move || commit.new_blobs.iter().for_each(|id| gateway.copy_blob(id)));
        }
        Ok(())
    }

    /// Starts the pipeline and the mods on what is stored, which must be all that was committed.
    /// A node that is itself starting brings its file. After an error, call [`Gateway::step_down`].
    pub async fn lead(&self, filed: Option<Filed>) -> Result<(), Refusal> {
        // A change of settings from an earlier term must find the queue closed.
        let begin = |gateway: Self| async { tokio::task::spawn_blocking(move || gateway.shared.begin_term()).await };
        self.alone(async move |gateway| begin(gateway).await.map_err(Refusal::storage)?.map_err(Refusal::storage))
            .await?;
        self.direct().start_mods(filed).await?;
        tokio::spawn(self.direct().sweep_abandoned_state());
        Ok(())
    }

    /// Discards all that the pipeline ran ahead of the stream. Whoever waits is told "outcome unknown".
    pub fn step_down(&self) -> Result<()> {
        self.shared.end_term();
        self.shared.join_threads()
    }

    /// Commits even if nothing has happened, which moves every node's bookmark on.
    pub fn touch(&self) {
        self.shared.staging.demand_commit();
    }

    /// Stops the network, for a cause that the caller reports.
    pub fn fail(&self) {
        self.shared.fail();
    }

    /// Fetches the files that this node lacks, so that its folder is a whole copy. It blocks.
    pub fn copy_files(&self) -> Result<()> {
        let ports = &self.shared.ports;
        let mut lacking = Vec::new();
        ports.store.scan(&KeyRange::prefixed(keys::blob("")), Direction::Ascending, &mut |key, _| {
            lacking.extend(keys::blob_id(key).filter(|id| !ports.blobs.is_here(id)).map(String::from));
            Ok(ControlFlow::Continue(()))
        })?;
        lacking.iter().take_while(|_| !self.shared.readers_end.is_cancelled()).for_each(|id| self.copy_blob(id));
        self.components().iter().try_for_each(|digest| read_component(ports, digest).map(drop))
    }

    pub fn has_blob(&self, id: &str) -> Result<bool> {
        Ok(self.shared.ports.store.get(&keys::blob(id))?.is_some())
    }

    /// Those that the settings name.
    pub fn components(&self) -> foldhash::HashSet<Digest> {
        Arc::clone(self.directory().stored_settings()).components()
    }

    /// Writes a backup that leaves the files out, since the cluster has those. It blocks.
    pub fn write_snapshot(&self, out: impl std::io::Write, spool: std::fs::File) -> Result<()> {
        self.write_archive(out, spool, false)
    }

    fn copy_blob(&self, id: &str) {
        if self.has_blob(id).unwrap_or(false)
            && let Err(error) = self.shared.ports.blobs.open(id)
        {
            tracing::warn!("the blob {id} will be fetched when it is needed, since it cannot be now: {error}");
        }
    }
}
