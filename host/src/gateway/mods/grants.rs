//! What the operator allows a mod: as written in its entry, and as checked.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Component, Endpoint, Hosts, ModSpec};
use crate::env::Expander;
use crate::gateway::Options;
use crate::gateway::ports::Grant;

/// The first three are given to a built-in mod unless they are set, and the rest to none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// May show the causing sender, or the network, as the source of what it emits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub show_source: Option<bool>,
    /// Its jobs may send events and call tools as the agent that caused them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub act_as_sender: Option<bool>,
    /// Its jobs may stand for outside users as agents of these groups. `*` is any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, FolderGrant>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub commands: BTreeMap<String, CommandGrant>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "a folder is a path, or {path: PATH, read_only: true}")]
pub enum FolderGrant {
    Path(PathBuf),
    Full {
        path: PathBuf,
        #[serde(default)]
        read_only: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandGrant {
    /// The program, and the arguments that come before the job's.
    pub run: Vec<String>,
    /// The granted folder to run it in. With none, it has an empty one.
    pub folder: Option<String>,
    #[serde(default = "default_command_time")]
    pub time_ms: NonZeroU32,
    /// All of its environment, besides a plain `PATH`, `HOME` and `LANG`.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

fn default_command_time() -> NonZeroU32 {
    NonZeroU32::new(30_000).expect("it is not zero")
}

impl Grants {
    /// Written out, so that another build of a built-in mod can take its place.
    pub fn of_built_in() -> Self {
        Self { show_source: Some(true), ..Self::default() }
    }
}

/// A mod's grants, with the environment read and the paths resolved.
#[derive(Default)]
pub struct Reach {
    show_source: bool,
    act_as_sender: bool,
    groups: Vec<String>,
    pub hosts: Hosts,
    pub folders: BTreeMap<String, Folder>,
    pub commands: BTreeMap<String, CommandGrant>,
}

pub struct Folder {
    pub path: PathBuf,
    pub read_only: bool,
}

impl Reach {
    pub(super) fn new(spec: &ModSpec, options: &Options, secrets: &mut Expander, problems: &mut Vec<String>) -> Self {
        Self::resolve(spec, options, secrets).unwrap_or_else(|problem| {
            problems.push(format!("grants: {problem:#}"));
            Self::default()
        })
    }

    fn resolve(spec: &ModSpec, options: &Options, secrets: &mut Expander) -> Result<Self> {
        let grants = Grants::deserialize(secrets.value(json!(spec.grants)).map_err(|problem| anyhow!(problem))?)?;
        let (is_built_in, base) =
            (spec.code == Component::BuiltIn, std::path::absolute(Path::new(".").join(&options.folder))?);
        let mut reach = Self {
            show_source: grants.show_source.unwrap_or(is_built_in),
            act_as_sender: grants.act_as_sender.unwrap_or(is_built_in),
            groups: grants.groups.unwrap_or_else(|| is_built_in.then(|| "*".into()).into_iter().collect()),
            hosts: Hosts::parse(&grants.hosts).context("hosts")?,
            folders: BTreeMap::new(),
            commands: grants.commands,
        };
        for (name, grant) in grants.folders {
            let folder =
                Folder::resolve(&name, grant, &base, &options.data_dir).with_context(|| format!("folders: {name}"))?;
            reach.folders.insert(name, folder);
        }
        for (name, command) in &mut reach.commands {
            let program =
                command.run.first_mut().with_context(|| format!("commands: {name}: `run` needs a program"))?;
            // It would otherwise be looked for where the command runs, which the mod may write to.
            if program.contains('/') {
                *program = base.join(&*program).to_string_lossy().into();
            }
            let is_granted = command.folder.as_ref().is_none_or(|folder| reach.folders.contains_key(folder));
            ensure!(is_granted, "commands: {name}: its folder is not one of the mod's `folders`");
        }
        Ok(reach)
    }

    /// What to add to the mod's entry, if this is not granted.
    pub fn remedy(&self, wanted: &Grant) -> Option<String> {
        let is_granted = match wanted {
            Grant::ShowSource => self.show_source,
            Grant::ActAsSender => self.act_as_sender,
            Grant::Group(name) => self.groups.iter().any(|each| each == name || each == "*"),
            Grant::Host(host) => match Endpoint::parse(host) {
                Ok(endpoint) => self.hosts.covers(&endpoint),
                Err(problem) => return Some(format!("it wants a host, but {problem}")),
            },
            Grant::Folder(name) => self.folders.contains_key(name),
            Grant::Command(name) => self.commands.contains_key(name),
        };
        let addition = (!is_granted).then(|| addition_for(wanted))?;
        Some(format!("it needs `grants: {{{addition}}}` in its entry in network.yaml, or `--grant '{addition}'`"))
    }
}

/// The YAML that grants it.
pub fn addition_for(grant: &Grant) -> String {
    match grant {
        Grant::ShowSource => "show_source: true".into(),
        Grant::ActAsSender => "act_as_sender: true".into(),
        Grant::Group(name) => format!("groups: [{name:?}]"),
        Grant::Host(host) => {
            format!("hosts: [\"{}\"]", Endpoint::parse(host).map_or("HOST".into(), |endpoint| endpoint.to_string()))
        }
        Grant::Folder(name) => format!("folders: {{{name}: PATH}}"),
        Grant::Command(name) => format!("commands: {{{name}: {{run: [PROGRAM]}}}}"),
    }
}

impl Folder {
    fn resolve(name: &str, grant: FolderGrant, base: &Path, data_dir: &Path) -> Result<Self> {
        let is_plain = !name.is_empty() && name.chars().all(|each| each.is_ascii_alphanumeric() || "_-".contains(each));
        ensure!(is_plain, "a folder's name has only letters, digits, `_` and `-`");
        let (written, read_only) = match grant {
            FolderGrant::Path(path) => (path, false),
            FolderGrant::Full { path, read_only } => (path, read_only),
        };
        let path = base.join(&written).canonicalize().with_context(|| format!("cannot open {}", written.display()))?;
        ensure!(path.is_dir(), "{} is not a folder", written.display());
        let data_dir = data_dir.canonicalize()?;
        ensure!(
            !data_dir.starts_with(&path) && !path.starts_with(&data_dir),
            "{} overlaps the data folder, which holds the admin token: grant a folder beside it",
            written.display()
        );
        ensure!(
            read_only || !base.canonicalize()?.starts_with(&path),
            "{} holds network.yaml, so the mod could grant itself more: make it read_only, or grant a folder inside it",
            written.display()
        );
        Ok(Self { path, read_only })
    }
}
