//! Who may see an event. [`settle`] fixes that at the event's `seq`, and [`may_see`] answers it for
//! every way of reading.

use serde::Deserialize;

use super::identity::{Agent, Directory};
use crate::event::{AgentSet, Audience, Draft, Event, Name, Polling, Principal, Recipients, Record, Seq};
use crate::event::{Target, Visibility, bare_agent_id};

/// What a sender said about its audience, besides the event's target and visibility.
pub struct Addressing {
    pub recipients: Option<Box<Recipients>>,
    pub allowed_agents: Option<Vec<Name>>,
    pub required_permission: Option<Name>,
    pub for_subscribers: bool,
    pub polling: Polling,
}

impl Addressing {
    pub fn take_from(draft: &mut Draft) -> Self {
        Self {
            recipients: draft.recipients.take(),
            allowed_agents: draft.allowed_agents.take(),
            required_permission: draft.required_permission.take(),
            for_subscribers: draft.for_subscribers,
            polling: draft.polling,
        }
    }
}

pub fn settle(event: &Event, addressing: Addressing, directory: &Directory) -> Audience {
    let mut audience = Audience { polling: addressing.polling, ..Audience::default() };
    let addressed = &mut audience.addressed;
    match (addressing.recipients, event.target()) {
        (_, Target::Mod(_)) => {}
        (Some(recipients), _) => {
            addressed.everyone = recipients.everyone;
            addressed.agents = recipients.agents;
            addressed.channel =
                recipients.channel.and_then(|name| directory.channel(&name)).map(|channel| channel.reference);
            // Mods grant access by the group that an agent proved itself in, so a listed id does not count here.
            addressed.groups = recipients.groups;
            audience.except = sorted_ids(recipients.except);
            audience.each_as_target = recipients.each_as_target;
        }
        (None, target) => {
            audience.skips_source = true;
            match target {
                // Spelling the server as the target, as in `system`, is not the same as naming none.
                Target::None if addressing.for_subscribers && event.target.is_none() => {
                    addressed.everyone = true;
                    if audience.polling == Polling::Unfiltered {
                        audience.polling = Polling::AnyPattern;
                    }
                }
                Target::None | Target::Mod(_) => {}
                Target::Everyone => addressed.everyone = true,
                Target::Agent(id) => addressed.agents.push(id.into()),
                Target::Channel(name) => addressed.channel = directory.channel(name).map(|channel| channel.reference),
                Target::Group(name) => add_group(addressed, name, &event.source, directory),
            }
        }
    }
    addressed.agents = sorted_ids(std::mem::take(&mut addressed.agents));

    let only_target = || match event.target() {
        Target::Agent(id) => AgentSet { agents: vec![id.into()], ..AgentSet::default() },
        _ => AgentSet::default(),
    };
    let only = match (event.visibility, addressing.allowed_agents, addressing.required_permission) {
        (Visibility::Public | Visibility::Network, ..) => None,
        (Visibility::Channel, ..) => {
            let channel = channel_of(event).and_then(|name| directory.channel(&name));
            Some(AgentSet { channel: channel.map(|channel| channel.reference), ..AgentSet::default() })
        }
        (Visibility::Direct, ..) | (Visibility::Restricted, None, None) => Some(only_target()),
        (Visibility::Restricted, allowed, permission) => {
            let groups = directory.access().groups.iter();
            let permitted = groups.filter(|group| group.permissions().any(|has| Some(has) == permission.as_deref()));
            let groups = permitted.map(|group| group.name.clone()).collect();
            Some(AgentSet { agents: sorted_ids(allowed.unwrap_or_default()), groups, ..AgentSet::default() })
        }
        (Visibility::ModOnly, ..) => Some(AgentSet::default()),
    };
    Audience { only: only.map(Box::new), ..audience }
}

/// `None` is a reader without credentials.
pub fn may_see(reader: Option<&Agent>, record: &Record, directory: &Directory) -> bool {
    let event = &record.event;
    if record.is_public() {
        return true;
    }
    let Some(agent) = reader.filter(|agent| agent.since <= event.seq) else { return false };
    let sent_it = matches!(&event.principal, Principal::Agent(id) if *id == agent.id);
    (sent_it && event.visibility != Visibility::ModOnly) || is_recipient(agent, record, directory)
}

/// Whether a poll returns it: a part of what [`may_see`] allows.
pub fn is_in_inbox(agent: &Agent, record: &Record, directory: &Directory) -> bool {
    let Record { event, audience, .. } = record;
    let own = audience.skips_source
        && event.source == agent.id
        && audience.addressed.agents.binary_search(&agent.id).is_err();
    if own || agent.since > event.seq || !is_recipient(agent, record, directory) {
        return false;
    }
    let mut lasting =
        directory.subscriptions(&agent.id).map(|(_, each)| each).filter(|each| each.lasted_at(event.seq)).peekable();
    match lasting.peek() {
        None => audience.polling == Polling::Unfiltered,
        Some(_) => lasting.any(|subscription| subscription.matches(event, audience.polling)),
    }
}

/// The only agents for which [`may_see`] can be true, unless that could be any of them.
pub fn candidates<'a>(record: &'a Record, directory: &'a Directory) -> Option<impl Iterator<Item = &'a Name>> {
    let addressed = &record.audience.addressed;
    if addressed.everyone || !addressed.groups.is_empty() || addressed.channel.is_some_and(|channel| channel.open) {
        return None;
    }
    let sender = if let Principal::Agent(id) = &record.event.principal { Some(id) } else { None };
    let members = addressed.channel.into_iter().flat_map(|channel| directory.ever_marked(channel));
    Some(addressed.agents.iter().chain(sender).chain(members))
}

fn is_recipient(agent: &Agent, record: &Record, directory: &Directory) -> bool {
    let (audience, seq) = (&record.audience, record.event.seq);
    holds(&audience.addressed, agent, seq, directory)
        && audience.only.as_ref().is_none_or(|only| holds(only, agent, seq, directory))
        && audience.except.binary_search(&agent.id).is_err()
}

fn holds(set: &AgentSet, agent: &Agent, seq: Seq, directory: &Directory) -> bool {
    set.everyone
        || set.channel.is_some_and(|channel| directory.was_member(channel, &agent.id, seq))
        || set.agents.binary_search(&agent.id).is_ok()
        || set.groups.contains(&agent.group)
}

fn add_group(set: &mut AgentSet, name: &str, source: &str, directory: &Directory) {
    set.groups.push(name.into());
    let listed = directory.access().group(name).into_iter().flat_map(|group| group.listed_agents());
    set.agents.extend(listed.filter(|id| *id != source).map(Name::from));
}

fn channel_of(event: &Event) -> Option<Name> {
    #[derive(Deserialize)]
    struct Payload {
        channel: Name,
    }
    match event.target() {
        Target::Channel(name) => Some(name.into()),
        _ => event.payload.parse::<Payload>().ok().map(|payload| payload.channel),
    }
}

fn sorted_ids(mut ids: Vec<Name>) -> Vec<Name> {
    for id in ids.iter_mut().filter(|id| id.starts_with("agent:")) {
        *id = bare_agent_id(id).into();
    }
    ids.sort_unstable();
    ids.dedup();
    ids
}
