use std::collections::BTreeMap;

use foldhash::HashMap;
use truesync_core::{AclOrigin, Digest, DocumentAcl};
use truesync_store::{
    CachedExtractionResult, Commit, Ledger, ManifestEntry, PageSize, RecordedFailure, Result, Row,
    StoredHint, StoredMembership, StoredProvenance, StoredSourceState, Token, VerificationRow,
};

/// A ledger that keeps commits in memory, without document bodies, so that a dry run uses the same code as a real
/// run.
pub(crate) struct DryRunStore<'a> {
    stored: &'a mut dyn Ledger,
    /// `None` for a deleted row.
    rows: BTreeMap<Row, Option<(String, StoredProvenance)>>,
    entries: HashMap<String, Option<ManifestEntry>>,
    acl_origins: HashMap<Row, AclOrigin>,
}

impl<'a> DryRunStore<'a> {
    pub fn new(stored: &'a mut dyn Ledger) -> Self {
        Self { stored, rows: BTreeMap::new(), entries: HashMap::default(), acl_origins: HashMap::default() }
    }

    fn overlay_origin(&self, entry: ManifestEntry) -> ManifestEntry {
        ManifestEntry {
            acl_origin: self.acl_origins.get(&entry.row).copied().unwrap_or(entry.acl_origin),
            ..entry
        }
    }

    /// Applies the in-memory writes and deletes of `rows` to `stored_values`.
    fn apply_overlay<T>(
        &self,
        rows: &[Row],
        mut stored_values: Vec<(Row, T)>,
        get_value: impl Fn(&(String, StoredProvenance)) -> T,
    ) -> Vec<(Row, T)> {
        stored_values.retain(|(row, _)| !self.rows.contains_key(row));
        stored_values
            .extend(rows.iter().filter_map(|row| Some((*row, get_value(self.rows.get(row)?.as_ref()?)))));
        stored_values
    }
}

impl Ledger for DryRunStore<'_> {
    fn get_source_state(&mut self, source: &str) -> Result<StoredSourceState> {
        self.stored.get_source_state(source)
    }

    fn scan_manifest(&mut self, source: &str, visit: &mut dyn FnMut(Row, Option<Token>)) -> Result<()> {
        self.stored.scan_manifest(source, &mut |row, token| {
            if !self.rows.contains_key(&row) {
                visit(row, token);
            }
        })?;
        for (row, written) in &self.rows {
            if written.is_some() {
                visit(*row, None);
            }
        }
        Ok(())
    }

    fn get_manifest_entries(&mut self, source: &str, ids: &[&str]) -> Result<Vec<Option<ManifestEntry>>> {
        let stored = self.stored.get_manifest_entries(source, ids)?;
        Ok(ids
            .iter()
            .zip(stored)
            .map(|(id, stored)| {
                self.entries.get(*id).copied().unwrap_or(stored.map(|entry| self.overlay_origin(entry)))
            })
            .collect())
    }

    fn get_external_ids(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, String)>> {
        let stored_values = self.stored.get_external_ids(source, rows)?;
        Ok(self.apply_overlay(rows, stored_values, |(id, _)| id.clone()))
    }

    fn get_content_digests(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, Digest)>> {
        let stored_values = self.stored.get_content_digests(source, rows)?;
        Ok(self.apply_overlay(rows, stored_values, |(_, provenance)| provenance.content_digest))
    }

    fn get_provenance(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, StoredProvenance)>> {
        let stored_values = self.stored.get_provenance(source, rows)?;
        Ok(self.apply_overlay(rows, stored_values, |(_, provenance)| provenance.clone()))
    }

    fn get_acls(&mut self, source: &str, rows: &[Row]) -> Result<Vec<(Row, DocumentAcl)>> {
        self.stored.get_acls(source, rows)
    }

    fn scan_for_verification(
        &mut self,
        source: &str,
        from: Row,
        size: PageSize,
    ) -> Result<Vec<VerificationRow>> {
        let page = self.stored.scan_for_verification(source, from, size)?;
        Ok(page
            .into_iter()
            .map(|record| VerificationRow { entry: self.overlay_origin(record.entry), ..record })
            .collect())
    }

    fn scan_failures(&mut self, source: &str, visit: &mut dyn FnMut(RecordedFailure)) -> Result<()> {
        self.stored.scan_failures(source, &mut |recorded| {
            if !self.entries.contains_key(&recorded.failure.subject) {
                visit(recorded);
            }
        })
    }

    fn list_cached_extraction_results(&mut self, source: &str) -> Result<Vec<CachedExtractionResult>> {
        self.stored.list_cached_extraction_results(source)
    }

    fn list_pending_hints(&mut self, source: &str, limit: usize) -> Result<Vec<StoredHint>> {
        self.stored.list_pending_hints(source, limit)
    }

    fn scan_connector_state(
        &mut self,
        source: &str,
        key_prefix: &str,
        visit: &mut dyn FnMut(&str, &str),
    ) -> Result<()> {
        self.stored.scan_connector_state(source, key_prefix, visit)
    }

    fn list_memberships(&mut self, source: &str) -> Result<Option<Vec<StoredMembership>>> {
        self.stored.list_memberships(source)
    }

    fn apply_commit(&mut self, _: &str, commit: &Commit) -> Result<()> {
        for write in &commit.writes {
            let (id, document) = (write.document.external_id(), &write.document);
            let entry = ManifestEntry {
                row: write.row,
                fingerprint: Some(document.fingerprint()),
                token: write.token,
                acl_origin: document.acl_origin(),
            };
            self.entries.insert(id.to_owned(), Some(entry));
            self.rows.insert(write.row, Some((id.to_owned(), StoredProvenance::from_document(document))));
        }
        self.acl_origins.extend(commit.acl_origins.iter().copied());
        for delete in &commit.deletes {
            self.entries.insert(delete.external_id.clone(), None);
            if let Some(row) = delete.row {
                self.rows.insert(row, None);
            }
        }
        Ok(())
    }
}
