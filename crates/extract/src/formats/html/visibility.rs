//! Which elements a browser does not display.

use foldhash::HashSet;
use scraper::{ElementRef, node::Element};

use super::attributes::Attributes;

const UNDISPLAYED_TAGS: [&str; 17] = [
    "head", "title", "script", "style", "template", "noscript", "svg", "iframe", "rt", "rp", "rtc",
    "datalist", "audio", "video", "canvas", "noembed", "xml",
];
/// Classes that common style sheets hide. `katex-html` repeats a formula.
const HIDDEN_CLASSES: [&str; 5] = ["hidden", "d-none", "sr-only", "visually-hidden", "katex-html"];

/// The classes and ids that the page's own `<style>` elements hide.
#[derive(Default)]
pub(super) struct Visibility {
    hidden_classes: HashSet<String>,
    hidden_ids: HashSet<String>,
}

impl Visibility {
    /// Reads rules of the form `.name { display: none }`. A name that any other rule displays, on hover or in a
    /// media query for example, is not hidden.
    pub fn new(root: ElementRef) -> Self {
        let is_style = |element: &ElementRef| {
            element.value().name() == "style" && element.get_attribute("media") != Some("print")
        };
        let style_sheet: String =
            root.descendent_elements().filter(is_style).flat_map(|style| style.text()).collect();
        let (mut visibility, mut displayed_names, mut depth) = (Self::default(), HashSet::default(), 0_usize);
        for rule in style_sheet.split_inclusive('}') {
            depth += rule.matches('{').count();
            if let Some((selectors, declarations)) = rule.trim_suffix('}').rsplit_once('{') {
                let selectors = selectors.rsplit("*/").next().unwrap_or_default();
                match find_property(declarations, "display") {
                    Some(value) if !value.eq_ignore_ascii_case("none") => {
                        displayed_names.extend(selectors.split(|character: char| {
                            !character.is_alphanumeric() && !"-_".contains(character)
                        }))
                    }
                    Some(_) if depth == 1 => {
                        for selector in selectors.split(',').map(str::trim) {
                            visibility.hidden_classes.extend(selector.strip_prefix('.').map(str::to_owned));
                            visibility.hidden_ids.extend(selector.strip_prefix('#').map(str::to_owned));
                        }
                    }
                    _ => {}
                }
            }
            depth = depth.saturating_sub(1);
        }
        visibility.hidden_classes.retain(|name| !displayed_names.contains(&**name));
        visibility.hidden_ids.retain(|name| !displayed_names.contains(&**name));
        visibility
    }

    pub fn is_hidden(&self, element: &Element) -> bool {
        let name = element.name();
        if UNDISPLAYED_TAGS.contains(&name) || (name == "dialog" && element.get_attribute("open").is_none()) {
            return true;
        }
        // A script displays these: the page once it has loaded, and a tab when the reader selects it.
        if matches!(name, "html" | "body") || element.get_attribute("role") == Some("tabpanel") {
            return false;
        }
        let has_style = |property, expected: &str| {
            get_style(element, property).is_some_and(|value| value.eq_ignore_ascii_case(expected))
        };
        let classes = || element.get_attribute("class").unwrap_or_default().split_ascii_whitespace();
        // A class such as `md:block` or `d-md-block` displays the element on a wide screen.
        let is_responsive = || {
            classes()
                .any(|class| class.contains(':') || class.starts_with("d-md-") || class.starts_with("d-lg-"))
        };
        element.get_attribute("hidden").is_some_and(|value| value != "until-found")
            || has_style("display", "none")
            || has_style("visibility", "hidden")
            || element.get_attribute("id").is_some_and(|id| self.hidden_ids.contains(id))
            || classes().any(|class| {
                self.hidden_classes.contains(class) || (HIDDEN_CLASSES.contains(&class) && !is_responsive())
            })
    }
}

/// Returns the value of `property` in the attribute `style`.
pub(super) fn get_style<'a>(element: &'a Element, property: &str) -> Option<&'a str> {
    find_property(element.get_attribute("style")?, property)
}

fn find_property<'a>(declarations: &'a str, property: &str) -> Option<&'a str> {
    let mut pairs = declarations.rsplit(';').filter_map(|declaration| declaration.split_once(':'));
    let (_, value) = pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(property))?;
    value.split('!').next().map(str::trim)
}
