//! What an operator does to one mod. None of it deletes state.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::plan::{cannot_load, problems_of};
use super::reconfigure::{Applied, Preparation};
use super::{Component, Grants, Limits, ModSpec, canonical_name};
use crate::event::{Name, Refusal, is_same_mod};
use crate::gateway::identity::Digest;
use crate::gateway::ports::Program;
use crate::gateway::settings::StoredSettings;
use crate::gateway::{Gateway, Progress};

/// A mod to add, or a new version of one. What is not given stays as it is.
#[derive(Default)]
pub struct Upgrade {
    /// If none, the component's manifest says which mod it is.
    pub name: Option<String>,
    /// If none, a listed mod keeps its code and a new one is built in.
    pub wasm: Option<Vec<u8>>,
    pub config: Option<Map<String, Value>>,
    pub grants: Option<Grants>,
    pub limits: Option<Limits>,
    /// The mod to put it in front of. A new one otherwise goes last.
    pub before: Option<String>,
    pub backfill: bool,
}

impl Upgrade {
    /// The entry that it makes of the one that is there, if any.
    pub(super) fn applied_to(&self, name: &Name, listed: Option<&ModSpec>) -> ModSpec {
        let code = self.wasm.as_ref().map(|wasm| Component::Stored(Digest::of(wasm)));
        let code = code.or(listed.map(|listed| listed.code.clone())).unwrap_or(Component::BuiltIn);
        let default_grants = if code == Component::BuiltIn { Grants::of_built_in() } else { Grants::default() };
        ModSpec {
            name: name.clone(),
            enabled: true,
            code,
            config: self.config.clone().or(listed.map(|listed| listed.config.clone())).unwrap_or_default(),
            grants: self.grants.clone().or(listed.map(|listed| listed.grants.clone())).unwrap_or(default_grants),
            limits: self.limits.or(listed.map(|listed| listed.limits)).unwrap_or_default(),
        }
    }
}

impl Gateway {
    /// Resolves once the new version is live. Its value is the mod's name.
    pub async fn load_mod(&self, upgrade: Upgrade, progress: Progress) -> Result<Applied<Name>, Refusal> {
        let name = self.name_for(&upgrade, &progress).await?;
        let preparation = Preparation {
            components: upgrade.wasm.iter().cloned().collect(),
            backfill: upgrade.backfill.then(|| name.clone()),
            progress,
            ..Preparation::default()
        };
        self.apply(preparation, move |settings| {
            let mods = &mut settings.live.mods;
            let at = mods.iter().position(|spec| is_same_mod(&spec.name, &name));
            let listed = at.map(|at| mods.remove(at));
            let at =
                upgrade.before.as_deref().map(|next| position(mods, next)).transpose()?.or(at).unwrap_or(mods.len());
            let name = listed.as_ref().map_or(name, |listed| listed.name.clone());
            mods.insert(at, upgrade.applied_to(&name, listed.as_ref()));
            settings.enabled_at_start.remove(&name);
            Ok(name)
        })
        .await
    }

    /// Takes it off the list. Loading it again finds its state.
    pub async fn unload_mod(&self, name: &str) -> Result<Applied<Name>, Refusal> {
        self.edit_mod(name, Progress::default(), |settings, at| {
            settings.live.mods.remove(at);
            Ok(())
        })
        .await
    }

    /// A disabled mod keeps its place and its version.
    pub async fn enable_mod(&self, name: &str, enabled: bool, progress: Progress) -> Result<Applied<Name>, Refusal> {
        self.edit_mod(name, progress, move |settings, at| {
            settings.live.mods[at].enabled = enabled;
            settings.enabled_at_start.remove(&settings.live.mods[at].name);
            Ok(())
        })
        .await
    }

    /// By this many places, or as far as it can go.
    pub async fn move_mod(&self, name: &str, by: isize) -> Result<Applied<Name>, Refusal> {
        self.edit_mod(name, Progress::default(), move |settings, at| {
            let spec = settings.live.mods.remove(at);
            settings.live.mods.insert(at.saturating_add_signed(by).min(settings.live.mods.len()), spec);
            Ok(())
        })
        .await
    }

    /// Goes back to the version before. Doing it again goes further back.
    pub async fn roll_back_mod(&self, name: &str, progress: Progress) -> Result<Applied<Name>, Refusal> {
        self.edit_mod(name, progress, |settings, at| {
            let spec = &mut settings.live.mods[at];
            let earlier = settings.earlier_versions.get_mut(&spec.name).and_then(Vec::pop);
            let earlier =
                earlier.ok_or_else(|| Refusal::conflict(format!("the mod {} has no earlier version", spec.name)))?;
            // Enabled, since only loading it shows whether it can read the state.
            (spec.enabled, spec.code, spec.config, spec.grants) = (true, earlier.code, earlier.config, earlier.grants);
            Ok(())
        })
        .await
    }

    async fn edit_mod(
        &self,
        name: &str,
        progress: Progress,
        edit: impl FnOnce(&mut StoredSettings, usize) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<Applied<Name>, Refusal> {
        let name = name.to_owned();
        self.apply(Preparation { progress, ..Preparation::default() }, move |settings| {
            let at = position(&settings.live.mods, &name)?;
            let name = settings.live.mods[at].name.clone();
            edit(settings, at).map(|()| name)
        })
        .await
    }

    async fn name_for(&self, upgrade: &Upgrade, progress: &Progress) -> Result<Name, Refusal> {
        match (&upgrade.name, &upgrade.wasm) {
            (Some(name), _) => canonical_name(name, &*self.shared.ports.sandbox),
            (None, None) => Err(Refusal::invalid("a mod needs a component or the name of a built-in one")),
            (None, Some(wasm)) => {
                progress.report("compiling");
                self.identify(wasm.clone()).await.map(|(name, _)| name)
            }
        }
    }

    /// Compiles a component, and gives the name that it would be loaded under.
    pub async fn identify(&self, wasm: Vec<u8>) -> Result<(Name, Arc<dyn Program>), Refusal> {
        let sandbox = self.shared.ports.sandbox.clone();
        let compiled = tokio::task::spawn_blocking(move || sandbox.compile(&wasm)).await.map_err(Refusal::storage)?;
        let program = compiled.map_err(|error| Refusal::invalid(cannot_load("in that file", &problems_of(&error))))?;
        // The network may know the same mod by a longer name, such as my_mods.tracker for tracker.
        let (own_name, lineup) = (&program.manifest().name, self.lineup());
        let mut namesakes = lineup.mods.iter().filter(|running| running.manifest().name == *own_name);
        let name = match (lineup.find(own_name).or_else(|| namesakes.next()), namesakes.next()) {
            (Some(running), _) if running.spec.name == own_name => Ok(running.spec.name.clone()),
            (Some(running), None) => Ok(running.spec.name.clone()),
            (Some(_), Some(_)) => {
                Err(Refusal::conflict(format!("several running mods are builds of {own_name}; give a name")))
            }
            (None, _) => canonical_name(own_name, &*self.shared.ports.sandbox),
        };
        Ok((name?, Arc::clone(&program)))
    }
}

/// By its name, or failing that by a last part that only one has.
pub fn position(mods: &[ModSpec], name: &str) -> Result<usize, Refusal> {
    let mut by_last_part = (0..mods.len()).filter(|&at| mods[at].name.rsplit('.').next() == Some(name));
    let only = by_last_part.next().filter(|_| by_last_part.next().is_none());
    let position = mods.iter().position(|spec| is_same_mod(&spec.name, name)).or(only);
    position.ok_or_else(|| Refusal::not_found(format!("the network has no mod named {name:?}")))
}
