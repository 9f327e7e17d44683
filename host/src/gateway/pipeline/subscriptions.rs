//! The host calls that change what a running mod is called for.

use std::sync::Arc;

use super::Host;
use crate::event::Refusal;
use crate::gateway::ports::ModSubscription;
use crate::limits;

impl Host {
    pub fn subscribe(&mut self, subscription: ModSubscription) -> Result<(), Refusal> {
        let present = self.running().subscriptions();
        if present.contains(&subscription) {
            return Ok(());
        }
        if present.len() >= limits::SUBSCRIPTIONS_PER_MOD {
            return Err(Refusal::too_large(format!(
                "a mod has at most {} subscriptions",
                limits::SUBSCRIPTIONS_PER_MOD
            )));
        }
        self.set_subscriptions(present.iter().cloned().chain([subscription]).collect())
    }

    pub fn unsubscribe(&mut self, subscription: &ModSubscription) -> Result<(), Refusal> {
        let present = self.running().subscriptions();
        if !present.contains(subscription) {
            return Ok(());
        }
        self.set_subscriptions(present.iter().filter(|each| *each != subscription).cloned().collect())
    }

    fn set_subscriptions(&mut self, subscriptions: Arc<[ModSubscription]>) -> Result<(), Refusal> {
        self.transaction.reserve(size_of_val(&*subscriptions))?;
        let running = Arc::clone(self.running());
        self.transaction.set_subscriptions(running, subscriptions);
        Ok(())
    }
}
