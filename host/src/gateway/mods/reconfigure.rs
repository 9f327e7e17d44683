//! Every change of settings takes this one way: prepared off the pipeline, then applied between two
//! events as one transaction. If any of it fails, the network goes on as it was.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Lineup, ModSpec, RunningMod, Schemas, Seat, components};
use crate::event::{Name, Refusal, is_same_mod};
use crate::gateway::identity::{Access, Agent, Change, Digest, Presence};
use crate::gateway::pipeline::{Planned, Transaction, Weight};
use crate::gateway::ports::{Instance, LoadReason};
use crate::gateway::settings::{Settings, StoredSettings};
use crate::gateway::{Gateway, Host, Options, Progress, Shared};
use crate::limits;

/// What `network.yaml` says, with the components that it names.
#[derive(Default)]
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
    /// Applies the file and loads the mods.
    pub async fn start_mods(&self, filed: Filed) -> Result<(), Refusal> {
        let preparation = Preparation { is_start: true, components: filed.components, ..Preparation::default() };
        let start = self.apply(preparation, |settings| {
            settings.apply_switches_for_start();
            settings.refile(filed.settings);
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
        self.alone(async |gateway| {
            let applied = gateway.apply_alone(preparation, edit).await;
            let settings = Arc::clone(gateway.directory().stored_settings());
            // After an unknown outcome, the disk may name components that these settings do not.
            let may_tidy = !gateway.shared.failed.is_cancelled() && !gateway.shared.disk.lock().is_backing_up();
            if may_tidy && let Err(error) = components::remove_unused(&gateway.shared.ports, &settings) {
                tracing::warn!("cannot delete unused components: {error}");
            }
            applied
        })
        .await
    }

    /// Runs work while no other changes settings, and to its end even if whoever asked has gone.
    pub(super) async fn alone<T: Send + 'static, F: Future<Output = Result<T, Refusal>> + Send + 'static>(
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

        let (after, reason) = (Arc::new(after), if is_start { LoadReason::Start } else { LoadReason::HotLoad });
        let (shared, wanted, reporting) = (Arc::clone(&self.shared), Arc::clone(&after), progress.clone());
        let planned = tokio::task::spawn_blocking(move || {
            components.iter().try_for_each(|wasm| components::store(&shared.ports, wasm)).map_err(Refusal::storage)?;
            plan(&wanted.live, &shared, reason, &reporting)
        });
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

fn plan(settings: &Settings, shared: &Shared, reason: LoadReason, progress: &Progress) -> Result<Planned, Refusal> {
    let current = Arc::clone(&shared.lineup.borrow());
    let (mut mods, mut instances, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for spec in settings.mods.iter().filter(|spec| spec.enabled) {
        let old = current.find(&spec.name);
        if let Some(old) = old.filter(|old| old.spec == *spec) {
            mods.push(Arc::clone(old));
            instances.push(None);
            continue;
        }
        progress.report(format!("compiling {}", spec.name));
        match prepare(spec, old, shared) {
            Ok((running, instance)) => {
                mods.push(running);
                instances.push(Some(instance));
            }
            Err(problems) => failures.push(cannot_load(&spec.name, &problems)),
        }
    }
    if !failures.is_empty() {
        return Err(Refusal::invalid(failures.join("\n")));
    }
    let schemas = Schemas::new(&settings.events, &mods)?;
    Ok(Planned { lineup: Arc::new(Lineup { mods, schemas }), instances, reason })
}

pub(super) fn cannot_load(name: &str, problems: &[String]) -> String {
    let list = if problems.len() == 1 { " " } else { "\n  - " };
    format!("the mod {name} cannot load:{list}{}", problems.join(list))
}

pub(super) fn problems_of(error: &anyhow::Error) -> Vec<String> {
    format!("{error:#}").lines().map(Into::into).collect()
}

type Prepared = (Arc<RunningMod>, Box<dyn Instance>);

fn prepare(spec: &ModSpec, old: Option<&Arc<RunningMod>>, shared: &Shared) -> Result<Prepared, Vec<String>> {
    let program = match old.filter(|old| old.spec.code == spec.code) {
        Some(old) => Arc::clone(&old.program),
        None => components::compile(spec, &shared.ports).map_err(|error| problems_of(&error))?,
    };
    let telemetry = Arc::clone(shared.telemetry.lock().entry(spec.name.clone()).or_default());
    let running = RunningMod::new(spec.clone(), program, telemetry, &shared.options)?;
    let instance = running.instantiate().map_err(|refusal| vec![refusal.message])?;
    Ok((Arc::new(running), instance))
}
