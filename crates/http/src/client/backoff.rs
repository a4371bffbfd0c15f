//! How often a failed request is retried, and after how long.

use std::time::Duration;

/// Why a request is retried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RetryCause {
    /// A transient status, or no response.
    Failure,
    /// A rate limit that names no delay.
    RateLimit,
    /// The response has `Retry-After` or a rate-limit reset header.
    NamedDelay(Duration),
}

impl RetryCause {
    pub fn get_max_retries(self) -> u32 {
        match self {
            Self::Failure => 4,
            // Quotas are commonly per minute, and these delays sum to more than that.
            Self::RateLimit => 6,
            Self::NamedDelay(_) => 10,
        }
    }

    /// Returns the delay after `retry_count` earlier retries.
    pub fn compute_delay(self, retry_count: u32) -> Duration {
        let factor = 1 << retry_count.min(self.get_max_retries());
        match self {
            Self::Failure => (Duration::from_millis(250) * factor).mul_f64(1.0 - fastrand::f64() / 4.0),
            Self::RateLimit => (Duration::from_secs(1) * factor).mul_f64(1.0 + fastrand::f64() / 4.0),
            Self::NamedDelay(delay) => delay,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retries_of_a_rate_limit_without_a_delay_span_more_than_a_minute() {
        let cause = RetryCause::RateLimit;
        let total: Duration = (0..cause.get_max_retries()).map(|count| cause.compute_delay(count)).sum();
        assert!((61..120).contains(&total.as_secs()), "{total:?}");
    }
}
