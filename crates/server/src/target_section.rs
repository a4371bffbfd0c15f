//! The targets on the status page.

use truesync::{
    deliver::TargetStatus,
    display::{format_last_success, format_seconds},
};

use super::{
    html::{Health, MAX_DISPLAYED_FAILURES, escape_html, render_failure_table, render_header},
    service::Service,
};

pub fn render_target_sections(service: &Service) -> truesync::Result<Vec<(Health, String)>> {
    let statuses = service.with_mirror(|mirror| mirror.list_target_statuses(&service.config))?;
    statuses.iter().map(|status| render_section(service, status)).collect()
}

fn render_section(service: &Service, status: &TargetStatus) -> truesync::Result<(Health, String)> {
    let health = match &status.last_error {
        Some(_) => Health::Failing,
        None if status.held_count + status.failure_count > 0 => Health::AttentionRequired,
        None if status.last_success.is_none() => Health::NotSynced,
        None if status.pending_count > 0 => Health::Behind,
        None => Health::InSync,
    };
    let note = match service.config.targets.get(&status.target) {
        None => "target, not in this config",
        Some(_) if status.is_rebuilding => "target, building an index with the new model",
        Some(_) => "target",
    };
    let mut html = format!(
        "{}<div class=facts><dl><div><dt>Entries<dd>{}</div><div><dt>Last success<dd>{}</div>\
         <div><dt>Pending documents<dd>{}</div><div><dt>Lag<dd>{}</div></dl></div>",
        render_header(&status.target, health, note),
        status.entry_count,
        format_last_success(status.last_success),
        status.pending_count,
        status.lag_seconds.map_or_else(|| "unknown".to_owned(), format_seconds),
    );
    if let Some(error) = &status.last_error {
        html += &format!("<h3>The last delivery failed</h3><p>{}</p>", escape_html(error));
    }
    if status.held_count > 0 {
        html += &format!(
            "<h3>Deletes held</h3><p>{}</p>",
            escape_html(&service.wording.format_held_entries(status.held_count))
        );
    }
    if status.failure_count > 0 {
        let failures = service.with_mirror(|mirror| {
            mirror.list_delivery_failures(Some(&status.target), MAX_DISPLAYED_FAILURES)
        })?;
        let rows = failures
            .into_iter()
            .map(|failure| (format!("{}: {}", failure.source_id, failure.external_id), failure.reason));
        html += &render_failure_table(
            rows,
            status.failure_count,
            &service.wording.format_failures_command(&status.target),
        );
    }
    Ok((health, html + "</section>"))
}
