//! Applies a changed `network.yaml`, or changed components that it names, as one change.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::Response;
use serde_json::{Value, json};

use super::{long_work, status};

use crate::event::{Code, Refusal};
use crate::gateway::Progress;
use crate::transport::http::State;
use crate::transport::{Service, read_certificates};

/// Looking this often costs nothing, and unlike a notification it follows renames, links and mounts.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub async fn route(site: State, headers: HeaderMap) -> Result<Response, Refusal> {
    long_work(&headers, async move |progress| site.service.reload(progress).await).await
}

impl Service {
    /// Also logs the outcome, since a signal or a watch has nobody else to tell.
    pub async fn reload(self: &Arc<Self>, progress: Progress) -> Result<Value, Refusal> {
        let reloaded = self.try_reload(progress).await;
        match &reloaded {
            Ok(result) => tracing::info!("reloaded: {}", result["changes"]),
            Err(refusal) if refusal.code == Code::OutcomeUnknown => {
                tracing::error!("the reload may or may not have been stored: {refusal}")
            }
            Err(refusal) => tracing::error!("the reload was refused, and nothing has changed: {refusal}"),
        }
        reloaded
    }

    async fn try_reload(self: &Arc<Self>, progress: Progress) -> Result<Value, Refusal> {
        let service = Arc::clone(self);
        let read = tokio::task::spawn_blocking(move || {
            let config = service.config.read_again()?;
            let fixed = service.config.fixed_settings_that_differ(&config);
            anyhow::ensure!(
                fixed.is_empty(),
                "{} cannot change while the network runs: restart it, or undo that edit",
                fixed.join(", ")
            );
            Ok((config.filed(&*service.sandbox)?, read_certificates(&service.listeners)?, config))
        });
        let read = read.await.map_err(Refusal::storage)?;
        let (filed, certificates, config) =
            read.map_err(|error: anyhow::Error| Refusal::invalid(format!("{error:#}")))?;
        let mut result = status::describe_change(&self.gateway.refile(filed, progress).await?);
        *self.tls.lock() = certificates;
        result["warnings"] = json!(config.warnings(&self.gateway.lineup()));
        Ok(result)
    }
}

/// Reloads whenever the file or a component that it names has changed and then stayed the same for a moment.
pub async fn watch(service: Arc<Service>) {
    let stamps = |files: &[PathBuf]| {
        let stamp =
            |file: &PathBuf| std::fs::metadata(file).ok().map(|file| (file.ino(), file.len(), file.modified().ok()));
        files.iter().map(stamp).collect::<Vec<_>>()
    };
    let mut files = service.config.files();
    let mut applied = stamps(&files);
    loop {
        let earlier = stamps(&files);
        tokio::time::sleep(WATCH_INTERVAL).await;
        if earlier != applied && earlier == stamps(&files) {
            files = service.config.read_again().map_or(files, |config| config.files());
            applied = stamps(&files);
            service.reload(Progress::default()).await.ok();
        }
    }
}
