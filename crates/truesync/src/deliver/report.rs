use std::fmt;

use serde::Serialize;

/// The result of one delivery to one target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "a delivery can end with failures or an error; see `needs_attention`"]
pub struct DeliveryReport {
    /// The target's name.
    pub target: String,
    /// The number of entries that the target confirmed as added or replaced.
    pub upserted: u64,
    /// The number of entries that it confirmed as deleted.
    pub deleted: u64,
    /// The number of documents that are not delivered yet, failed ones included.
    pub pending: u64,
    /// The number of documents of which the target rejects an entry.
    pub failed: u64,
    /// The number of documents from another database whose deletion awaits approval.
    pub held: u64,
    /// Whether the target differed from its manifest, which was corrected.
    pub reconciled: bool,
    /// Whether an index with a new model replaced the live one.
    pub switched: bool,
    /// Why the delivery ended early, or could only delete.
    pub error: Option<String>,
    /// Up to 10 of the failed documents.
    #[serde(skip)]
    pub first_failures: Vec<DeliveryFailure>,
}

/// A document of which a target rejects an entry. Each delivery retries it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DeliveryFailure {
    /// The target's name.
    pub target: String,
    /// The source name.
    pub source_id: String,
    /// The document's id in that source.
    pub external_id: String,
    /// The first rejected chunk, and the target's reason.
    pub reason: String,
}

impl DeliveryReport {
    /// Whether the delivery has an error, failures or held deletes.
    pub fn needs_attention(&self) -> bool {
        self.error.is_some() || self.failed + self.held > 0
    }

    /// Whether the delivery changed the target or its manifest.
    pub fn has_changes(&self) -> bool {
        self.upserted + self.deleted > 0 || self.reconciled || self.switched
    }

    /// Adds the work of an `earlier` delivery.
    pub(super) fn add_earlier(&mut self, earlier: &Self) {
        self.upserted += earlier.upserted;
        self.deleted += earlier.deleted;
        self.reconciled |= earlier.reconciled;
        self.switched |= earlier.switched;
    }
}

impl fmt::Display for DeliveryReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "target {}: {} upserted, {} deleted", self.target, self.upserted, self.deleted)?;
        for (count, label) in [(self.pending, "pending"), (self.failed, "failed"), (self.held, "held")] {
            if count > 0 {
                write!(formatter, ", {} {label}", crate::display::pluralize(count, "document"))?;
            }
        }
        for (is_set, label) in [(self.reconciled, "reconciled"), (self.switched, "switched to a new index")] {
            if is_set {
                write!(formatter, ", {label}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for DeliveryFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "target {}: {}: {}: {}", self.target, self.source_id, self.external_id, self.reason)
    }
}
