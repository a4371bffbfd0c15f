use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Spaces the requests of all threads evenly, and pauses them all when the server asks for that.
pub(super) struct RateLimiter {
    min_interval: Duration,
    schedule: Mutex<Schedule>,
}

struct Schedule {
    next_request_at: Instant,
    paused_at: Instant,
    pause: Duration,
}

impl RateLimiter {
    pub fn new(min_interval: Duration) -> Self {
        let now = Instant::now();
        let schedule = Schedule { next_request_at: now, paused_at: now, pause: Duration::ZERO };
        Self { min_interval, schedule: Mutex::new(schedule) }
    }

    /// Reserves a start time for one request, and returns how long after `now` that is.
    pub fn reserve_delay(&self, now: Instant) -> Duration {
        let mut schedule = self.schedule.lock();
        let start_at = schedule.next_request_at.max(now);
        schedule.next_request_at = start_at + self.min_interval;
        start_at - now
    }

    /// Pauses all requests for `duration` from `now`, unless they are already paused for longer.
    pub fn pause_requests(&self, duration: Duration, now: Instant) {
        let mut schedule = self.schedule.lock();
        if duration > schedule.get_remaining_pause(now) {
            (schedule.paused_at, schedule.pause) = (now, duration);
        }
    }

    pub fn get_remaining_pause(&self, now: Instant) -> Duration {
        self.schedule.lock().get_remaining_pause(now)
    }
}

impl Schedule {
    fn get_remaining_pause(&self, now: Instant) -> Duration {
        self.pause.saturating_sub(now.saturating_duration_since(self.paused_at))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn requests_are_spaced_and_idle_time_earns_no_burst() {
        let limiter = RateLimiter::new(SECOND);
        for now in [Instant::now(), Instant::now() + 60 * SECOND] {
            assert_eq!([now; 3].map(|now| limiter.reserve_delay(now).as_secs()), [0, 1, 2]);
        }
    }

    #[test]
    fn the_longest_pause_applies() {
        let (limiter, now) = (RateLimiter::new(Duration::ZERO), Instant::now());
        limiter.pause_requests(10 * SECOND, now);
        limiter.pause_requests(SECOND, now);
        assert_eq!(limiter.get_remaining_pause(now + 4 * SECOND), 6 * SECOND);
        limiter.pause_requests(Duration::MAX, now);
        assert_eq!(limiter.get_remaining_pause(now), Duration::MAX);
    }
}
