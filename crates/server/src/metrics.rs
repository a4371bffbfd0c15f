//! The Prometheus text format. Gauges come from the database, and counters from this process.

use truesync::{SourceStatus, Timestamp, deliver::TargetStatus, get_age};

use super::{activity::Counter, service::Service};

struct GaugeDefinition<Status> {
    name: &'static str,
    help: &'static str,
    get_value: fn(&Status) -> Option<f64>,
}

struct CounterDefinition {
    counter: Counter,
    name: &'static str,
    label_name: &'static str,
    help: &'static str,
}

const GAUGES: &[GaugeDefinition<SourceStatus>] = &[
    GaugeDefinition {
        name: "documents",
        help: "Documents stored.",
        get_value: |status| Some(status.document_count as f64),
    },
    GaugeDefinition {
        name: "generation",
        help: "The generation of the last commit.",
        get_value: |status| Some(status.generation as f64),
    },
    GaugeDefinition {
        name: "last_success_timestamp_seconds",
        help: "Time of the last run with a complete listing and no held deletes; 0 if never.",
        get_value: |status| Some(to_timestamp_seconds(status.last_success)),
    },
    GaugeDefinition {
        name: "lag_seconds",
        help: "Time since the last success.",
        get_value: |status| Some(get_age(status.last_success?)?.as_secs_f64()),
    },
    GaugeDefinition {
        name: "held_deletes",
        help: "Deletes pending approval.",
        get_value: |status| Some(status.held_delete_count as f64),
    },
    GaugeDefinition {
        name: "failures",
        help: "Recorded failures.",
        get_value: |status| Some(status.failure_count as f64),
    },
    GaugeDefinition {
        name: "queued_hints",
        help: "Hints pending a fetch.",
        get_value: |status| Some(status.pending_hint_count as f64),
    },
    GaugeDefinition {
        name: "pending_chunks",
        help: "Documents that are not chunked yet.",
        get_value: |status| Some(status.pending_chunks? as f64),
    },
    GaugeDefinition {
        name: "pending_vectors",
        help: "Chunks that have no vector yet.",
        get_value: |status| Some(status.pending_vectors? as f64),
    },
];

const TARGET_GAUGES: &[GaugeDefinition<TargetStatus>] = &[
    GaugeDefinition {
        name: "target_entries",
        help: "Entries delivered.",
        get_value: |status| Some(status.entry_count as f64),
    },
    GaugeDefinition {
        name: "target_pending_documents",
        help: "Changed or deleted documents that are not delivered yet.",
        get_value: |status| Some(status.pending_count as f64),
    },
    GaugeDefinition {
        name: "target_lag_seconds",
        help: "Time since nothing was pending; 0 if nothing is.",
        get_value: |status| Some(status.lag_seconds? as f64),
    },
    GaugeDefinition {
        name: "target_last_success_timestamp_seconds",
        help: "Time of the last delivery without an error; 0 if never.",
        get_value: |status| Some(to_timestamp_seconds(status.last_success)),
    },
    GaugeDefinition {
        name: "target_failures",
        help: "Documents of which the target rejects an entry.",
        get_value: |status| Some(status.failure_count as f64),
    },
    GaugeDefinition {
        name: "target_held_deletes",
        help: "Documents of another database whose deletion is pending approval.",
        get_value: |status| Some(status.held_count as f64),
    },
];

const COUNTERS: &[CounterDefinition] = &[
    CounterDefinition {
        counter: Counter::Runs,
        name: "runs_total",
        label_name: "outcome",
        help: "Finished runs.",
    },
    CounterDefinition {
        counter: Counter::Changes,
        name: "changes_total",
        label_name: "change",
        help: "Documents added, updated or deleted.",
    },
    CounterDefinition {
        counter: Counter::Hooks,
        name: "hooks_total",
        label_name: "outcome",
        help: "Hooks received.",
    },
    CounterDefinition {
        counter: Counter::Mismatches,
        name: "hint_mismatches_total",
        label_name: "kind",
        help: "Fetch results that differed from their hint.",
    },
];

pub fn render_metrics(service: &Service) -> truesync::Result<String> {
    let statuses = service.with_mirror(|mirror| mirror.list_statuses_with(&service.config))?;
    let mut text = render_gauges(GAUGES, &statuses, |status| format_label("source", &status.source));
    for CounterDefinition { counter, name, label_name, help } in COUNTERS {
        text += &format_header(name, help, "counter");
        for (source, source_runtime) in &service.sources {
            let activity = source_runtime.activity.lock();
            for ((_, value), count) in activity.counters.iter().filter(|((kind, _), _)| kind == counter) {
                text += &format!(
                    "truesync_{name}{{{},{label_name}=\"{value}\"}} {count}\n",
                    format_label("source", source)
                );
            }
        }
    }
    let targets = service.with_mirror(|mirror| mirror.list_target_statuses(&service.config))?;
    if !targets.is_empty() {
        text += &render_gauges(TARGET_GAUGES, &targets, |status| format_label("target", &status.target));
        text += &format_header("target_writes_total", "Entries that the target confirmed.", "counter");
        for ((target, operation), count) in service.delivered_counts.lock().iter() {
            let label = format_label("target", target);
            text += &format!("truesync_target_writes_total{{{label},operation=\"{operation}\"}} {count}\n");
        }
    }
    Ok(text)
}

fn render_gauges<Status>(
    gauges: &[GaugeDefinition<Status>],
    statuses: &[Status],
    get_label: fn(&Status) -> String,
) -> String {
    let mut text = String::new();
    for GaugeDefinition { name, help, get_value } in gauges {
        text += &format_header(name, help, "gauge");
        for status in statuses {
            if let Some(value) = get_value(status) {
                text += &format!("truesync_{name}{{{}}} {value}\n", get_label(status));
            }
        }
    }
    text
}

/// Returns 0 for a missing or future `time`.
fn to_timestamp_seconds(time: Option<Timestamp>) -> f64 {
    time.filter(|time| get_age(*time).is_some()).map_or(0.0, |time| time.as_second() as f64)
}

fn format_header(name: &str, help: &str, kind: &str) -> String {
    format!("# HELP truesync_{name} {help}\n# TYPE truesync_{name} {kind}\n")
}

/// Names cannot contain line breaks, so only backslashes and quotes are escaped.
fn format_label(label: &str, name: &str) -> String {
    format!("{label}=\"{}\"", name.replace('\\', r"\\").replace('"', "\\\""))
}
