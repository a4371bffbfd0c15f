//! The text that a target stores to identify what it last received.

use std::fmt;

pub(super) struct Marker {
    /// Random, and equal in a database and its backups.
    pub database_id: String,
    /// The fingerprint of the model whose vectors the index has.
    pub model: String,
    pub sequence: u64,
}

impl Marker {
    pub fn parse(text: &str) -> Option<Self> {
        let [database_id, model, sequence] = text.split('-').collect::<Vec<_>>()[..] else { return None };
        let sequence = sequence.parse::<i64>().ok()?.cast_unsigned();
        Some(Self { database_id: database_id.to_owned(), model: model.to_owned(), sequence })
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}-{}", self.database_id, self.model, self.sequence)
    }
}
