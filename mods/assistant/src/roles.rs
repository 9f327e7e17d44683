//! Who a user is, and which tools that allows. A tool that nothing lists is for nobody.

use modhost_sdk::{Error, Result, directory};
use serde::{Deserialize, Serialize};

use crate::Assistant;

const ALL: &[&str] = &["*"];
const DEVELOPERS: &[&str] = &["admin", "developer"];
const ADMINS: &[&str] = &["admin"];

/// The first that matches counts.
const DEFAULTS: &[(&str, &[&str])] = &[
    ("shell_exec", ADMINS),
    ("project_register", ADMINS),
    ("cron_delete", ADMINS),
    ("file_*", DEVELOPERS),
    ("list_dir", DEVELOPERS),
    ("project_*", DEVELOPERS),
    ("cron_*", DEVELOPERS),
    ("subagent_*", DEVELOPERS),
    ("web_*", ALL),
    ("memory_*", ALL),
    ("remember", ALL),
    ("recall", ALL),
    ("forget", ALL),
];

/// The built-in mods, which check each call against the user's own rights.
const OPEN_MODS: [&str; 4] = ["mod:openagents.mods.*", "mod:task_tracker", "mod:telegram", "mod:discord"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub id: String,
    pub group: String,
}

/// A tool, by the names that a rule can know it by.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub name: &'a str,
    /// `mod:NAME`, for another mod's tool.
    pub owner: Option<&'a str>,
}

impl Named<'_> {
    pub fn is_matched_by(self, pattern: &str) -> bool {
        let short_owner = self.owner.map(|owner| owner.replacen("mod:openagents.mods.", "mod:", 1));
        [Some(self.name), self.owner, short_owner.as_deref()].into_iter().flatten().any(|name| matches(pattern, name))
    }
}

pub fn matches(pattern: &str, name: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
}

impl From<directory::Agent> for User {
    fn from(agent: directory::Agent) -> Self {
        Self { id: agent.id, group: agent.group }
    }
}

impl User {
    /// What the user's data is kept under. Whoever takes the id in another group is another user.
    pub fn key(&self) -> String {
        format!("{}\t{}", self.id, self.group)
    }

    pub fn is_sender(&self) -> bool {
        directory::sender().map(Self::from).as_ref() == Some(self)
    }
}

impl Assistant {
    pub fn user(&self) -> Result<User> {
        if directory::acting_mod() == Some(directory::Intermediary::AnotherMod) {
            return Err(Error::forbidden("the assistant keeps a user's data from other mods"));
        }
        self.admit(directory::sending_agent()?.into())
    }

    pub fn admit(&self, user: User) -> Result<User> {
        match &self.groups {
            Some(groups) if !groups.iter().any(|group| matches(group, &user.group)) => {
                Err(Error::forbidden(format!("the assistant is not for the group {}", user.group)))
            }
            _ => Ok(user),
        }
    }

    /// The sender, if it may use this tool of the assistant's own.
    pub fn user_of(&self, name: &str) -> Result<User> {
        let user = self.user()?;
        if self.allows(&user, Named { name, owner: None }) {
            Ok(user)
        } else {
            Err(Error::forbidden(format!("the group {} may not use {name}", user.group)))
        }
    }

    pub fn allows(&self, user: &User, tool: Named) -> bool {
        // The most exact rule counts: one for the tool over one for its mod, and a longer over a shorter.
        let rules = self.roles.iter().filter(|(pattern, _)| tool.is_matched_by(pattern));
        let rule = rules.max_by_key(|(pattern, _)| (*pattern == tool.name, !pattern.ends_with('*'), pattern.len()));
        match (rule, tool.owner) {
            (Some((_, groups)), _) => groups.iter().any(|group| matches(group, &user.group)),
            (None, Some(owner)) => OPEN_MODS.iter().any(|pattern| matches(pattern, owner)),
            (None, None) => {
                let default = DEFAULTS.iter().find(|(pattern, _)| matches(pattern, tool.name));
                default.is_some_and(|(_, groups)| groups.iter().any(|group| matches(group, &user.group)))
            }
        }
    }
}
