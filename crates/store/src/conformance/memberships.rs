//! Group memberships. These tests do nothing if the store has none.

use std::assert_matches;

use jiff::{SignedDuration, Timestamp};
use truesync_core::Membership;

use super::{Database, fixtures::*};
use crate::{Commit, Store, StoreError, StoredMembership};

fn make_membership(member: &str, group: &str) -> Membership {
    Membership { member: member.to_owned(), group: group.to_owned() }
}

fn make_commit(generation: u64, pairs: &[(&str, &str)], expires_at: Option<Timestamp>) -> Commit {
    let memberships = pairs
        .iter()
        .map(|(member, group)| StoredMembership { membership: make_membership(member, group), expires_at });
    Commit { memberships: memberships.collect(), ..make_empty_commit(generation) }
}

fn list_groups(store: &mut dyn Store, members: &[&str]) -> Vec<String> {
    store.list_groups(&members.iter().map(|member| (*member).to_owned()).collect::<Vec<_>>()).unwrap()
}

fn connect_if_supported(database: &Database) -> Option<Box<dyn Store>> {
    let mut store = database.connect();
    store.list_memberships(SOURCE).unwrap().map(|_| store)
}

/// Groups are followed across sources, and a cycle ends.
pub fn groups_are_transitive(database: &Database) {
    let Some(mut store) = connect_if_supported(database) else { return };
    let pairs = [("user:ann", "group:b"), ("group:b", "group:a"), ("user:\"bo'", "group:é")];
    store.apply_commit(SOURCE, &make_commit(1, &pairs, None)).unwrap();
    store
        .apply_commit("other", &make_commit(1, &[("group:a", "group:b"), ("group:a", "group:c")], None))
        .unwrap();
    let reader = &mut *database.connect();
    assert_eq!(list_groups(reader, &["user:ann"]), ["group:a", "group:b", "group:c"]);
    assert_eq!(list_groups(reader, &["user:\"bo'", "group:c"]), ["group:é"]);
    assert!(list_groups(reader, &["user:ANN", "user:%"]).is_empty());
    assert!(list_groups(reader, &[]).is_empty());
}

/// An expired membership is still listed with its source, and grants nothing.
pub fn an_expired_membership_is_not_followed(database: &Database) {
    let Some(mut store) = connect_if_supported(database) else { return };
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let (past, future) = (now - SignedDuration::from_mins(10), now + SignedDuration::from_mins(10));
    let pairs = [("group:a", "group:b"), ("group:b", "group:c"), ("user:ann", "group:a")];
    store.apply_commit(SOURCE, &make_commit(1, &pairs, Some(future))).unwrap();
    assert_eq!(list_groups(&mut *store, &["user:ann"]), ["group:a", "group:b", "group:c"]);
    store.apply_commit(SOURCE, &make_commit(2, &pairs[..1], Some(past))).unwrap();
    assert_eq!(list_groups(&mut *store, &["user:ann"]), ["group:a"]);
    let stored = store.list_memberships(SOURCE).unwrap().unwrap();
    let expiry_times: Vec<_> = stored.iter().map(|stored| stored.expires_at).collect();
    assert_eq!(expiry_times, [Some(past), Some(future), Some(future)]);
    store.apply_commit(SOURCE, &make_commit(3, &pairs[..1], None)).unwrap();
    assert_eq!(list_groups(&mut *store, &["user:ann"]), ["group:a", "group:b", "group:c"]);
}

/// A conflicting commit changes no membership, and a source removes only its own.
pub fn memberships_belong_to_one_commit_and_one_source(database: &Database) {
    let Some(mut store) = connect_if_supported(database) else { return };
    let pairs = [("user:ann", "group:a"), ("user:ann", "group:b")];
    store.apply_commit(SOURCE, &make_commit(1, &pairs, None)).unwrap();
    store.apply_commit("other", &make_commit(1, &pairs[..1], None)).unwrap();
    let make_removal = |generation| Commit {
        removed_memberships: pairs.map(|(member, group)| make_membership(member, group)).to_vec(),
        ..make_empty_commit(generation)
    };
    assert_matches!(store.apply_commit(SOURCE, &make_removal(1)), Err(StoreError::Conflict { .. }));
    assert_eq!(list_groups(&mut *store, &["user:ann"]), ["group:a", "group:b"]);
    store.apply_commit(SOURCE, &make_removal(2)).unwrap();
    assert_eq!(list_groups(&mut *store, &["user:ann"]), ["group:a"]);
    store.remove_source("other", make_timestamp(2)).unwrap();
    assert!(list_groups(&mut *store, &["user:ann"]).is_empty());
}

/// Two principals of the maximum length are stored even if they are incompressible.
pub fn large_commits_and_long_principals_round_trip(database: &Database) {
    let Some(mut store) = connect_if_supported(database) else { return };
    let make_long_text = |seed: u32| {
        let digests = (0..16).map(|index| truesync_core::Digest::of(&format!("{seed} {index}")).to_string());
        format!("{:.1000}", digests.collect::<String>())
    };
    let mut members: Vec<_> = (0..70_000).map(|index| format!("user:{index}")).collect();
    members.sort();
    let (long_member, long_group) = (make_long_text(0), make_long_text(1));
    let mut pairs = vec![(long_member.as_str(), long_group.as_str())];
    pairs.extend(members.iter().map(|member| (member.as_str(), "group:all")));
    let commit = make_commit(1, &pairs, None);
    store.apply_commit(SOURCE, &commit).unwrap();
    assert!(store.list_memberships(SOURCE).unwrap().unwrap() == commit.memberships);
    let removed_memberships =
        commit.memberships[1..].iter().map(|stored| stored.membership.clone()).collect();
    store.apply_commit(SOURCE, &Commit { removed_memberships, ..make_empty_commit(2) }).unwrap();
    assert_eq!(store.list_memberships(SOURCE).unwrap().unwrap(), commit.memberships[..1]);
}
