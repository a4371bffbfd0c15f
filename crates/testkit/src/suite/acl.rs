//! A change of permissions is synced without a download.

use serde_json::json;

use super::{capabilities::AclProvider, fixture::SourceFixture};
use crate::mock_server::Response;

pub fn an_acl_only_change_updates_the_document<P: AclProvider>() {
    let (fixture, id) = (SourceFixture::<P>::new_synced(), P::to_external_id("a.md"));
    for (options, mode) in [("", "incremental"), ("--mode full", "full")] {
        for readers in [&["guest"][..], &[]] {
            fixture.provider.set_readers("a.md", readers);
            fixture.run_sync(options).assert_exit_code(0).assert_report(json!({"mode": mode, "updated": 1}));
            assert_eq!(fixture.get_principals(&id), [readers, &["owner"]].concat());
            assert_eq!(fixture.provider.drain_downloads(), 0);
        }
    }
    fixture.assert_matches_fresh_sync();
}

pub fn an_acl_change_applies_even_if_the_download_fails<P: AclProvider>() {
    let (fixture, id) = (SourceFixture::<P>::new_synced(), P::to_external_id("a.md"));
    fixture.provider.set_readers("a.md", &["guest"]);
    fixture.run_sync("").assert_exit_code(0);
    fixture.provider.set_readers("a.md", &["chair"]);
    fixture.write_version("a.md", "edited");
    fixture
        .provider
        .mock()
        .set_fault_handler(|request| P::is_download(request).then(|| Response::new(400, "")));
    fixture.run_sync("").assert_exit_code(3);
    // The revocation applies now. The new reader gets access with the next version that can be read.
    assert_eq!(fixture.get_principals(&id), ["owner"]);
    fixture.provider.mock().clear_faults();
    fixture.run_sync("").assert_exit_code(0);
    assert_eq!(fixture.get_principals(&id), ["chair", "owner"]);
}
