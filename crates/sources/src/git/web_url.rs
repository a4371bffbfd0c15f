//! The default URL of a file in a repository.

use std::path::Path;

use crate::{
    redact::split_user_info,
    url_template::{encode_path, format_file_url},
};

/// The hosts whose web pages are known, each with the path between a repository and a reference.
const BLOB_PATHS: [(&str, &str); 3] =
    [("github.com", "blob"), ("gitlab.com", "-/blob"), ("bitbucket.org", "src")];

/// Returns the text that precedes a file's path in its URL. It has no user or password. A relative `url` is resolved
/// against `directory`.
pub(super) fn format_url_prefix(url: &str, reference: &str, directory: &Path) -> String {
    let short_reference = reference.trim_prefix("refs/heads/").trim_prefix("refs/tags/");
    let reference = encode_path(short_reference);
    let (scheme, location) = match (url.split_once("://"), url.split_once(':')) {
        (Some((scheme, rest)), _) => (scheme, split_user_info(rest).1.replace(' ', "%20")),
        // The form `USER@HOST:PATH`.
        (None, Some((authority, path))) if !authority.contains('/') => {
            let host = authority.rsplit('@').next().unwrap_or_default();
            ("ssh", format!("{host}/{}", encode_path(path.trim_prefix('/'))))
        }
        (None, _) => {
            let path = directory.join(url);
            return format!("{}#{reference}:", format_file_url(&std::path::absolute(&path).unwrap_or(path)));
        }
    };
    let (host, repository) = location.split_once('/').unwrap_or_default();
    match BLOB_PATHS.iter().find(|(known_host, _)| known_host.eq_ignore_ascii_case(host)) {
        Some((host, blob_path)) => {
            let repository = repository.trim_end_matches('/').trim_suffix(".git");
            format!("https://{host}/{repository}/{blob_path}/{reference}/")
        }
        None => format!("{scheme}://{location}#{reference}:"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_prefix_names_the_web_page_of_a_known_host_and_has_no_credentials() {
        for (url, reference, expected) in [
            ("https://ann:pw@github.com/o/r.git", "main", "https://github.com/o/r/blob/main/"),
            ("git@github.com:o/r.git", "HEAD", "https://github.com/o/r/blob/HEAD/"),
            ("ssh://git@gitlab.com/a/b/c/", "refs/heads/x/y", "https://gitlab.com/a/b/c/-/blob/x/y/"),
            ("https://bitbucket.org/o/r", "v1+2", "https://bitbucket.org/o/r/src/v1%2B2/"),
            ("https://token@git.example.com/r.git", "main", "https://git.example.com/r.git#main:"),
            ("ann@git.example.com:r.git", "main", "ssh://git.example.com/r.git#main:"),
            ("file:///srv/r", "HEAD", "file:///srv/r#HEAD:"),
            ("./my repo", "HEAD", "file:///srv/my%20repo#HEAD:"),
        ] {
            assert_eq!(super::format_url_prefix(url, reference, "/srv".as_ref()), expected);
        }
    }
}
