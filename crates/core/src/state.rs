use std::sync::Arc;

use foldhash::HashSet;
use imbl::{GenericHashMap, Vector, shared_ptr::DefaultSharedPtr};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::{Fingerprint, InvalidValue, PlanError, Position, SyncMode, document_id, rules::Manifest};

const FORMAT_VERSION: u32 = 1;

type Hasher = foldhash::fast::RandomState;

/// The planner's record of one stored document.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ManifestEntry {
    /// The id within the source.
    pub external_id: String,
    /// The fingerprint of the stored version, as text. A value in another format matches no document.
    pub fingerprint: String,
    /// The revision of the stored version.
    pub revision: String,
}

/// The durable state of one source. Clones use structural sharing, so planning does not copy the manifest.
#[derive(Clone, Debug, Default)]
pub struct SyncState {
    pub(crate) position: Position,
    pub(crate) entries: GenericHashMap<Arc<str>, Arc<ManifestEntry>, Hasher, DefaultSharedPtr>,
    /// The ids of each page of the open full run. Appending is far cheaper than inserting into a persistent set,
    /// and only the page that reconciles needs a set.
    pub(crate) seen: Vector<Arc<[Arc<str>]>>,
    pub(crate) terminal_page: Option<Fingerprint>,
}

impl PartialEq for SyncState {
    fn eq(&self, other: &Self) -> bool {
        self.position == other.position
            && self.entries == other.entries
            && self.terminal_page == other.terminal_page
            && self.collect_seen_entries() == other.collect_seen_entries()
    }
}

impl Eq for SyncState {}

#[derive(Serialize, Deserialize)]
struct SerializedState<Entry, Id> {
    version: u32,
    #[serde(flatten)]
    position: Position,
    manifest: Vec<Entry>,
    full_seen: Vec<Id>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    terminal_page: Option<String>,
}

impl SyncState {
    /// Rebuilds state that is stored in your own tables. `full_seen` contains document ids, and is ignored unless a
    /// full run is open.
    pub fn from_parts(
        position: Position,
        manifest: impl IntoIterator<Item = ManifestEntry>,
        full_seen: impl IntoIterator<Item = String>,
    ) -> Result<Self, InvalidValue> {
        if position.active_mode == Some(SyncMode::Stream) {
            let allowed = "full, incremental or none";
            return Err(InvalidValue::Unknown { field: "active_mode", allowed, found: "stream".to_owned() });
        }
        let entries =
            manifest.into_iter().map(|entry| (Arc::from(entry.external_id.as_str()), Arc::new(entry)));
        let mut state = Self { position, entries: entries.collect(), ..Self::default() };
        if !state.entries.is_empty() {
            crate::invalid_value::require_non_blank(
                "the source_id of a state with a manifest",
                &state.position.source_id,
            )?;
        }
        if state.position.in_snapshot() {
            let seen_keys = full_seen.into_iter().filter_map(|id| state.find_key(&id));
            state.seen = Vector::unit(seen_keys.collect());
        }
        Ok(state)
    }

    /// Restores the value of [`terminal_page`](Self::terminal_page) in state that you keep in tables.
    pub fn with_terminal_page(self, terminal_page: Option<&str>) -> Result<Self, InvalidValue> {
        Ok(Self { terminal_page: terminal_page.map(str::parse).transpose()?, ..self })
    }

    /// The fingerprint of the terminal page of the last snapshot, if that snapshot had several pages.
    pub fn terminal_page(&self) -> Option<Fingerprint> {
        self.terminal_page
    }

    /// Source, scope, cursor, checkpoint, open run and generation.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// The entries of the manifest, in no particular order.
    pub fn manifest(&self) -> impl ExactSizeIterator<Item = &ManifestEntry> {
        self.entries.values().map(Arc::as_ref)
    }

    /// The entry for a document id.
    pub fn entry(&self, document_id: &str) -> Option<&ManifestEntry> {
        self.entries.get(&self.find_key(document_id)?).map(Arc::as_ref)
    }

    /// The document ids that the open full run has seen, in no particular order.
    pub fn full_seen(&self) -> impl Iterator<Item = String> {
        self.collect_seen_entries()
            .into_iter()
            .map(|external_id| document_id(&self.position.source_id, external_id))
    }

    /// Closes an open run without reconciling. Keeps the cursor and clears the seen set.
    pub fn abandon(&self) -> Result<Self, PlanError> {
        Ok(Self { position: self.position.abandon()?, entries: self.entries.clone(), ..Self::default() })
    }

    /// Sets `configuration_fingerprint` and clears the cursor. Keeps the manifest, so that the next full run leaves
    /// no orphans.
    pub fn rescope(&self, configuration_fingerprint: &str) -> Result<Self, PlanError> {
        let position = self.position.rescope(configuration_fingerprint)?;
        Ok(Self { position, entries: self.entries.clone(), ..Self::default() })
    }

    /// Serializes the state as versioned JSON. Equal states produce equal text.
    pub fn to_json(&self) -> String {
        let mut manifest: Vec<_> = self.manifest().collect();
        manifest.sort_unstable_by_key(|entry| &entry.external_id);
        let mut full_seen: Vec<_> = self.full_seen().collect();
        full_seen.sort_unstable();
        let terminal_page = self.terminal_page.map(|fingerprint| fingerprint.to_string());
        let position = self.position.clone();
        let saved = SerializedState { version: FORMAT_VERSION, position, manifest, full_seen, terminal_page };
        // Strings and integers always serialize.
        serde_json::to_string(&saved).unwrap_or_default()
    }

    /// Parses the output of [`to_json`](Self::to_json).
    pub fn from_json(json: &str) -> Result<Self, InvalidValue> {
        #[derive(Deserialize)]
        struct VersionHeader {
            version: u32,
        }
        let to_state_error = |error: serde_json::Error| InvalidValue::State(error.to_string());
        let VersionHeader { version } = serde_json::from_str(json).map_err(to_state_error)?;
        if version != FORMAT_VERSION {
            let message =
                format!("unsupported format version {version}, expected {FORMAT_VERSION}; upgrade truesync");
            return Err(InvalidValue::State(message));
        }
        let saved: SerializedState<ManifestEntry, String> =
            serde_json::from_str(json).map_err(to_state_error)?;
        Self::from_parts(saved.position, saved.manifest, saved.full_seen)?
            .with_terminal_page(saved.terminal_page.as_deref())
    }

    fn iter_seen_ids(&self) -> impl Iterator<Item = &str> {
        self.seen.iter().flat_map(|page| page.iter().map(Arc::as_ref))
    }

    /// The seen ids that are still in the manifest.
    fn collect_seen_entries(&self) -> HashSet<&str> {
        self.iter_seen_ids().filter(|id| self.entries.contains_key(*id)).collect()
    }

    fn find_key(&self, id: &str) -> Option<Arc<str>> {
        let external_id = percent_decode_str(id.split_once('/')?.1).decode_utf8().ok()?;
        let (key, _) = self.entries.get_key_value(external_id.as_ref())?;
        (document_id(&self.position.source_id, key) == id).then(|| key.clone())
    }
}

impl Manifest for SyncState {
    type Key = Arc<str>;

    fn find(&self, external_id: &str) -> Option<(Arc<str>, Option<Fingerprint>)> {
        self.entries
            .get_key_value(external_id)
            .map(|(key, entry)| (key.clone(), entry.fingerprint.parse().ok()))
    }

    fn contains(&self, key: &Arc<str>) -> bool {
        self.entries.contains_key(key)
    }

    fn count(&self) -> u64 {
        self.entries.len() as u64
    }

    fn terminal_page(&self) -> Option<Fingerprint> {
        self.terminal_page
    }

    fn unseen(&self) -> Vec<Arc<str>> {
        let seen: HashSet<_> = self.iter_seen_ids().collect();
        self.entries.keys().filter(|key| !seen.contains(&***key)).cloned().collect()
    }
}
