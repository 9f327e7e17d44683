use crate::bindings::modhost::gateway::subscriptions;
use crate::bindings::modhost::gateway::types::{Mode, Subscription};
use crate::json::Payload;
use crate::manifest::Handler;
use crate::{Event, Manifest, Mod, Result, Verdict};

/// Keeps listeners' numbers apart from those of the manifest's handlers.
const FIRST_NUMBER: u32 = 1 << 31;

/// A handler whose patterns are chosen while the mod runs, such as from its config. Declare it as a
/// constant, and give it its function with [`Manifest::listener`].
#[derive(Debug, Clone, Copy)]
pub struct Listener(u32);

impl Listener {
    /// No other listener of the mod has this number.
    pub const fn new(number: u16) -> Self {
        Self(FIRST_NUMBER + number as u32)
    }

    /// Listens to a pattern from this event on, until the mod is next loaded.
    pub fn subscribe(self, pattern: &str) -> Result {
        Ok(subscriptions::subscribe(&self.to(pattern))?)
    }

    /// Does nothing if it is not listening to that pattern.
    pub fn unsubscribe(self, pattern: &str) -> Result {
        Ok(subscriptions::unsubscribe(&self.to(pattern))?)
    }

    fn to(self, pattern: &str) -> Subscription {
        Subscription { pattern: pattern.into(), source_filter: None, mode: Mode::Listen, handler: self.0 }
    }
}

impl<M: Mod> Manifest<M> {
    /// As [`Manifest::listen`], for the patterns that the listener subscribes to later.
    pub fn listener<P: Payload>(&mut self, listener: Listener, handler: impl Fn(&M, &Event, P) -> Result + 'static) {
        let handler =
            move |this: &M, event: &Event| handler(this, event, P::parse(event.payload())?).map(|()| Verdict::pass());
        self.listeners.push((listener.0, Box::new(handler)));
    }

    pub(crate) fn handler(&self, number: u32) -> Option<&Handler<M>> {
        let listener = || self.listeners.iter().find(|(each, _)| *each == number).map(|(_, handler)| handler);
        self.handlers.get(number as usize).or_else(listener)
    }
}
