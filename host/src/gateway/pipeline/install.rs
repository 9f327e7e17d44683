//! Changes which mods run, between two events and as one transaction.

use std::sync::Arc;

use super::slot::{Routes, Slot};
use super::{Host, Pipeline};
use crate::event::{Micros, Refusal};
use crate::gateway::commit::{self, keys};
use crate::gateway::mods::{Lineup, ModRecord};
use crate::gateway::ports::{Instance, LoadReason};

/// A lineup that is ready to run.
pub struct Planned {
    pub lineup: Arc<Lineup>,
    /// One for each mod: a fresh instance, or none if the mod is running already and stays as it is.
    pub instances: Vec<Option<Box<dyn Instance>>>,
    pub reason: LoadReason,
}

impl Host {
    /// After an error the mods that ran before are back in place, and the caller rolls back.
    pub(in crate::gateway) fn install(&mut self, planned: Planned) -> Result<(), Refusal> {
        let Planned { lineup, instances, reason } = planned;
        self.begin_lifecycle();
        for slot in (0..self.slots.len()).rev() {
            if !lineup.mods.iter().any(|running| Arc::ptr_eq(running, &self.slots[slot].running)) {
                self.on_unload(slot);
            }
        }
        let fresh: Vec<_> = instances.iter().map(Option::is_some).collect();
        let mut slots = Vec::new();
        for (running, instance) in lineup.mods.iter().zip(instances) {
            let state_id = self.mod_record(&running.spec.name)?.state_id;
            slots.push(Slot::new(Arc::clone(running), state_id, instance));
        }
        let (old_lineup, old_slots) = self.replace(lineup, slots);

        let lineup = Arc::clone(&self.lineup);
        self.dismiss_unsupported(&lineup);

        // What mods emit while loading is routed only once they have all loaded.
        let loaded = (0..fresh.len()).filter(|&slot| fresh[slot]).try_for_each(|slot| self.load(slot, reason));
        loaded.and_then(|()| self.run_emitted()).inspect_err(|_| _ = self.replace(old_lineup, old_slots))
    }

    pub(in crate::gateway) fn unload_all(&mut self) {
        self.begin_lifecycle();
        (0..self.slots.len()).rev().for_each(|slot| self.on_unload(slot));
        self.runs.stop();
        // A timer would start its mod again.
        self.slots.iter_mut().for_each(|slot| slot.no_timer_before = Micros::MAX);
    }

    fn load(&mut self, slot: usize, reason: LoadReason) -> Result<(), Refusal> {
        let running = Arc::clone(&self.slots[slot].running);
        let (name, version) = (&running.spec.name, running.manifest().state_version);
        let record = self.mod_record(name)?;
        running.check_state_version(record.state_version)?;
        self.on_load(slot, reason, record.state_version)?;
        self.transaction
            .write(keys::mod_record(name), Some(commit::encode(&ModRecord { state_version: Some(version), ..record })));
        Ok(())
    }
}

impl Pipeline {
    pub(super) fn begin_lifecycle(&mut self) {
        (self.call.time, self.call.cause, self.call.attachment) = (self.transaction.tick(), None, None);
    }

    /// Mods that stay keep their instances. Gives what was there.
    fn replace(&mut self, lineup: Arc<Lineup>, mut slots: Vec<Slot>) -> (Arc<Lineup>, Vec<Slot>) {
        for slot in &mut slots {
            if let Some(old) = self.slots.iter_mut().find(|old| Arc::ptr_eq(&old.running, &slot.running)) {
                (slot.instance, slot.no_timer_before) = (old.instance.take(), old.no_timer_before);
            }
        }
        self.routes = Routes::default();
        self.runs.has_new_lineup = true;
        (std::mem::replace(&mut self.lineup, lineup), std::mem::replace(&mut self.slots, slots))
    }

    fn mod_record(&mut self, name: &str) -> Result<ModRecord, Refusal> {
        if let Some(record) = self.transaction.load(&keys::mod_record(name))? {
            return Ok(record);
        }

        let record = ModRecord { state_id: self.transaction.new_state_id(), state_version: None };
        self.transaction.write(keys::mod_record(name), Some(commit::encode(&record)));
        Ok(record)
    }
}
