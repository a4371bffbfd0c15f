//! Writes `tracing` events to stderr, one line for each.

use std::{fmt, io::Write};

use serde_json::{Map, Value};
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span,
};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
};
use truesync::{
    Timestamp,
    display::{is_own_log_target, is_unsafe_character},
};

use crate::output::print_stderr;

const SERVER_TARGET: &str = "truesync_server";

struct StderrLayer {
    /// The level that `-v` selects.
    verbose_level: LevelFilter,
    /// The directives of `RUST_LOG`.
    targets: Targets,
    json: bool,
}

/// Installs the global subscriber, unless logs are off. `verbosity` is the number of `-v` flags.
pub fn install_subscriber(verbosity: u8, json: bool, is_server: bool) {
    let verbose_level = match verbosity {
        0 => LevelFilter::OFF,
        1 => LevelFilter::INFO,
        2 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    let mut targets = read_directives();
    let has_server_directive = targets.default_level().is_some()
        || targets.iter().any(|(target, _)| SERVER_TARGET.starts_with(target));
    if is_server && !has_server_directive {
        targets = targets.with_target(SERVER_TARGET, Level::INFO);
    }
    if verbosity > 0 || targets != Targets::new() {
        let subscriber = tracing_subscriber::registry().with(StderrLayer { verbose_level, targets, json });
        // A program that embeds the command line keeps its own subscriber.
        let _ = tracing::subscriber::set_global_default(subscriber);
    }
}

fn read_directives() -> Targets {
    let text = std::env::var("RUST_LOG").unwrap_or_default();
    let text = text.trim().trim_matches(',');
    if text.is_empty() {
        return Targets::new();
    }
    text.parse().unwrap_or_else(|_| {
        print_stderr(
            "RUST_LOG is invalid and is ignored; set it to a value such as debug or truesync::derive=trace",
        );
        Targets::new()
    })
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for StderrLayer {
    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let (target, level) = (metadata.target(), metadata.level());
        is_own_log_target(target)
            && (*level <= self.verbose_level || self.targets.would_enable(target, level))
    }

    fn on_new_span(&self, attributes: &span::Attributes, id: &span::Id, context: Context<S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            if let Some(Fields(span_fields)) = span.extensions().get() {
                fields.0.extend(span_fields.clone());
            }
        }
        event.record(&mut fields);
        let time = format!("{:.3}", Timestamp::now());
        let level = event.metadata().level().as_str().to_ascii_lowercase();
        if self.json {
            fields.0.insert("time".to_owned(), time.into());
            fields.0.insert("level".to_owned(), level.into());
            let _ = std::io::stderr().write_all(fields.into_json_line().as_bytes());
        } else {
            // The messages of the server's own log already contain the values of their fields.
            let is_server_log = event.metadata().target().starts_with(SERVER_TARGET)
                && *event.metadata().level() <= Level::INFO;
            print_stderr(format_args!("{time} {level:5} {}", fields.into_text(!is_server_log)));
        }
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn insert_field(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn into_text(mut self, includes_fields: bool) -> String {
        let mut text = String::new();
        if let Some(Value::String(source)) = self.0.remove("source") {
            text = source + ": ";
        }
        if let Some(Value::String(message)) = self.0.remove("message") {
            text += &message;
        }
        if includes_fields {
            for (name, value) in self.0 {
                text += &format!(" {name}={value}");
            }
        }
        text
    }

    fn into_json_line(self) -> String {
        let mut line = String::new();
        // `serde_json` escapes only the ASCII control characters below U+0020.
        for character in Value::Object(self.0).to_string().chars() {
            if is_unsafe_character(character) {
                line += &format!("\\u{:04x}", u32::from(character));
            } else {
                line.push(character);
            }
        }
        line + "\n"
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        // `tracing` has no nested values, so the server passes a report as a JSON object, which is flattened.
        if field.name() == "report"
            && let Ok(Value::Object(report)) = serde_json::from_str(&text)
        {
            self.0.extend(report);
        } else {
            self.insert_field(field, text);
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.insert_field(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.insert_field(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.insert_field(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.insert_field(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.insert_field(field, value);
    }
}
