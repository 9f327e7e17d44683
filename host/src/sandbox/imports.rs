//! The host's side of `wit/host.wit`. Each call only converts its values and passes them to the gateway.

use rand::Rng;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

use super::bindings::modhost::gateway::{
    blobs, context, directory, events, grants, jobs, questions, state, subscriptions, timers, types,
};
use super::convert;
use super::guest::Guest;
use crate::event::{self, Json, Name, Refusal, bare_agent_id};
use crate::gateway::Host;
use crate::gateway::mods::Level;
use crate::gateway::ports::Direction;

pub const FOR_HANDLERS: [&str; 11] = [
    "types",
    "state",
    "events",
    "directory",
    "blobs",
    "context",
    "questions",
    "timers",
    "subscriptions",
    "jobs",
    "grants",
];

/// A refusal is the mod's to handle. Any other error traps it.
pub type Refusable<T> = Result<Result<T, types::Refusal>>;

pub fn link(linker: &mut Linker<Guest>) -> Result<()> {
    types::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    state::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    events::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    directory::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    blobs::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    questions::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    timers::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    subscriptions::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    jobs::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    grants::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    context::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
}

impl Guest {
    fn refusable<T>(&mut self, call: impl FnOnce(&mut Host) -> Result<T, Refusal>) -> Refusable<T> {
        Ok(call(self.host()?).map_err(convert::refusal_for_mod))
    }
}

impl types::Host for Guest {}

impl state::Host for Guest {
    fn get(&mut self, key: String) -> Result<Option<String>> {
        self.host()?.state_get(&key).map_err(wasmtime::Error::from_anyhow)
    }

    fn put(&mut self, key: String, value: String) -> Refusable<()> {
        self.refusable(|host| host.state_write(&key, Some(value)))
    }

    fn delete(&mut self, key: String) -> Refusable<()> {
        self.refusable(|host| host.state_write(&key, None))
    }

    fn range(&mut self, start: String, end: Option<String>, reverse: bool, limit: u32) -> Result<state::RangePage> {
        let direction = if reverse { Direction::Descending } else { Direction::Ascending };
        let page = self.host()?.state_range(&start, end.as_deref(), direction, limit);
        let (entries, more) = page.map_err(wasmtime::Error::from_anyhow)?;
        Ok(state::RangePage {
            entries: entries.into_iter().map(|(key, value)| state::Entry { key, value }).collect(),
            more,
        })
    }
}

impl events::Host for Guest {
    fn emit(&mut self, event: types::Draft) -> Refusable<()> {
        self.refusable(|host| convert::draft(event).and_then(|(draft, source)| host.emit(draft, source)))
    }
}

impl directory::Host for Guest {
    fn sender(&mut self) -> Result<Option<directory::Agent>> {
        let host = self.host()?;
        Ok(host.sender().map(|(id, group, metadata)| agent(host, id, group, metadata)))
    }

    fn acting_mod(&mut self) -> Result<Option<directory::Intermediary>> {
        use directory::Intermediary::{AnotherMod, ThisMod};
        Ok(self.host()?.is_acting_mod().map(|is_this| if is_this { ThisMod } else { AnotherMod }))
    }

    fn dismiss(&mut self, user: String) -> Result<()> {
        self.host().map(|host| host.dismiss(&user))
    }

    fn find_agent(&mut self, id: String) -> Result<Option<directory::Agent>> {
        let host = self.host()?;
        Ok(host
            .directory()
            .agent(bare_agent_id(&id))
            .map(|found| agent(host, &found.id, &found.group, Some(&found.metadata))))
    }

    fn agents(&mut self) -> Result<Vec<String>> {
        Ok(self.host()?.directory().agents().into_iter().map(|agent| agent.id.to_string()).collect())
    }

    fn open_channel(&mut self, name: String) -> Refusable<()> {
        self.refusable(|host| host.open_channel(&name))
    }

    fn members(&mut self, channel: String) -> Result<Vec<String>> {
        Ok(self.host()?.directory().members(&channel).into_iter().map(Name::to_string).collect())
    }

    fn group_members(&mut self, group: String) -> Result<Vec<String>> {
        Ok(self.host()?.directory().group_members(&group).into_iter().map(Into::into).collect())
    }

    fn is_member(&mut self, channel: String, agent: String) -> Result<bool> {
        Ok(self.host()?.directory().is_member(&channel, bare_agent_id(&agent)))
    }
}

fn agent(host: &Host, id: &str, group: &str, metadata: Option<&Json>) -> directory::Agent {
    let permissions = host.directory().access().group(group).into_iter().flat_map(|group| group.permissions());
    directory::Agent {
        id: id.into(),
        group: group.into(),
        permissions: permissions.map(Into::into).collect(),
        metadata: metadata.map_or("{}", Json::as_str).into(),
    }
}

impl blobs::Host for Guest {
    fn create(&mut self) -> Refusable<String> {
        self.refusable(|host| host.blob_create().map(Into::into))
    }

    fn append(&mut self, id: String, bytes: Vec<u8>) -> Refusable<()> {
        self.refusable(|host| host.blob_append(&id, &bytes))
    }

    fn keep_attachment(&mut self) -> Refusable<Option<String>> {
        self.refusable(|host| Ok(host.blob_keep_attachment()?.map(Into::into)))
    }

    fn size(&mut self, id: String) -> Result<Option<u64>> {
        Ok(self.host()?.blob_size(&id)?)
    }

    fn read(&mut self, id: String, offset: u64, length: u32) -> Refusable<Vec<u8>> {
        self.refusable(|host| host.blob_read(&id, offset, length))
    }

    fn delete(&mut self, id: String) -> Refusable<()> {
        self.refusable(|host| host.blob_delete(&id))
    }
}

impl context::Host for Guest {
    fn log(&mut self, level: context::Level, message: String) -> Result<()> {
        let level = match level {
            context::Level::Debug => Level::Debug,
            context::Level::Info => Level::Info,
            context::Level::Warn => Level::Warn,
            context::Level::Error => Level::Error,
        };
        self.running()?.log(level, &message);
        Ok(())
    }

    fn now(&mut self) -> Result<u64> {
        Ok(if self.job.is_some() { event::now() } else { self.host()?.now() })
    }

    fn random(&mut self) -> Result<u64> {
        Ok(if self.job.is_some() { rand::random() } else { self.host()?.random().next_u64() })
    }
}

impl questions::Host for Guest {
    fn ask(&mut self, mod_name: String, event_name: String, payload: String) -> Refusable<types::Answer> {
        self.refusable(|host| {
            host.ask(&mod_name, &event_name, convert::object("payload", payload)?).map(convert::answer_for_mod)
        })
    }
}

impl timers::Host for Guest {
    fn set(&mut self, key: String, due: u64, event_name: String, payload: String) -> Refusable<()> {
        self.refusable(|host| host.set_timer(&key, due, &event_name, &convert::object("payload", payload)?))
    }

    fn cancel(&mut self, key: String) -> Refusable<()> {
        self.refusable(|host| host.cancel_timer(&key))
    }
}

impl subscriptions::Host for Guest {
    fn subscribe(&mut self, subscription: types::Subscription) -> Refusable<()> {
        self.refusable(|host| host.subscribe(convert::subscription(subscription)?))
    }

    fn unsubscribe(&mut self, subscription: types::Subscription) -> Refusable<()> {
        self.refusable(|host| host.unsubscribe(&convert::subscription(subscription)?))
    }
}

impl jobs::Host for Guest {
    fn start(&mut self, job: jobs::Job) -> Refusable<()> {
        self.refusable(|host| host.start_job(&job.key, &job.kind, &convert::object("input", job.input)?, job.run_once))
    }

    fn cancel(&mut self, key: String) -> Refusable<()> {
        self.refusable(|host| host.cancel_job(&key))
    }

    fn is_running(&mut self, key: String) -> Result<bool> {
        Ok(self.host()?.has_job(&key)?)
    }
}

impl grants::Host for Guest {
    fn require(&mut self, wanted: types::Grant) -> Refusable<()> {
        Ok(self.running()?.require(&convert::grant(wanted)).map_err(convert::refusal_for_mod))
    }

    fn folders(&mut self) -> Result<Vec<String>> {
        Ok(self.running()?.reach.folders.keys().cloned().collect())
    }
}
