use std::fs;

use truesync_testkit::{
    harness::Sandbox,
    suite::{DeniedSubtreeProvider, Provider},
};

struct DirectoryProvider;

impl Provider for DirectoryProvider {
    const IS_UNPRIVILEGED: bool = true;

    fn new(_: &Sandbox) -> Self {
        Self
    }

    fn format_config(&self) -> String {
        "from = 'docs'".to_owned()
    }

    fn set_document(&self, sandbox: &Sandbox, name: &str, body: Option<&str>) {
        let path = format!("docs/sub/{name}");
        match body {
            Some(body) => sandbox.write_file(&path, body),
            None => sandbox.delete_file(&path),
        }
    }

    fn to_external_id(path: &str) -> String {
        format!("sub/{path}")
    }

    /// An oversized ignore file makes the listing of its directory fail.
    fn set_truncated_listing(&self, sandbox: &Sandbox, is_truncated: bool) {
        fs::File::create(sandbox.path("docs/sub/.ignore"))
            .unwrap()
            .set_len(u64::from(is_truncated) << 30)
            .unwrap();
    }

    fn set_access_denied(&self, sandbox: &Sandbox, is_denied: bool) {
        let (from, to) = if is_denied { ("docs", "away") } else { ("away", "docs") };
        fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
    }
}

impl DeniedSubtreeProvider for DirectoryProvider {
    /// A directory that is not found was deleted.
    const DENIAL_STATUSES: &[u16] = &[403];

    fn deny_folder(&self, sandbox: &Sandbox, name: &str, _: u16) {
        sandbox.set_mode(&format!("docs/sub/{name}"), 0o000);
    }

    fn allow_folder(&self, sandbox: &Sandbox, name: &str) {
        sandbox.set_mode(&format!("docs/sub/{name}"), 0o755);
    }
}

truesync_testkit::source_suite!(DirectoryProvider: provenance, files, denied_subtree);
