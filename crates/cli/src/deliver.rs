//! Delivery to the configured targets.

use std::sync::Arc;

use truesync::{
    CancellationToken, Error, SyncOptions,
    deliver::{DeliveryReport, NamedTarget},
    derive::Pipeline,
    store::StoreError,
};

use crate::{
    arguments::DeliverArguments,
    context::Context,
    exit::{self, CommandError, Exit},
    output::{self, escape_inline, pluralize, print_stderr},
    progress::{DeliveryProgress, build_notice_options},
    wording::{format_error, format_held_entries},
};

/// Opens the configured target `name`, or else all of them.
pub fn open_targets(context: &Context, name: Option<&str>) -> Result<Vec<NamedTarget>, CommandError> {
    let mut targets = context.config.open_targets(&CancellationToken::default())?;
    targets.retain(|target| name.is_none_or(|name| name == target.get_name()));
    Ok(targets)
}

pub fn run_deliver(context: &Context, arguments: &DeliverArguments) -> Result<Exit, CommandError> {
    let name = arguments.name.as_deref();
    if arguments.forget {
        return forget_target(context, name.unwrap_or_default());
    }
    let (mut targets, pipeline) = (open_targets(context, name)?, context.config.derive.open()?);
    if targets.is_empty() {
        let table = format!("[targets.{}]", name.unwrap_or("NAME"));
        return Err(CommandError::usage(format!("nothing to deliver to; add {table} to truesync.toml")));
    }
    exit::install_interrupt_handler();
    let progress = Arc::new(DeliveryProgress::default());
    let options = SyncOptions {
        dry_run: arguments.dry_run,
        allow_deletes: arguments.allow_deletes.unwrap_or(0),
        observer: progress.clone(),
        ..SyncOptions::default()
    };
    let ((), results) = context.pool.deliver_during(&mut targets, &pipeline, &options, || ());
    progress.finish();
    let mut status = Exit::Success;
    for (target, result) in targets.iter().zip(results) {
        let report = match result {
            Ok(report) => report,
            Err(error) => {
                status = status.max(report_error(target, error));
                continue;
            }
        };
        let line = match (context.json, arguments.dry_run) {
            (true, _) => serde_json::json!(report).to_string(),
            (false, true) => format!("{} (dry run)", escape_inline(&report.to_string())),
            (false, false) => escape_inline(&report.to_string()).to_string(),
        };
        output::print_ignoring_broken_pipe(format!("{line}\n").as_bytes())?;
        status = status.max(report_problems(&report));
    }
    Ok(status)
}

fn forget_target(context: &Context, name: &str) -> Result<Exit, CommandError> {
    let options = build_notice_options();
    context.pool.with_writer(&options, |mirror| mirror.forget_target(name, &options))?;
    print_stderr(format_args!("target {name}: its manifest was dropped; its entries were not deleted"));
    Ok(Exit::Success)
}

/// Runs `command` while `targets` are kept up to date, and returns the worse status of the two.
pub fn deliver_during(
    context: &Context,
    targets: &mut [NamedTarget],
    pipeline: &Pipeline,
    command: impl FnOnce() -> Result<Exit, CommandError>,
) -> Result<Exit, CommandError> {
    let progress = Arc::new(DeliveryProgress::default());
    let options = SyncOptions { observer: progress.clone(), ..SyncOptions::default() };
    let (status, results) = context.pool.deliver_during(targets, pipeline, &options, command);
    progress.finish();
    let mut status = status.unwrap_or_else(|error| error.report());
    for (target, result) in targets.iter().zip(results) {
        match result {
            Ok(report) => {
                if report.has_changes() || report.pending > 0 {
                    output::print_side_summary(&report.to_string(), context.json)?;
                }
                status = status.max(report_problems(&report));
            }
            // The command has reported why it created no database.
            Err(Error::Store(StoreError::NotFound(_))) => {}
            Err(error) => status = status.max(report_error(target, error)),
        }
    }
    Ok(status)
}

pub fn report_error(target: &NamedTarget, error: Error) -> Exit {
    print_stderr(format_args!("error: target {}: {}", target.get_name(), format_error(&error)));
    CommandError::from(error).exit_status()
}

pub fn report_problems(report: &DeliveryReport) -> Exit {
    let name = &report.target;
    for failure in &report.first_failures {
        print_stderr(failure);
    }
    let omitted_count = report.failed.saturating_sub(report.first_failures.len() as u64);
    if omitted_count > 0 {
        print_stderr(format_args!(
            "and {}; see `truesync failures`",
            pluralize(omitted_count, "more failure")
        ));
    }
    if report.held > 0 {
        print_stderr(format_args!("target {name}: {}", format_held_entries(report.held)));
    }
    if let Some(error) = &report.error {
        print_stderr(format_args!("target {name}: {error}"));
    }
    Exit::attention_required_if(report.needs_attention())
}
