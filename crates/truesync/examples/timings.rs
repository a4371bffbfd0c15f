//! Times each operation of a `Mirror`: `timings DATABASE FEED CHANGED_FEED HALF_FEED`. bench/features.py runs it.

use std::{error::Error, path::Path, time::Instant};

use truesync::{
    Database, KnowledgeDocument, Mirror, Report, Result, SourceConfig, SyncMode, SyncOptions,
    sources::Documents,
};

const SOURCE_NAME: &str = "feed";

fn measure_time<T>(label: &str, operation: impl FnOnce() -> Result<T>) -> Result<T> {
    let start_time = Instant::now();
    let result = operation()?;
    println!("Rust, {label:28} {:8.4} s", start_time.elapsed().as_secs_f64());
    Ok(result)
}

fn count_items<T>(mut items: impl Iterator<Item = Result<T>>) -> Result<u64> {
    items.try_fold(0, |count, item| item.map(|_| count + 1))
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [database, feed_path, changed_feed_path, half_feed_path] = arguments.as_slice() else {
        return Err("usage: timings DATABASE FEED CHANGED_FEED HALF_FEED".into());
    };
    let database = Database::parse(database, Path::new(""))?;
    let mirror = &mut Mirror::open(&database)?;
    let sync = |mirror: &mut Mirror, path: &str| -> Result<Report> {
        let options = SyncOptions { allow_deletes: u64::MAX, ..SyncOptions::default() };
        mirror.sync(SOURCE_NAME, SourceConfig::new(path).open(&database)?.as_mut(), &options)
    };

    let document_count = measure_time("first load", || sync(mirror, feed_path))?.added;
    let generation = measure_time("nothing changed", || sync(mirror, feed_path))?.generation;
    let document = KnowledgeDocument::builder(SOURCE_NAME, "one").body("new").build()?;
    let incremental = SyncOptions { mode: Some(SyncMode::Incremental), ..SyncOptions::default() };
    assert_eq!(
        measure_time("one-record sync", || mirror.sync(
            SOURCE_NAME,
            &mut Documents::new([document]),
            &incremental
        ))?
        .added,
        1
    );
    measure_time("status", || mirror.list_statuses())?;
    assert!(measure_time("get", || mirror.get(SOURCE_NAME, "one"))?.is_some());
    assert_eq!(measure_time("changes, few", || count_items(mirror.changes(SOURCE_NAME, generation)?))?, 1);
    assert_eq!(
        measure_time("changes, all", || count_items(mirror.changes(SOURCE_NAME, 0)?))?,
        document_count + 1
    );
    assert_eq!(
        measure_time("documents", || count_items(mirror.documents(SOURCE_NAME)?))?,
        document_count + 1
    );
    assert!(measure_time("verify", || mirror.verify(SOURCE_NAME))?.damaged.is_empty());
    assert_eq!(measure_time("all changed", || sync(mirror, changed_feed_path))?.updated, document_count);
    assert_eq!(measure_time("half deleted", || sync(mirror, half_feed_path))?.deleted, document_count / 2);
    Ok(measure_time("remove the other half", || mirror.remove(SOURCE_NAME, &SyncOptions::default()))?)
}
