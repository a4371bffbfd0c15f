//! Checks that a source's access settings can take effect, before a run adds any document.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::Value;
use truesync_core::{AccessRules, AclOrigin};
use truesync_sources::{Item, records};

use super::directory_access::is_directory_scope;

const RECORD_KINDS: [&str; 2] = [records::KIND, "singer"];

/// Removes the settings that a source with `scope` cannot apply, and returns the error message for the last one.
pub(super) fn remove_unsupported_rules(
    rules: &mut AccessRules,
    scope: &BTreeMap<String, Value>,
) -> Option<&'static str> {
    let mut message = None;
    if !is_directory_scope(scope) && rules.acl_by_path.take_if(|acls| !acls.is_empty()).is_some() {
        message = Some(
            "`acl_by_path` applies only to a directory source; remove it, and use a source for each ACL",
        );
    }
    let has_records =
        scope.get("kind").and_then(Value::as_str).is_some_and(|kind| RECORD_KINDS.contains(&kind));
    if !has_records && rules.acl_field.take_if(|field| !field.is_empty()).is_some() {
        message = Some("`acl_field` applies only to a source of records; remove it");
    }
    message
}

/// Detects an `acl_field` that no record has, in a format with no header to check.
#[derive(Default)]
pub(super) struct AclFieldUsage {
    is_present: AtomicBool,
    is_absent: AtomicBool,
}

impl AclFieldUsage {
    /// A record without the field has the origin `Narrowed`, and no token by which it could be unchanged.
    pub fn record_item(&self, item: &Item) {
        let flag = match item {
            Item::Document(document, _) if document.acl_origin() != AclOrigin::Document => &self.is_absent,
            Item::Document(..) | Item::Unchanged(_) | Item::Present(_) => &self.is_present,
            _ => return,
        };
        // Most calls only read, so that the threads do not contend.
        if !flag.load(Ordering::Relaxed) {
            flag.store(true, Ordering::Relaxed);
        }
    }

    pub fn is_always_absent(&self) -> bool {
        self.is_absent.load(Ordering::Relaxed) && !self.is_present.load(Ordering::Relaxed)
    }
}
