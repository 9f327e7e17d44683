//! `POST /v1/events`.

use std::fmt;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::wire::{NewEvent, SendResult};
use crate::event::{Draft, Refusal, parse_json};
use crate::gateway::identity::Caller;
use crate::gateway::{Gateway, Outcome};
use crate::limits;
use crate::transport::http::{State, json};
use crate::transport::{Service, commands};

/// One event of several, or why it could not be read.
pub type Item = Result<Draft, Refusal>;

pub async fn send(site: State, request: Request) -> Result<Response, Refusal> {
    let caller = super::caller(&site, request.headers()).await?;
    let body = site.read_body(request.into_body()).await?;
    if body.trim_ascii_start().starts_with(b"[") {
        let items = parse_batch(&body)?;
        drop(body);
        let outcomes = queue(&site, &caller, items).await.await?;
        return Ok(json(StatusCode::OK, &outcomes.into_iter().map(SendResult::from).collect::<Vec<_>>()));
    }
    let draft = Draft::from(parse_json::<NewEvent>(&body)?);
    drop(body);
    let accepted = commands::run_or_send(&site, Ok(caller), draft).await?;
    Ok(json(StatusCode::OK, &SendResult::from(Ok(accepted))))
}

/// The events up to one more than the limit. The rest are passed over and take no memory.
struct Batch<'a>(Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Batch<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Batch(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Batch<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(text) = items.next_element()? {
            self.0.push(text);
            if self.0.len() > limits::BATCH_EVENTS {
                while items.next_element::<IgnoredAny>()?.is_some() {}
                break;
            }
        }
        Ok(self)
    }
}

fn parse_batch(body: &[u8]) -> Result<Vec<Item>, Refusal> {
    let Batch(texts) = parse_json(body)?;
    if texts.len() > limits::BATCH_EVENTS {
        return Err(Refusal::too_large(format!("a batch has more events than the limit, {}", limits::BATCH_EVENTS)));
    }
    Ok(texts.into_iter().map(parse_item).collect())
}

pub fn parse_item(text: &RawValue) -> Item {
    parse_json::<NewEvent>(text.get().as_bytes()).map(Draft::from)
}

/// Resolves once the items have their places in the network's order, to their outcomes in that order.
pub async fn queue(
    service: &Service,
    caller: &Caller,
    items: Vec<Item>,
) -> BoxFuture<'static, Result<Vec<Outcome>, Refusal>> {
    let is_command = |item: &Item| item.as_ref().is_ok_and(|draft| commands::is_command(&draft.name));
    if !items.iter().any(is_command) {
        return queue_events(&service.gateway, caller, items).boxed();
    }
    // A command must see the effects of the events before it, and those after it must see its own.
    let (mut outcomes, mut items, mut answered) = (Vec::new(), items.into_iter().peekable(), 0);
    while items.peek().is_some() && answered < limits::BATCH_ANSWER_BYTES {
        let before = outcomes.len();
        match items.next_if(is_command) {
            Some(command) => {
                outcomes.push(async { commands::run_or_send(service, Ok(caller.clone()), command?).await }.await)
            }
            None => {
                let events: Vec<_> = std::iter::from_fn(|| items.next_if(|item| !is_command(item))).collect();
                let count = events.len();
                outcomes.extend(or_each_refused(queue_events(&service.gateway, caller, events).await, count));
            }
        }
        answered += outcomes[before..].iter().flatten().map(|accepted| accepted.answer_bytes()).sum::<usize>();
    }
    outcomes.extend(items.map(|_| Err(Gateway::too_many_answers())));
    std::future::ready(Ok(outcomes)).boxed()
}

fn queue_events(
    gateway: &Gateway,
    caller: &Caller,
    items: Vec<Item>,
) -> impl Future<Output = Result<Vec<Outcome>, Refusal>> + use<> {
    let mut drafts = Vec::with_capacity(items.len());
    let unreadable: Vec<_> = items.into_iter().map(|item| item.map(|draft| drafts.push(draft)).err()).collect();
    gateway.send_all(caller, drafts).map(|sent| {
        let mut sent = sent?.into_iter();
        Ok(unreadable.into_iter().filter_map(|refusal| refusal.map(Err).or_else(|| sent.next())).collect())
    })
}

/// For where a refusal of them all cannot be told apart from one of each.
pub fn or_each_refused(outcomes: Result<Vec<Outcome>, Refusal>, count: usize) -> Vec<Outcome> {
    outcomes.unwrap_or_else(|refusal| (0..count).map(|_| Err(refusal.clone())).collect())
}
