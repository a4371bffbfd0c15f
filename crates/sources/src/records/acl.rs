use serde_json::Value;
use truesync_core::DocumentAcl;

const EXAMPLE: &str = r#"{"visibility":"restricted","principals":[{"kind":"group","identifier":"eng"}]}"#;

/// Parses an ACL, ignoring the case of its keys and visibility. Ambiguous input is an error.
pub(super) fn parse_acl(json: &str) -> Result<DocumentAcl, String> {
    // Serde would also read a struct from an array.
    if !json.trim_start().starts_with('{') {
        return Err(format_malformed_error("it is not a JSON object"));
    }
    serde_json::from_str(json).or_else(|error| {
        let lowercased = serde_json::from_str(json)
            .ok()
            .and_then(lowercase_names)
            .ok_or_else(|| format_malformed_error(&error))?;
        let acl = serde_json::from_value(lowercased).map_err(format_malformed_error)?;
        // Parsing into a map hides a repeated key.
        if error.to_string().starts_with("duplicate field") {
            Err(format_malformed_error(error))
        } else {
            Ok(acl)
        }
    })
}

pub(super) fn format_malformed_error(cause: impl std::fmt::Display) -> String {
    format!("its acl is malformed ({cause}), so it is restricted to nobody; use the format {EXAMPLE}")
}

/// Returns `None` if two keys differ only in case.
fn lowercase_names(value: Value) -> Option<Value> {
    Some(match value {
        Value::Array(elements) => elements.into_iter().map(lowercase_names).collect::<Option<_>>()?,
        Value::Object(members) => {
            let mut lowercased = serde_json::Map::new();
            for (key, member) in members {
                let key = key.to_lowercase();
                let member = match member {
                    Value::String(visibility) if key == "visibility" => visibility.to_lowercase().into(),
                    Value::Null if key == "principals" => Value::Array(Vec::new()),
                    other => lowercase_names(other)?,
                };
                if lowercased.insert(key, member).is_some() {
                    return None;
                }
            }
            lowercased.into()
        }
        other => other,
    })
}
