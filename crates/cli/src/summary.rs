//! Prints the report of a run.

use std::io::Write;

use truesync::Report;

use crate::{
    approval::format_failures_command,
    exit::CommandError,
    output::{self, escape_inline, pluralize, print_stderr},
    wording::format_reason,
};

pub fn print_summary(report: &Report, json: bool, dry_run: bool) -> Result<(), CommandError> {
    let mut out = Vec::new();
    let note = if dry_run { " (dry run: nothing was written)" } else { "" };
    if json {
        output::write_json_line(&mut out, report)?;
    } else {
        writeln!(out, "{}{note}", escape_inline(&report.to_string()))?;
    }
    Ok(output::print_ignoring_broken_pipe(&out)?)
}

pub fn print_failures(report: &Report, dry_run: bool) {
    let name = &report.source;
    for failure in &report.first_failures {
        print_stderr(format_args!("{name}: {}: {}", failure.subject, format_reason(&failure.reason)));
    }
    let omitted_count = report.failed.saturating_sub(report.first_failures.len() as u64);
    if omitted_count > 0 {
        let advice =
            if dry_run { String::new() } else { format!("; see `{}`", format_failures_command(name)) };
        print_stderr(format_args!("{name}: and {}{advice}", pluralize(omitted_count, "more failure")));
    }
}
