//! Every change of settings takes this one way: prepared off the pipeline, then applied between two
//! events as one transaction. If any of it fails, the network goes on as it was.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::plan::plan;
use super::{Seat, components};
use crate::event::{Code, Name, Refusal, is_same_mod};
use crate::gateway::cluster::{Call, as_json};
use crate::gateway::identity::{Access, Agent, Change, Digest, Presence};
use crate::gateway::pipeline::{Transaction, Weight};
use crate::gateway::ports::LoadReason;
use crate::gateway::settings::{Settings, StoredSettings};
use crate::gateway::{Gateway, Host, Options, Progress};
use crate::limits;

/// What `network.yaml` says, with the components that it names.
#[derive(Default, Clone)]
pub struct Filed {
    pub settings: Settings,
    pub components: Vec<Vec<u8>>,
}

/// What a change needs besides its edit of the settings.
#[derive(Default)]
pub(super) struct Preparation {
    pub is_start: bool,
    /// Stored first, for the new settings to name by digest.
    pub components: Vec<Vec<u8>>,
    /// A mod to feed the log's history before it goes live.
    pub backfill: Option<Name>,
    pub progress: Progress,
}

/// Settings that a follower has edited, for the leader to apply.
#[derive(Serialize, Deserialize)]
pub struct Revision {
    #[serde(with = "as_json")]
    edited: StoredSettings,
    backfill: Option<Name>,
}

/// A change that is live and on disk.
pub struct Applied<T = ()> {
    pub value: T,
    pub before: Arc<StoredSettings>,
    pub after: Arc<StoredSettings>,
    /// How long no event was handled.
    pub pause: Duration,
    pub backfilled_events: Option<u64>,
}

impl Gateway {
    /// Applies the file, if it is given, and loads the mods.
    pub async fn start_mods(&self, filed: Option<Filed>) -> Result<(), Refusal> {
        let preparation = Preparation { is_start: true, ..Preparation::default() };
        match filed {
            Some(filed) => self.refile_at_start(filed, preparation).await,
            None => self.apply(preparation, |_| Ok(())).await.map(drop),
        }
    }

    /// As [`Gateway::start_mods`], where another node leads.
    pub async fn join(&self, filed: Filed) -> Result<(), Refusal> {
        self.refile_at_start(filed, Preparation::default()).await
    }

    async fn refile_at_start(&self, filed: Filed, preparation: Preparation) -> Result<(), Refusal> {
        let is_node = self.shared.ports.cluster.is_some();
        let start = self.apply(Preparation { components: filed.components, ..preparation }, move |settings| {
            settings.apply_switches_for_start();
            if is_node && settings.is_outdated(&filed.settings) {
                tracing::warn!("this node's network.yaml is one that the cluster has moved on from, so only a reload would apply it");
            } else {
                settings.refile(filed.settings);
            }
            Ok(())
        });
        start.await.map(drop)
    }

    /// Applies what has changed in the file.
    pub async fn refile(&self, filed: Filed, progress: Progress) -> Result<Applied, Refusal> {
        let preparation = Preparation { components: filed.components, progress, ..Preparation::default() };
        self.apply(preparation, |settings| {
            settings.refile(filed.settings);
            Ok(())
        })
        .await
    }

    pub async fn reconfigure<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Applied<T>, Refusal> {
        self.apply(Preparation::default(), edit).await
    }

    pub(super) async fn apply<T: Send + 'static>(
        &self,
        preparation: Preparation,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Applied<T>, Refusal> {
        if self.leader().is_some() {
            return self.apply_through_leader(preparation, edit).await;
        }
        self.apply_here(preparation, edit).await
    }

    async fn apply_here<T: Send + 'static>(
        &self,
        preparation: Preparation,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<Applied<T>, Refusal> {
        self.alone(async |gateway| {
            let applied = gateway.apply_alone(preparation, edit).await;
            tokio::task::spawn_blocking(move || gateway.remove_unused_components()).await.ok();
            applied
        })
        .await
    }

    fn remove_unused_components(&self) {
        let settings = Arc::clone(self.directory().stored_settings());
        // After an unknown outcome, the disk may name components that these settings do not.
        let may_tidy = !self.shared.failed.is_cancelled() && !self.shared.disk.lock().is_backing_up();
        if may_tidy && let Err(error) = components::remove_unused(&self.shared.ports, &settings) {
            tracing::warn!("cannot delete unused components: {error}");
        }
    }

    async fn apply_through_leader<T>(
        &self,
        Preparation { components, backfill, progress, .. }: Preparation,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal>,
    ) -> Result<Applied<T>, Refusal> {
        self.store_components(components).await?;
        self.catch_up().await?;
        let before = Arc::clone(self.directory().stored_settings());
        let mut edited = (*before).clone();
        let value = edit(&mut edited)?;
        check(&edited.live, self.options())?;
        progress.report("waiting for the leader");
        let (after, revision) = (Arc::new(edited.clone()), Revision { edited, backfill });
        let (pause, backfilled_events) = match self.leader() {
            Some(leader) => leader.call(Call::Revise(revision.into())).await?,
            None => self.revise(revision).await?,
        };
        self.follow_settings().await;
        Ok(Applied { value, before, after, pause, backfilled_events })
    }

    /// Gives the pause, and the events that were backfilled.
    pub(in crate::gateway) async fn revise(
        &self,
        Revision { edited, backfill }: Revision,
    ) -> Result<(Duration, Option<u64>), Refusal> {
        let replace = move |settings: &mut StoredSettings| {
            if settings.revision != edited.revision {
                return Err(Refusal::new(
                    Code::Overloaded,
                    "another node changed the settings at the same moment; retry",
                ));
            }
            *settings = edited;
            Ok(())
        };
        let applied = self.apply_here(Preparation { backfill, ..Preparation::default() }, replace).await?;
        Ok((applied.pause, applied.backfilled_events))
    }

    /// Compiles the mods that the leader runs, for their manifests, and so as to be ready to lead.
    pub(in crate::gateway) async fn follow_settings(&self) {
        let follow = self.alone(async |gateway| {
            let (settings, shared) = (Arc::clone(gateway.directory().stored_settings()), Arc::clone(&gateway.shared));
            let planned = tokio::task::spawn_blocking(move || {
                settings.components().iter().for_each(|digest| _ = components::read_component(&shared.ports, digest));
                plan(&settings.live, &shared, LoadReason::HotLoad, &Progress::default())
            });
            gateway.shared.lineup.send_replace(planned.await.map_err(Refusal::storage)??.lineup);
            Ok(())
        });
        let problem = follow.await.inspect_err(|problem| tracing::error!("this node could not lead: {problem}")).err();
        *self.shared.lineup_problem.lock() = problem;
    }

    async fn store_components(&self, components: Vec<Vec<u8>>) -> Result<(), Refusal> {
        let ports = self.shared.ports.clone();
        let stored =
            tokio::task::spawn_blocking(move || components.iter().try_for_each(|wasm| components::store(&ports, wasm)));
        stored.await.map_err(Refusal::storage)?.map_err(Refusal::storage)
    }

    /// Runs work while no other changes settings, and to its end even if whoever asked has gone.
    pub(in crate::gateway) async fn alone<
        T: Send + 'static,
        F: Future<Output = Result<T, Refusal>> + Send + 'static,
    >(
        &self,
        work: impl FnOnce(Self) -> F,
    ) -> Result<T, Refusal> {
        let (shared, work) = (Arc::clone(&self.shared), work(self.clone()));
        let task = tokio::spawn(async move {
            let _alone = shared.reconfiguring.lock().await;
            work.await
        });
        task.await.map_err(Refusal::storage)?
    }

    async fn apply_alone<T>(
        &self,
        preparation: Preparation,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal>,
    ) -> Result<Applied<T>, Refusal> {
        let Preparation { is_start, components, backfill, progress } = preparation;
        let before = Arc::clone(self.directory().stored_settings());
        let mut after = (*before).clone();
        let value = edit(&mut after)?;
        check(&after.live, self.options())?;
        after.remember_versions(&before);
        after.revision += 1;
        self.store_components(components).await?;

        let (after, reason) = (Arc::new(after), if is_start { LoadReason::Start } else { LoadReason::HotLoad });
        let (shared, wanted, reporting) = (Arc::clone(&self.shared), Arc::clone(&after), progress.clone());
        let planned = tokio::task::spawn_blocking(move || plan(&wanted.live, &shared, reason, &reporting));
        let planned = planned.await.map_err(Refusal::storage)??;
        let (lineup, old_access, settings) = (Arc::clone(&planned.lineup), Arc::clone(&before), Arc::clone(&after));
        let install = move |host: &mut Host| {
            if settings.filed.access != old_access.filed.access {
                revoke_outdated_secrets(&mut host.transaction, &old_access.live.access, &settings.live.access);
            }
            host.transaction.change(Change::Settings(settings));
            host.install(planned)
        };
        let (pause, backfilled_events) = match backfill.and_then(|name| lineup.find(&name).cloned()) {
            Some(running) => {
                let seat = Seat { running, lineup: Arc::clone(&lineup), only_listens: true };
                self.backfill(seat, install, &progress).await.map(|(pause, events)| (pause, Some(events)))?
            }
            None => {
                progress.report("loading");
                let timed = self.run(Weight::OPERATOR, |host| {
                    let began = Instant::now();
                    host.transact(install).map(|()| began.elapsed())
                });
                (timed.await??, None)
            }
        };
        self.shared.lineup.send_replace(lineup);
        self.shared.lineup_problem.lock().take();
        if is_start {
            self.shared.queue.take_events();
        }
        Ok(Applied { value, before, after, pause, backfilled_events })
    }
}

fn check(settings: &Settings, options: &Options) -> Result<(), Refusal> {
    settings.access.check()?;
    // Settings are stored inside other values, and all of it must parse at the next start.
    if !serde_json::to_value(settings).is_ok_and(|value| depth(&value) <= limits::SETTINGS_DEPTH) {
        return Err(Refusal::too_large(format!("settings nest at most {} levels deep", limits::SETTINGS_DEPTH)));
    }

    let groups = &settings.access.groups;
    if let Some(group) =
        groups.iter().find(|group| options.published_credentials.iter().any(|known| group.credential == Some(*known)))
    {
        return Err(Refusal::invalid(format!(
            "the group {} has a password that is published in the OpenAgents templates, and the network listens beyond \
             loopback: give it a new password_hash, or remove `host`",
            group.name
        )));
    }
    if groups.len() > limits::GROUPS || settings.mods.len() > limits::MODS {
        return Err(Refusal::too_large(format!(
            "a network has at most {} groups and {} mods",
            limits::GROUPS,
            limits::MODS
        )));
    }
    let is_repeated =
        |at: &usize| settings.mods[..*at].iter().any(|earlier| is_same_mod(&earlier.name, &settings.mods[*at].name));
    match (0..settings.mods.len()).find(is_repeated) {
        Some(at) => Err(Refusal::conflict(format!("the mod {} is listed twice", settings.mods[at].name))),
        None => Ok(()),
    }
}

fn depth(value: &serde_json::Value) -> usize {
    let deepest = match value {
        serde_json::Value::Array(items) => items.iter().map(depth).max(),
        serde_json::Value::Object(fields) => fields.values().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}

/// An operator who changes a password in the file means to lock out whoever had the old one. Their
/// inboxes wait for them to register again.
fn revoke_outdated_secrets(transaction: &mut Transaction, before: &Access, now: &Access) {
    let is_outdated = |agent: &&Arc<Agent>| {
        let credential = before.group(&agent.group).and_then(|group| group.credential);
        let admits = |access: &Access| access.admit(Some(&agent.group), credential).is_ok();
        admits(before) && !admits(now)
    };
    let outdated: Vec<_> = transaction.directory.agents().into_iter().filter(is_outdated).cloned().collect();
    for agent in outdated {
        let locked = Agent {
            id: agent.id.clone(),
            group: agent.group.clone(),
            secret: Digest::new_secret().1,
            metadata: agent.metadata.clone(),
            transport: agent.transport.clone(),
            presence: Presence::default(),
            ..*agent
        };
        transaction.change(Change::Agent(agent.id.clone(), Some(locked.into())));
    }
}
