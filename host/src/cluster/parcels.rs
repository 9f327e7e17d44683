//! Bytes of any length from one node to another, once. Each part is acknowledged before the next is sent,
//! which keeps them in order, and lets whatever gathers meanwhile go as one parcel.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use async_nats::{Client, Message, Request, RequestErrorKind};
use serde::{Deserialize, Serialize};

use super::{NodeId, Peer, message, split};

const PART_BYTES: usize = 256 << 10;
const HEADERS_BYTES: usize = 1 << 10;
const ANSWER_TIME: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
/// A sender that has been silent for this long has gone, or has given up.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(600);

pub fn part_bytes(client: &Client) -> usize {
    PART_BYTES.min(client.max_payload().saturating_sub(HEADERS_BYTES).max(1))
}

#[derive(Serialize, Deserialize)]
struct Label {
    sender: NodeId,
    /// Higher than that of any earlier parcel of this sender's to this address.
    parcel: u64,
    offset: usize,
    is_last: bool,
}

#[derive(PartialEq)]
pub enum Delivery {
    Taken,
    NotTaken,
    Unknown,
}

/// Tries for as long as `is_wanted`.
pub async fn deliver(
    peer: &Peer,
    subject: String,
    parcel: u64,
    bytes: &[u8],
    is_wanted: impl Fn() -> bool,
) -> Delivery {
    let (part_bytes, mut offset, mut may_be_taken) = (part_bytes(&peer.client), 0, false);
    while is_wanted() {
        let end = bytes.len().min(offset + part_bytes);
        let label = Label { sender: peer.id, parcel, offset, is_last: end == bytes.len() };
        let request = Request::new().payload(message(&label, &bytes[offset..end]));
        match tokio::time::timeout(ANSWER_TIME, peer.client.send_request(subject.clone(), request)).await {
            Ok(Ok(answer)) if !answer.payload.is_empty() && label.is_last => return Delivery::Taken,
            Ok(Ok(answer)) if !answer.payload.is_empty() => {
                offset = end;
                continue;
            }
            Ok(Ok(_)) => offset = 0,
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => {}
            _ => may_be_taken |= label.is_last,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    if may_be_taken { Delivery::Unknown } else { Delivery::NotTaken }
}

#[derive(Default)]
pub struct Receiver(HashMap<NodeId, Arriving>);

struct Arriving {
    parcel: u64,
    /// None once it has been taken.
    bytes: Option<Vec<u8>>,
    at: Instant,
}

impl Receiver {
    /// `take` is given each parcel that this part completes, with its sender, and says whether it takes it.
    pub async fn receive(&mut self, client: &Client, part: Message, take: impl FnOnce(NodeId, &[u8]) -> bool) {
        let (Ok((label, body)), Some(reply)) = (split::<Label>(&part.payload), part.reply.clone()) else { return };
        let answer: &'static [u8] = if self.add(&label, body, take) { b"+" } else { b"" };
        client.publish(reply, answer.into()).await.ok();
    }

    fn add(&mut self, label: &Label, body: &[u8], take: impl FnOnce(NodeId, &[u8]) -> bool) -> bool {
        if self.0.get(&label.sender).is_none_or(|arriving| arriving.parcel < label.parcel) {
            self.0.retain(|_, arriving| arriving.at.elapsed() < FORGOTTEN_AFTER);
            self.0.insert(label.sender, Arriving { parcel: label.parcel, bytes: Some(Vec::new()), at: Instant::now() });
        }
        let Some(arriving) = self.0.get_mut(&label.sender).filter(|arriving| arriving.parcel == label.parcel) else {
            return false;
        };
        let Some(bytes) = &mut arriving.bytes else { return true };
        if bytes.len() < label.offset {
            return false;
        }
        // A part may come twice.
        bytes.truncate(label.offset);
        bytes.extend_from_slice(body);
        !label.is_last || arriving.bytes.take_if(|bytes| take(label.sender, bytes)).is_some()
    }
}
