//! Items that are kept for groups of agents, and the replies that OpenAgents clients expect about them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{Any, Payload};
use crate::{Audience, Error, Event, Manifest, Mod, Result, Verdict, directory, emit};

const MAX_GROUPS: usize = 64;
const MAX_GROUPS_BYTES: usize = 2048;

/// The groups whose agents may read, change and delete it: at most 64, of 2,048 bytes in all. If there
/// are none, every agent may. Its creator and `admin` get no exception.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct AllowedGroups(Vec<String>);

impl TryFrom<Vec<String>> for AllowedGroups {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        if names.len() > MAX_GROUPS || names.iter().map(String::len).sum::<usize>() > MAX_GROUPS_BYTES {
            return Err(format!("may name at most {MAX_GROUPS} groups, of {MAX_GROUPS_BYTES} bytes in all"));
        }
        Ok(Self(names))
    }
}

impl AllowedGroups {
    /// Empty if every agent has access.
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// Refuses the current event's principal unless it has access.
    pub fn check_sender(&self) -> Result {
        if self.0.is_empty() || directory::sender().is_some_and(|agent| self.0.contains(&agent.group)) {
            return Ok(());
        }
        Err(Error::forbidden("access is denied: the sender's group is not among allowed_agent_groups"))
    }

    /// Tells each agent that has access, but for the sender of `cause`, with the network as the source.
    /// Needs [`Manifest::shows_source`].
    pub fn notify(&self, cause: &Event, name: &str, payload: &impl Serialize) -> Result {
        let others = Audience::default().except(cause.source()).each_as_target();
        let audience = if self.0.is_empty() { others.everyone() } else { self.0.iter().fold(others, Audience::group) };
        emit(name, payload).as_network().audience(audience).send()
    }
}

/// The data of a reply to a request that was carried out.
#[derive(Serialize, JsonSchema)]
pub struct Success<A> {
    /// Always true. A refusal has `success: false` and `error` instead.
    success: bool,
    #[serde(flatten)]
    answer: A,
}

/// Answers with these fields and `success: true`.
pub fn succeed(answer: impl Serialize) -> Result<Verdict> {
    Verdict::answer(&Success { success: true, answer })
}

/// As [`Manifest::answer`], with `success` in the data of every reply, refusals included.
pub fn answer<M: Mod, P: Payload, A: Serialize + JsonSchema>(
    manifest: &mut Manifest<M>,
    name: &str,
    handler: impl Fn(&Event, P) -> Result<A> + 'static,
) {
    decide::<M, P, A>(manifest, name, move |event, request| succeed(handler(event, request)?));
}

/// As [`answer`], for a handler that adds to the verdict of [`succeed`].
pub fn decide<M: Mod, P: Payload, A: JsonSchema>(
    manifest: &mut Manifest<M>,
    name: &str,
    handler: impl Fn(&Event, P) -> Result<Verdict> + 'static,
) {
    manifest.accepts::<P, Success<A>>(name);
    manifest.intercept(name, move |_, event, Any| {
        P::parse(event.payload()).and_then(|request| handler(event, request)).map_err(|error| {
            let data = serde_json::json!({ "success": false, "error": error.to_string() });
            error.with_data(&data)
        })
    });
}
