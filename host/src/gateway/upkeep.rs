//! What a running network does in the background.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Gateway;
use crate::limits;

const INTERVAL: Duration = Duration::from_millis(200);

impl Gateway {
    /// Runs until it is dropped.
    pub async fn keep_up(self) {
        if self.shared.ports.cluster.is_none() {
            self.clone().sweep_abandoned_state().await;
        }
        loop {
            let gateway = self.clone();
            let round = tokio::task::spawn_blocking(move || {
                gateway.shared.check_free_space();
                gateway.options().retention.map_or(Ok(()), |retention| retention.trim(&gateway.shared))
            });
            if let Ok(Err(error)) = round.await {
                tracing::error!("cannot apply the log's retention: {error:#}");
                tokio::time::sleep(50 * INTERVAL).await;
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }
}

impl super::Shared {
    /// A commit that meets a full disk stops the server, so writes are refused while the engine still has room to
    /// flush and merge what it holds.
    pub(super) fn check_free_space(&self) {
        let Ok(space) = self.ports.blobs.space() else { return };
        let is_full = space.free < limits::DISK_RESERVE_BYTES.min(space.total / 2);
        match (self.vitals.is_disk_full.swap(is_full, Relaxed), is_full) {
            (false, true) => tracing::error!(
                "only {} MiB of the disk are free, so events that would write are refused",
                space.free >> 20
            ),
            (true, false) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }
}
