//! What programs write beyond standard JSON.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Replaces `NaN` and `Infinity`, which Python writes although they are not JSON, with `null`.
pub(super) fn replace_non_finite_numbers(line: &str) -> String {
    let (mut output, mut is_in_string) = (String::with_capacity(line.len()), false);
    for part in line.split_inclusive('"') {
        if is_in_string {
            output.push_str(part);
        } else {
            output.push_str(
                &part.replace("-Infinity", "null").replace("Infinity", "null").replace("NaN", "null"),
            );
        }
        let backslash_count = part.bytes().rev().skip(1).take_while(|byte| *byte == b'\\').count();
        is_in_string = !is_in_string || backslash_count % 2 == 1;
    }
    output
}

/// Returns the JSON inside a wrapper of MongoDB's Extended JSON, such as `{"$oid": "..."}`.
pub(super) fn unwrap_extended_json(json: &str) -> Option<&str> {
    const WRAPPER_KEYS: [&str; 7] =
        ["$oid", "$uuid", "$date", "$numberLong", "$numberInt", "$numberDouble", "$numberDecimal"];
    let members: BTreeMap<&str, &RawValue> = serde_json::from_str(json).ok()?;
    let (key, value) = members.first_key_value().filter(|_| members.len() == 1)?;
    WRAPPER_KEYS.contains(key).then(|| value.get())
}
