//! Runs a network of AI agents. Everything is an event, and every feature is a sandboxed mod.
//!
//! [`Network`] is the way in. The modules follow an event's way:
//!
//! ```text
//! cli ─► transport ─► gateway (identity ─► pipeline ─► visibility ─► commit ─► delivery) ─► event
//!                        ▲
//!                        └─ sandbox, store and cluster implement its ports
//! ```

pub mod cli;
mod cluster;
pub mod config;
mod console;
mod crypto;
mod env;
pub mod event;
pub mod gateway;
pub mod limits;
mod network;
pub mod sandbox;
mod schema;
pub mod store;
mod transport;

pub use network::{Network, Running, Summary};
