//! The database that a test runs on.

use crate::{Result, Store};

/// A database that is empty at the start of a test.
pub struct Database(Box<dyn Fn() -> Result<Box<dyn Store>>>);

impl Database {
    /// Each call of `connect` must open another connection to the same database.
    pub fn new<S: Store + 'static>(connect: impl Fn() -> Result<S> + 'static) -> Self {
        Self(Box::new(move || Ok(Box::new(connect()?))))
    }

    pub(super) fn connect(&self) -> Box<dyn Store> {
        self.0().unwrap()
    }
}
