//! Certificates as the PostgreSQL manual makes them: of X.509 version 1, or without a subject alternative name.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Stdio},
};

use crate::harness::{RunResult, Sandbox, format_record};

/// `sign NAME CA` makes a certificate of version 1, which OpenSSL 3.2 and later do only on request.
const CREATE_CERTIFICATES: &str = r#"set -e
    ec='-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes'
    sign() {
        openssl req -x509v1 -config /dev/null -in request.csr -CA $2.crt -CAkey $2.key -days 2 -out $1.crt ||
            openssl x509 -req -in request.csr -CA $2.crt -CAkey $2.key -days 2 -out $1.crt
        openssl x509 -in $1.crt -text | grep -q 'Version: 1'
    }
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout root.key -out root.crt
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=root -keyout other.key -out other.crt
    openssl req -x509 $ec -subj /CN=root -keyout constrained.key -out constrained.crt \
        -addext 'nameConstraints=critical,permitted;DNS:example.com'
    openssl req -new $ec -subj /O=Example/CN=localhost -keyout server.key -out request.csr
    sign version_1 root
    sign outside_constraints constrained
    openssl req -x509 -key server.key -subj /CN=localhost -out self_signed.crt
    openssl req -x509 -key server.key -subj /CN=localhost -out other_name.crt -addext subjectAltName=DNS:example.com
    openssl req -x509 -key server.key -subj /CN=localhost -CA root.crt -CAkey root.key -out version_3.crt \
        -addext basicConstraints=CA:FALSE"#;

/// A server of its own, since its certificate changes. It stops when the script's stdin is closed.
struct PrivateServer {
    script: Child,
    url: String,
    directory: PathBuf,
}

impl PrivateServer {
    /// The script finds the server's programs through a symlink to `initdb`.
    fn start(sandbox: &Sandbox) -> Self {
        let link_initdb = r#"mkdir bin && ln -s "$(PATH=$PG_BIN:$PATH command -v initdb)" bin/initdb"#;
        sandbox.run_shell(link_initdb).assert_exit_code(0);
        let mut script = sandbox
            .build_program_command(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/with-postgres"))
            .args(["sh", "-c", r#"echo "$TRUESYNC_TEST_POSTGRES"; dirname "$TRUESYNC_TEST_PGCTL"; cat"#])
            .env_remove("PG_BIN")
            .env("PATH", format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap()))
            .stdin(Stdio::piped())
            .stderr(Stdio::inherit())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(script.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let (url, directory) = (lines.next().unwrap(), lines.next().unwrap().into());
        Self { script, url, directory }
    }

    fn restart_with(&self, sandbox: &Sandbox, certificate: &str, tls_version: &str) {
        let script = format!(
            "cat {certificate}.crt > {0}/server.crt && cat server.key > {0}/server.key && \
             {0}/pgctl restart --options '-c ssl_max_protocol_version={tls_version}'",
            self.directory.display()
        );
        sandbox.run_shell(&script).assert_exit_code(0);
    }
}

impl Drop for PrivateServer {
    fn drop(&mut self) {
        let _ = self.script.wait();
    }
}

#[test]
#[ignore = "needs PostgreSQL: run under scripts/with-postgres"]
fn certificates_of_version_1_or_with_only_a_common_name_are_verified() {
    let sandbox = Sandbox::new();
    let server = PrivateServer::start(&sandbox);
    sandbox.run_shell(CREATE_CERTIFICATES).assert_exit_code(0);
    sandbox.write_file("feed.jsonl", format_record("a", "alpha"));
    let assert_outcome = |host: &str, mode: &str, root: &str, expected_error: Option<&str>| {
        let root_parameter = if root.is_empty() { String::new() } else { format!("&sslrootcert={root}.crt") };
        let url = format!("{}?sslmode={mode}{root_parameter}", server.url.replace("127.0.0.1", host));
        let run = RunResult::capture(sandbox.build_command("sync feed.jsonl --db").arg(url).env_clear());
        match expected_error {
            None => run.assert_exit_code(0),
            Some(cause) => run.assert_exit_code(2).assert_stderr_contains(cause),
        };
    };
    let (invalid, wrong_name) = (Some("invalid peer certificate"), Some("not valid for name"));
    for (certificate, tls_version) in
        [("version_1", "TLSv1.3"), ("version_1", "TLSv1.2"), ("version_3", "TLSv1.3")]
    {
        server.restart_with(&sandbox, certificate, tls_version);
        assert_outcome("127.0.0.1", "require", "", None);
        assert_outcome("127.0.0.1", "verify-ca", "root", None);
        assert_outcome("localhost", "verify-full", "root", None);
        assert_outcome("127.0.0.1", "verify-full", "root", wrong_name);
        for mode in ["prefer", "verify-ca", "verify-full"] {
            assert_outcome("localhost", mode, "other", invalid);
        }
    }
    for (certificate, root, expected_error) in [
        ("self_signed", "self_signed", None),
        ("other_name", "other_name", wrong_name),
        ("outside_constraints", "constrained", invalid),
    ] {
        server.restart_with(&sandbox, certificate, "TLSv1.3");
        assert_outcome("localhost", "verify-full", root, expected_error);
    }
}
