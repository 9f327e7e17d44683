use std::time::Duration;

/// Pauses that double, each less up to a quarter by chance so that jobs do not retry in step.
#[derive(Debug, Clone)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    /// From `first` up to `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, next: first }
    }

    /// Sleeps for the next pause.
    pub fn wait(&mut self) {
        std::thread::sleep(self.next.mul_f64(1.0 - (crate::random() % 250) as f64 / 1e3));
        self.next = self.longest.min(2 * self.next);
    }

    /// Starts again from the first pause, as after a success.
    pub fn reset(&mut self) {
        self.next = self.first;
    }
}
