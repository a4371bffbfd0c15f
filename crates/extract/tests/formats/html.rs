use crate::fixtures::extract_body;

fn assert_bodies(cases: &[(&str, &str)]) {
    for (html, expected) in cases {
        assert_eq!(extract_body("a.html", html), *expected, "{html}");
    }
}

#[test]
fn spans_keep_their_columns_and_a_layout_table_is_prose() {
    assert_bodies(&[
        (
            "<table><tfoot><tr><td colspan=2>Sum<td>3<thead><tr><td>A<td>B<td>C<tbody><tr><td rowspan=0>Bay<td>x<td>1<tr><td>y<td>2</table>",
            "| A | B | C |\n| --- | --- | --- |\n| Bay | x | 1 |\n| Bay | y | 2 |\n| Sum |  | 3 |",
        ),
        (
            "<table><tr><th>A<th>B<tr><td><p>one<p>two<td><table><tr><td>x<td>1<tr><td>y<td>2</table></table>",
            "| A | B |\n| --- | --- |\n| one two | x, 1; y, 2 |",
        ),
        ("<table><tr><td>Left<td><h1>News</h1>Text</table>", "Left\n\n# News\n\nText"),
    ]);
}

#[test]
fn navigation_is_dropped_unless_the_page_has_nothing_else() {
    assert_bodies(&[
        (
            "<header><h1>Fees</h1>Sign in</header><main><nav><a href=/>Up</a></nav>Two euros<aside>A note</aside></main>Imprint",
            "# Fees\n\nTwo euros\n\nA note",
        ),
        (
            "<div class=menu><a href=/a>Home</a></div><div class=menu>Soup, 4</div><footer><a href=/b>Legal</a> 2026</footer>",
            "Soup, 4",
        ),
        (
            "<main>Wait</main><p>The text of this page is outside its main element, which is almost empty.",
            "Wait\n\nThe text of this page is outside its main element, which is almost empty.",
        ),
        ("<nav><a href=a.html>Chapter</a></nav>", "[Chapter](a.html)"),
    ]);
}

#[test]
fn only_text_that_is_displayed_is_stored() {
    assert_bodies(&[
        (
            "a<i style='color:red; DISPLAY: none !important'>x</i><i hidden>x</i><dialog>x</dialog><noscript>x</noscript>",
            "a",
        ),
        (
            "<style>.old, #b{display:none} .tab{display:none} .tab.open{display:block} @media print{.ad{display:none}}</style><p class=old>x<p id=b>x<p class=tab>a<p class=ad>b",
            "a\n\nb",
        ),
        ("<div role=tabpanel hidden>a</div><details><summary>b</summary>c</details>", "a\n\nb\n\nc"),
        (
            "<input value=Ada><input type=password value=x><input type=checkbox checked><select><option>x<option selected>Rail</select>",
            "Ada [x] Rail",
        ),
    ]);
}

#[test]
fn markup_neither_splits_nor_joins_words() {
    assert_bodies(&[
        ("<b>W</b>are<wbr>ho&shy;use <ruby>港<rp>(</rp><rt>みなと</rt></ruby>内", "Warehouse 港内"),
        ("4<sup>3</sup> <s>20</s>25 7 <font face=Symbol>m</font>m", "4^3 ~~20~~25 7 μm"),
        (
            "<a href='DATA:text/plain;base64,QQ=='>Plan</a><div>one</div>two<br>three",
            "Plan\n\none\n\ntwo\nthree",
        ),
        ("<math><mn>1</mn><mfrac><mn>2</mn><mn>3</mn></mfrac></math>", "1 2/3"),
        ("<ol type=a start=2><li>x<ul><li>y</ul><li value=5>z</ol>", "b. x\n   - y\ne. z"),
    ]);
}

#[test]
fn a_self_closing_tag_of_xhtml_has_no_content() {
    let xhtml = r#"<html xmlns="http://www.w3.org/1999/xhtml"><head><script src="a.js"/></head><body><a href="b"/>a<br/>b</body></html>"#;
    assert_eq!(extract_body("a.xhtml", xhtml), "a\nb");
}
