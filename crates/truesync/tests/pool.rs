//! Tests `MirrorPool`, and the parts of an `Error`.

#![allow(missing_docs, clippy::unwrap_used)]

use std::{error::Error as _, io};

use truesync::{
    Database, ErrorKind, Hint, KnowledgeDocument, Mirror, MirrorPool, SourceConfig, SyncOptions,
    derive::Pipeline, sources::Documents, store::StoreError,
};

fn create_pool() -> (tempfile::TempDir, MirrorPool, SourceConfig) {
    let directory = tempfile::tempdir().unwrap();
    let source_path = directory.path().join("docs");
    std::fs::create_dir(&source_path).unwrap();
    std::fs::write(source_path.join("a.md"), "alpha").unwrap();
    let pool = MirrorPool::new(Database::Sqlite(directory.path().join("mirror.db")));
    (directory, pool, SourceConfig::new(source_path.to_str().unwrap()))
}

#[test]
fn only_a_sync_of_a_source_that_opens_creates_the_database() {
    let (directory, pool, config) = create_pool();
    let options = SyncOptions::default();
    for error in [
        pool.with_reader(Mirror::list_statuses).unwrap_err(),
        pool.verify(None).unwrap_err(),
        pool.repair(None, &options).unwrap_err(),
        pool.remove("docs", &options).unwrap_err(),
        pool.purge("docs", &options).unwrap_err(),
        pool.derive(&Pipeline::default(), &options).unwrap_err(),
    ] {
        assert_eq!((error.get_kind(), error.get_hint()), (ErrorKind::NotFound, Some(Hint::CreateDatabase)));
        assert!(matches!(error.source().unwrap().downcast_ref(), Some(StoreError::NotFound(_))));
    }
    let missing_config = SourceConfig::new(directory.path().join("missing").to_str().unwrap());
    let acl_options = SyncOptions { default_acl: Some(truesync::DocumentAcl::nobody()), ..options.clone() };
    assert_eq!(
        pool.sync("docs", &missing_config, &acl_options).unwrap_err().get_kind(),
        ErrorKind::Configuration
    );
    assert_eq!(pool.sync("", &config, &options).unwrap_err().get_hint(), Some(Hint::SetName));
    assert_eq!(
        pool.sync("docs", &config, &SyncOptions { dry_run: true, ..options.clone() }).unwrap().added,
        1
    );
    assert!(!directory.path().join("mirror.db").exists());

    assert_eq!(pool.sync("docs", &config, &options).unwrap().added, 1);
    assert_eq!(pool.verify(None).unwrap()[0].checked, 1);
}

#[test]
fn a_read_only_connection_is_not_reused_for_a_write() {
    let (_directory, pool, config) = create_pool();
    assert_eq!(pool.sync("docs", &config, &config.options()).unwrap().added, 1);
    pool.close_connections();
    let count_sources = || pool.with_reader(Mirror::list_statuses).unwrap().len();
    assert_eq!(count_sources(), 1);
    pool.clone().remove("docs", &SyncOptions::default()).unwrap();
    assert_eq!(count_sources(), 0);
}

#[test]
fn the_source_of_a_failed_run_is_the_original_error() {
    let (_directory, pool, _) = create_pool();
    let items = [Err::<KnowledgeDocument, _>(io::Error::from(io::ErrorKind::TimedOut))];
    let error =
        pool.sync_source("wiki", &mut Documents::fallible(items), &SyncOptions::default()).unwrap_err();
    assert_eq!(error.get_kind(), ErrorKind::Source);
    assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::TimedOut);
}
