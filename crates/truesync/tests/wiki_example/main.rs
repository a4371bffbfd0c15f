//! Compiles and runs the example of CONTRIBUTING.md, as a source outside the built-in registry.

#![allow(missing_docs, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod mock;
mod wiki;

use std::path::Path;

// With this import, the example's `crate::` paths are those of a built-in source.
use truesync::sources::*;
use truesync::{Database, Mirror, SourceConfig, SyncOptions};
use truesync_testkit::{
    harness::{DATABASE, Sandbox},
    suite::Provider,
};

use crate::mock::WikiMock;

const GUIDE: &str = include_str!("../../../../CONTRIBUTING.md");
static EXAMPLE_REGISTRY: Registry = Registry(&[SourceKind::of::<wiki::WikiSettings>()]);

#[test]
fn the_example_syncs_from_its_mock() {
    let sandbox = Sandbox::new();
    let mock = WikiMock::new(&sandbox);
    let config: SourceConfig = toml::from_str(&mock.format_config()).unwrap();
    // Only the suite sets the variable `SECRET`, so this test names one that Cargo sets.
    let config = config.with_setting("token_env", "CARGO_PKG_NAME");
    let context = OpenContext { from: config.from.as_deref().unwrap(), ..OpenContext::default() };
    let mut source = EXAMPLE_REGISTRY.open(&config.settings, context).unwrap();
    let mut mirror = Mirror::open(&Database::Sqlite(sandbox.path(DATABASE))).unwrap();
    let mut sync_source = || mirror.sync("wiki", source.as_mut(), &SyncOptions::default());

    for id in ["a", "b", "c", "d", "e"] {
        mock.set_document(&sandbox, id, Some(id));
    }
    assert_eq!((sync_source().unwrap().added, mock.take_download_count()), (5, Some(5)));

    mock.set_document(&sandbox, "a", Some("edited"));
    mock.set_document(&sandbox, "e", None);
    mock.set_truncated_listing(&sandbox, true);
    sync_source().unwrap_err();
    assert_eq!(sandbox.list_bodies(), ["edited", "b", "c", "d", "e"]);

    mock.set_truncated_listing(&sandbox, false);
    assert_eq!((sync_source().unwrap().deleted, mock.take_download_count()), (1, Some(1)));
    assert_eq!(sandbox.list_bodies(), ["edited", "b", "c", "d"]);
}

#[test]
fn the_guide_has_the_example_verbatim() {
    let code_block = format!("```rust\n{}```\n", include_str!("wiki/mod.rs"));
    assert!(GUIDE.contains(&code_block), "copy wiki_example/wiki/mod.rs into CONTRIBUTING.md");
}

#[test]
fn each_link_of_the_guide_leads_to_a_file() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let targets: Vec<_> =
        GUIDE.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()).collect();
    assert!(!targets.is_empty());
    for target in targets {
        assert!(root.join(target).exists(), "CONTRIBUTING.md links to {target}, which does not exist");
    }
}
