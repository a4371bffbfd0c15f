use crate::{KnowledgeDocument, SyncPlan, SyncState, Tombstone};

/// A transaction on your own storage. You begin it, and roll it back if applying fails.
pub trait SyncTransaction {
    /// Your storage's error.
    type Error;

    /// Returns the generation of the saved state, or 0 if there is none. Must lock it against concurrent writers.
    fn generation(&mut self) -> Result<u64, Self::Error>;

    /// Inserts or replaces a document.
    fn upsert(&mut self, document: &KnowledgeDocument) -> Result<(), Self::Error>;

    /// Deletes a document, which may never have been stored.
    fn delete(&mut self, tombstone: &Tombstone) -> Result<(), Self::Error>;

    /// Saves the state, and commits it together with the writes.
    fn commit(&mut self, state: &SyncState) -> Result<(), Self::Error>;
}

/// Why a plan was not applied.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApplyError<E> {
    /// The stored generation differs from the plan's. Nothing was written.
    #[error(
        "the plan expects generation {expected} but the storage is at {found}; load the state and list again"
    )]
    GenerationMismatch {
        /// The plan's `expected_generation`.
        expected: u64,
        /// The value returned by [`SyncTransaction::generation`].
        found: u64,
    },
    /// The transaction failed.
    #[error(transparent)]
    Transaction(#[from] E),
}

/// Checks the generation, then upserts, deletes and commits.
pub fn apply_sync_plan<T: SyncTransaction + ?Sized>(
    plan: &SyncPlan,
    transaction: &mut T,
) -> Result<(), ApplyError<T::Error>> {
    let found = transaction.generation()?;
    if found != plan.expected_generation {
        return Err(ApplyError::GenerationMismatch { expected: plan.expected_generation, found });
    }
    for document in &plan.upserts {
        transaction.upsert(document)?;
    }
    for tombstone in &plan.deletes {
        transaction.delete(tombstone)?;
    }
    Ok(transaction.commit(&plan.state)?)
}
