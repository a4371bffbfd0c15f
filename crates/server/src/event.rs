use std::time::Instant;

use parking_lot::{Condvar, Mutex};

/// A manual-reset event: a flag that one thread sets and others wait for.
#[derive(Default)]
pub struct Event(Mutex<bool>, Condvar);

impl Event {
    pub fn set(&self) {
        *self.0.lock() = true;
        self.1.notify_all();
    }

    pub fn reset(&self) {
        *self.0.lock() = false;
    }

    /// Blocks until the event is set or `deadline` passes. Returns whether it is set.
    pub fn wait_until(&self, deadline: Instant) -> bool {
        let mut is_set = self.0.lock();
        self.1.wait_while_until(&mut is_set, |is_set| !*is_set, deadline);
        *is_set
    }
}
