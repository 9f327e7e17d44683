//! The commit thread, and the end of every commit: stored, then delivered, then answered.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};
use tokio::sync::oneshot;

use super::{Commit, encode, keys, log};
use crate::gateway::ports::{Cluster, Write};
use crate::gateway::{Bookmark, Shared};

/// Under load the disk can fill between two rounds of upkeep, so it is also checked this often.
const SPACE_CHECK_BYTES: usize = 1 << 20;
/// One is sent while the one before is being synced. More would only make each smaller.
const IN_FLIGHT: usize = 2;

/// It ends once the pipeline has, or at the first failure: after a failed sync nobody can say what the disk holds.
pub(in crate::gateway) fn run(shared: &Shared) -> Result<()> {
    let Some(cluster) = &shared.ports.cluster else {
        let mut applier = Applier::default();
        while let Some(commit) = shared.staging.next(1) {
            commit.sync_blobs(shared).context("a commit failed")?;
            applier.apply(shared, &commit, None)?;
            shared.staging.finish();
        }
        return Ok(());
    };
    let (sender, appended) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if let Err(error) = append_all(shared, &**cluster, |each| _ = sender.send(each)) {
                tracing::warn!("a commit did not reach the cluster: {error:#}");
                cluster.give_up_lead();
            }
        });
        let mut applier = Applier::default();
        let mut landed =
            appended.iter().map_while(|(commit, landing): Appended| Some((commit, landing.blocking_recv().ok()?)));
        let applied = landed.try_for_each(|(commit, bookmark)| {
            applier.apply(shared, &commit, Some(bookmark)).map(|()| shared.staging.finish())
        });
        shared.end_term();
        applied
    })
}

type Appended = (Arc<Commit>, oneshot::Receiver<Bookmark>);

fn append_all(shared: &Shared, cluster: &dyn Cluster, hand_on: impl Fn(Appended)) -> Result<()> {
    while let Some(commit) = shared.staging.next(IN_FLIGHT) {
        commit.sync_blobs(shared)?;
        let landing = cluster.append(commit.encode()?);
        hand_on((commit, landing));
    }
    Ok(())
}

#[derive(Default)]
pub struct Applier {
    unchecked_bytes: usize,
}

impl Applier {
    /// A commit with a bookmark is safe in the cluster's stream already.
    pub(in crate::gateway) fn apply(
        &mut self,
        shared: &Shared,
        commit: &Commit,
        bookmark: Option<Bookmark>,
    ) -> Result<()> {
        let is_stored = bookmark.is_some() || commit.is_durable();
        if is_stored {
            let (vitals, began) = (&shared.vitals, Instant::now());
            vitals.store.begin(crate::event::now());
            store(shared, commit, bookmark).context("a commit failed")?;
            vitals.store.end();
            vitals.commits.fetch_add(1, Relaxed);
            vitals.commit_nanoseconds.fetch_add(began.elapsed().as_nanos() as u64, Relaxed);
            vitals
                .logged_events
                .fetch_add(commit.records.iter().filter(|record| record.event.saved).count() as u64, Relaxed);
            self.unchecked_bytes += commit.records.iter().map(|record| record.weight()).sum::<usize>();
            if self.unchecked_bytes >= SPACE_CHECK_BYTES {
                shared.check_free_space();
                self.unchecked_bytes = 0;
            }
        }
        shared.hub.publish(commit, is_stored);
        shared.watchers.offer(&commit.records);
        if !commit.dead_blobs.is_empty() {
            shared.disk.lock().remove_blobs(&shared.ports, &commit.dead_blobs);
        }
        bookmark.into_iter().for_each(|bookmark| _ = shared.bookmark.send_replace(bookmark));
        Ok(())
    }
}

fn store(shared: &Shared, commit: &Commit, bookmark: Option<Bookmark>) -> Result<()> {
    let mut derived = log::rows(&commit.records)?;
    derived.push((keys::head(), encode(&commit.head)));
    derived.extend(commit.usage.iter().map(|(owner, usage)| (keys::usage(*owner), encode(usage))));
    derived.extend(bookmark.map(|bookmark| (keys::bookmark(), encode(&bookmark))));
    if let Some(last) = commit.receipts.last() {
        derived.push((keys::receipts(last.seq), postcard::to_vec(&commit.receipts)?));
    }
    let derived = derived.iter().map(|(key, value)| (key, Some(value.as_slice())));
    let writes: Vec<Write> = commit.writes.iter().map(|(key, value)| (key, value.as_deref())).chain(derived).collect();
    let mut disk = shared.disk.lock();
    let extent = disk.extent;
    disk.commit(&shared.ports, writes, extent)
}
