use std::time::Duration;

pub const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_mins(5);

/// Exponential backoff with jitter. The field is the number of consecutive failures.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    /// Records one more failure and returns the delay before the next attempt.
    pub fn next_delay(&mut self) -> Duration {
        let delay = (INITIAL_BACKOFF * (1 << self.0)).min(MAX_BACKOFF);
        self.0 = (self.0 + 1).min(16);
        delay.mul_f64(1.0 - fastrand::f64() / 4.0)
    }
}
