//! The behaviour across a fork is tested with `os.fork`, in `python/tests/test_host_process.py`.

use truesync_lock::LockFile;

#[test]
fn a_lock_is_exclusive_until_it_is_dropped() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("lock");
    let lock = LockFile::acquire(&path).unwrap();
    assert!(LockFile::try_acquire(&path).unwrap().is_none());
    drop(lock);
    let lock = LockFile::try_acquire(&path).unwrap();
    assert!(lock.is_some());
    assert!(LockFile::try_acquire(&path).unwrap().is_none());
}
