//! Tests of the host as a library. `tests/` at the top of the repository drives the binary.

mod disk_faults;
mod library;
mod parsers;
mod power_loss;
mod store_contract;
