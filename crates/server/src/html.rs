//! What the sections of the status page share.

use truesync::display::{escape_inline, pluralize};

pub const MAX_DISPLAYED_FAILURES: usize = 10;

/// The page sorts sources and targets in the order of these variants.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Failing,
    Blocked,
    AttentionRequired,
    NotSynced,
    Behind,
    InSync,
}

impl Health {
    fn class_and_label(self) -> (&'static str, &'static str) {
        match self {
            Self::Failing => ("failed", "Failing"),
            Self::Blocked => ("attention", "Blocked"),
            Self::AttentionRequired => ("attention", "Needs attention"),
            Self::NotSynced => ("new", "Not synced yet"),
            Self::Behind => ("new", "Catching up"),
            Self::InSync => ("ok", "In sync"),
        }
    }
}

pub fn escape_html(text: &str) -> String {
    html_escape::encode_quoted_attribute(&escape_inline(text).to_string()).into_owned()
}

/// Opens a section. `note` is HTML.
pub fn render_header(title: &str, health: Health, note: &str) -> String {
    let (class, label) = health.class_and_label();
    format!(
        "<section><header><h2>{}</h2><span class='badge {class}'>{label}</span><small>{note}</small></header>",
        escape_html(title)
    )
}

/// Renders the first of `failure_count` failures, each a subject and a reason. `command` lists them all.
pub fn render_failure_table(
    failures: impl Iterator<Item = (String, String)>,
    failure_count: u64,
    command: &str,
) -> String {
    if failure_count == 0 {
        return String::new();
    }
    let render_row = |(subject, reason): (String, String)| {
        format!("<tr><td><code>{}</code><td>{}", escape_html(&subject), escape_html(&reason))
    };
    let rows: String = failures.take(MAX_DISPLAYED_FAILURES).map(render_row).collect();
    let mut html = format!("<h3>{}</h3><table>{rows}</table>", pluralize(failure_count, "failure"));
    if failure_count > MAX_DISPLAYED_FAILURES as u64 {
        html += &format!("<p><code>{}</code> lists them all.</p>", escape_html(command));
    }
    html
}
