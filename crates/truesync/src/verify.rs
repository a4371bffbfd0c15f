use serde::Serialize;
use truesync_core::{DocumentAcl, Timestamp};
use truesync_store::{Commit, Delete, Failure, FailureKind, PageSize, Row, VerificationRow};

use crate::{Mirror, Result, SyncOptions};

const REPAIR_REASON: &str = "removed_by_repair";

/// The result of verifying one source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// The source name.
    pub source: String,
    /// The number of documents in the manifest.
    pub checked: u64,
    /// The number of those that have no fingerprint to verify, because they are pending a refetch.
    pub awaiting_fetch: u64,
    /// The documents that were modified outside truesync.
    pub damaged: Vec<IntegrityError>,
}

/// A mismatch between a document row and the manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct IntegrityError {
    /// The document's external id.
    pub external_id: String,
    /// A description of the mismatch.
    pub problem: &'static str,
    #[serde(skip)]
    repair_action: RepairAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RepairAction {
    Refetch(Row),
    DeleteEntry(Row),
    DeleteOrphan,
}

impl Mirror {
    /// Runs [`check_integrity`](Self::check_integrity) and [`verify_documents`](Self::verify_documents). It is
    /// read-only and does not take the source's lock.
    pub fn verify(&mut self, name: &str) -> Result<Verification> {
        self.check_integrity()?;
        self.verify_documents(name)
    }

    /// Runs SQLite's integrity check on the database file. Fails with `StoreError::Corrupt`.
    pub fn check_integrity(&mut self) -> Result<()> {
        Ok(self.store.check_integrity()?)
    }

    /// Checks each stored document against its fingerprint.
    pub fn verify_documents(&mut self, name: &str) -> Result<Verification> {
        self.load_state(name)?;
        let mut verification = Verification { source: name.to_owned(), ..Verification::default() };
        let mut page = self.store.scan_for_verification(name, 0, PageSize::default())?;
        while let Some(last_row) = page.last().map(|verification_row| verification_row.entry.row) {
            verification.checked += page.len() as u64;
            verification.awaiting_fetch +=
                page.iter().filter(|verification_row| verification_row.entry.fingerprint.is_none()).count()
                    as u64;
            // Hash the current page while the next page is read.
            page = std::thread::scope(|scope| {
                scope.spawn(|| {
                    verification.damaged.extend(
                        page.into_iter().filter_map(|verification_row| verify_row(name, verification_row)),
                    )
                });
                self.store.scan_for_verification(name, last_row + 1, PageSize::default())
            })?;
        }
        let to_orphan_error = |external_id| IntegrityError {
            external_id,
            problem: "the row has no manifest entry",
            repair_action: RepairAction::DeleteOrphan,
        };
        verification.damaged.extend(self.store.list_orphan_ids(name)?.into_iter().map(to_orphan_error));
        Ok(verification)
    }

    /// Verifies the source `name` and schedules a full sync to rewrite the mismatched documents. Until then, a
    /// modified document has an empty ACL and a recorded failure. Rows without a manifest entry are deleted.
    pub fn repair(&mut self, name: &str, options: &SyncOptions) -> Result<Verification> {
        self.load_state(name)?;
        if options.dry_run {
            return self.verify_documents(name);
        }
        self.run_with_lock(name, options, |mirror| {
            let verification = mirror.verify_documents(name)?;
            if verification.damaged.is_empty() {
                return Ok(verification);
            }
            let mut state = mirror.load_state(name)?;
            let mut commit = build_repair_commit(&verification.damaged, state.position.generation);
            state.discard_progress()?;
            state.full_sync_required = true;
            state.document_count = verification.checked
                - commit.deletes.iter().filter(|delete| delete.row.is_some()).count() as u64;
            commit.state = state.to_json();
            mirror.store.apply_commit(name, &commit)?;
            Ok(verification)
        })
    }
}

fn verify_row(
    source: &str,
    VerificationRow { external_id, entry, document }: VerificationRow,
) -> Option<IntegrityError> {
    let Some(stored) =
        document.filter(|stored| stored.source_id == source && stored.external_id == external_id)
    else {
        return Some(IntegrityError {
            external_id,
            problem: "the document row is missing",
            repair_action: RepairAction::DeleteEntry(entry.row),
        });
    };
    let (fingerprint, digest) = (entry.fingerprint?, stored.content_digest.clone());
    let is_intact = stored.into_document().is_ok_and(|document| {
        document.fingerprint() == fingerprint && *document.content_digest().to_hex() == *digest
    });
    let problem = "the document does not match its fingerprint";
    (!is_intact).then_some(IntegrityError {
        external_id,
        problem,
        repair_action: RepairAction::Refetch(entry.row),
    })
}

fn build_repair_commit(integrity_errors: &[IntegrityError], expected_generation: u64) -> Commit {
    let mut commit = Commit { expected_generation, timestamp: Timestamp::now(), ..Commit::default() };
    for IntegrityError { external_id, problem, repair_action } in integrity_errors {
        let build_delete =
            |row| Delete { row, external_id: external_id.clone(), reason: REPAIR_REASON.into() };
        match *repair_action {
            RepairAction::Refetch(row) => commit.restrictions.push((row, DocumentAcl::nobody())),
            RepairAction::DeleteEntry(row) => commit.deletes.push(build_delete(Some(row))),
            RepairAction::DeleteOrphan => commit.deletes.push(build_delete(None)),
        }
        if *repair_action != RepairAction::DeleteOrphan {
            let reason = format!("{problem}; sync to restore it");
            commit.failures.push(Failure {
                kind: FailureKind::Document,
                subject: external_id.clone(),
                reason,
            });
        }
    }
    commit.failures.sort_by(|left, right| left.subject.cmp(&right.subject));
    commit.failures.dedup_by(|left, right| left.subject == right.subject);
    commit
}
