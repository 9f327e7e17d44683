//! Who is in the network: agents, their groups, channels and subscriptions.

mod access;
mod agent;
mod allowance;
mod channels;
mod directory;
mod registration;
mod stand_ins;
mod subscriptions;

pub use access::{ADMIN_GROUP, Access, Digest, Group};
pub use agent::{Agent, Caller, Presence, Signs};
pub(super) use allowance::Allowance;
pub use directory::{Change, Directory};
pub use registration::{Registered, Registration};
pub use stand_ins::StandIn;
pub use subscriptions::Subscription;
