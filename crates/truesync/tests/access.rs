//! Groups and paths, through the library API.

#![allow(missing_docs, clippy::unwrap_used)]

use std::{assert_matches, fs, path::PathBuf, time::Duration};

use truesync::{
    Caller, DocumentAcl, Error, Mirror, PathAcls, Principal, Report, Source, SyncOptions, Timestamp,
    sources::{
        Description, DirectorySource, Listing, Request, SourceError,
        groups::{GroupInput, GroupRows},
    },
    store::SqliteStore,
};

fn create_mirror() -> Mirror {
    Mirror::with_store(SqliteStore::in_memory().unwrap())
}

/// Syncs `text` as if that had happened `age_hours` ago.
fn sync_rows(mirror: &mut Mirror, text: &str, age_hours: u64) -> truesync::Result<Report> {
    let fixed_time = Some(Timestamp::now() - Duration::from_hours(age_hours));
    let mut rows = GroupRows { input: GroupInput::Text(text.to_owned()), encoding: None };
    mirror.sync_groups("staff", &mut rows, &SyncOptions { fixed_time, ..SyncOptions::default() })
}

fn list_principals(mirror: &mut Mirror, principal: &str) -> Vec<String> {
    mirror.list_principals(&[principal.parse().unwrap()]).unwrap().iter().map(Principal::to_string).collect()
}

#[test]
fn a_caller_has_its_nested_groups() {
    let mirror = &mut create_mirror();
    assert!(
        sync_rows(mirror, "group,member\nb,ann@example.com\na,b\nb,a\nc,user:bo\n", 1000).unwrap().complete
    );
    assert_eq!(
        list_principals(mirror, "user:Ann@example.com"),
        ["user:ann@example.com", "group:a", "group:b"]
    );
    assert_eq!(list_principals(mirror, "group:b"), ["group:b", "group:a"]);
    let reader =
        mirror.resolve_caller(&Caller::Named(vec![Principal::new("user", "ann@example.com")])).unwrap();
    let can_read = |group| reader.can_read(&DocumentAcl::restricted([Principal::new("group", group)]));
    assert_eq!(["a", "c"].map(can_read), [true, false]);
    assert!(mirror.list_statuses().unwrap().is_empty() && mirror.select_sources(None).unwrap().is_empty());
}

#[test]
fn members_expire_24_hours_after_the_last_good_read_without_another_run() {
    for (age_hours, expected_count) in [(23, 1), (25, 0)] {
        let mirror = &mut create_mirror();
        assert!(sync_rows(mirror, "group,member\nhr,user:ann\n", age_hours).unwrap().complete);
        for failure_age_hours in [20, 10] {
            assert_matches!(sync_rows(mirror, "", failure_age_hours), Err(Error::BrokeOff { .. }));
        }
        assert_eq!(list_principals(mirror, "user:ann").len() as u64, 1 + expected_count);
        assert_eq!(mirror.get_status("staff").unwrap().membership_count, Some(expected_count));
    }
}

#[test]
fn a_lasting_invalid_row_delays_a_removal_by_at_most_24_hours() {
    let mirror = &mut create_mirror();
    assert!(sync_rows(mirror, "group,member\nhr,user:ann\nhr,user:bo\n", 30).unwrap().complete);
    for age_hours in [20, 10] {
        assert_eq!(sync_rows(mirror, "group,member\ninvalid\nhr,user:bo\n", age_hours).unwrap().failed, 1);
    }
    assert_eq!(list_principals(mirror, "user:ann"), ["user:ann"]);
    assert_eq!(list_principals(mirror, "user:bo"), ["user:bo", "group:hr"]);
}

/// A directory whose subdirectory `hr` is renamed after the run has started.
struct RenamingSource(DirectorySource, PathBuf);

impl Source for RenamingSource {
    fn describe(&self) -> Description {
        self.0.describe()
    }

    fn list(&mut self, request: &Request, listing: &dyn Listing) -> Result<(), SourceError> {
        fs::rename(self.1.join("hr"), self.1.join("people")).unwrap();
        self.0.list(request, listing)
    }
}

#[test]
fn a_directory_that_is_renamed_during_a_run_is_not_committed() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("hr")).unwrap();
    fs::write(root.path().join("hr/pay.md"), "pay").unwrap();
    let mut acl_by_path = PathAcls::default();
    acl_by_path.insert("hr", DocumentAcl::nobody()).unwrap();
    let options = SyncOptions {
        default_acl: Some(DocumentAcl::public()),
        acl_by_path: Some(acl_by_path),
        ..SyncOptions::default()
    };
    let mut source = RenamingSource(DirectorySource::open(root.path()).unwrap(), root.path().to_owned());
    let mirror = &mut create_mirror();
    let message = mirror.sync("share", &mut source, &options).unwrap_err().to_string();
    assert!(message.contains("does not exist"), "{message}");
    assert!(mirror.list_statuses().unwrap().is_empty());
}
