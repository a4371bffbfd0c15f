use hashbrown::HashTable;
use truesync_store::{Row, Token};

/// Maps each stored token to its row, in about 32 bytes per document.
#[derive(Default)]
pub(super) struct TokenIndex {
    entries: Vec<(Token, Row)>,
    entry_indexes: HashTable<u32>,
}

/// A token is already a hash, so its low 64 bits are used.
fn hash_token(token: &Token) -> u64 {
    u128::from_le_bytes(*token) as u64
}

impl TokenIndex {
    pub fn new(entries: Vec<(Token, Row)>) -> Self {
        let mut entry_indexes = HashTable::with_capacity(entries.len());
        // Entries past index `u32::MAX` are not indexed, so their documents are fetched again.
        for (index, (token, _)) in (0..=u32::MAX).zip(&entries) {
            entry_indexes
                .insert_unique(hash_token(token), index, |index| hash_token(&entries[*index as usize].0));
        }
        Self { entries, entry_indexes }
    }

    pub fn find_row(&self, token: &Token) -> Option<Row> {
        let index =
            self.entry_indexes.find(hash_token(token), |index| self.entries[*index as usize].0 == *token)?;
        Some(self.entries[*index as usize].1)
    }
}
