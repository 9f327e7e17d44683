//! What the other nodes have seen of an agent. It is never stored, so they are asked when it matters.

use serde::{Deserialize, Serialize};

use super::calls::encode;
use crate::event::{Name, Seq};
use crate::gateway::Gateway;
use crate::gateway::identity::{Agent, Signs};

#[derive(Default, Serialize, Deserialize)]
pub struct Sighting {
    pub signs: Signs,
    /// The last event that a poll gave it.
    pub given: Seq,
}

impl Gateway {
    /// All of theirs as one. Without a cluster it is empty.
    pub(in crate::gateway) async fn sighting_elsewhere(&self, agent: &Agent) -> Sighting {
        let Some(cluster) = &self.shared.ports.cluster else { return Sighting::default() };
        let answers = cluster.ask_others(encode(&(&agent.id, agent.since))).await;
        answers.iter().filter_map(|answer| postcard::from_bytes(answer).ok()).fold(
            Sighting::default(),
            |all, one: Sighting| Sighting { signs: all.signs.and(one.signs), given: all.given.max(one.given) },
        )
    }

    /// Answers another node's question.
    pub fn sighting(&self, question: &[u8]) -> Vec<u8> {
        let asked = postcard::from_bytes::<(Name, Seq)>(question).ok();
        let agent =
            asked.and_then(|(id, since)| self.directory().agent(&id).filter(|agent| agent.since == since).cloned());
        let sighting = agent.map(|agent| Sighting { signs: agent.presence.signs(), given: self.inboxes.given(&agent) });
        encode(&sighting.unwrap_or_default())
    }
}
