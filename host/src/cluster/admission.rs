//! Makes a data folder fit to follow the stream. No folder that holds a network of its own is ever overwritten.

use std::io::Seek;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::connect::patiently;
use super::files::SharedFiles;
use super::stream::Header;
use super::{Nats, snapshots};
use crate::gateway::commit::keys;
use crate::gateway::ports::{Files, Ports};
use crate::gateway::{Bookmark, Gateway, Options, Progress, backup};
use crate::store::{BLOBS_FOLDER, CODE_FOLDER, DataFolder};

impl Nats {
    /// It blocks. Gives the ports of a node. With `leaves_cluster`, the folder of a former node may begin a stream.
    pub fn admit(&self, folder: &DataFolder, ports: Ports, options: &Options, leaves_cluster: bool) -> Result<Ports> {
        let admitted = self.runtime.handle().block_on(self.try_admit(folder, ports, options, leaves_cluster));
        admitted.with_context(|| {
            format!("the data folder {} cannot join the cluster {}", folder.path().display(), self.peer.settings.name)
        })
    }

    async fn try_admit(
        &self,
        folder: &DataFolder,
        ports: Ports,
        options: &Options,
        leaves_cluster: bool,
    ) -> Result<Ports> {
        let (peer, store) = (&self.peer, &*ports.store);
        let (bookmark, has_data) = (Bookmark::load(store)?, store.get(&keys::head())?.is_some());
        let (position, mut span) =
            (bookmark.map_or(0, |bookmark| bookmark.position), patiently(|| peer.stream.span()).await?);
        ensure!(
            position <= span.last || (leaves_cluster && span.last == 0),
            "it has commits that the stream lacks, so NATS has lost data. Delete the stream, and start the node that is \
             furthest ahead with --leave-cluster, and then the others on empty folders"
        );
        let mut own = bookmark.map(|bookmark| bookmark.cluster);
        if span.last == 0 {
            own = Some(self.found(self.shared(folder, ports.clone()), has_data, options).await?);
            span = patiently(|| peer.stream.span()).await?;
        }
        let cluster = Header::split(&patiently(|| peer.stream.last()).await?)?.0.cluster;
        if has_data && own != Some(cluster) {
            bail!(
                "the cluster holds another network. To join that one, start this node on an empty folder. To make a cluster of \
                 this folder, give `cluster` a new `name`, and start this node before any other"
            );
        }
        if has_data && span.first <= position + 1 {
            return Ok(self.shared(folder, ports));
        }

        let mut file = tempfile::tempfile_in(folder.path())?;
        // The leader may replace the newest snapshot between the two steps.
        let fetch = async || {
            let Some(snapshot) = snapshots::list(peer, cluster).await?.pop() else { return Ok(false) };
            tracing::info!("catching up from the cluster's snapshot");
            peer.snapshots.get(&snapshot.name, &file).await.map(|()| true)
        };
        if !patiently(fetch).await? {
            ensure!(span.first <= 1, "the stream has been trimmed, and NATS has no snapshot");
            Bookmark::save(Some(Bookmark { cluster, ..Bookmark::default() }), store)?;
            return Ok(self.shared(folder, ports));
        }
        file.rewind()?;
        let Ports { store, blobs, code, sandbox, .. } = ports;
        drop(store);
        folder.replace_store(|store| {
            backup::restore(
                file,
                &Ports { store, blobs, code, sandbox: Arc::clone(&sandbox), cluster: None },
                &Progress::default(),
            )
        })?;
        Ok(self.shared(folder, folder.ports(None, sandbox)?))
    }

    /// Tries to begin the stream, with what the folder holds. Of several nodes that do so at once, one succeeds.
    async fn found(&self, ports: Ports, has_data: bool, options: &Options) -> Result<u64> {
        let (peer, cluster) = (&self.peer, rand::random());
        if has_data {
            tracing::info!("copying this data folder into the new cluster");
            Bookmark::save(Some(Bookmark { cluster, ..Bookmark::default() }), &*ports.store)?;
            let gateway = Gateway::open(ports.clone(), options.clone())?;
            for files in [ports.blobs, ports.code] {
                for name in files.list()? {
                    patiently(async || Ok(files.sync(&[&name])?)).await?;
                }
            }
            patiently(|| snapshots::take(peer, &gateway)).await?;
        }
        let opening = Header::opening(cluster, 0, peer.id, peer.settings.lease);
        let begin = async || {
            if let Err(error) = peer.stream.append(0, opening, &[]).await?.await {
                ensure!(peer.stream.span().await?.last > 0, error);
            }
            Ok(cluster)
        };
        patiently(begin).await
    }

    fn shared(&self, folder: &DataFolder, ports: Ports) -> Ports {
        let share = |local, name: &str| -> Arc<dyn Files> {
            let (folder, bucket) = (folder.path().join(name), self.peer.files.clone());
            Arc::new(SharedFiles { local, folder, bucket, runtime: self.runtime.handle().clone() })
        };
        Ports {
            blobs: share(ports.blobs, BLOBS_FOLDER),
            code: share(ports.code, CODE_FOLDER),
            cluster: Some(self.peer.clone()),
            ..ports
        }
    }
}
