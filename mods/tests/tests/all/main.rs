//! What depends on the clock or on a restart. `tests/` at the root covers the mods through the transports.

mod delegation;
mod restarts;
mod tracker;
