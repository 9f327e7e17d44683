//! A follower's calls go to the leader in order, and the replies come back as they are ready.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Instant;

use anyhow::Result;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::members::GONE_AFTER;
use super::parcels::{Delivery, Receiver, deliver};
use super::{NodeId, Peer, TICK, Term, encode};
use crate::event::{Code, Refusal};
use crate::gateway::Gateway;
use crate::gateway::ports::ForwardedReply;
use crate::limits;

const PARCEL_BYTES: usize = 1 << 20;

type Reply = oneshot::Sender<Result<Vec<u8>, Refusal>>;
/// Calls, or replies, each with the call's number.
type Numbered<'a> = Vec<(u64, &'a [u8])>;

#[derive(Default)]
pub struct Outbox {
    state: Mutex<State>,
    has_calls: Notify,
    /// This node leads, and no call waits here. It changes under the lock.
    is_bypassed: AtomicBool,
    parcels: AtomicU64,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Call>,
    waiting_bytes: usize,
    sent: HashMap<u64, Sent>,
    last_number: u64,
}

/// Dropping it says "outcome unknown".
struct Sent {
    reply: Reply,
    /// None while it is being delivered.
    taken_in: Option<Term>,
    is_doubtful: bool,
}

struct Call {
    bytes: Vec<u8>,
    reply: Reply,
    made: Instant,
}

impl Outbox {
    pub fn is_bypassed(&self) -> bool {
        self.is_bypassed.load(Ordering::Acquire)
    }

    pub fn push(&self, bytes: Vec<u8>) -> Result<ForwardedReply, Vec<u8>> {
        let ((reply, replied), mut state) = (oneshot::channel(), self.state.lock());
        if self.is_bypassed() {
            return Err(bytes);
        }
        if state.waiting.len() >= limits::QUEUED_EVENTS || state.waiting_bytes >= limits::QUEUED_BYTES {
            reply
                .send(Err(Refusal::new(
                    Code::Overloaded,
                    "this node holds all that it can for the leader; retry later",
                )))
                .ok();
        } else {
            state.waiting_bytes += bytes.len();
            state.waiting.push_back(Call { bytes, reply, made: Instant::now() });
            self.has_calls.notify_one();
        }
        let unknown =
            || Refusal::new(Code::OutcomeUnknown, "the leader was lost, so this may or may not have taken effect");
        Ok(replied.map(move |replied| replied.unwrap_or_else(|_| Err(unknown()))).boxed())
    }

    /// For a node that has begun to lead: it serves the calls that wait, ahead of any new one.
    pub fn bypass(&self, gateway: &Gateway) {
        let mut state = self.state.lock();
        for Call { bytes, reply, .. } in std::mem::take(&mut state.waiting) {
            tokio::spawn(gateway.serve(&bytes).map(|served| reply.send(Ok(served))));
        }
        state.waiting_bytes = 0;
        self.is_bypassed.store(true, Ordering::Release);
    }

    pub fn end_bypass(&self) {
        self.is_bypassed.store(false, Ordering::Release);
    }

    fn next_parcel(&self) -> u64 {
        self.parcels.fetch_add(1, Ordering::Relaxed)
    }
}

impl State {
    fn pop_if(&mut self, is_wanted: impl FnOnce(&mut Call) -> bool) -> Option<Call> {
        self.waiting.pop_front_if(is_wanted).inspect(|call| self.waiting_bytes -= call.bytes.len())
    }
}

pub fn start(peer: &Arc<Peer>, gateway: &Gateway) -> impl Future<Output = Result<()>> + use<> {
    let (peer, gateway) = (Arc::clone(peer), gateway.clone());
    async move {
        let [calls, replies] = ["calls", "replies"].map(|kind| peer.client.subscribe(address(&peer, peer.id, kind)));
        let (calls, replies) = (calls.await?, replies.await?);
        tokio::spawn(serve_calls(Arc::clone(&peer), gateway, calls));
        tokio::spawn(take_replies(Arc::clone(&peer), replies));
        tokio::spawn(give_up_on_lost_leaders(Arc::clone(&peer)));
        tokio::spawn(send_calls(peer));
        Ok(())
    }
}

fn address(peer: &Peer, node: NodeId, kind: &str) -> String {
    peer.subject(&format!("node.{node:x}.{kind}"))
}

async fn send_calls(peer: Arc<Peer>) {
    let (outbox, mut terms) = (&peer.outbox, peer.term.subscribe());
    loop {
        let term = terms.borrow_and_update().filter(|term| term.leader != peer.id);
        if let Some(term) = term
            && !outbox.state.lock().waiting.is_empty()
        {
            send_parcel(&peer, term).await;
        } else {
            tokio::select! {
                () = outbox.has_calls.notified() => {}
                _ = timeout(TICK, terms.changed()) => {}
            }
        }
        while let Some(call) = outbox.state.lock().pop_if(|call| call.made.elapsed() > limits::LEADER_WAIT) {
            call.reply.send(Err(no_leader())).ok();
        }
    }
}

async fn send_parcel(peer: &Peer, term: Term) {
    let (outbox, mut calls, mut bytes) = (&peer.outbox, Vec::new(), 0);
    {
        let mut state = outbox.state.lock();
        while let Some(call) = state.pop_if(|_| bytes < PARCEL_BYTES) {
            (bytes, state.last_number) = (bytes + call.bytes.len(), state.last_number + 1);
            let number = state.last_number;
            state.sent.insert(number, Sent { reply: call.reply, taken_in: None, is_doubtful: false });
            calls.push((number, call.bytes, call.made));
        }
    }
    let parcel = encode(&calls.iter().map(|(number, bytes, _)| (number, Raw(bytes))).collect::<Vec<_>>());
    let began = Instant::now();
    let is_wanted = || *peer.term.borrow() == Some(term) && began.elapsed() < limits::LEADER_WAIT;
    let delivery = deliver(peer, address(peer, term.leader, "calls"), outbox.next_parcel(), &parcel, is_wanted).await;
    let mut state = outbox.state.lock();
    // Last first, since those that were not taken go back to the front.
    for (number, bytes, made) in calls.into_iter().rev() {
        match (state.sent.remove(&number), &delivery) {
            (Some(sent), Delivery::Taken) => _ = state.sent.insert(number, Sent { taken_in: Some(term), ..sent }),
            (Some(Sent { reply, .. }), Delivery::NotTaken) if outbox.is_bypassed() => {
                reply.send(Err(no_leader())).ok();
            }
            (Some(Sent { reply, .. }), Delivery::NotTaken) => {
                state.waiting_bytes += bytes.len();
                state.waiting.push_front(Call { bytes, reply, made });
            }
            _ => {}
        }
    }
}

fn no_leader() -> Refusal {
    Refusal::new(Code::Overloaded, "no leader has taken this; retry later")
}

/// A call is given one more tick, since a leader that resigns may have replies on their way.
async fn give_up_on_lost_leaders(peer: Arc<Peer>) {
    loop {
        let began = Instant::now();
        sleep(TICK).await;
        // A leader drops the replies for a node that it has not heard from.
        let (was_away, now) =
            (began.elapsed() > GONE_AFTER, peer.term.borrow().filter(|term| peer.members.has(term.leader)));
        peer.outbox.state.lock().sent.retain(|_, sent| {
            let is_doubtful = sent.taken_in.is_some() && (was_away || sent.taken_in != now);
            !std::mem::replace(&mut sent.is_doubtful, is_doubtful)
        });
    }
}

async fn take_replies(peer: Arc<Peer>, mut parts: async_nats::Subscriber) {
    let mut receiver = Receiver::default();
    while let Some(part) = parts.next().await {
        let take = |_, parcel: &[u8]| {
            let mut state = peer.outbox.state.lock();
            for (number, bytes) in postcard::from_bytes::<Numbered>(parcel).unwrap_or_default() {
                state.sent.remove(&number).into_iter().for_each(|sent| _ = sent.reply.send(Ok(bytes.into())));
            }
            true
        };
        receiver.receive(&peer.client, part, take).await;
    }
}

type Serving = BoxFuture<'static, (u64, Vec<u8>)>;

async fn serve_calls(peer: Arc<Peer>, gateway: Gateway, mut parts: async_nats::Subscriber) {
    let (mut receiver, mut callers) = (Receiver::default(), HashMap::<NodeId, mpsc::UnboundedSender<Serving>>::new());
    while let Some(part) = parts.next().await {
        let take = |caller: NodeId, parcel: &[u8]| {
            if !peer.outbox.is_bypassed() {
                return false;
            }
            callers.retain(|node, _| *node == caller || peer.members.has(*node));
            let serving = callers.entry(caller).or_insert_with(|| {
                let (sender, serving) = mpsc::unbounded_channel();
                tokio::spawn(send_replies(Arc::clone(&peer), caller, serving));
                sender
            });
            // The gateway's queue is the bound: past it, a call is refused at once.
            for (number, call) in postcard::from_bytes::<Numbered>(parcel).unwrap_or_default() {
                let served = tokio::spawn(gateway.serve(call));
                serving.send(served.map(move |reply| (number, reply.unwrap_or_default())).boxed()).ok();
            }
            true
        };
        receiver.receive(&peer.client, part, take).await;
    }
}

async fn send_replies(peer: Arc<Peer>, caller: NodeId, mut calls: mpsc::UnboundedReceiver<Serving>) {
    let mut serving = FuturesUnordered::new();
    loop {
        let mut replies = tokio::select! {
            biased;
            Some(call) = calls.recv() => {
                serving.push(call);
                continue;
            }
            Some(reply) = serving.next() => vec![reply],
            else => return,
        };
        replies.extend(std::iter::from_fn(|| serving.next().now_or_never().flatten()));
        let parcel = encode(&replies.iter().map(|(number, bytes)| (number, Raw(bytes))).collect::<Vec<_>>());
        let began = Instant::now();
        let is_wanted = || peer.members.has(caller) || began.elapsed() < limits::LEADER_WAIT;
        if deliver(&peer, address(&peer, caller, "replies"), peer.outbox.next_parcel(), &parcel, is_wanted).await
            != Delivery::Taken
        {
            serving.clear();
        }
    }
}

/// Written in one piece, and not byte by byte.
struct Raw<'a>(&'a [u8]);

impl serde::Serialize for Raw<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}
