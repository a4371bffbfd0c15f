//! A program that links the library, here a test binary, extracts files without calling a setup function.

use truesync::{Database, Mirror, SourceConfig};

#[test]
fn the_executable_serves_as_its_own_worker_without_running_main() {
    // A second run of `main` would run this test in the worker, and start workers recursively.
    assert!(std::env::var_os("TRUESYNC_EXTRACT_WORKER").is_none());
    let directory = tempfile::tempdir().unwrap();
    let source_directory = directory.path().join("handbook");
    std::fs::create_dir(&source_directory).unwrap();
    std::fs::write(source_directory.join("page.html"), "<h1>Refunds</h1>").unwrap();

    let database = Database::Sqlite(directory.path().join("truesync.db"));
    let mut mirror = Mirror::open(&database).unwrap();
    let config = SourceConfig::new(source_directory.to_str().unwrap());
    let report =
        mirror.sync("handbook", config.open(&database).unwrap().as_mut(), &config.options()).unwrap();
    assert!(!report.needs_attention(), "{report}");

    let connection = rusqlite::Connection::open(directory.path().join("truesync.db")).unwrap();
    let body: String = connection.query_row("SELECT body FROM documents", [], |row| row.get(0)).unwrap();
    assert_eq!(body, "# Refunds");
}
