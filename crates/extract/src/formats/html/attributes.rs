use scraper::{ElementRef, node::Element};

/// The library's `attr` interns its argument on each call, which takes a sixth of the time for a page.
pub(super) trait Attributes<'a> {
    fn get_attribute(self, name: &str) -> Option<&'a str>;
}

impl<'a> Attributes<'a> for &'a Element {
    fn get_attribute(self, name: &str) -> Option<&'a str> {
        self.attrs().find(|(other, _)| *other == name).map(|(_, value)| value)
    }
}

impl<'a> Attributes<'a> for ElementRef<'a> {
    fn get_attribute(self, name: &str) -> Option<&'a str> {
        self.value().get_attribute(name)
    }
}
