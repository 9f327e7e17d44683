use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::event::{Json, Name, Refusal};
use crate::gateway::Gateway;
use crate::gateway::identity::{Access, Caller, Digest, Group};
use crate::transport::Service;
use crate::transport::openagents::health::{all_groups, redacted};

pub fn verify_password(service: &Service, payload: &Json) -> Result<Value, Refusal> {
    #[derive(Deserialize)]
    struct Request {
        password_hash: String,
    }
    let credential = Digest::of(payload.parse::<Request>()?.password_hash);
    service.gateway.try_password(credential)?;
    let directory = service.gateway.directory();
    let access = directory.access();
    Ok(match access.group_with(credential) {
        Some(group) => json!({
            "valid": true,
            "default_group": access.default_group,
            "group_name": group.name,
            "group_description": group.description,
            "group_metadata": redacted(&Value::Object(group.metadata.clone())),
        }),
        None => {
            json!({ "valid": false, "default_group": access.default_group, "requires_password": access.requires_password })
        }
    })
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Update {
    Create {
        group_name: Name,
        group_config: Option<GroupConfig>,
    },
    #[serde(rename = "update")]
    Change {
        group_name: Name,
        group_config: Option<GroupConfig>,
    },
    Delete {
        group_name: Name,
    },
    SetDefault {
        group_name: Name,
    },
    SetRequiresPassword {
        requires_password: bool,
    },
}

#[derive(Default, Deserialize)]
struct GroupConfig {
    description: Option<String>,
    password: Option<String>,
    clear_password: Option<bool>,
    permissions: Option<Vec<String>>,
    metadata: Option<Map<String, Value>>,
}

pub async fn update(service: &Service, caller: &Caller, payload: &Json) -> Result<Value, Refusal> {
    caller.require_admin()?;
    let (update, gateway) = (payload.parse::<Update>()?, service.gateway.clone());
    service.gateway.reconfigure(move |settings| update.apply(&mut settings.live.access, &gateway)).await?;

    let directory = service.gateway.directory();
    let (access, agents) = (directory.access(), directory.agents());
    let groups = all_groups(access).into_iter().map(|group| {
        let members: Vec<_> = agents.iter().filter(|agent| agent.group == group.name).map(|agent| &agent.id).collect();
        let described = json!({
            "name": group.name,
            "description": group.description,
            "has_password": group.credential.is_some(),
            "member_count": members.len(),
            "members": members,
            "permissions": group.permissions().collect::<Vec<_>>(),
            "metadata": group.metadata,
            "is_default": group.name == access.default_group,
        });
        (group.name.to_string(), described)
    });
    let groups: Map<_, _> = groups.collect();
    Ok(
        json!({ "agent_groups": groups, "default_agent_group": access.default_group, "requires_password": access.requires_password }),
    )
}

impl Update {
    fn apply(self, access: &mut Access, gateway: &Gateway) -> Result<(), Refusal> {
        let position = |access: &Access, name: &Name| {
            let position = access.groups.iter().position(|group| group.name == *name);
            position.ok_or_else(|| Refusal::not_found(format!("there is no group {name:?}")))
        };
        match self {
            Self::Create { group_name, group_config } => {
                if !(1..=64).contains(&group_name.len())
                    || !group_name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
                {
                    return Err(Refusal::invalid("group_name: must be 1 to 64 letters, digits and underscores"));
                }
                if access.group(&group_name).is_some() {
                    return Err(Refusal::conflict(format!("the group {group_name} exists")));
                }
                group_config
                    .unwrap_or_default()
                    .apply(access.groups.push_mut(Group { name: group_name, ..Group::default() }))?;
            }
            Self::Change { group_name, group_config } => {
                let at = position(access, &group_name)?;
                group_config.unwrap_or_default().apply(&mut access.groups[at])?;
            }
            Self::Delete { group_name } => {
                if group_name == access.default_group {
                    return Err(Refusal::conflict("the default group cannot be deleted"));
                }
                if gateway.directory().agents().iter().any(|agent| agent.group == group_name) {
                    return Err(Refusal::conflict(format!("the group {group_name} has registered members")));
                }
                access.groups.remove(position(access, &group_name)?);
            }
            Self::SetDefault { group_name } if group_name == access.default_group => {}
            Self::SetDefault { group_name } => {
                access.default_group = position(access, &group_name).map(|_| group_name)?
            }
            Self::SetRequiresPassword { requires_password } => access.requires_password = requires_password,
        }
        Ok(())
    }
}

impl GroupConfig {
    fn apply(self, group: &mut Group) -> Result<(), Refusal> {
        let characters = |text: &String| text.chars().count();
        if self.description.as_ref().is_some_and(|description| characters(description) > 512) {
            return Err(Refusal::invalid("description: is at most 512 characters"));
        }
        let password = self.password.filter(|password| !password.is_empty());
        if password.as_ref().is_some_and(|password| characters(password) < 4) {
            return Err(Refusal::invalid("password: is at least 4 characters"));
        }
        if self.permissions.as_ref().is_some_and(|all| all.len() > 32 || all.iter().any(|each| characters(each) > 64)) {
            return Err(Refusal::invalid("permissions: are at most 32, of at most 64 characters each"));
        }
        group.description = self.description.unwrap_or(std::mem::take(&mut group.description));
        group.credential = password
            .as_deref()
            .map(Digest::of_password)
            .or(group.credential.filter(|_| self.clear_password != Some(true)));
        group.metadata.extend(self.metadata.into_iter().flatten());
        group.metadata.extend(self.permissions.map(|permissions| ("permissions".into(), permissions.into())));
        Ok(())
    }
}
