//! Uses each kind of model in a forked child. This is a program of its own, so that no other test holds a lock.

#![allow(missing_docs, clippy::unwrap_used)]
#![allow(unsafe_code, reason = "the standard library cannot fork")]

#[path = "embed/model_files.rs"]
mod model_files;

use tempfile::TempDir;
use truesync_embed::{CancellationToken, EmbeddingsConfig};

use crate::model_files::{build_onnx_model, build_static_model, write_files};

/// Ends a child that is deadlocked.
const CHILD_TIMEOUT_SECONDS: u32 = 60;

#[test]
fn forked_child_can_use_and_load_models() {
    let (directory, cancellation) = (TempDir::new().unwrap(), CancellationToken::default());
    let mut cases = Vec::new();
    for files in [build_onnx_model("Gather"), build_static_model()] {
        let path = directory.path().join(cases.len().to_string());
        write_files(&path, &files);
        let config = EmbeddingsConfig { model: path.display().to_string(), ..EmbeddingsConfig::default() };
        let [loaded, unloaded] = [config.open().unwrap(), config.open().unwrap()];
        let expected = loaded.embed_documents(&["a b"], &cancellation).unwrap();
        cases.push(([loaded, unloaded], expected));
    }
    // SAFETY: the child ends with `_exit`, and never returns to the test harness.
    let child_id = unsafe { libc::fork() };
    if child_id == 0 {
        // SAFETY: `alarm` has no preconditions.
        unsafe { libc::alarm(CHILD_TIMEOUT_SECONDS) };
        let is_correct = cases.iter().all(|(embedders, expected)| {
            embedders
                .iter()
                .all(|embedder| embedder.embed_documents(&["a b"], &cancellation).as_ref() == Ok(expected))
        });
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(i32::from(!is_correct)) };
    }
    let mut status = -1;
    // SAFETY: `status` is valid for writing.
    assert_eq!(unsafe { libc::waitpid(child_id, &raw mut status, 0) }, child_id);
    assert_eq!(status, 0);
}
