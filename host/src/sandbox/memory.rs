use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::{ResourceLimiter, Result};

use crate::gateway::ports::Fault;

/// One budget for all of an instance's memories and tables. wasmtime's own limiter caps each alone.
pub struct MemoryBudget {
    pub limit: usize,
    pub used: usize,
    /// For a job: what all of its mod's jobs draw on, and the size of that.
    shared: Option<(Arc<Semaphore>, usize)>,
}

impl Drop for MemoryBudget {
    fn drop(&mut self) {
        self.shared.iter().for_each(|(shared, _)| shared.add_permits(self.used));
    }
}

impl MemoryBudget {
    pub fn new(limit: usize, shared: Option<(Arc<Semaphore>, usize)>) -> Self {
        Self { limit, used: 0, shared }
    }

    /// Past the limit it traps. Merely refusing would leave the guest to crash in words of its own.
    fn grow(&mut self, bytes: usize) -> Result<bool> {
        let used = self.used.checked_add(bytes).filter(|used| *used <= self.limit).ok_or(Fault::Memory(self.limit))?;
        if let Some((shared, size)) = &self.shared {
            let taken = u32::try_from(bytes).ok().and_then(|bytes| shared.try_acquire_many(bytes).ok());
            taken
                .ok_or_else(|| {
                    Fault::Breach(format!("took its mod's jobs past their limits.jobs_memory_mb of {}", size >> 20))
                })?
                .forget();
        }
        self.used = used;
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
