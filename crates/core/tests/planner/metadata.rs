//! The canonical form of JSON. Fingerprints hash this text, so it must not change.

use truesync_core::*;

fn canonicalize_json(json: &str) -> String {
    let metadata = Metadata::parse(json).unwrap();
    assert_eq!(
        Metadata::parse(metadata.as_json()).unwrap(),
        metadata,
        "canonicalization is not idempotent for {json}"
    );
    metadata.as_json().to_owned()
}

#[track_caller]
fn assert_canonical_value(input: &str, expected: &str) {
    assert_eq!(canonicalize_json(&format!(r#"{{"v": {input} }}"#)), format!(r#"{{"v":{expected}}}"#));
}

#[test]
fn keys_are_sorted_at_every_level_and_arrays_keep_their_order() {
    assert_eq!(
        canonicalize_json(r#" { "b": [ 2, 1, {"y": null, "x": true} ], "a": { }, "Z": [ ] } "#),
        r#"{"Z":[],"a":{},"b":[2,1,{"x":true,"y":null}]}"#
    );
}

#[test]
fn keys_sort_by_their_utf8_bytes() {
    // UTF-16 order, which RFC 8785 uses, is the reverse for these keys.
    assert_eq!(canonicalize_json("{\"\u{1f600}\":1,\"\u{ff5e}\":2}"), "{\"\u{ff5e}\":2,\"\u{1f600}\":1}");
}

#[test]
fn the_last_duplicate_key_wins_regardless_of_escaping() {
    assert_eq!(canonicalize_json(r#"{"a":1,"\u0061":2}"#), r#"{"a":2}"#);
}

#[test]
fn an_empty_object_is_the_default() {
    assert_eq!(Metadata::parse(" { } ").unwrap(), Metadata::default());
}

#[test]
fn integers_keep_every_digit() {
    for integer in
        ["100", "9007199254740993", "18446744073709551617", "-123456789012345678901234567890123456789012"]
    {
        assert_canonical_value(integer, integer);
    }
}

#[test]
fn other_numbers_have_a_decimal_place_and_no_exponent() {
    for (input, expected) in [
        ("1.0", "1.0"),
        ("1.500", "1.5"),
        ("100.00", "100.0"),
        ("1e2", "100.0"),
        ("1.5E+1", "15.0"),
        ("-25e-8", "-0.00000025"),
        ("1e23", "100000000000000000000000.0"),
        ("0.10000000000000000000001", "0.10000000000000000000001"),
    ] {
        assert_canonical_value(input, expected);
    }
}

#[test]
fn zero_has_no_sign() {
    for (input, expected) in [("-0", "0"), ("-0.00", "0.0"), ("-0e3", "0.0"), ("-0.5", "-0.5")] {
        assert_canonical_value(input, expected);
    }
}

#[test]
fn strings_keep_only_the_escapes_that_json_needs() {
    assert_canonical_value(r#""\u00e9\/\ud83d\ude00""#, "\"é/\u{1f600}\"");
    assert_canonical_value(
        r#""\u0022\u005C\u0008\u0009\u000A\u000C\u000D\u001F""#,
        r#""\"\\\b\t\n\f\r\u001f""#,
    );
    assert_eq!(canonicalize_json(r#"{"\u00e9\u000A":1}"#), r#"{"é\n":1}"#);
}

#[test]
fn nesting_beyond_the_limit_is_rejected() {
    for (open, close) in [("[", "]"), (r#"{"v":"#, "}")] {
        let make_nested_json =
            |depth: usize| format!(r#"{{"v":{}1{}}}"#, open.repeat(depth - 1), close.repeat(depth - 1));
        assert_eq!(canonicalize_json(&make_nested_json(MAX_NESTING)), make_nested_json(MAX_NESTING));
        assert_eq!(Metadata::parse(&make_nested_json(MAX_NESTING + 1)), Err(InvalidValue::TooDeep));
        // Deep enough to overflow the stack of a parser that checks the depth only after recursing.
        assert_eq!(Metadata::parse(&make_nested_json(20_000)), Err(InvalidValue::TooDeep));
    }
}

#[test]
fn anything_but_one_valid_object_is_rejected() {
    for json in [
        "",
        "[]",
        "null",
        "{",
        "{} {}",
        r#"{"v":NaN}"#,
        r#"{"v":01}"#,
        r#"{"v":1e999}"#,
        r#"{"v":"\ud800"}"#,
        "{\"v\":\"\n\"}",
    ] {
        assert!(matches!(Metadata::parse(json), Err(InvalidValue::Json(_))), "{json}");
    }
}

#[test]
fn serde_reads_and_writes_the_canonical_form() {
    let converted = Metadata::from_serialize(&serde_json::json!({"b": u64::MAX, "a": 1.0})).unwrap();
    assert_eq!(converted.as_json(), r#"{"a":1.0,"b":18446744073709551615}"#);
    let large_integer_json = r#"{"v":18446744073709551617}"#;
    assert_eq!(
        serde_json::to_string(&Metadata::parse(large_integer_json).unwrap()).unwrap(),
        large_integer_json
    );
}

#[test]
fn from_strings_equals_the_parsed_form() {
    let actual = Metadata::from_strings([("path", "old"), ("é\n", "\"\\\0"), ("b", ""), ("path", "a/b")]);
    let expected = Metadata::parse(r#"{"path": "a/b", "é\n": "\"\\\u0000", "b": ""}"#);
    assert_eq!(actual.unwrap(), expected.unwrap());
    assert_eq!(Metadata::from_strings([]).unwrap(), Metadata::default());
}
