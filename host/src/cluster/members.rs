//! The nodes that are running, by their own reports. Nothing that must be right depends on it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{BoxFuture, join_all};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{NodeId, Peer, encode, split};
use crate::event::Seq;
use crate::gateway::Gateway;
use crate::gateway::ports::{ClusterStatus, NodeStatus};

const REPORT_INTERVAL: Duration = Duration::from_millis(500);
pub const GONE_AFTER: Duration = Duration::from_secs(3);
const ANSWER_TIME: Duration = Duration::from_millis(500);

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    id: NodeId,
    name: String,
    last_seq: Seq,
    pub position: u64,
}

#[derive(Default)]
pub struct Members(Mutex<BTreeMap<NodeId, (Report, Instant)>>);

impl Members {
    pub fn has(&self, node: NodeId) -> bool {
        self.0.lock().get(&node).is_some_and(|(_, heard)| heard.elapsed() < GONE_AFTER)
    }

    pub fn reports(&self) -> Vec<Report> {
        let mut members = self.0.lock();
        members.retain(|_, (_, heard)| heard.elapsed() < GONE_AFTER);
        members.values().map(|(report, _)| report.clone()).collect()
    }

    /// True if it is the node's first.
    fn note(&self, report: Report) -> bool {
        self.0.lock().insert(report.id, (report, Instant::now())).is_none()
    }
}

pub fn start(peer: &Arc<Peer>, gateway: &Gateway) -> impl Future<Output = Result<()>> + use<> {
    let (peer, gateway) = (Arc::clone(peer), gateway.clone());
    async move {
        let mut questions = peer.client.subscribe(address(&peer, peer.id)).await?;
        let mut reports = peer.client.subscribe(peer.subject("reports")).await?;
        tokio::spawn(async move {
            let mut interval = tokio::time::interval(REPORT_INTERVAL);
            interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            loop {
                tokio::select! {
                    Some(question) = questions.next() => if let Some(reply) = question.reply {
                        peer.client.publish(reply, gateway.sighting(&question.payload).into()).await.ok();
                    },
                    Some(message) = reports.next() => {
                        // A new node should not have to wait to learn of this one.
                        if split(&message.payload).is_ok_and(|(report, _)| peer.members.note(report)) {
                            interval.reset_immediately();
                        }
                    }
                    _ = interval.tick() => {
                        let (name, position) = (peer.settings.node.clone(), gateway.bookmark().position);
                        let own = Report { id: peer.id, name, last_seq: gateway.head(), position };
                        peer.members.note(own.clone());
                        peer.client.publish(peer.subject("reports"), encode(&own).into()).await.ok();
                    }
                }
            }
        });
        Ok(())
    }
}

fn address(peer: &Peer, node: NodeId) -> String {
    peer.subject(&format!("node.{node:x}.questions"))
}

pub fn ask_others(peer: &Peer, question: Vec<u8>) -> BoxFuture<'static, Vec<Vec<u8>>> {
    let others = peer.members.reports().into_iter().filter(|report| report.id != peer.id);
    let asked =
        others.map(|other| {
            let (client, subject, question) = (peer.client.clone(), address(peer, other.id), question.clone());
            async move {
                Some(timeout(ANSWER_TIME, client.request(subject, question.into())).await.ok()?.ok()?.payload.into())
            }
        });
    join_all(asked).map(|answers| answers.into_iter().flatten().collect()).boxed()
}

pub fn status(peer: &Peer) -> ClusterStatus {
    let (mut reports, term) = (peer.members.reports(), *peer.term.borrow());
    reports.sort_by(|one, other| one.name.cmp(&other.name));
    let leader = reports.iter().find(|report| term.is_some_and(|term| term.leader == report.id));
    let newest = leader.map_or(0, |leader| leader.last_seq);
    let node = |report: &Report| NodeStatus {
        name: report.name.clone(),
        last_seq: report.last_seq,
        lag: newest.saturating_sub(report.last_seq),
    };
    ClusterStatus {
        name: peer.settings.name.clone(),
        node: peer.settings.node.clone(),
        leader: leader.map(|leader| leader.name.clone()),
        nodes: reports.iter().map(node).collect(),
    }
}
