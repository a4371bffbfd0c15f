//! The precedence of access settings, and their effect on a stored ACL.

use truesync_core::{
    AccessRules, AccessSettings, AclOrigin, DocumentAcl, Principal, SettingsUpdate::*, Timestamp,
};

fn make_timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn make_group_acl(groups: &[&str]) -> DocumentAcl {
    DocumentAcl::restricted(groups.iter().map(|group| Principal::new("group", *group)))
}

fn make_rules(default_acl: &DocumentAcl) -> AccessRules {
    AccessRules { default_acl: Some(default_acl.clone()), ..AccessRules::default() }
}

#[test]
fn settings_that_were_loaded_before_the_stored_ones_were_written_are_stale() {
    let (stored, narrower, wider) =
        (make_group_acl(&["a", "b"]), make_group_acl(&["a"]), DocumentAcl::public());
    // The stored settings were loaded at second 10 and written at second 20.
    for (acl, loaded_second, expected) in [
        (&stored, 5, Unchanged),
        (&wider, 5, Stale),
        (&narrower, 5, Stale),
        (&wider, 15, Stale),
        (&narrower, 15, Replaced),
        (&wider, 10, Replaced),
        (&wider, 25, Replaced),
    ] {
        let mut settings = AccessSettings::default();
        settings.update(&make_rules(&stored), make_timestamp(10), make_timestamp(20));
        assert_eq!(
            settings.update(&make_rules(acl), make_timestamp(loaded_second), make_timestamp(30)),
            expected,
            "{loaded_second}"
        );
        assert_eq!(settings.rules.default_acl.as_ref(), Some(if expected == Stale { &stored } else { acl }));
    }
}

#[test]
fn a_stored_timestamp_one_year_in_the_future_does_not_block_new_settings() {
    let (mut settings, next_year) = (AccessSettings::default(), make_timestamp(365 * 86_400));
    settings.update(&make_rules(&DocumentAcl::public()), next_year, next_year);
    assert_eq!(
        settings.update(&make_rules(&make_group_acl(&["hr"])), make_timestamp(0), make_timestamp(1)),
        Replaced
    );
}

#[test]
fn apply_default_depends_on_the_acl_origin() {
    let (stored, default) = (make_group_acl(&["a", "b"]), make_group_acl(&["b", "c"]));
    assert_eq!(AclOrigin::Source.apply_default(&stored, &default), default);
    assert_eq!(AclOrigin::Narrowed.apply_default(&stored, &default), make_group_acl(&["b"]));
    assert_eq!(AclOrigin::Document.apply_default(&stored, &default), stored);
}
