//! What `network.yaml` sets and an admin can change while the network runs.
//!
//! The file is never written. The data folder keeps what the file last said and what is live, and an
//! edit of the file wins over a live change to the same setting.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::identity::{Access, Digest, Group};
use super::mods::{Component, ModSpec};
use crate::event::Name;
use crate::limits;

const REMEMBERED_FILES: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub access: Access,
    pub profile: Option<Value>,
    pub external_access: Option<Value>,
    /// In pipeline order, disabled ones included.
    pub mods: Vec<ModSpec>,
    /// JSON Schemas by event name.
    pub events: BTreeMap<Name, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StoredSettings {
    /// One more with each change.
    pub revision: u64,
    pub filed: Settings,
    /// Of what the file has said before, oldest first.
    earlier_files: Vec<Digest>,
    pub live: Settings,
    /// Mods that an admin has switched on or off from the next start.
    pub enabled_at_start: BTreeMap<Name, bool>,
    /// By mod, oldest first.
    pub earlier_versions: BTreeMap<Name, Vec<ModSpec>>,
}

impl Settings {
    fn digest(&self) -> Digest {
        Digest::of(super::commit::encode(self))
    }
}

impl StoredSettings {
    /// Applies what has changed in the file since it was last read.
    pub fn refile(&mut self, now: Settings) {
        let (was, live) = (&self.filed, &self.live);
        let groups = |group: &Group| group.name.clone();
        self.live = Settings {
            access: Access {
                groups: merge_lists(&was.access.groups, &now.access.groups, &live.access.groups, groups, merge),
                default_group: merge(&was.access.default_group, &now.access.default_group, &live.access.default_group),
                requires_password: merge(
                    &was.access.requires_password,
                    &now.access.requires_password,
                    &live.access.requires_password,
                ),
            },
            profile: merge(&was.profile, &now.profile, &live.profile),
            external_access: merge(&was.external_access, &now.external_access, &live.external_access),
            mods: merge_lists(&was.mods, &now.mods, &live.mods, |spec| spec.name.clone(), merge_mod),
            events: now.events.clone(),
        };
        if now != self.filed {
            self.earlier_files.push(std::mem::replace(&mut self.filed, now).digest());
            self.earlier_files.drain(..self.earlier_files.len().saturating_sub(REMEMBERED_FILES));
        }
    }

    pub fn is_outdated(&self, file: &Settings) -> bool {
        *file != self.filed && self.earlier_files.contains(&file.digest())
    }

    /// Keeps the versions that this change replaces, for a rollback, unless it is one.
    pub fn remember_versions(&mut self, before: &Self) {
        for spec in &self.live.mods {
            let replaced = before.live.mods.iter().find(|old| old.name == spec.name && old.version() != spec.version());
            let is_rollback = self.earlier_versions.get(&spec.name) != before.earlier_versions.get(&spec.name);
            if let Some(replaced) = replaced.filter(|old| !is_rollback && !matches!(old.code, Component::Missing(_))) {
                let earlier = self.earlier_versions.entry(spec.name.clone()).or_default();
                earlier.push(replaced.clone());
                earlier.drain(..earlier.len().saturating_sub(limits::KEPT_VERSIONS));
            }
        }
        self.earlier_versions
            .retain(|name, earlier| !earlier.is_empty() && self.live.mods.iter().any(|spec| spec.name == *name));
    }

    /// The digests of the stored components that are still needed.
    pub fn components(&self) -> foldhash::HashSet<Digest> {
        let specs = self.filed.mods.iter().chain(&self.live.mods).chain(self.earlier_versions.values().flatten());
        specs.filter_map(|spec| if let Component::Stored(digest) = spec.code { Some(digest) } else { None }).collect()
    }

    pub fn apply_switches_for_start(&mut self) {
        let switches = std::mem::take(&mut self.enabled_at_start);
        for spec in &mut self.live.mods {
            spec.enabled = switches.get(&spec.name).copied().unwrap_or(spec.enabled);
        }
    }
}

fn merge<T: PartialEq + Clone>(was: &T, now: &T, live: &T) -> T {
    if was == now { live } else { now }.clone()
}

fn merge_mod(was: &ModSpec, now: &ModSpec, live: &ModSpec) -> ModSpec {
    ModSpec {
        name: live.name.clone(),
        enabled: merge(&was.enabled, &now.enabled, &live.enabled),
        code: merge(&was.code, &now.code, &live.code),
        config: merge(&was.config, &now.config, &live.config),
        grants: merge(&was.grants, &now.grants, &live.grants),
        limits: merge(&was.limits, &now.limits, &live.limits),
    }
}

/// The live order stands unless the file's list of names has changed. Then the file's order does,
/// followed by the entries that only a live change added.
fn merge_lists<T: PartialEq + Clone>(
    was: &[T],
    now: &[T],
    live: &[T],
    name: impl Fn(&T) -> Name,
    merge_entry: impl Fn(&T, &T, &T) -> T,
) -> Vec<T> {
    let names = |list: &[T]| list.iter().map(&name).collect::<Vec<_>>();
    let (first, second) = if names(was) == names(now) { (live, now) } else { (now, live) };
    let mut order = names(first);
    order.extend(names(second).into_iter().filter(|each| !first.iter().any(|entry| name(entry) == *each)));
    let merged = |each: Name| match [was, now, live].map(|list| list.iter().find(|entry| name(entry) == each)) {
        [Some(was), Some(now), Some(live)] => Some(merge_entry(was, now, live)),
        [was, now, live] => merge(&was, &now, &live).cloned(),
    };
    order.into_iter().filter_map(merged).collect()
}
