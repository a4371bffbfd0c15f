//! Detection and repair of external modifications to the database.

use crate::fixture::*;

#[test]
fn a_modified_body_is_detected_restricted_by_repair_and_restored_by_the_next_sync() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mirror.db");
    let steps = [offer_document("a", "original"), offer_document("b", "1")];
    EngineFixture::open(&path).run_sync(steps.clone());
    let mut bytes = std::fs::read(&path).unwrap();
    let offset = memchr::memmem::find(&bytes, b"original").unwrap();
    bytes[offset] = b'O';
    std::fs::write(&path, bytes).unwrap();

    let mut fixture = EngineFixture::open(&path);
    let verification = fixture.mirror.verify(SOURCE_NAME).unwrap();
    assert_eq!(
        (verification.checked, verification.damaged.len(), &*verification.damaged[0].external_id),
        (2, 1, "a")
    );
    assert_eq!(fixture.mirror.repair(SOURCE_NAME, &fixture.options).unwrap(), verification);
    assert_eq!(fixture.get_acl("a"), DocumentAcl::nobody());
    fixture.run_sync(steps);
    assert_eq!(fixture.list_bodies(), ["a=original", "b=1"]);
    assert_eq!(fixture.mirror.verify(SOURCE_NAME).unwrap().damaged, []);
    assert!(fixture.list_failures().is_empty());
}
