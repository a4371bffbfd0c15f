//! The order of the phases of a delivery.

use truesync_store::delivery::SourceProgress;

use super::{
    context::DeliveryContext, index_run::IndexRun, phase::Phase, reconciliation::reconcile_manifest,
};
use crate::Result;

/// After each page, all work of a higher priority is done first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    Deletions,
    AclChanges,
    Edits,
    Additions,
}

impl Priority {
    fn get_higher(self) -> Option<Self> {
        match self {
            Self::Deletions => None,
            Self::AclChanges => Some(Self::Deletions),
            Self::Edits => Some(Self::AclChanges),
            Self::Additions => Some(Self::Edits),
        }
    }

    fn list_phases(self, sources: &[SourceProgress]) -> Vec<Phase<'_>> {
        let sources = sources.iter();
        match self {
            Self::Deletions => sources.map(Phase::Deletions).chain([Phase::Sweep]).collect(),
            Self::AclChanges => sources.map(Phase::AclChanges).chain([Phase::PendingRevocations]).collect(),
            Self::Edits => sources.map(Phase::Edits).collect(),
            Self::Additions => sources.map(Phase::Additions).chain([Phase::Retries]).collect(),
        }
    }
}

/// Does the work of `priority` that exists when it starts, so that it ends even if the database keeps changing.
pub(super) fn deliver_priority(
    context: &mut DeliveryContext,
    indexes: &mut [&mut IndexRun],
    priority: Priority,
) -> Result<()> {
    // Read first, so that no phase gets ahead of those with a higher priority.
    let sources = context.list_selected_sources()?;
    for index in indexes.iter_mut() {
        index.state.update_cursors(&sources);
    }
    deliver_higher_priority(context, indexes, priority)?;
    for position in 0..indexes.len() {
        if priority == Priority::Edits && indexes[position].state.needs_reconciliation {
            reconcile_manifest(context, indexes[position])?;
            deliver_higher_priority(context, indexes, priority)?;
        }
        for phase in priority.list_phases(&sources) {
            while phase.deliver_page(context, indexes[position])? {
                deliver_higher_priority(context, indexes, priority)?;
            }
        }
    }
    Ok(())
}

fn deliver_higher_priority(
    context: &mut DeliveryContext,
    indexes: &mut [&mut IndexRun],
    priority: Priority,
) -> Result<()> {
    match priority.get_higher() {
        Some(higher) => deliver_priority(context, indexes, higher),
        None => Ok(()),
    }
}
