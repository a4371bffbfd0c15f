//! Changes to the source's scope and access settings. The next commit stores them.

use truesync_core::{AccessRules, AccessSettings, DocumentAcl, SettingsUpdate, Timestamp};
use truesync_sources::{Description, StateChanges, Token};

use super::Writer;
use crate::{Result, sync::directory_access::DirectoryAccess};

impl Writer<'_> {
    /// Returns the token salt.
    /// See [`SourceState::apply_source_config`](crate::sync::SourceState::apply_source_config).
    pub fn apply_source_config(
        &mut self,
        new_scope: Option<String>,
        description: &Description,
    ) -> Result<Token> {
        self.state.apply_source_config(new_scope, description, self.options)
    }

    /// Deletes the source's key-value state, which describes the previous scope.
    pub fn clear_connector_state(&mut self) -> Result<()> {
        let mut deletions = StateChanges::new();
        self.ledger.scan_connector_state("", &mut |key, _| {
            deletions.insert(key.to_owned(), None);
        })?;
        self.changes.stage_state_changes(deletions);
        Ok(())
    }

    /// Stores the settings that are set in `given`, unless the stored settings are newer.
    pub fn update_access_settings(&mut self, given: &AccessRules, called_at: Timestamp) {
        let options = self.options;
        let settings = self.state.access.get_or_insert_default();
        if given.is_empty() {
            return;
        }
        let previous_paths: Vec<_> = settings.rules.iter_paths().map(str::to_owned).collect();
        match settings.update(given, options.settings_loaded_at.unwrap_or(called_at), options.now()) {
            SettingsUpdate::Unchanged => {}
            SettingsUpdate::Replaced => {
                self.state.is_access_pending = self.changes.report().generation > 0;
                self.state.dropped_acl_paths.extend(previous_paths);
                for path in settings.rules.iter_paths() {
                    self.state.dropped_acl_paths.remove(path);
                }
            }
            SettingsUpdate::Stale => options.observer.on_settings_ignored(self.name),
        }
    }

    /// Makes each later commit that writes a document check that the paths of `directory` still exist.
    pub fn set_directory(&mut self, directory: Option<DirectoryAccess>) {
        self.directory = directory;
    }

    pub fn set_migrated_access(&mut self, default_acl: Option<DocumentAcl>) {
        // Format 1 applied a new default only to the documents that it read again.
        self.state.is_access_pending = default_acl.is_some();
        self.state.access = Some(AccessSettings::new(AccessRules { default_acl, ..AccessRules::default() }));
    }

    pub fn clear_access_pending(&mut self) {
        self.state.is_access_pending = false;
        self.state.dropped_acl_paths.clear();
    }
}
