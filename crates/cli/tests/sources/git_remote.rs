//! git over HTTP: credentials, redirects and older protocols. `interop/test_git_ssh.py` covers SSH.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use truesync_testkit::{
    harness::{RunResult, Sandbox},
    mock_provider::MockProvider,
    mock_server::{Request, Response, start_server},
    suite::{SECRET, SourceFixture},
};

use crate::git::{Repository, is_text_cached, run_git_script};

fn run_http_backend(root: &Path, request: &Request, protocol: &str) -> Response {
    std::fs::write(root.join("request"), &request.body).unwrap();
    let mut backend = std::process::Command::new("git");
    backend.arg("http-backend").stdin(std::fs::File::open(root.join("request")).unwrap());
    backend.env("GIT_PROJECT_ROOT", root).env("GIT_HTTP_EXPORT_ALL", "1").env("PATH_INFO", &request.path);
    backend.env("REQUEST_METHOD", &request.method).env("CONTENT_TYPE", request.get_header("content-type"));
    backend.env("GIT_PROTOCOL", protocol);
    backend.env("QUERY_STRING", if request.method == "GET" { "service=git-upload-pack" } else { "" });
    let cgi_output = backend.output().unwrap().stdout;
    let (headers, body) =
        cgi_output.split_at(cgi_output.windows(4).position(|window| window == b"\r\n\r\n").unwrap() + 4);
    let headers = String::from_utf8_lossy(headers);
    let media_type = headers.lines().find_map(|line| line.strip_prefix("Content-Type: ")).unwrap();
    Response::new(200, body).with_header("Content-Type", media_type)
}

fn build_challenge() -> Response {
    Response::new(401, "").with_header("WWW-Authenticate", "Basic realm=\"git\"")
}

fn build_redirect(repository_url: &str) -> Response {
    Response::new(301, "")
        .with_header("Location", &format!("{repository_url}/info/refs?service=git-upload-pack"))
}

/// Serves `/repo` to a user whose name ends with `user` and whose password starts with `SECRET`, and redirects `/old`
/// to it. Returns the URL.
fn serve_private_remote(sandbox: &Sandbox, user: &'static str) -> String {
    let root = sandbox.path("");
    start_server(move |request| {
        let userinfo =
            STANDARD.decode(request.get_header("authorization").trim_start_matches("Basic ")).unwrap();
        if request.path.starts_with("/old/") {
            build_redirect("/repo")
        } else if String::from_utf8(userinfo).unwrap().contains(&format!("{user}:{SECRET}")) {
            run_http_backend(&root, &request, request.get_header("git-protocol"))
        } else {
            build_challenge()
        }
    })
}

fn create_fixture() -> SourceFixture<Repository> {
    let fixture = SourceFixture::<Repository>::new();
    fixture.set_document("a.md", Some("text"));
    fixture
}

fn configure_remote(fixture: &SourceFixture<Repository>, url: &str, extra_config: &str) {
    fixture.sandbox.write_file("truesync.toml", format!("[sources.it]\nfrom = 'git+{url}'\n{extra_config}"));
}

#[test]
fn a_private_remote_accepts_a_token_or_password_and_rotation_needs_no_rescope() {
    let fixture = SourceFixture::<Repository>::new();
    fixture.set_document("a.md", Some("text"));
    let url = serve_private_remote(&fixture.sandbox, "");
    let sync_with_auth = |userinfo: &str, extra_config: &str| {
        fixture.sandbox.write_file(
            "truesync.toml",
            format!(
                "[sources.it]\nfrom = 'git+{}/repo'\n{extra_config}",
                url.replace("//", &format!("//{userinfo}"))
            ),
        );
        fixture.run_sync("")
    };
    sync_with_auth("", "").assert_exit_code(1);
    sync_with_auth("", "token_env = 'SECRET'").assert_exit_code(0).assert_report(json!({"added": 1}));
    fixture.set_document("b.md", Some("text"));
    sync_with_auth(&format!("me:{SECRET}-renewed@"), "")
        .assert_exit_code(0)
        .assert_report(json!({"added": 1}));
    sync_with_auth(&format!("me:wrong-{SECRET}@"), "").assert_exit_code(1);
    fixture.sandbox.run_shell(&format!("grep -r {SECRET} home")).assert_exit_code(1);

    run_git_script(&fixture.sandbox, "git rm a.md b.md; git commit -m empty");
    let arguments = format!("git+{}/repo --name it", url.replace("//", &format!("//me:{SECRET}@")));
    fixture
        .run_sync(&arguments)
        .assert_exit_code(3)
        .assert_stderr_contains(&format!("git+{url}/repo --name it --allow-deletes 2"));
}

#[test]
fn a_token_has_the_user_of_the_url_and_survives_a_redirect_within_the_origin() {
    for (user, path) in [("x-token-auth", "repo"), ("x-access-token", "old")] {
        let fixture = create_fixture();
        let url = serve_private_remote(&fixture.sandbox, user).replace("//", &format!("//{user}@"));
        configure_remote(
            &fixture,
            &format!("{}/{path}", url.replace("x-access-token@", "")),
            "token_env = 'SECRET'",
        );
        fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 1}));
    }
}

#[test]
fn credentials_are_not_sent_to_the_target_of_a_redirect() {
    let fixture = create_fixture();
    let other_host = MockProvider::new((), |_, _| build_challenge());
    let other_url = other_host.url.clone();
    let url = start_server(move |request| {
        let needs_credentials =
            request.path.starts_with("/private") && request.get_header("authorization").is_empty();
        if needs_credentials { build_challenge() } else { build_redirect(&other_url) }
    });
    for path in ["public", "private"] {
        configure_remote(&fixture, &format!("{url}/{path}"), "token_env = 'SECRET'");
        fixture.run_sync("").assert_exit_code(1);
        let requests = other_host.take_requests();
        assert!(
            !requests.is_empty()
                && requests.iter().all(|request| request.get_header("authorization").is_empty())
        );
    }
}

#[test]
fn a_password_in_the_url_does_not_reach_the_users_credential_store() {
    let fixture = create_fixture();
    fixture.sandbox.write_file("home/.gitconfig", "[credential]\nhelper = store\n");
    let url = serve_private_remote(&fixture.sandbox, "a@b").replace("//", &format!("//a%40b:{SECRET}@"));
    configure_remote(&fixture, &format!("{url}/repo"), "");
    fixture.run_sync("").assert_exit_code(0);
    assert!(!fixture.sandbox.path("home/.git-credentials").exists());
}

#[test]
fn the_users_credential_helper_applies_without_a_token() {
    let fixture = create_fixture();
    let url = serve_private_remote(&fixture.sandbox, "ann");
    fixture.sandbox.write_file("home/.gitconfig", "[credential]\nhelper = store\n");
    fixture.sandbox.write_file("home/.git-credentials", url.replace("//", &format!("//ann:{SECRET}@")));
    configure_remote(&fixture, &format!("{}/repo", url.replace("//", "//ann@")), "");
    fixture.run_sync("").assert_exit_code(0).assert_report(json!({"added": 1}));
}

#[test]
fn the_settings_of_a_repository_around_the_config_do_not_apply() {
    let fixture = create_fixture();
    let remote = MockProvider::new(fixture.sandbox.path(""), |root, request| {
        run_http_backend(root, request, "version=2")
    });
    fixture
        .sandbox
        .run_shell("git init -q; git config http.extraHeader 'Authorization: Basic b3RoZXI='")
        .assert_exit_code(0);
    configure_remote(&fixture, &format!("{}/repo", remote.url), "");
    fixture.run_sync("").assert_exit_code(0);
    assert!(remote.take_requests().iter().all(|request| request.get_header("authorization").is_empty()));
}

#[test]
fn no_askpass_program_is_run() {
    let fixture = create_fixture();
    configure_remote(&fixture, &format!("{}/repo", serve_private_remote(&fixture.sandbox, "")), "");
    fixture.sandbox.write_file("script", "#!/bin/sh\ntouch prompted");
    fixture.sandbox.run_shell("install script askpass").assert_exit_code(0);
    let askpass = fixture.sandbox.path("askpass");
    fixture.sandbox.write_file("home/.gitconfig", format!("[core]\naskPass = {}\n", askpass.display()));
    RunResult::capture(
        fixture.build_command("sync").env("GIT_ASKPASS", &askpass).env("SSH_ASKPASS", &askpass),
    )
    .assert_exit_code(1);
    assert!(!fixture.sandbox.path("prompted").exists());
}

#[test]
fn an_annotated_tag_is_fetched_over_protocol_version_0() {
    let fixture = create_fixture();
    run_git_script(&fixture.sandbox, "git tag -a v1 -m v1; git commit --allow-empty -m later");
    let root = fixture.sandbox.path("");
    let url = start_server(move |request| run_http_backend(&root, &request, ""));
    for reference in ["v1", "refs/tags/v1"] {
        configure_remote(&fixture, &format!("{url}/repo#{reference}"), "");
        fixture.run_sync("--rescope").assert_exit_code(0);
        assert_eq!(fixture.sandbox.list_ids(), ["a.md"]);
    }
}

#[test]
fn a_dumb_http_remote_is_synced_and_its_history_is_pruned() {
    let fixture = create_fixture();
    let root = fixture.sandbox.path("repo/.git");
    let url = start_server(move |request| match std::fs::read(root.join(&request.path[1..])) {
        Ok(content) => Response::new(200, content),
        Err(_) => Response::new(404, ""),
    });
    configure_remote(&fixture, &url, "");
    for (name, body, count) in
        [("b.md", Some("CANARY"), "added"), ("b.md", None, "deleted"), ("a.md", Some("new"), "updated")]
    {
        fixture.set_document(name, body);
        run_git_script(&fixture.sandbox, "git update-server-info");
        assert_ne!(fixture.run_sync("").assert_exit_code(0).parse_json()[count], 0);
        assert_eq!(is_text_cached(&fixture.sandbox, "CANARY"), count == "added");
    }
}
