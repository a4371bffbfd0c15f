use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use parking_lot::RwLock;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// A flag that stops a run at its next page, and ends its waits. What was committed is kept. Clones share the flag.
#[derive(Clone, Debug, Default)]
pub struct CancellationToken(Arc<TokenState>);

#[derive(Debug, Default)]
struct TokenState {
    is_cancelled: AtomicBool,
    parent: RwLock<Option<CancellationToken>>,
}

impl CancellationToken {
    /// Stops every run that has this token.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called on this token or on its parent.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Ordering::Relaxed)
            || self.0.parent.read().as_ref().is_some_and(Self::is_cancelled)
    }

    /// Replaces the parent. A client outlives a run, so its token follows the token of the current run.
    /// `parent` must not be this token or one of its descendants.
    pub fn set_parent(&self, parent: &Self) {
        *self.0.parent.write() = Some(parent.clone());
    }

    /// Sleeps for `duration`. Returns `false`, early, if the token is cancelled.
    #[must_use]
    pub fn sleep(&self, duration: Duration) -> bool {
        let started_at = Instant::now();
        while !self.is_cancelled() {
            let remaining = duration.saturating_sub(started_at.elapsed());
            if remaining.is_zero() {
                return true;
            }
            std::thread::sleep(remaining.min(POLL_INTERVAL));
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_follows_its_current_parent_only() {
        let [token, first_run, second_run] = std::array::from_fn(|_| CancellationToken::default());
        token.set_parent(&first_run);
        first_run.cancel();
        assert!(!token.sleep(Duration::MAX));
        token.set_parent(&second_run);
        assert!(token.sleep(Duration::ZERO));
    }
}
