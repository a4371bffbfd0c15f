use std::{io::Write, time::Duration};

use truesync::{Error, SourceStatus, display::format_last_success, get_age};

use crate::{
    approval::format_failures_command,
    context::Context,
    exit::{CommandError, Exit},
    output::{self, escape_inline, print_stderr},
    target_status,
    wording::format_reason,
};

const HEADINGS: [&str; 7] =
    ["SOURCE", "DOCUMENTS", "GENERATION", "LAST SUCCESS", "HELD", "FAILURES", "BACKLOG"];

pub fn print_status(
    context: &Context,
    name: Option<&str>,
    max_age: Option<Duration>,
) -> Result<Exit, CommandError> {
    let mut sources = context.pool.with_reader(|mirror| mirror.list_statuses_with(&context.config))?;
    let mut targets = context.pool.with_reader(|mirror| mirror.list_target_statuses(&context.config))?;
    if let Some(name) = name {
        sources.retain(|status| status.source == name);
        targets.retain(|status| status.target == name);
        if sources.is_empty() && targets.is_empty() {
            return Err(Error::UnknownSource(name.to_owned()).into());
        }
    }

    let mut out = Vec::new();
    if context.json {
        for status in &sources {
            output::write_json_line(&mut out, status)?;
        }
        for status in &targets {
            output::write_json_line(&mut out, status)?;
        }
    } else {
        if name.is_none() || !sources.is_empty() {
            write_table(&mut out, &sources)?;
        }
        if !targets.is_empty() {
            if !out.is_empty() {
                writeln!(out)?;
            }
            target_status::write_table(&mut out, &targets)?;
        }
    }
    output::print_ignoring_broken_pipe(&out)?;

    let Some(max_age) = max_age else { return Ok(Exit::Success) };
    let has_no_source = name.is_none() && sources.is_empty();
    let mut is_stale = has_no_source | target_status::report_stale_targets(&targets, max_age);
    for status in &sources {
        let name = &status.source;
        if status.last_success.and_then(get_age).is_none_or(|age| age > max_age) {
            print_stderr(format_args!(
                "{name}: last success {}, which exceeds --max-age; sync the source",
                format_last_success(status.last_success)
            ));
            is_stale = true;
        } else if let Some(outage) = context.pool.with_reader(|mirror| mirror.find_outage(name))? {
            print_stderr(format_args!("{name}: {outage}; see `{}`", format_failures_command(name)));
            is_stale = true;
        }
    }
    if has_no_source {
        print_stderr("no source has been synced; run `truesync sync`");
    }
    Ok(Exit::attention_required_if(is_stale))
}

fn write_table(out: &mut impl Write, sources: &[SourceStatus]) -> std::io::Result<()> {
    let mut rows = vec![HEADINGS.map(str::to_owned).to_vec()];
    for status in sources {
        rows.push(vec![
            escape_inline(&status.source).to_string(),
            match status.membership_count {
                Some(count) => output::pluralize(count, "membership"),
                None => status.document_count.to_string(),
            },
            status.generation.to_string(),
            format_last_success(status.last_success),
            status.held_delete_count.to_string(),
            status.failure_count.to_string(),
            status.pending_hint_count.to_string(),
        ]);
    }
    add_optional_column(
        &mut rows,
        "PENDING CHUNKS",
        sources.iter().map(|status| status.pending_chunks).collect(),
    );
    add_optional_column(
        &mut rows,
        "PENDING VECTORS",
        sources.iter().map(|status| status.pending_vectors).collect(),
    );
    output::write_aligned_rows(out, &rows)?;
    for status in sources {
        if let Some(reason) = &status.held_reason {
            writeln!(
                out,
                "{}: changes are held because {}",
                escape_inline(&status.source),
                escape_inline(reason)
            )?;
        }
        if let Some(error) = &status.last_error {
            writeln!(
                out,
                "{}: the last run failed: {}",
                escape_inline(&status.source),
                escape_inline(&format_reason(error))
            )?;
        }
    }
    Ok(())
}

/// Appends a column unless all `counts` are `None`. The first of `rows` has the headings.
fn add_optional_column(rows: &mut [Vec<String>], heading: &str, counts: Vec<Option<u64>>) {
    if counts.iter().all(Option::is_none) {
        return;
    }
    rows[0].push(heading.to_owned());
    for (row, count) in rows[1..].iter_mut().zip(counts) {
        row.push(count.map_or_else(|| "-".to_owned(), |count| count.to_string()));
    }
}
