//! Detects credential files, which are not synced.

const FILE_NAMES: &[&str] = &[
    "credentials",
    "credentials.json",
    "application_default_credentials.json",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "id_rsa",
];
const EXTENSIONS: &[&str] = &["env", "jks", "key", "p12", "p8", "pem", "pfx", "ppk"];

/// Whether the last component of `path` is a common credential file name, ignoring case.
pub(crate) fn has_credential_name(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_in_list = |text: &str, list: &[&str]| list.iter().any(|entry| entry.eq_ignore_ascii_case(text));
    is_in_list(name, FILE_NAMES)
        || name.rsplit_once('.').is_some_and(|(_, extension)| is_in_list(extension, EXTENSIONS))
        || (name.starts_with("client_secret") && name.ends_with(".json"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_names_match_exactly_and_ignore_case() {
        for path in
            ["id_rsa", "a/ID_ED25519", "tls.PEM", "a/prod.env", "credentials.json", "client_secret_1.json"]
        {
            assert!(has_credential_name(path), "{path}");
        }
        for path in ["id_rsa.pub", "credentials.md", "key", "env/a.md", "a.pem/b.md", "keys.txt"] {
            assert!(!has_credential_name(path), "{path}");
        }
    }
}
