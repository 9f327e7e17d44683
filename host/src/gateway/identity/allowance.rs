use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::event;

/// A token bucket, kept as the time in Unix nanoseconds at which it will be full again.
#[derive(Debug, Default)]
pub struct Allowance(AtomicU64);

impl Allowance {
    /// False if there is too little left. With `is_free`, it only looks.
    pub fn spend(&self, count: u64, per_second: u32, burst: u32, is_free: bool) -> bool {
        let (now, nanos) = (event::now() * 1_000, |count: u64| count * 1_000_000_000 / u64::from(per_second));
        let spent = |full_at: u64| {
            let later = full_at.max(now) + nanos(count);
            (later <= now + nanos(burst.into())).then_some(if is_free { full_at } else { later })
        };
        self.0.try_update(Relaxed, Relaxed, spent).is_ok()
    }
}
