//! Which texts a query finds, and which it prefers.

use truesync_text::{MAX_TERM_BYTES, count_terms, find_matches, parse_query};

fn count_shared_terms(query: &str, text: &str) -> usize {
    let counts = count_terms(text);
    parse_query(query).iter().filter(|term| counts.iter().any(|(indexed, _)| indexed == *term)).count()
}

fn get_matched_slices<'a>(query: &str, text: &'a str) -> Vec<&'a str> {
    find_matches(text, &parse_query(query)).into_iter().map(|range| &text[range]).collect()
}

#[test]
fn terms_are_counted_with_stop_words() {
    let counts = count_terms("The train, the Trains: T-17");
    let expected = [("the", 2), ("train", 2), ("t", 1), ("17", 1), ("t17", 1)];
    assert_eq!((counts.iter().collect::<Vec<_>>(), counts.get_length()), (expected.to_vec(), 6));
}

#[test]
fn variants_of_a_word_have_the_same_terms() {
    let pairs = [
        ("CAFÉS", "cafe"),
        ("cafe\u{301}", "Café"),
        ("Straße", "STRASSE"),
        ("İstanbul ılık", "istanbul ILIK"),
        ("ΟΔΌΣ", "οδος"),
        ("Ёлка", "елка"),
        ("Łódź Øre Đà Æsir", "lodz ore da aesir"),
        ("Việt", "viet"),
        ("كَتَبَ أحـمد ٤٢", "كتب احمد 42"),
        ("שָׁלוֹם", "שלום"),
        ("re\u{ad}fund pol\u{200b}icy", "refund policy"),
        ("Ｔ－１７ ﬁle", "T-17 file"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("か\u{3099}", "が"),
        ("\u{1112}\u{1161}\u{11ab}", "한"),
        ("manager’s", "managers"),
        ("don’t", "dont"),
        ("1,000", "1000"),
        ("Acme™", "acme"),
        ("getUserName", "get_user_name"),
    ];
    for (left, right) in pairs {
        let sort_terms = |text| {
            let mut terms: Vec<String> = count_terms(text).iter().map(|(term, _)| term.to_owned()).collect();
            terms.sort();
            terms
        };
        assert_eq!(sort_terms(left), sort_terms(right), "{left}");
    }
}

#[test]
fn query_finds_a_word_inside_longer_text() {
    let pairs = [
        ("猫", "我的猫很可爱"),
        ("退款", "申请退款的期限"),
        ("猫が好き", "猫は寝る"),
        ("iphone", "新型iPhoneを発売"),
        ("発売", "新型iPhoneを発売"),
        ("서울", "서울에서 만나요"),
        ("학교에", "학교는 크다"),
        ("책을", "책이 많다"),
        ("ภาษา", "ฉันเรียนภาษาไทย"),
        ("ລາວ", "ພາສາລາວງ່າຍ"),
        ("ខ្មែរ", "ភាសាខ្មែរងាយ"),
        ("हिन्दी", "मैं हिन्दी बोलता हूँ"),
        ("ecole", "l'école"),
        ("obrien", "O'Brien"),
        ("email", "e-mail"),
        ("user", "getUserName"),
        ("server", "HTTPServer"),
        ("url", "URLs"),
        ("getusername", "src/getUserName.ts"),
        ("alice", "alice@example.com"),
        ("c++", "C++17"),
    ];
    for (query, text) in pairs {
        assert!(count_shared_terms(query, text) > 0, "{query} in {text}");
    }
}

#[test]
fn query_does_not_find_a_different_word() {
    let pairs = [
        ("かき", "がぎ"),
        ("कल", "काल"),
        ("ป่า", "ป้า"),
        ("мой", "мои"),
        ("東京", "京都"),
        ("C++", "C and C#"),
        ("C#", "C and C++"),
        ("3", "a3f9c2e1"),
    ];
    for (query, text) in pairs {
        assert_eq!(count_shared_terms(query, text), 0, "{query} in {text}");
    }
}

#[test]
fn exact_match_shares_more_terms_than_a_partial_match() {
    let cases = [
        ("T-17", "Ticket T-17.", "T-18 has 17 replies"),
        ("T-17", "tickets/T-17.md", "T-18"),
        ("v1.2.3", "v1.2.3", "v1.3.2 v12.3 v1.23"),
        ("1.2.3", "v1.2.3", "3.2.1"),
        ("alice@example.com", "<alice@example.com>", "alice, bob@example.com"),
        ("max_size", "maxSize", "size max"),
        ("退款期限", "退款期限是", "期限和退款"),
    ];
    for (query, exact, partial) in cases {
        assert!(count_shared_terms(query, exact) > count_shared_terms(query, partial), "{query}");
    }
}

#[test]
fn query_omits_stop_words_unless_they_are_needed() {
    assert_eq!(parse_query("How early should I book a train? Trains!"), ["earli", "book", "train"]);
    assert_eq!(parse_query("the IT policy"), ["it", "polici"]);
    assert_eq!(parse_query("A dose of vitamin A"), ["dose", "vitamin", "a"]);
    assert_eq!(parse_query("to be or not to be"), ["to", "be", "or", "not"]);
    assert_eq!(parse_query("\"x* NEAR("), ["x", "near"]);
    assert_eq!(parse_query("'; -- ?"), [""; 0]);
}

#[test]
fn long_word_is_truncated_at_a_character_boundary() {
    assert_eq!(parse_query(&"x".repeat(500)), ["x".repeat(MAX_TERM_BYTES)]);
    assert_eq!(parse_query(&"क".repeat(500)), ["क".repeat(21)]);
}

#[test]
fn matches_are_ranges_of_the_original_text() {
    assert_eq!(
        get_matched_slices("train cafe", "“Trains” to the CAFE\u{301}, ﬁne"),
        ["Trains", "CAFE\u{301}"]
    );
    assert_eq!(get_matched_slices("T-17 strasse", "Große Straße Ｔ－１７"), ["Straße", "Ｔ－１７"]);
    assert_eq!(get_matched_slices("退款期限 ガイド", "的退款期限是ｶﾞｲﾄﾞ。"), ["退款期限", "ｶﾞｲﾄﾞ"]);
    assert_eq!(get_matched_slices("", "text"), [""; 0]);
}
