//! Every change of settings takes this one way: prepared off the pipeline, then applied between two
//! events as one transaction. If any of it fails, the network goes on as it was.

use std::io::{Read, Write};
use std::sync::Arc;

use anyhow::Context;

use super::{Component, Lineup, ModSpec, RunningMod, Schemas};
use crate::event::{Code, Refusal, is_same_mod};
use crate::gateway::identity::{Access, Agent, Change, Digest, Presence};
use crate::gateway::pipeline::{Planned, Transaction};
use crate::gateway::ports::{Instance, LoadReason, Ports, Program};
use crate::gateway::settings::{Settings, StoredSettings};
use crate::gateway::{Gateway, Options};
use crate::limits;

/// What `network.yaml` says, with the components that it names.
#[derive(Default)]
pub struct Filed {
    pub settings: Settings,
    pub components: Vec<Vec<u8>>,
}

impl Gateway {
    /// Applies the file and loads the mods.
    pub async fn start_mods(&self, filed: Filed) -> Result<(), Refusal> {
        self.apply(LoadReason::Start, filed.components, |settings| {
            settings.apply_switches_for_start();
            settings.refile(filed.settings);
            Ok(())
        })
        .await
    }

    /// `components` are stored first, for the new settings to name by digest.
    pub async fn reconfigure<T: Send + 'static>(
        &self,
        components: Vec<Vec<u8>>,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.apply(LoadReason::HotLoad, components, edit).await
    }

    async fn apply<T: Send + 'static>(
        &self,
        reason: LoadReason,
        components: Vec<Vec<u8>>,
        edit: impl FnOnce(&mut StoredSettings) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let gateway = self.clone();
        // A task of its own, so that it runs to the end even if whoever asked has gone.
        let change = tokio::spawn(async move {
            let _alone = gateway.shared.reconfiguring.lock().await;
            let before = Arc::clone(gateway.directory().stored_settings());
            let mut settings = (*before).clone();
            let value = edit(&mut settings)?;
            check(&settings.live, gateway.options())?;

            let (settings, ports, current) = (Arc::new(settings), gateway.shared.ports.clone(), gateway.lineup());
            let wanted = Arc::clone(&settings);
            let planned = tokio::task::spawn_blocking(move || {
                components.iter().try_for_each(|wasm| store_component(&ports, wasm)).map_err(Refusal::storage)?;
                plan(&wanted.live, &current, &ports, reason)
            });
            let planned = planned.await.map_err(Refusal::storage)??;
            let lineup = Arc::clone(&planned.lineup);
            let installed = gateway.transact(move |host| {
                if settings.filed.access != before.filed.access {
                    revoke_outdated_secrets(&mut host.transaction, &before.live.access, &settings.live.access);
                }
                host.transaction.change(Change::Settings(settings));
                host.install(planned)
            });
            installed.await?;
            gateway.shared.lineup.store(lineup);
            Ok(value)
        });
        change.await.map_err(Refusal::storage)?
    }
}

fn check(settings: &Settings, options: &Options) -> Result<(), Refusal> {
    settings.access.check()?;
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

fn plan(settings: &Settings, current: &Lineup, ports: &Ports, reason: LoadReason) -> Result<Planned, Refusal> {
    let (mut mods, mut instances, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for spec in settings.mods.iter().filter(|spec| spec.enabled) {
        let old = current.find(&spec.name);
        match old
            .filter(|old| old.spec == *spec)
            .map_or_else(|| prepare(spec, old, ports), |old| Ok((Arc::clone(old), None)))
        {
            Ok((running, instance)) => {
                mods.push(running);
                instances.push(instance);
            }
            Err(problems) => {
                let list = if problems.len() == 1 { " " } else { "\n  - " };
                failures.push(format!("the mod {} cannot load:{list}{}", spec.name, problems.join(list)));
            }
        }
    }
    if !failures.is_empty() {
        return Err(Refusal::new(Code::Invalid, failures.join("\n")));
    }
    let schemas = Schemas::new(&settings.events, &mods)?;
    Ok(Planned { lineup: Arc::new(Lineup { mods, schemas }), instances, reason })
}

type Prepared = (Arc<RunningMod>, Option<Box<dyn Instance>>);

fn prepare(spec: &ModSpec, old: Option<&Arc<RunningMod>>, ports: &Ports) -> Result<Prepared, Vec<String>> {
    let program = match old.filter(|old| old.spec.code == spec.code) {
        Some(old) => Arc::clone(&old.program),
        None => {
            compile(spec, ports).map_err(|error| format!("{error:#}").lines().map(Into::into).collect::<Vec<_>>())?
        }
    };
    let running = RunningMod::new(spec.clone(), program)?;
    let instance = running.instantiate().map_err(|refusal| vec![refusal.message])?;
    Ok((Arc::new(running), Some(instance)))
}

fn compile(spec: &ModSpec, ports: &Ports) -> anyhow::Result<Arc<dyn Program>> {
    match &spec.code {
        Component::BuiltIn => {
            ports.sandbox.compile(ports.sandbox.built_in(&spec.name).context("this modhost does not embed it")?)
        }
        Component::Stored(digest) => ports.sandbox.compile(&read_component(ports, digest)?),
        Component::Missing(reason) => anyhow::bail!("{reason}"),
    }
}

fn read_component(ports: &Ports, digest: &Digest) -> anyhow::Result<Vec<u8>> {
    let mut wasm = Vec::new();
    let name = format!("{digest}.wasm");
    ports
        .code
        .open(&name)
        .and_then(|mut file| file.read_to_end(&mut wasm))
        .context(format!("cannot read its stored copy, {name}"))?;
    anyhow::ensure!(Digest::of(&wasm) == *digest, "its stored copy, {name}, is damaged");
    Ok(wasm)
}

fn store_component(ports: &Ports, wasm: &[u8]) -> anyhow::Result<()> {
    let digest = Digest::of(wasm);
    if read_component(ports, &digest).is_err() {
        let name = format!("{digest}.wasm");
        ports.code.remove(&name)?;
        ports.code.append(&name)?.write_all(wasm)?;
        ports.code.sync(&[&name])?;
    }
    Ok(())
}
