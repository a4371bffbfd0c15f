/// No key file is larger, so longer text is not searched.
const MAX_KEY_FILE_BYTES: usize = 1 << 20;

/// Whether `text` is a private key file. A document that only quotes a key is not.
pub fn is_private_key(text: &str) -> bool {
    if text.len() > MAX_KEY_FILE_BYTES {
        return false;
    }
    let mut lines = text.lines().map(str::trim);
    let first_line = lines.find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default();
    if ["PuTTY-User-Key-File-", "AGE-SECRET-KEY-"].iter().any(|prefix| first_line.starts_with(prefix)) {
        return true;
    }
    let is_pem = ["-----BEGIN ", "Bag Attributes"].iter().any(|prefix| first_line.starts_with(prefix));
    let is_service_account = first_line.starts_with('{') && text.contains(r#""private_key""#);
    (is_pem || is_service_account)
        && (text.contains("PRIVATE KEY-----") || text.contains("PRIVATE KEY BLOCK-----"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_file_is_recognized_but_a_document_about_keys_is_not() {
        let key = "-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n";
        let certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let account = serde_json::json!({"type": "service_account", "private_key": key}).to_string();
        for text in [key, &format!("\r\n# deploy\n{key}"), &format!("{certificate}{key}"), &account] {
            assert!(is_private_key(text), "{text}");
        }
        for text in [certificate, &format!("A key looks like:\n\n{key}"), ""] {
            assert!(!is_private_key(text), "{text}");
        }
    }
}
