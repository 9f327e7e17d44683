//! `external_access` in `network.yaml`, which an admin can change while the network runs.

use axum::http::HeaderMap;
use serde::Deserialize;

use crate::config::ExternalAccess;
use crate::env::Expander;
use crate::event::{Name, Refusal};
use crate::gateway::Gateway;
use crate::transport::outsiders::Gate;

impl ExternalAccess {
    /// A section that cannot be understood lets nobody in.
    pub fn of(gateway: &Gateway) -> Result<Self, Refusal> {
        let section = gateway.directory().settings().external_access.clone();
        let unusable = |_| Refusal::forbidden("the network's external_access is not valid, so MCP is closed");
        section.map_or(Ok(Self::default()), |section| Self::deserialize(section).map_err(unusable))
    }

    pub fn admit(&self, gateway: &Gateway, headers: &HeaderMap) -> Result<(), Refusal> {
        let token = self.auth_token.as_deref().map(|token| Expander::default().text(token).unwrap_or_default());
        Gate::new(token, self.auth_token_env.as_deref()).admit(gateway, headers)
    }

    pub fn group(&self) -> Name {
        self.default_agent_group.as_deref().unwrap_or("guest").into()
    }

    pub fn exposes(&self, tool: &str) -> bool {
        let lists = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.exposed_tools.as_ref().is_none_or(lists) && !self.excluded_tools.as_ref().is_some_and(lists)
    }
}
