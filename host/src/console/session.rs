//! Who is signed in. Sessions are in memory, so a restart signs everyone out.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use parking_lot::Mutex;
use serde_json::Value;

use super::Console;
use super::view::{Failure, readable};
use crate::event::{Draft, Name, Refusal};
use crate::gateway::identity::{ADMIN_GROUP, Caller, Digest, StandIn};
use crate::limits;
use crate::transport::http::Site;

#[derive(Clone)]
pub enum Who {
    Operator,
    Agent(Caller),
}

#[derive(Default)]
pub struct Sessions {
    /// By the digest of the cookie, with when each began.
    open: Mutex<HashMap<Digest, (Who, Instant)>>,
    codes: Mutex<Vec<(Digest, Instant)>>,
    /// The component that the operator is looking at, and has not loaded.
    pub candidate: Mutex<Option<Arc<Vec<u8>>>>,
}

impl Sessions {
    pub fn new_code(&self) -> String {
        let ((code, digest), mut codes) = (Digest::new_secret(), self.codes.lock());
        codes.retain(|(_, made)| made.elapsed() < limits::SIGN_IN_LINK_TIME);
        codes.push((digest, Instant::now()));
        code
    }

    pub fn take_code(&self, code: &str) -> bool {
        let digest = Digest::of(code);
        self.codes
            .lock()
            .extract_if(.., |(each, _)| *each == digest)
            .any(|(_, made)| made.elapsed() < limits::SIGN_IN_LINK_TIME)
    }

    /// Gives the cookie's value.
    pub fn open(&self, who: Who) -> String {
        let ((secret, digest), mut open) = (Digest::new_secret(), self.open.lock());
        // Signing in again ends an agent's earlier sessions. Agents may sign in at will, so they cannot push the operator out.
        open.retain(|_, (other, _)| !matches!((&who, &*other), (Who::Agent(new), Who::Agent(old)) if new.id == old.id));
        let first_to_go = (open.len() >= limits::CONSOLE_SESSIONS)
            .then(|| open.iter().min_by_key(|(_, (who, began))| (matches!(who, Who::Operator), *began)));
        if let Some(key) = first_to_go.flatten().map(|(key, _)| *key) {
            open.remove(&key);
        }
        open.insert(digest, (who, Instant::now()));
        secret
    }

    pub fn close(&self, key: &Digest) {
        self.open.lock().remove(key);
    }
}

/// Cookies know no ports, so two servers on one host would otherwise share a name.
pub fn cookie_name(site: &Site) -> String {
    format!("modhost_{}", site.listener.address.map_or(0, |address| address.port()))
}

fn cookie_key(site: &Site, headers: &HeaderMap) -> Option<Digest> {
    let (name, cookies) =
        (cookie_name(site), headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()));
    cookies
        .flat_map(|line| line.split(';'))
        .find_map(|cookie| cookie.trim().strip_prefix(&name)?.strip_prefix('='))
        .map(Digest::of)
}

/// Someone who is signed in.
#[derive(Clone)]
pub struct Visitor {
    pub site: Arc<Site>,
    pub console: Arc<Console>,
    pub who: Who,
    pub key: Digest,
}

/// A visitor who is the operator. The group `admin` is not.
pub struct Operator(pub Visitor);

impl FromRequestParts<Arc<Site>> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Failure> {
        let console = parts.extensions.get::<Arc<Console>>().expect("every route of the console has it").clone();
        let key = cookie_key(site, &parts.headers).ok_or(Failure::SignedOut)?;
        let (who, _) = console.sessions.open.lock().get(&key).cloned().ok_or(Failure::SignedOut)?;
        Some(Self { site: Arc::clone(site), console, who, key }).filter(Self::is_signed_in).ok_or(Failure::SignedOut)
    }
}

impl FromRequestParts<Arc<Site>> for Operator {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Failure> {
        let visitor = Some(Visitor::from_request_parts(parts, site).await?).filter(Visitor::is_operator);
        Ok(Self(visitor.ok_or_else(|| Refusal::forbidden("this page is for the network's operator"))?))
    }
}

impl Visitor {
    pub fn is_operator(&self) -> bool {
        matches!(self.who, Who::Operator)
    }

    /// A stream asks again as it goes.
    pub fn is_signed_in(&self) -> bool {
        let is_open = self
            .console
            .sessions
            .open
            .lock()
            .get(&self.key)
            .is_some_and(|(_, began)| began.elapsed() < limits::CONSOLE_SESSION_TIME);
        is_open && !matches!(&self.who, Who::Agent(caller) if !self.site.gateway.directory().is_current(caller))
    }

    pub fn name(&self) -> &str {
        if let Who::Agent(caller) = &self.who { &caller.id } else { StandIn::Console.id() }
    }

    /// The operator has an agent too, which sees and may do what any other of its group does.
    pub async fn agent(&self) -> Result<Caller, Refusal> {
        let Who::Agent(caller) = &self.who else {
            let group = {
                let directory = self.site.gateway.directory();
                directory
                    .access()
                    .group(ADMIN_GROUP)
                    .map_or(directory.access().default_group.clone(), |_| Name::from(ADMIN_GROUP))
            };
            return self.site.gateway.stand_in(StandIn::Console, group).await;
        };
        caller.presence.mark_seen();
        Ok(caller.clone())
    }

    /// Sends a request that some mod answers, and gives the answer's data.
    pub async fn ask(&self, event_name: &str, payload: Value) -> Result<Value, Refusal> {
        self.send(self.site.request_to_mod(event_name, &payload)?).await
    }

    pub async fn send(&self, draft: Draft) -> Result<Value, Refusal> {
        let accepted = self.site.gateway.send(&self.agent().await?, draft).await?;
        let data = accepted.answer.and_then(|answer| answer.data).map_or(Value::Null, |data| readable(data.as_str()));
        // Some mods answer with a failure of their own.
        match data["error"].as_str().filter(|_| data["success"] == false) {
            Some(error) => Err(Refusal::invalid(error)),
            None => Ok(data),
        }
    }
}
