use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest as _, Sha256};
use subtle::ConstantTimeEq;

use crate::event::{Name, Refusal, bare_agent_id};

/// The only group that the host itself gives rights.
pub const ADMIN_GROUP: &str = "admin";

/// A SHA-256. It is all that the host keeps of a secret, and it compares in constant time.
#[derive(Clone, Copy, Eq, Default, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// A secret to hand out, and its digest to keep.
    pub fn new_secret() -> (String, Self) {
        let secret = Alphanumeric.sample_string(&mut rand::rng(), 64);
        let digest = Self::of(&secret);
        (secret, digest)
    }

    /// For a password as a person types it. Clients send its hex SHA-256, which is the credential.
    pub fn of_password(password: &str) -> Self {
        Self::of(Self::of(password).to_string())
    }
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl std::hash::Hash for Digest {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        hasher.write(&self.0);
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl std::fmt::Debug for Digest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, formatter)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: Name,
    /// The digest of its `password_hash`.
    pub credential: Option<Digest>,
    pub description: String,
    pub metadata: Map<String, Value>,
}

impl Group {
    pub fn permissions(&self) -> impl Iterator<Item = &str> {
        self.strings("permissions")
    }

    /// Agents that its events reach, whichever group they registered in.
    pub fn listed_agents(&self) -> impl Iterator<Item = &str> {
        self.strings("agents").map(bare_agent_id)
    }

    fn strings(&self, key: &str) -> impl Iterator<Item = &str> {
        self.metadata.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }
}

/// Who may join, and as what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub groups: Vec<Group>,
    /// It need not be among `groups`.
    pub default_group: Name,
    pub requires_password: bool,
}

impl Default for Access {
    fn default() -> Self {
        Self { groups: Vec::new(), default_group: "guest".into(), requires_password: false }
    }
}

impl Access {
    pub fn group(&self, name: &str) -> Option<&Group> {
        self.groups.iter().find(|group| group.name == name)
    }

    pub fn group_with(&self, credential: Digest) -> Option<&Group> {
        self.groups.iter().find(|group| group.credential == Some(credential))
    }

    pub fn has_password(&self, group: &str) -> bool {
        self.group(group).is_some_and(|group| group.credential.is_some())
    }

    /// The group that these credentials join.
    pub fn admit(&self, asked: Option<&str>, credential: Option<Digest>) -> Result<Name, Refusal> {
        let closed = || Refusal::unauthenticated("this network requires the password of a group");
        let Some(asked) = asked else {
            return match credential.and_then(|credential| self.group_with(credential)) {
                Some(group) => Ok(group.name.clone()),
                None if self.requires_password => Err(closed()),
                None => Ok(self.default_group.clone()),
            };
        };
        match self.group(asked).map(|group| group.credential) {
            None if asked != self.default_group => Err(Refusal::forbidden(format!("there is no group {asked:?}"))),
            None | Some(None) if self.requires_password => Err(closed()),
            Some(Some(needed)) if credential != Some(needed) => {
                Err(Refusal::unauthenticated(format!("the password for the group {asked} is missing or wrong")))
            }
            _ => Ok(asked.into()),
        }
    }

    /// Refuses rules under which a password would protect nothing.
    pub fn check(&self) -> Result<(), Refusal> {
        let open = self.groups.iter().find(|group| group.credential.is_none());
        match open {
            Some(group) if self.requires_password => Err(Refusal::invalid(format!(
                "requires_password is true, but the group {} has no password",
                group.name
            ))),
            _ if !self.requires_password && self.has_password(&self.default_group) => Err(Refusal::invalid(format!(
                "the default group {} has a password, so requires_password must be true",
                self.default_group
            ))),
            _ => Ok(()),
        }
    }
}
