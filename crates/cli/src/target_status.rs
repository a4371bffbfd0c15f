//! The targets in the output of `status`.

use std::{io::Write, time::Duration};

use truesync::{
    deliver::TargetStatus,
    display::{format_last_success, format_seconds},
    get_age,
};

use crate::output::{self, escape_inline, print_stderr};

const HEADINGS: [&str; 7] = ["TARGET", "ENTRIES", "PENDING", "LAG", "LAST SUCCESS", "HELD", "FAILURES"];

pub fn write_table(out: &mut impl Write, targets: &[TargetStatus]) -> std::io::Result<()> {
    let mut rows = vec![HEADINGS.map(str::to_owned).to_vec()];
    for status in targets {
        rows.push(vec![
            escape_inline(&status.target).to_string(),
            status.entry_count.to_string(),
            status.pending_count.to_string(),
            status.lag_seconds.map_or_else(|| "-".to_owned(), format_seconds),
            format_last_success(status.last_success),
            status.held_count.to_string(),
            status.failure_count.to_string(),
        ]);
    }
    output::write_aligned_rows(out, &rows)?;
    for status in targets {
        let name = escape_inline(&status.target);
        if status.is_rebuilding {
            writeln!(out, "target {name}: an index with the new model is being built")?;
        }
        if let Some(error) = &status.last_error {
            writeln!(out, "target {name}: the last delivery failed: {}", escape_inline(error))?;
        }
    }
    Ok(())
}

/// Prints a line for each target that has not been up to date within `max_age`, and returns whether there is one.
pub fn report_stale_targets(targets: &[TargetStatus], max_age: Duration) -> bool {
    let mut has_stale_target = false;
    for status in targets {
        let is_recent = status.last_success.and_then(get_age).is_some_and(|age| age <= max_age);
        if !is_recent || status.lag_seconds.is_none_or(|lag| lag > max_age.as_secs()) {
            print_stderr(format_args!(
                "target {}: it has not been up to date within --max-age; run `truesync deliver`",
                status.target
            ));
            has_stale_target = true;
        }
    }
    has_stale_target
}
