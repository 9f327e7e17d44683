use wasmtime::{ResourceLimiter, Result};

use crate::gateway::ports::Fault;

/// One budget for all of an instance's memories and tables. wasmtime's own limiter caps each alone.
pub struct MemoryBudget {
    pub limit: usize,
    pub used: usize,
}

impl MemoryBudget {
    /// Past the limit it traps. Merely refusing would leave the guest to crash in words of its own.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        match self.used.checked_add(bytes).filter(|used| *used <= self.limit) {
            Some(used) => self.used = used,
            None => return Err(Fault::Memory(self.limit).into()),
        }
        Ok(true)
    }
}

impl ResourceLimiter for MemoryBudget {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) { Ok(false) } else { self.grow(desired - current) }
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.grow((desired - current).saturating_mul(size_of::<usize>()))
    }

    // Each memory reserves gigabytes of address space, however little it uses.
    fn memories(&self) -> usize {
        8
    }

    fn instances(&self) -> usize {
        256
    }

    fn tables(&self) -> usize {
        64
    }
}
