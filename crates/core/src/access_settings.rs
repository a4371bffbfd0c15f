//! Decides which access settings a run uses: its own, or those stored with the source.

use std::cmp::Ordering;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::AccessRules;

/// A stored timestamp that is further in the future comes from an incorrect clock, and is ignored.
const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// The access settings that are stored with a source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccessSettings {
    /// The settings.
    pub rules: AccessRules,
    /// The latest time at which a process loaded these settings.
    loaded_at: Timestamp,
    /// The time at which these settings replaced the previous ones.
    written_at: Timestamp,
}

/// The result of [`AccessSettings::update`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingsUpdate {
    /// The given settings equal the stored ones.
    Unchanged,
    /// The given settings replaced the stored ones, and must be applied to the stored documents.
    Replaced,
    /// The given settings were loaded before the stored ones were written, and were ignored.
    Stale,
}

impl AccessSettings {
    /// Creates settings with timestamps at the Unix epoch, so that any loaded settings supersede them.
    pub fn new(rules: AccessRules) -> Self {
        Self { rules, ..Self::default() }
    }

    /// Stores the settings that are set in `given`, which a process loaded at `loaded_at`, unless the stored
    /// settings are newer.
    pub fn update(&mut self, given: &AccessRules, loaded_at: Timestamp, now: Timestamp) -> SettingsUpdate {
        if self.written_at.max(self.loaded_at).duration_since(now) > MAX_CLOCK_SKEW {
            (self.loaded_at, self.written_at) = Default::default();
        }
        let rules = self.rules.merge(given);
        if self.rules == rules {
            self.loaded_at = self.loaded_at.max(loaded_at);
            return SettingsUpdate::Unchanged;
        }
        // A slow run can write after a later load. That load may still narrow access.
        let is_wider = self.rules.is_widened_by(&rules);
        let is_stale = match loaded_at.cmp(&self.loaded_at) {
            Ordering::Less => is_wider || loaded_at < self.written_at,
            Ordering::Equal => false,
            Ordering::Greater => is_wider && loaded_at < self.written_at,
        };
        if is_stale {
            return SettingsUpdate::Stale;
        }
        // The replaced settings must be stale even if their process has a faster clock.
        let min_written_at = self.loaded_at.saturating_add(SignedDuration::from_nanos(1)).unwrap_or(now);
        *self = Self { rules, loaded_at, written_at: now.max(min_written_at) };
        SettingsUpdate::Replaced
    }
}
