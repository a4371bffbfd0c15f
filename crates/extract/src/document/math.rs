//! Writes formulas on one line, such as `(a+b)/2` or `x^2`.

/// Parenthesizes `operand` unless it is one number or one name.
pub(crate) fn group_operand(operand: &str) -> String {
    let operand = operand.trim();
    let is_number = operand.chars().all(|character| character.is_numeric() || character == '.');
    let is_parenthesized = operand.strip_circumfix('(', ')').is_some_and(|inner| !inner.contains(['(', ')']));
    if is_number || is_parenthesized || operand.chars().all(char::is_alphabetic) {
        operand.to_owned()
    } else {
        format!("({operand})")
    }
}

/// Has spaces around it, so that the mixed number `1 3/4` does not become `13/4`.
pub(crate) fn format_fraction(numerator: &str, denominator: &str) -> String {
    format!(" {}/{} ", group_operand(numerator), group_operand(denominator))
}

/// Either script may be empty. A space follows, so that the next operand does not join a script.
pub(crate) fn format_scripts(base: &str, subscript: &str, superscript: &str) -> String {
    let mut output = if base.contains(['/', '+']) { group_operand(base) } else { base.trim().to_owned() };
    for (marker, script) in [("_", subscript), ("^", superscript)] {
        if !script.trim().is_empty() {
            output.extend([marker, &group_operand(script)]);
        }
    }
    output + " "
}

/// `degree` is empty for a square root.
pub(crate) fn format_root(radicand: &str, degree: &str) -> String {
    match degree.trim() {
        "" => format!("√({})", radicand.trim()),
        degree => format!("({})^(1/{})", radicand.trim(), group_operand(degree)),
    }
}
