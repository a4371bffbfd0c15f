//! The command that removes a source.

use std::io::{self, IsTerminal, Write};

use truesync::{Error, SourceStatus};

use crate::{
    context::Context,
    deliver,
    exit::{CommandError, Exit},
    output::{self, escape_inline, pluralize, print_stderr, write_json_line},
    progress::build_notice_options,
};

pub fn remove_source(
    context: &Context,
    name: &str,
    confirmed: bool,
    purge: bool,
) -> Result<Exit, CommandError> {
    let status = match context.pool.with_reader(|mirror| mirror.get_status(name)) {
        // A removed source still has deletions to purge.
        Err(Error::UnknownSource(_)) if purge => SourceStatus::default(),
        status => status?,
    };
    let mut targets = deliver::open_targets(context, None)?;
    // Removal needs no embedder, and so none of its secrets.
    let pipeline = context.config.derive.open().unwrap_or_default();
    let (removed_count, noun) = match status.membership_count {
        Some(count) => (count, "membership"),
        None => (status.document_count, "document"),
    };
    let description = format!("{} and its {}", escape_inline(name), pluralize(removed_count, noun));
    if !confirmed && !prompt_for_confirmation(&format!("Remove {description}? [y/N] "))? {
        return Err(CommandError::usage(format!("{name} was not removed; answer y, or pass --yes")));
    }
    if purge {
        context.pool.purge(name, &build_notice_options())?;
    } else {
        context.pool.remove(name, &build_notice_options())?;
    }
    let mut out = Vec::new();
    if context.json {
        write_json_line(&mut out, &serde_json::json!({"source": name, "removed": removed_count}))?;
    } else {
        writeln!(out, "removed {description}")?;
    }
    output::print_ignoring_broken_pipe(&out)?;
    for status in context.pool.with_reader(|mirror| mirror.list_target_statuses(&context.config))? {
        if !context.config.targets.contains_key(&status.target) && status.entry_count > 0 {
            let target = status.target;
            print_stderr(format_args!(
                "target {target}: it is not in the config, so it keeps any entries of {name} until its next delivery"
            ));
        }
    }
    deliver::deliver_during(context, &mut targets, &pipeline, || Ok(Exit::Success))
}

fn prompt_for_confirmation(question: &str) -> io::Result<bool> {
    let _ = write!(io::stderr(), "{question}{}", if io::stdin().is_terminal() { "" } else { "\n" });
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}
