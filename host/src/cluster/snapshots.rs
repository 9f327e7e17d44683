//! The leader's upkeep: a snapshot whenever the stream has grown, the stream trimmed behind it, and the files
//! that nothing names swept.

use std::io::BufWriter;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Peer;
use super::files::{UNNAMED_FOR, age};
use crate::gateway::mods::component_file;
use crate::gateway::{Bookmark, Gateway};

const INTERVAL: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10 * 60);

pub struct Snapshot {
    pub name: String,
    /// It holds at least every commit up to here.
    pub position: u64,
    bytes: u64,
}

/// Oldest first.
pub async fn list(peer: &Peer, cluster: u64) -> Result<Vec<Snapshot>> {
    let prefix = format!("{cluster:x}-");
    let snapshot = |object: async_nats::jetstream::object_store::ObjectInfo| {
        Some(Snapshot {
            position: object.name.strip_prefix(&prefix)?.parse().ok()?,
            bytes: object.size as u64,
            name: object.name,
        })
    };
    let mut snapshots: Vec<_> = peer.snapshots.list().await?.into_iter().filter_map(snapshot).collect();
    snapshots.sort_by_key(|snapshot| snapshot.position);
    Ok(snapshots)
}

pub async fn take(peer: &Peer, gateway: &Gateway) -> Result<Snapshot> {
    let (Bookmark { cluster, position, .. }, gateway) = (gateway.bookmark(), gateway.clone());
    let write = tokio::task::spawn_blocking(move || {
        let scratch = || tempfile::tempfile_in(&gateway.options().data_dir);
        let file = scratch()?;
        gateway.write_snapshot(BufWriter::new(&file), scratch()?).map(|()| file)
    });
    let (file, name) = (write.await??, format!("{cluster:x}-{position}"));
    let bytes = file.metadata()?.len();
    peer.snapshots.put(&name, file).await.map(|()| Snapshot { name, position, bytes })
}

/// Runs until it is dropped.
pub async fn keep_up(peer: &Peer, gateway: &Gateway) {
    let (mut newest, mut swept) = (None, Instant::now());
    loop {
        tokio::time::sleep(INTERVAL).await;
        let mut kept_up = trim(peer, gateway, &mut newest).await;
        if swept.elapsed() >= SWEEP_INTERVAL {
            (kept_up, swept) = (kept_up.and(sweep(peer, gateway).await), Instant::now());
        }
        if let Err(error) = kept_up {
            tracing::warn!("the cluster's upkeep will be tried again: {error:#}");
            tokio::time::sleep(10 * INTERVAL).await;
        }
    }
}

/// A snapshot waits for the stream to be as large as the last one, so all of them together cost no more than it does.
async fn trim(peer: &Peer, gateway: &Gateway, newest: &mut Option<Snapshot>) -> Result<()> {
    let span = peer.stream.span().await?;
    if span.bytes < peer.settings.snapshot_after.max(newest.as_ref().map_or(0, |snapshot| snapshot.bytes)) {
        return Ok(());
    }
    if newest.as_ref().is_none_or(|snapshot| snapshot.position <= span.first) {
        let taken = take(peer, gateway).await?;
        for older in list(peer, gateway.bookmark().cluster).await?.iter().filter(|each| each.position < taken.position)
        {
            peer.snapshots.delete(&older.name).await?;
        }
        *newest = Some(taken);
    }
    let needed = peer.members.reports().into_iter().map(|report| report.position);
    match needed.chain(newest.as_ref().map(|snapshot| snapshot.position)).min() {
        Some(position) if position > span.first => peer.stream.drop_before(position).await,
        _ => Ok(()),
    }
}

async fn sweep(peer: &Peer, gateway: &Gateway) -> Result<()> {
    for object in peer.files.list().await?.iter().filter(|object| age(object) >= UNNAMED_FOR) {
        let is_component = gateway.components().iter().any(|digest| component_file(digest) == object.name);
        if !is_component && !gateway.has_blob(&object.name)? && peer.lead.holds_lease() {
            peer.files.delete(&object.name).await?;
        }
    }
    Ok(())
}
