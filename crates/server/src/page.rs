//! The status page: plain HTML, with no script.

use truesync::{
    SourceStatus,
    display::{format_last_success, pluralize},
    store::RecordedFailure,
};

use super::{
    activity::{Activity, MAX_RECENT_RUNS},
    html::{Health, escape_html, render_failure_table, render_header},
    service::Service,
    target_section::render_target_sections,
};

const BAR_STEP: usize = 6;
const CHART_HEIGHT: f64 = 36.0;

pub fn render_page(service: &Service) -> truesync::Result<String> {
    let mut sections = Vec::new();
    for status in service.with_mirror(|mirror| mirror.list_statuses_with(&service.config))? {
        let failures = match status.failure_count {
            0 => Vec::new(),
            _ => service.with_mirror(|mirror| mirror.list_failures(&status.source))?,
        };
        sections.push(render_section(service, &status, &failures));
    }
    let mut summary = format!("{} in sync", format_healthy_share(&sections, "source"));
    let target_sections = render_target_sections(service)?;
    if !target_sections.is_empty() {
        summary += &format!(", {} up to date", format_healthy_share(&target_sections, "target"));
    }
    sections.extend(target_sections);
    sections.sort_by_key(|(health, _)| *health);
    Ok(format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        summary = summary,
        sections = sections.iter().map(|(_, html)| html.as_str()).collect::<String>(),
    ))
}

fn format_healthy_share(sections: &[(Health, String)], noun: &str) -> String {
    let in_sync_count = sections.iter().filter(|(health, _)| *health == Health::InSync).count();
    format!("{in_sync_count} of {}", pluralize(sections.len() as u64, noun))
}

fn render_section(
    service: &Service,
    status: &SourceStatus,
    failures: &[RecordedFailure],
) -> (Health, String) {
    let source_runtime = service.sources.get(&status.source);
    let activity = source_runtime.map_or_default(|source_runtime| source_runtime.activity.lock().clone());
    let error = service.get_fatal_error().or(activity.error.as_ref()).or(status.last_error.as_ref());
    let health = match error {
        Some(_) => Health::Failing,
        None if activity.is_blocked => Health::Blocked,
        None if status.held_delete_count + status.failure_count > 0 => Health::AttentionRequired,
        None if status.last_success.is_none() => Health::NotSynced,
        None => Health::InSync,
    };
    let note = match source_runtime {
        None => "not in this config",
        Some(_) if activity.is_blocked => "waiting for another run to release the lock on this source",
        Some(_) if activity.is_running => "syncing now",
        Some(_) => "",
    };
    let count_label = if status.membership_count.is_some() { "Memberships" } else { "Documents" };
    let mut html = format!(
        "{}<div class=facts><dl><div><dt>{count_label}<dd>{}</div><div><dt>Last success<dd>{}</div>\
         <div><dt>Queued hints<dd>{}</div>{}</dl>{}</div>",
        render_header(&status.source, health, note),
        status.membership_count.unwrap_or(status.document_count),
        format_last_success(status.last_success),
        status.pending_hint_count,
        render_pending_counts(status),
        render_chart(&activity),
    );
    if let Some(error) = error {
        html += &format!("<h3>The last run failed</h3><p>{}</p>", escape_html(error));
    }
    if status.held_delete_count > 0 {
        let held_deletes = pluralize(status.held_delete_count, "delete");
        let command =
            service.format_approval(&status.source, status.held_delete_count, status.full_sync_required);
        let cause = status
            .held_reason
            .as_ref()
            .map_or_default(|reason| format!("<p>Cause: {}.</p>", escape_html(reason)));
        html += &format!(
            "<h3>{held_deletes} held</h3>{cause}<p>If those documents are really gone, run:</p><pre>{}</pre>",
            escape_html(&command)
        );
    }
    let rows = failures.iter().map(|recorded| {
        (recorded.failure.subject.clone(), service.wording.format_reason(&recorded.failure.reason))
    });
    let command = service.wording.format_failures_command(&status.source);
    (health, html + &render_failure_table(rows, failures.len() as u64, &command) + "</section>")
}

/// Renders the count of each derive step that has ever run.
fn render_pending_counts(status: &SourceStatus) -> String {
    let mut html = String::new();
    for (label, count) in
        [("Pending chunks", status.pending_chunks), ("Pending vectors", status.pending_vectors)]
    {
        if let Some(count) = count {
            html += &format!("<div><dt>{label}<dd>{count}</div>");
        }
    }
    html
}

/// Renders one bar per run, newest on the right. Height is logarithmic in the run's `change_count`.
fn render_chart(activity: &Activity) -> String {
    let scale = |change_count: u64| (change_count as f64).ln_1p();
    let max_scaled_count =
        scale(activity.recent_runs.iter().map(|run| run.change_count).max().unwrap_or(0).max(1));
    let bars = (MAX_RECENT_RUNS - activity.recent_runs.len()..).zip(&activity.recent_runs).map(|(index, run)| {
        let height = 5.0 + (CHART_HEIGHT - 5.0) * scale(run.change_count) / max_scaled_count;
        let (x, y, outcome) = (index * BAR_STEP, CHART_HEIGHT - height, run.outcome.as_str());
        let title =
            format!("{:.0}: {outcome}, {} in {:.0?}", run.finished_at, pluralize(run.change_count, "change"), run.duration);
        format!(
            "<rect class={outcome} x={x} y={y:.1} width=4 height={height:.1}><title>{title}</title></rect>"
        )
    });
    format!(
        "<figure><svg role=img aria-label='Recent runs' width={} height={CHART_HEIGHT}>{}</svg>\
         <figcaption>Changes in recent runs</figcaption></figure>",
        MAX_RECENT_RUNS * BAR_STEP,
        bars.collect::<String>()
    )
}
