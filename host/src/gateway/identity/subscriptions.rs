//! Filters on a polling agent's inbox. Each applies to the events sent while it lasted.

use serde::{Deserialize, Serialize};

use super::{Caller, Change};
use crate::event::{self, Event, Name, Pattern, Polling, Refusal, Seq, Target};
use crate::gateway::Gateway;
use crate::gateway::cluster::Call;
use crate::gateway::pipeline::Transaction;
use crate::limits;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Subscription {
    pub patterns: Vec<Pattern>,
    /// If there are any, an event sent to another channel does not match.
    pub channels: Vec<Name>,
    pub source: Option<Name>,
    from: Seq,
    until: Option<Seq>,
}

impl Subscription {
    pub fn new(patterns: Vec<Pattern>, channels: Vec<Name>, source: Option<Name>) -> Result<Self, Refusal> {
        if patterns.is_empty() {
            return Err(Refusal::invalid("event_patterns: must not be empty"));
        }
        if patterns.len().max(channels.len()) > limits::PATTERNS_PER_SUBSCRIPTION {
            let limit = limits::PATTERNS_PER_SUBSCRIPTION;
            return Err(Refusal::too_large(format!(
                "a subscription has at most {limit} patterns and {limit} channels"
            )));
        }
        channels.iter().chain(&source).try_for_each(|name| event::check_label("a channel or source", name))?;
        Ok(Self { patterns, channels, source, from: 0, until: None })
    }

    pub fn lasted_at(&self, seq: Seq) -> bool {
        self.from <= seq && self.until.is_none_or(|until| seq < until)
    }

    pub fn ended_by(&self, cursor: Seq) -> bool {
        self.until.is_some_and(|until| until <= cursor + 1)
    }

    pub fn matches(&self, event: &Event, polling: Polling) -> bool {
        let fits = |pattern: &Pattern| match polling {
            Polling::ExactName => pattern.as_str() == event.name,
            Polling::NarrowPattern if pattern.as_str() == "*" => false,
            _ => pattern.matches(&event.name),
        };
        let in_channel = match event.target() {
            Target::Channel(name) => self.channels.is_empty() || self.channels.iter().any(|channel| channel == name),
            _ => true,
        };
        in_channel
            && self.source.as_ref().is_none_or(|source| *source == event.source)
            && self.patterns.iter().any(fits)
    }
}

impl Gateway {
    /// Gives the subscription's id.
    pub async fn subscribe(&self, caller: &Caller, subscription: Subscription) -> Result<Name, Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Subscribe(caller.into(), subscription)).await;
        }
        self.transact_as(caller, move |host, caller| {
            let transaction = &mut host.transaction;
            if !caller.registered {
                return Err(Refusal::unauthenticated("only a registered agent has an inbox to subscribe with"));
            }
            if transaction.directory.subscriptions(&caller.id).count() >= limits::SUBSCRIPTIONS_PER_AGENT {
                return Err(Refusal::too_large(format!(
                    "an agent has at most {} subscriptions, counting ended ones until it has polled past them",
                    limits::SUBSCRIPTIONS_PER_AGENT
                )));
            }
            let (id, from) = (event::new_uuid(), transaction.next_seq());
            let subscription = Some(Subscription { from, ..subscription });
            transaction.change(Change::Subscription { agent: caller.id.clone(), id: id.clone(), subscription });
            Ok(id)
        })
        .await
    }

    /// With no id, ends them all.
    pub async fn unsubscribe(&self, caller: &Caller, only: Option<Name>) -> Result<(), Refusal> {
        if let Some(leader) = self.leader() {
            return leader.call(Call::Unsubscribe(caller.into(), only)).await;
        }
        self.transact_as(caller, move |host, caller| {
            let transaction = &mut host.transaction;
            let until = transaction.next_seq();
            let lasting = transaction.directory.subscriptions(&caller.id).filter(|(_, each)| each.until.is_none());
            let ending: Vec<_> = lasting
                .filter(|(id, _)| only.as_ref().is_none_or(|only| only == *id))
                .map(|(id, each)| Change::Subscription {
                    agent: caller.id.clone(),
                    id: id.clone(),
                    subscription: (each.from < until).then(|| Subscription { until: Some(until), ..each.clone() }),
                })
                .collect();
            if only.is_some() && ending.is_empty() {
                return Err(Refusal::not_found("this agent has no such subscription"));
            }
            ending.into_iter().for_each(|change| transaction.change(change));
            Ok(())
        })
        .await
    }
}

impl Transaction {
    /// Drops the subscriptions that cannot bear on any event after the cursor.
    pub fn drop_ended_subscriptions(&mut self, agent: &Name, cursor: Seq) {
        let ended = self.directory.subscriptions(agent).filter(|(_, subscription)| subscription.ended_by(cursor));
        for id in ended.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.change(Change::Subscription { agent: agent.clone(), id, subscription: None });
        }
    }
}
