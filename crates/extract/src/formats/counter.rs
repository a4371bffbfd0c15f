//! The numbers of list items.

const ROMAN_NUMERALS: [(i64, &str); 13] = [
    (1000, "m"),
    (900, "cm"),
    (500, "d"),
    (400, "cd"),
    (100, "c"),
    (90, "xc"),
    (50, "l"),
    (40, "xl"),
    (10, "x"),
    (9, "ix"),
    (5, "v"),
    (4, "iv"),
    (1, "i"),
];
/// A larger number is written in digits.
const MAX_STYLED_NUMBER: i64 = 3999;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CounterStyle {
    Decimal,
    DecimalZero,
    Ordinal,
    LowerLetter,
    UpperLetter,
    LowerRoman,
    UpperRoman,
    Chinese,
    Circled,
}

impl CounterStyle {
    /// Accepts the names of HTML, CSS, Word and PowerPoint. Any other style is decimal.
    pub fn from_name(name: &str) -> Self {
        match name {
            "decimalZero" | "decimal-leading-zero" => Self::DecimalZero,
            "ordinal" => Self::Ordinal,
            "a" | "lower-alpha" | "lower-latin" | "alphaLc" => Self::LowerLetter,
            "A" | "upper-alpha" | "upper-latin" | "alphaUc" => Self::UpperLetter,
            "i" | "lower-roman" | "romanLc" => Self::LowerRoman,
            "I" | "upper-roman" | "romanUc" => Self::UpperRoman,
            "chineseCounting"
            | "chineseCountingThousand"
            | "japaneseCounting"
            | "taiwaneseCountingThousand" => Self::Chinese,
            "decimalEnclosedCircle" | "decimalEnclosedCircleChinese" => Self::Circled,
            _ => Self::Decimal,
        }
    }

    pub fn format_number(self, number: i64) -> String {
        let get_character = |characters: &str, index: i64| {
            characters.chars().nth(index as usize).map_or_default(String::from)
        };
        match self {
            _ if !(1..=MAX_STYLED_NUMBER).contains(&number) => number.to_string(),
            Self::DecimalZero => format!("{number:02}"),
            Self::Ordinal => match (number % 100, number % 10) {
                (11..=13, _) | (_, 0 | 4..) => format!("{number}th"),
                (_, 1) => format!("{number}st"),
                (_, 2) => format!("{number}nd"),
                _ => format!("{number}rd"),
            },
            // Word continues with aa, bb, cc.
            Self::LowerLetter => get_character("abcdefghijklmnopqrstuvwxyz", (number - 1) % 26)
                .repeat((number as usize).div_ceil(26)),
            Self::UpperLetter => Self::LowerLetter.format_number(number).to_uppercase(),
            Self::LowerRoman => {
                let (mut output, mut remainder) = (String::new(), number);
                for (value, numeral) in ROMAN_NUMERALS {
                    output.push_str(&numeral.repeat((remainder / value) as usize));
                    remainder %= value;
                }
                output
            }
            Self::UpperRoman => Self::LowerRoman.format_number(number).to_uppercase(),
            Self::Chinese if number < 100 => {
                let get_digit = |digit: i64| {
                    if digit == 0 {
                        String::new()
                    } else {
                        get_character("一二三四五六七八九", digit - 1)
                    }
                };
                match number / 10 {
                    0 => get_digit(number),
                    1 => format!("十{}", get_digit(number % 10)),
                    tens => format!("{}十{}", get_digit(tens), get_digit(number % 10)),
                }
            }
            Self::Circled if number <= 20 => get_character("①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳", number - 1),
            Self::Decimal | Self::Chinese | Self::Circled => number.to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_are_formatted_in_each_style() {
        for (name, number, expected) in [
            ("I", 1994, "MCMXCIV"),
            ("a", 28, "bb"),
            ("a", -1, "-1"),
            ("ordinal", 112, "112th"),
            ("ordinal", 23, "23rd"),
            ("decimalZero", 7, "07"),
            ("chineseCounting", 21, "二十一"),
        ] {
            assert_eq!(super::CounterStyle::from_name(name).format_number(number), expected);
        }
    }
}
