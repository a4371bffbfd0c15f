//! Converts elements to blocks.

use scraper::{ElementRef, Node};

use super::{
    attributes::Attributes, content::ContentFilter, math::format_math, table, visibility::get_style,
};
use crate::{
    document::{Block, BlockBuilder, Script, Style, flatten_blocks, format_link_target, map_symbol_font},
    formats::counter::CounterStyle,
};

const BLOCK_TAGS: [&str; 28] = [
    "address",
    "article",
    "aside",
    "caption",
    "center",
    "dd",
    "details",
    "dialog",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "header",
    "hgroup",
    "hr",
    "legend",
    "li",
    "main",
    "p",
    "section",
    "summary",
    "td",
    "th",
    "tr",
];

/// What an element inherits from its ancestors.
#[derive(Clone)]
pub(super) struct Context<'a> {
    style: Style,
    font_name: Option<&'a str>,
    keeps_line_breaks: bool,
}

impl From<Style> for Context<'_> {
    fn from(style: Style) -> Self {
        Self { style, font_name: None, keeps_line_breaks: false }
    }
}

impl<'a> Context<'a> {
    fn enter_element(&self, element: ElementRef<'a>) -> Self {
        let (mut context, element) = (self.clone(), element.value());
        let style = &mut context.style;
        match (element.name(), get_style(element, "vertical-align")) {
            ("sup", _) | (_, Some("super")) => style.script = Script::Superscript,
            ("sub", _) | (_, Some("sub")) => style.script = Script::Subscript,
            ("del" | "s" | "strike", _) => style.is_struck = true,
            ("code" | "kbd" | "samp" | "tt", _) => style.is_code = true,
            ("a", _) => style.link = element.get_attribute("href").and_then(format_link_target),
            _ => {}
        }
        let decoration =
            get_style(element, "text-decoration").or_else(|| get_style(element, "text-decoration-line"));
        style.is_struck |= decoration.is_some_and(|value| value.contains("line-through"));
        if let Some(names) = get_style(element, "font-family").or_else(|| element.get_attribute("face")) {
            context.font_name = names.split(',').next().map(|name| name.trim_matches(['"', '\'', ' ']));
        }
        context.keeps_line_breaks |=
            get_style(element, "white-space").is_some_and(|value| value.starts_with("pre"));
        context
    }
}

pub(super) struct Walker<'f, 'a> {
    pub filter: &'f ContentFilter<'a>,
}

impl<'a> Walker<'_, 'a> {
    pub fn push_element(&self, element: ElementRef<'a>, parent: &Context<'a>, output: &mut BlockBuilder) {
        if self.filter.is_excluded(element) {
            return;
        }
        let context = parent.enter_element(element);
        let push_word =
            |output: &mut BlockBuilder, text: &str| output.push_text(&format!(" {text} "), &context.style);
        match element.value().name() {
            "br" => output.push_text("\n", &context.style),
            "img" => match element.get_attribute("alt") {
                None | Some("") => {}
                Some(text) => push_word(output, text),
            },
            "math" => push_word(output, &format_math(element)),
            "input" => push_word(output, get_input_value(element)),
            "select" => push_word(output, &get_selected_options(element)),
            tag @ ("h1" | "h2" | "h3" | "h4" | "h5" | "h6") => {
                let text = flatten_blocks(&self.convert_children(element, &context));
                output.push_blocks([Block::Heading { level: tag.as_bytes()[1] - b'0', text }]);
            }
            "blockquote" => output.push_blocks([Block::Quote(self.convert_children(element, &context))]),
            "pre" | "xmp" | "listing" => output.push_blocks([self.convert_code(element)]),
            "ul" | "ol" | "menu" => self.push_list(element, &context, output),
            "table" => self.push_table(element, &context, output),
            tag if BLOCK_TAGS.contains(&tag)
                || matches!(get_style(element.value(), "display"), Some("block" | "flex")) =>
            {
                output.end_paragraph();
                self.push_children(element, &context, output);
                output.end_paragraph();
            }
            "button" | "textarea" | "label" => {
                push_word(output, &flatten_blocks(&self.convert_children(element, &context)))
            }
            _ => self.push_children(element, &context, output),
        }
    }

    fn push_children(&self, element: ElementRef<'a>, context: &Context<'a>, output: &mut BlockBuilder) {
        for child in element.children() {
            if let Some(child) = ElementRef::wrap(child) {
                self.push_element(child, context, output);
            } else if let Node::Text(text) = child.value() {
                let text = map_symbol_font(text, context.font_name);
                if context.keeps_line_breaks || !text.contains('\n') {
                    output.push_text(&text, &context.style);
                } else {
                    output.push_text(&text.replace('\n', " "), &context.style);
                }
            }
        }
    }

    fn convert_children(&self, element: ElementRef<'a>, context: &Context<'a>) -> Vec<Block> {
        let mut output = BlockBuilder::default();
        self.push_children(element, context, &mut output);
        output.into_blocks()
    }

    fn convert_code(&self, element: ElementRef<'a>) -> Block {
        let mut classes = element.descendent_elements().take(2).flat_map(|inner| inner.value().classes());
        let language =
            classes.find_map(|class| class.strip_prefix("language-")).unwrap_or_default().to_owned();
        let mut text = String::new();
        self.push_code_text(element, &mut text);
        Block::Code { language, text }
    }

    fn push_code_text(&self, element: ElementRef<'a>, output: &mut String) {
        for child in element.children() {
            if let Node::Text(text) = child.value() {
                output.push_str(&text.replace('\u{a0}', " "));
            } else if let Some(child) =
                ElementRef::wrap(child).filter(|child| !self.filter.is_excluded(*child))
            {
                let tag = child.value().name();
                if tag == "sup" {
                    output.push('^');
                }
                self.push_code_text(child, output);
                if tag == "br" || (BLOCK_TAGS.contains(&tag) && !output.ends_with('\n')) {
                    output.push('\n');
                }
            }
        }
    }

    fn push_list(&self, list: ElementRef<'a>, context: &Context<'a>, output: &mut BlockBuilder) {
        let is_item = |child: &ElementRef| child.value().name() == "li" && !self.filter.is_excluded(*child);
        let get_number = |element: ElementRef, name| {
            element.get_attribute(name).and_then(|value| value.trim().parse::<i64>().ok())
        };
        let (default_start, step) = match list.get_attribute("reversed") {
            Some(_) => (list.child_elements().filter(is_item).count() as i64, -1),
            None => (1, 1),
        };
        let mut number = get_number(list, "start").unwrap_or(default_start);
        let counter_style = CounterStyle::from_name(
            get_style(list.value(), "list-style-type").or(list.get_attribute("type")).unwrap_or_default(),
        );
        output.end_paragraph();
        for child in list.children() {
            match (ElementRef::wrap(child), child.value()) {
                (Some(item), _) if is_item(&item) => {
                    number = get_number(item, "value").unwrap_or(number);
                    let marker = match list.value().name() {
                        "ol" => format!("{}.", counter_style.format_number(number)),
                        _ => "-".to_owned(),
                    };
                    let blocks = self.convert_children(item, &context.enter_element(item));
                    output.push_blocks([Block::ListItem { marker, depth: 0, blocks }]);
                    number = number.saturating_add(step);
                }
                (Some(other), _) => self.push_element(other, context, output),
                (None, Node::Text(text)) => output.push_text(text, &context.style),
                (None, _) => {}
            }
        }
        output.end_paragraph();
    }

    fn push_table(&self, element: ElementRef<'a>, context: &Context<'a>, output: &mut BlockBuilder) {
        let row_groups = table::list_row_groups(element, |inner| self.filter.is_excluded(inner));
        if table::is_layout_table(element, &row_groups.iter().flatten().collect::<Vec<_>>()) {
            return self.push_children(element, context, output);
        }
        for caption in element.child_elements().filter(|child| child.value().name() == "caption") {
            self.push_element(caption, context, output);
        }
        let table =
            table::build_table(&row_groups, |cell| self.convert_children(cell, &context.enter_element(cell)));
        output.push_blocks([Block::Table(table)]);
    }
}

fn get_input_value(input: ElementRef<'_>) -> &str {
    match &*input.get_attribute("type").unwrap_or_default().to_ascii_lowercase() {
        "checkbox" | "radio" if input.get_attribute("checked").is_some() => "[x]",
        "checkbox" | "radio" => "[ ]",
        "hidden" | "password" | "submit" | "reset" | "button" | "image" | "file" => "",
        _ => input.get_attribute("value").unwrap_or_default(),
    }
}

fn get_selected_options(select: ElementRef) -> String {
    let selected = select.descendent_elements().filter(|option| option.get_attribute("selected").is_some());
    selected.map(|option| option.text().collect::<String>()).collect::<Vec<_>>().join(", ")
}
