//! The conformance suite that every store must pass.
//!
//! Pass [`conformance_tests!`](crate::conformance_tests) an expression that creates an empty database and returns a
//! function that connects to it. The expression is evaluated once per test. The function is dropped after its
//! connections, so it can own a cleanup guard.
//!
//! The tests in [`steps`] and [`vectors`] do nothing if [`as_derived_store`](crate::Store::as_derived_store) returns `None`,
//! and neither do those in [`delivery`] if [`as_delivery_store`](crate::Store::as_delivery_store) does.
//!
//! ```no_run
//! use truesync_store::{Access, Result, SqliteStore};
//!
//! fn create_database() -> impl Fn() -> Result<SqliteStore> {
//!     let directory = tempfile::tempdir().unwrap();
//!     move || SqliteStore::open(&directory.path().join("mirror.db"), Access::Create)
//! }
//!
//! truesync_store::conformance_tests!(mod sqlite = create_database());
//! truesync_store::conformance_tests!(#[ignore = "slow"] mod on_request = create_database());
//! # fn main() {}
//! ```

#![allow(clippy::unwrap_used, reason = "a test reports a failure by panicking")]

pub mod commits;
pub mod concurrency;
pub mod connector_state;
mod database;
pub mod delivery;
mod derived_fixtures;
pub mod documents;
pub mod failures;
mod fixtures;
pub mod hints;
pub mod maintenance;
pub mod memberships;
pub mod paging;
pub mod search;
pub mod steps;
pub mod vectors;

pub use database::Database;

/// Declares a module with one `#[test]` for each test of the [suite](crate::conformance).
///
/// In `conformance_tests!(#[attribute] mod name = create_database())`, the attributes apply to every test.
#[macro_export]
macro_rules! conformance_tests {
    ($(#[$attribute:meta])* mod $name:ident = $factory:expr) => {
        mod $name {
            #[allow(unused_imports, reason = "the expression may need nothing from outside")]
            use super::*;

            $crate::conformance_tests! { @each [$(#[$attribute])*] $factory;
                commits::an_unknown_source_is_empty
                commits::committed_state_is_visible_to_every_connection
                commits::a_conflict_writes_nothing
                commits::remove_leaves_deletions_until_they_are_purged
                commits::each_change_gets_a_feed_commit
                commits::sources_are_isolated
                commits::sources_are_listed_by_name_with_their_counts
                concurrency::a_lock_excludes_others_until_released
                concurrency::closing_a_connection_releases_its_lock
                concurrency::exactly_one_racing_writer_wins
                connector_state::entries_are_replaced_and_deleted_by_key
                connector_state::a_scan_returns_a_prefix_in_bytewise_order
                connector_state::large_commits_and_long_keys_round_trip
                connector_state::entries_belong_to_one_commit_and_one_source
                delivery::target_states_are_replaced_and_deleted_by_name
                delivery::delivered_documents_round_trip
                delivery::the_feed_is_read_without_bodies
                delivery::a_document_is_read_with_its_current_chunks
                delivery::replaced_chunks_change_the_chunk_revision
                documents::every_field_round_trips_in_small_and_large_batches
                documents::numbers_in_metadata_keep_their_fingerprint
                documents::lookups_skip_missing_rows
                documents::provenance_is_read_by_row
                documents::a_new_token_changes_nothing_else
                documents::a_restriction_keeps_content_and_clears_fingerprint_and_token
                documents::acl_origin_is_stored_and_updated_independently
                documents::a_repeated_delete_keeps_the_first_deletion_record
                documents::adding_a_deleted_id_removes_its_deletion_record
                failures::failures_are_ordered_timestamped_and_replaced
                failures::recovery_drops_document_failures_only
                failures::cleanup_drops_old_failures_before_new_ones_are_recorded
                failures::cached_extraction_results_are_replaced_and_dropped_by_token
                hints::hints_keep_their_first_position_and_last_content
                hints::dropping_an_old_hint_version_keeps_the_new_version
                memberships::groups_are_transitive
                memberships::an_expired_membership_is_not_followed
                memberships::memberships_belong_to_one_commit_and_one_source
                memberships::large_commits_and_long_principals_round_trip
                paging::documents_page_in_bytewise_order
                paging::a_page_ends_with_the_row_that_exceeds_max_bytes
                paging::a_page_of_large_acls_ends_early
                paging::changes_page_by_generation_and_row
                paging::deletions_page_by_generation_and_id
                paging::verification_scan_pages_by_row
                maintenance::maintenance_changes_no_data
                search::postings_have_frequencies_and_lengths
                search::dropped_chunks_leave_the_keyword_index
                search::attributes_and_passages_come_from_the_current_document
                search::a_snapshot_reads_the_vectors_of_the_active_model
                search::a_scan_returns_the_current_chunks_in_key_order
                search::staged_chunks_are_hidden_until_they_are_activated
                search::a_staged_model_activates_the_staged_chunks
                search::pending_work_is_counted_after_a_position
                search::settings_are_replaced_and_dropped_by_key
                steps::cursors_results_and_chunks_round_trip
                steps::an_output_for_another_document_version_is_discarded
                steps::only_a_chunks_output_replaces_chunks
                steps::different_chunks_invalidate_the_embeddings_result
                steps::a_new_body_drops_derived_data
                steps::a_delete_drops_derived_data
                steps::derived_data_belongs_to_the_row_and_not_to_the_id
                steps::remove_drops_the_derived_data_of_a_source
                steps::derived_failures_are_dropped_before_new_ones_are_recorded
                steps::dropping_a_step_drops_only_its_own_data
                vectors::a_staged_model_replaces_the_active_one
                vectors::staging_replaces_the_staged_model
                vectors::activation_without_a_staged_model_does_nothing
                vectors::a_model_is_identified_by_its_id
                vectors::an_invalid_vector_is_rejected
                vectors::coverage_counts_the_active_vectors_that_chunks_reference
                vectors::garbage_collection_keeps_referenced_vectors
                vectors::remove_queues_vectors_under_the_removed_source_id
                vectors::dropping_the_embeddings_step_drops_all_models
            }
        }
    };
    (@each $attributes:tt $factory:expr; $($group:ident::$test:ident)*) => {
        $($crate::conformance_tests! { @one $attributes $factory; $group::$test })*
    };
    (@one [$($attribute:tt)*] $factory:expr; $group:ident::$test:ident) => {
        #[test]
        $($attribute)*
        fn $test() {
            $crate::conformance::$group::$test(&$crate::conformance::Database::new($factory));
        }
    };
}
