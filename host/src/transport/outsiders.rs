//! Who may use MCP and A2A, whose callers do not register.

use axum::http::HeaderMap;

use super::v1::bearer;
use crate::event::Refusal;
use crate::gateway::Gateway;
use crate::gateway::identity::Digest;

#[derive(Clone, Copy)]
pub enum Gate {
    Open,
    Token(Digest),
    /// A token was meant, and is empty or missing from the environment.
    Shut,
}

impl Gate {
    pub fn new(token: Option<String>, variable: Option<&str>) -> Self {
        let from_environment = variable.map(|name| std::env::var(name).unwrap_or_default());
        let given: Vec<_> = from_environment.into_iter().chain(token).collect();
        match given.iter().find(|token| !token.is_empty()) {
            Some(token) => Self::Token(Digest::of(token)),
            None if given.is_empty() => Self::Open,
            None => Self::Shut,
        }
    }

    pub fn admit(self, gateway: &Gateway, headers: &HeaderMap) -> Result<(), Refusal> {
        match self {
            Self::Open if gateway.directory().access().requires_password => Err(Refusal::unauthenticated(
                "this network requires a password, so this endpoint needs a token to be configured",
            )),
            Self::Open => Ok(()),
            Self::Token(token) if bearer(headers)?.is_some_and(|given| Digest::of(given) == token) => Ok(()),
            Self::Token(_) => Err(Refusal::unauthenticated("the bearer token is missing or wrong")),
            Self::Shut => {
                Err(Refusal::unauthenticated("this endpoint's token is empty on the server, so it is closed"))
            }
        }
    }
}
