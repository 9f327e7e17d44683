//! Personas, subagents and skills: from the config, and from the granted folder `library`, which a job watches.

mod folder;
mod personas;
mod skills;

use modhost_sdk::grants::Grant;
use modhost_sdk::jobs::{self, Kind};
use modhost_sdk::{Cell, Error, Manifest, Result};
pub use personas::{Persona, Subagent};
use serde::{Deserialize, Serialize};
pub use skills::Skill;

use crate::Assistant;
use crate::config::{LIBRARY, is_granted};
use crate::roles::matches;

const WATCH: Kind<()> = Kind::new("watch_library");
/// What the folder held when it was last sound.
const FILED: Cell<Option<Library>> = Cell::new("library");
const READ: &str = "assistant.job.library_read";

#[derive(Default, Serialize, Deserialize)]
pub struct Library {
    pub personas: Vec<Persona>,
    pub subagents: Vec<Subagent>,
    pub skills: Vec<Skill>,
    /// The text of `HEARTBEAT.md`.
    pub heartbeat: String,
}

pub fn describe(manifest: &mut Manifest<Assistant>) {
    manifest.job(WATCH, |_, job, ()| folder::watch(job));
    manifest.on_report(READ, |_, _, library: Library| FILED.set(&Some(library)));
}

pub fn load(this: &Assistant) -> Result {
    this.personas.iter().try_for_each(Persona::check)?;
    if is_granted(Grant::Folder(LIBRARY.into())) {
        WATCH.start(LIBRARY, &())
    } else {
        jobs::cancel(LIBRARY).and(FILED.set(&None))
    }
}

/// A later one takes the place of an earlier one with its id.
fn merged<T>(all: impl IntoIterator<Item = T>, id: fn(&T) -> &str) -> Vec<T> {
    all.into_iter().fold(Vec::new(), |mut kept: Vec<T>, item| {
        match kept.iter_mut().find(|earlier| id(earlier) == id(&item)) {
            Some(earlier) => *earlier = item,
            None => kept.push(item),
        }
        kept
    })
}

impl Library {
    /// A folder that cannot be read may hold a persona's limits, so without it no turn runs.
    pub fn current(this: &Assistant) -> Result<Self> {
        let filed = match FILED.get()?.flatten() {
            None if is_granted(Grant::Folder(LIBRARY.into())) => {
                return Err(Error::conflict(
                    "the assistant's library has not been read: if this lasts, its log says why",
                ));
            }
            filed => filed.unwrap_or_default(),
        };
        let mut personas =
            merged(filed.personas.into_iter().chain(this.personas.iter().cloned()), |persona| &persona.id);
        if personas.is_empty() {
            personas.push(Persona::built_in());
        }
        let subagents = Subagent::built_in().into_iter().chain(filed.subagents).chain(this.subagents.iter().cloned());
        Ok(Self { personas, subagents: merged(subagents, |subagent| &subagent.id), ..filed })
    }

    /// The persona that was asked for, or else the first with a route to the conversation, or else the default.
    pub fn route(&self, asked_for: Option<&str>, conversation: &str) -> Result<&Persona> {
        let personas = || self.personas.iter();
        let routed = || personas().find(|persona| persona.routes.iter().any(|route| matches(route, conversation)));
        let found = match asked_for {
            Some(id) => personas().find(|persona| persona.id == id),
            None => routed().or_else(|| personas().rfind(|persona| persona.default)).or(self.personas.first()),
        };
        found.ok_or_else(|| Error::not_found(format!("there is no persona {:?}", asked_for.unwrap_or_default())))
    }
}
