//! As in OpenAgents, a field of the payload picks the operation among those of the event's family.

use std::rc::Rc;

use modhost_sdk::directory::{self, Agent};
use modhost_sdk::json::{self, Object};
use modhost_sdk::{Error, Manifest, Result, Verdict};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Forum;

type Run = Box<dyn Fn(&Forum, &Agent, &str) -> Result<Verdict>>;

pub struct Family<'a> {
    manifest: &'a mut Manifest<Forum>,
    field: &'static str,
    event_names: Vec<&'static str>,
    operations: Vec<(&'static str, Run)>,
}

impl<'a> Family<'a> {
    pub fn picked_by(field: &'static str, manifest: &'a mut Manifest<Forum>) -> Self {
        Self { manifest, field, event_names: Vec::new(), operations: Vec::new() }
    }

    pub fn with<P: DeserializeOwned + JsonSchema + 'static, A: Serialize + JsonSchema + 'static>(
        mut self,
        event_name: &'static str,
        operation: &'static str,
        handler: fn(&Forum, &Agent, P) -> Result<A>,
    ) -> Self {
        self.manifest.accepts_tagged::<P, A>(event_name, self.field, operation);
        self.event_names.push(event_name);
        let run = move |forum: &Forum, sender: &Agent, payload: &str| {
            Verdict::answer(&handler(forum, sender, json::parse(payload)?)?)
        };
        self.operations.push((operation, Box::new(run)));
        self
    }

    pub fn subscribe(self) {
        let (field, operations) = (self.field, Rc::new(self.operations));
        for event_name in self.event_names {
            let operations = Rc::clone(&operations);
            self.manifest.intercept(event_name, move |forum, event, json::Any| {
                pick(&operations, field, event.payload())?(forum, &directory::sending_agent()?, event.payload())
            });
        }
    }
}

fn pick<'a>(operations: &'a [(&str, Run)], field: &str, payload: &str) -> Result<&'a Run> {
    let asked = json::parse::<Object>(payload)?.get(field).and_then(|value| json::parse::<String>(value.get()).ok());
    let found = operations.iter().find(|(name, _)| asked.as_deref() == Some(name));
    found.map(|(_, run)| run).ok_or_else(|| {
        let names: Vec<_> = operations.iter().map(|(name, _)| *name).collect();
        Error::invalid(format!("{field}: must be one of {}", names.join(", ")))
    })
}
