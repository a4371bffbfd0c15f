//! Separates a page's main content from its navigation.

use scraper::ElementRef;

use super::{attributes::Attributes, visibility::Visibility};

const NAVIGATION_ROLES: [&str; 5] = ["navigation", "search", "menu", "menubar", "toolbar"];
/// Classes and ids of navigation, edit links and permalinks that documentation generators and wikis write.
const NAVIGATION_NAMES: &[&str] = &[
    "mw-portlet",
    "vector-dropdown",
    "navbox",
    "navheader",
    "navfooter",
    "headerlink",
    "id_link",
    "mw-editsection",
    "mw-jump-link",
    "skip-link",
    "breadcrumb",
    "breadcrumbs",
    "cookie-banner",
    "cookie-consent",
    "cookie-notice",
    "sphinxsidebar",
];
/// Classes and ids that are navigation only if most of the element's text is in links. A menu may be a restaurant's.
const AMBIGUOUS_NAMES: &[&str] = &[
    "nav",
    "navbar",
    "navigation",
    "topnav",
    "sidenav",
    "menu",
    "main-menu",
    "sidebar",
    "header",
    "site-header",
    "footer",
    "site-footer",
];
/// A main element with less than this share of the page's text is not trusted.
const MIN_MAIN_SHARE: f64 = 0.1;

pub(super) struct ContentFilter<'a> {
    visibility: Visibility,
    roots: Vec<ElementRef<'a>>,
    /// Whether the page has nothing else.
    keeps_navigation: bool,
}

impl<'a> ContentFilter<'a> {
    pub fn new(root: ElementRef<'a>) -> Self {
        let mut filter =
            Self { visibility: Visibility::new(root), roots: Vec::new(), keeps_navigation: false };
        let mut roots = Vec::new();
        filter.collect_roots(root, &mut roots);
        let main_length: usize =
            roots.iter().filter(|root| is_main(**root)).map(|main| filter.measure_text(*main)).sum();
        // The text of the whole page includes what is excluded, but is faster to measure.
        let is_minor = |page_length: usize| {
            main_length == 0 || (main_length as f64) < MIN_MAIN_SHARE * page_length as f64
        };
        if is_minor(root.text().map(str::len).sum())
            && let page_length = filter.measure_text(root)
            && is_minor(page_length)
        {
            filter.keeps_navigation = page_length == 0;
            roots = vec![root];
        } else if roots.iter().any(|root| is_main(*root) && root.descendent_elements().any(is_top_heading)) {
            roots.retain(|root| is_main(*root));
        }
        filter.roots = roots;
        filter
    }

    /// Returns the elements that contain the content, in document order.
    pub fn list_roots(&self) -> &[ElementRef<'a>] {
        &self.roots
    }

    pub fn is_excluded(&self, element: ElementRef) -> bool {
        self.visibility.is_hidden(element.value()) || (!self.keeps_navigation && is_navigation(element))
    }

    /// Collects the main elements, and the `<h1>` elements outside them.
    fn collect_roots(&self, element: ElementRef<'a>, roots: &mut Vec<ElementRef<'a>>) {
        for child in element.child_elements().filter(|child| !self.visibility.is_hidden(child.value())) {
            if is_main(child) || is_top_heading(child) {
                roots.push(child);
            } else {
                self.collect_roots(child, roots);
            }
        }
    }

    fn measure_text(&self, element: ElementRef) -> usize {
        let own_length: usize = element
            .children()
            .filter_map(|child| child.value().as_text())
            .map(|text| text.trim().len())
            .sum();
        let children = element.child_elements().filter(|child| !self.is_excluded(*child));
        own_length + children.map(|child| self.measure_text(child)).sum::<usize>()
    }
}

fn is_main(element: ElementRef) -> bool {
    element.value().name() == "main" || element.get_attribute("role") == Some("main")
}

fn is_top_heading(element: ElementRef) -> bool {
    element.value().name() == "h1"
}

fn is_navigation(element: ElementRef) -> bool {
    let (tag, role) = (element.value().name(), element.get_attribute("role").unwrap_or_default());
    if matches!(tag, "html" | "body") || is_main(element) {
        return false;
    }
    let names = || {
        element
            .get_attribute("class")
            .unwrap_or_default()
            .split_ascii_whitespace()
            .chain(element.get_attribute("id"))
    };
    let has_name =
        |expected: &[&str]| names().any(|name| expected.iter().any(|other| other.eq_ignore_ascii_case(name)));
    // A heading's id is made from its text, so a section about breadcrumbs has such an id.
    let has_heading =
        || element.descendent_elements().any(|inner| matches!(inner.value().name(), "h1" | "h2"));
    if tag == "nav" || NAVIGATION_ROLES.contains(&role) {
        return true;
    }
    if has_name(NAVIGATION_NAMES) {
        return !has_heading()
            && (element.get_attribute("class").is_some() || !matches!(tag, "section" | "h3" | "h4" | "dt"));
    }
    let is_landmark =
        matches!(tag, "header" | "footer" | "aside") || matches!(role, "banner" | "contentinfo");
    let is_container = matches!(tag, "div" | "ul" | "table");
    if !is_landmark && !(is_container && has_name(AMBIGUOUS_NAMES)) {
        return false;
    }
    let is_in_content = element.ancestors().filter_map(ElementRef::wrap).any(|ancestor| {
        is_main(ancestor)
            || matches!(ancestor.value().name(), "article" | "section" | "blockquote" | "figure" | "dl")
    });
    !is_in_content
        && !element.descendent_elements().any(is_top_heading)
        && has_mostly_links(element, tag == "footer")
}

/// A page's footer also has a copyright notice, so a smaller share suffices there.
fn has_mostly_links(element: ElementRef, is_footer: bool) -> bool {
    let measure_text = |element: ElementRef| element.text().map(|text| text.trim().len()).sum::<usize>();
    let links = element
        .descendent_elements()
        .filter(|inner| inner.value().name() == "a" && inner.get_attribute("href").is_some());
    links.map(measure_text).sum::<usize>() * if is_footer { 10 } else { 2 } > measure_text(element)
}
