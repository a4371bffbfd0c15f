//! Parses front matter to JSON. The result is `None` if it is invalid, is not a mapping or exceeds a limit.

use serde_json::{Map, Value};

const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 16;
/// The limits on YAML after its aliases are expanded.
const MAX_EXPANDED_NODES: usize = 20_000;
const MAX_EXPANDED_BYTES: usize = 256 << 10;

pub(crate) fn parse_yaml(text: &str) -> Option<Map<String, Value>> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_EXPANDED_NODES,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
        },
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        // `country: no` and `code: 007` are text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).ok()
}

pub(crate) fn parse_toml(text: &str) -> Option<Map<String, Value>> {
    if text.len() > MAX_BYTES {
        return None;
    }
    convert_table(text.parse().ok()?, 1)
}

fn convert_table(table: toml::Table, depth: usize) -> Option<Map<String, Value>> {
    table.into_iter().map(|(key, value)| Some((key, convert_value(value, depth + 1)?))).collect()
}

fn convert_value(value: toml::Value, depth: usize) -> Option<Value> {
    Some(match value {
        toml::Value::Array(_) | toml::Value::Table(_) if depth > MAX_DEPTH => return None,
        toml::Value::Array(elements) => {
            elements.into_iter().map(|element| convert_value(element, depth + 1)).collect::<Option<_>>()?
        }
        toml::Value::Table(table) => convert_table(table, depth)?.into(),
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Float(number) => number.to_string().into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_scalars_keep_their_meaning() {
        let text = "country: no\ncode: 007\ndraft: true\ndate: 2026-01-31\n2026: x\nn: 1\nn: 2\nlimit: .inf\n\
                    tags: &tags [a, b]\ncopy: *tags\nempty:\n";
        let expected = json!({
            "country": "no", "code": "007", "draft": true, "date": "2026-01-31", "2026": "x", "n": 2,
            "limit": ".inf", "tags": ["a", "b"], "copy": ["a", "b"], "empty": null,
        });
        assert_eq!(Value::from(parse_yaml(text).unwrap()), expected);
    }

    #[test]
    fn toml_dates_and_non_finite_numbers_become_text() {
        let actual = parse_toml("date = 2026-01-31\nlimit = inf\n[extra]\nweights = [1, 2.5]").unwrap();
        let expected = json!({"date": "2026-01-31", "limit": "inf", "extra": {"weights": [1, 2.5]}});
        assert_eq!(Value::from(actual), expected);
    }

    #[test]
    fn invalid_input_is_rejected() {
        for text in ["a: [", "- a", "just text", "a: b: c", "a: *missing"] {
            assert_eq!((parse_yaml(text), parse_toml(text)), (None, None), "{text}");
        }
    }

    #[test]
    fn size_and_depth_are_limited() {
        let nest_arrays = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        let quote_text = |length: usize| format!("'{}'", "x".repeat(length));
        for (value, is_accepted) in [
            (nest_arrays(MAX_DEPTH - 1), true),
            (nest_arrays(MAX_DEPTH), false),
            (nest_arrays(30_000), false),
            (quote_text(MAX_BYTES - 10), true),
            (quote_text(MAX_BYTES), false),
        ] {
            assert_eq!(parse_yaml(&format!("a: {value}")).is_some(), is_accepted, "{value:.40}");
            assert_eq!(parse_toml(&format!("a = {value}")).is_some(), is_accepted, "{value:.40}");
        }
        assert_eq!(parse_toml(&format!("{}a = 1", "a.".repeat(30_000))), None);
    }

    #[test]
    fn alias_expansion_is_limited() {
        let mut exponential = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..10 {
            exponential += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9));
        }
        let repeated_text = format!("a: &a {}\nb: [{}]", "x".repeat(30_000), "*a, ".repeat(20));
        assert_eq!((parse_yaml(&exponential), parse_yaml(&repeated_text)), (None, None));
    }
}
