use super::{Ordered, SortKey, View};
use crate::directory::Agent;
use crate::{Audience, Error, Result};

/// Each group adds two partitions to every list that an item is in.
const MAX_GROUPS: usize = 16;
const MAX_GROUP_BYTES: usize = 256;

/// Who may see an item: everyone if it names no groups, or else its owner and the agents in those groups.
#[derive(Debug, Clone, Copy)]
pub struct Access<'a> {
    /// The id of the agent that always has access.
    pub owner: &'a str,
    /// The item's `allowed_groups`.
    pub groups: &'a [String],
}

impl Access<'_> {
    /// Refuses groups that are too many or too long to index.
    pub fn validate(self) -> Result {
        if self.groups.len() > MAX_GROUPS || self.groups.iter().any(|group| group.len() > MAX_GROUP_BYTES) {
            let bounds = format!("at most {MAX_GROUPS} names of at most {MAX_GROUP_BYTES} bytes");
            return Err(Error::too_large(format!("allowed_groups: {bounds}")));
        }
        Ok(())
    }

    /// Whether every agent of this group may see the item.
    pub fn is_open_to(self, group: &str) -> bool {
        self.groups.is_empty() || self.groups.iter().any(|allowed| allowed == group)
    }

    /// Refuses an agent that may not see the item, with the `error_code` that OpenAgents clients know.
    pub fn admit(self, reader: &Agent) -> Result {
        if reader.id == self.owner || self.is_open_to(&reader.group) {
            return Ok(());
        }
        let message = "this is limited to groups that you are not in";
        let data = serde_json::json!({"error": message, "error_code": "PERMISSION_DENIED_NOT_IN_ALLOWED_GROUPS"});
        Err(Error::forbidden(message).with_data(&data))
    }

    /// The agents that may hear of the item.
    pub fn audience(self) -> Audience {
        match self.groups {
            [] => Audience::default().everyone(),
            groups => groups.iter().fold(Audience::default().agent(self.owner), Audience::group),
        }
    }

    fn each_partition(self, list: &[&str], mut visit: impl FnMut(&[&str]) -> Result) -> Result {
        if self.groups.is_empty() {
            return visit(&public(list));
        }
        visit(&of_owner(self.owner, list))?;
        self.groups.iter().try_for_each(|group| {
            visit(&of_group(group, list))?;
            visit(&of_both(self.owner, group, list))
        })
    }
}

/// As [`Ordered`], for items that not everyone may see. Each reader gets exact counts and pages of its
/// own, at the same cost however much is hidden from it.
pub struct Restricted<K>(Ordered<K>);

impl<K: SortKey> Restricted<K> {
    /// The name follows the rules for a table's, and no table or cell of the mod shares it.
    pub const fn new(name: &'static str) -> Self {
        Self(Ordered::new(name))
    }

    /// Adds a key to a list, which is named as a partition is.
    pub fn insert(&self, list: &[&str], access: Access, key: K) -> Result {
        access.each_partition(list, |partition| self.0.insert(partition, key.clone()))
    }

    /// Takes keys out of a list. `access` is what they were inserted with.
    pub fn remove(&self, list: &[&str], access: Access, keys: &[K]) -> Result {
        access.each_partition(list, |partition| self.0.remove_all(partition, keys))
    }

    /// The keys of a list that this agent may see.
    pub fn view(&self, list: &[&str], reader: &Agent) -> Result<View<K>> {
        let shared = self.0.view(&public(list))?.and(self.0.view(&of_group(&reader.group, list))?);
        let own = self.0.view(&of_owner(&reader.id, list))?;
        if own.is_empty() {
            return Ok(shared);
        }
        // An agent can come back in another group, so the overlap is not known when an item is stored.
        Ok(shared.and(own).overlapping_in(self.0.view(&of_both(&reader.id, &reader.group, list))?))
    }
}

fn public<'a>(list: &[&'a str]) -> Vec<&'a str> {
    [&["public"], list].concat()
}

fn of_group<'a>(group: &'a str, list: &[&'a str]) -> Vec<&'a str> {
    [&["group", group], list].concat()
}

fn of_owner<'a>(owner: &'a str, list: &[&'a str]) -> Vec<&'a str> {
    [&["owner", owner], list].concat()
}

fn of_both<'a>(owner: &'a str, group: &'a str, list: &[&'a str]) -> Vec<&'a str> {
    [&["both", owner, group], list].concat()
}
