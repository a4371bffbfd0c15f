//! Builds the `git` command for a remote: its credentials, and the settings that prevent every prompt.

use percent_encoding::percent_decode_str;

use crate::{
    Program, Secret,
    redact::{find_url_secret, redact_url, split_user_info},
};

/// Unset for git: when truesync runs in a git hook, they point to the hook's repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH",
];
const VARIABLES: [(&str, &str); 3] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    // An empty value also turns off `core.askPass` and git's use of `SSH_ASKPASS`.
    ("GIT_ASKPASS", ""),
    // Some of git's errors are recognized by their text.
    ("LANGUAGE", "en"),
];
const SETTINGS: [(&str, &str); 3] =
    [("gc.autoDetach", "false"), ("maintenance.autoDetach", "false"), ("credential.interactive", "false")];
const CREDENTIAL_HELPER: &str = r#"!f() { test "$1" != get || printf 'username=%s\npassword=%s\n' "$TRUESYNC_GIT_USER" "$TRUESYNC_GIT_PASSWORD"; }; f"#;
/// GitHub's user name for a token. Most other hosts accept any.
const DEFAULT_USER: &str = "x-access-token";

struct HttpCredentials {
    origin: String,
    user: String,
    password: Secret,
}

/// Returns `git` configured to access `raw_url` by the name that [`redact_url`] gives it.
pub(super) fn configure_git(mut git: Program, raw_url: &str, token: Option<Secret>) -> Program {
    let mut settings = Vec::from(SETTINGS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let url = redact_url(raw_url);
    if url != raw_url {
        git = git.with_redacted_secrets(find_url_secret(raw_url));
    }
    if let Some(HttpCredentials { origin, user, password }) = find_http_credentials(raw_url, token) {
        // The empty value removes the user's helpers, which could store the password. After a redirect, git asks this
        // one only if the origin is the same.
        for helper in ["", CREDENTIAL_HELPER] {
            settings.push((format!("credential.{origin}.helper"), helper.to_owned()));
        }
        git = git.env("TRUESYNC_GIT_USER", Some(&user)).env("TRUESYNC_GIT_PASSWORD", Some(password.expose()));
        git = git.with_redacted_secrets([password]);
    } else if url != raw_url {
        settings.push((format!("url.{raw_url}.insteadOf"), url));
    }
    // Pass settings in the environment, which other users cannot read, after any inherited settings.
    let inherited_count: usize =
        std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    git = git.env("GIT_CONFIG_COUNT", Some(&inherited_count.saturating_add(settings.len()).to_string()));
    for ((key, value), index) in settings.iter().zip(inherited_count..=usize::MAX) {
        git = git.env(&format!("GIT_CONFIG_KEY_{index}"), Some(key));
        git = git.env(&format!("GIT_CONFIG_VALUE_{index}"), Some(value));
    }
    for (name, value) in VARIABLES {
        git = git.env(name, Some(value));
    }
    for name in REPOSITORY_VARIABLES {
        git = git.env(name, None);
    }
    disable_ssh_prompts(git, raw_url)
}

/// `token` takes precedence over a password in `url`.
fn find_http_credentials(url: &str, token: Option<Secret>) -> Option<HttpCredentials> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"))?;
    let (user_info, location) = split_user_info(rest);
    let mut parts = user_info
        .unwrap_or(DEFAULT_USER)
        .splitn(2, ':')
        .map(|part| percent_decode_str(part).decode_utf8_lossy());
    Some(HttpCredentials {
        origin: format!("{scheme}://{}", location.split('/').next()?),
        user: parts.next()?.into_owned(),
        password: token.or_else(|| parts.next().map(Secret::new))?,
    })
}

fn disable_ssh_prompts(mut git: Program, url: &str) -> Program {
    let is_ssh = match url.split_once("://") {
        Some((scheme, _)) => scheme.contains("ssh"),
        None => url.contains(':'),
    };
    let read_variable = |name| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
    let mut user_command = read_variable("GIT_SSH_COMMAND").or_else(|| read_variable("GIT_SSH"));
    if is_ssh && user_command.is_none() {
        match git.with_args(["config", "--get", "core.sshCommand"]).output(&[], 1 << 20) {
            Ok(command) => user_command = Some(String::from_utf8_lossy(&command).into_owned()),
            // Otherwise ssh would try an empty password, which can lock an account.
            Err(_) => git = git.env("GIT_SSH_COMMAND", Some("ssh -o BatchMode=yes")),
        }
    }
    // sshpass answers the prompt itself, on a terminal of its own.
    if user_command.is_some_and(|command| command.contains("sshpass")) {
        return git;
    }
    // The user's command may accept no options, so its prompts go to a program that declines them.
    git.env("SSH_ASKPASS_REQUIRE", Some("force")).env("SSH_ASKPASS", Some("false"))
}
