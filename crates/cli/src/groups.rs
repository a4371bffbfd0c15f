//! The part of `truesync sync` that syncs groups.

use std::sync::Arc;

use truesync::{Error, Report, SyncOptions};

use crate::{
    arguments::SyncArguments,
    context::Context,
    exit::{CommandError, Exit},
    output::print_stderr,
    progress::Progress,
    summary::{print_failures, print_summary},
    wording::format_error,
};

const EXPIRY_NOTICE: &str = "memberships that could not be read expire 24 hours after they last were";

/// Syncs the configured group source `name`, and prints its outcome.
pub fn sync_groups(context: &Context, name: &str, arguments: &SyncArguments) -> Exit {
    try_sync_groups(context, name, arguments.dry_run).unwrap_or_else(|error| {
        print_stderr(format_args!("error: {name}: {error}"));
        error.exit_status()
    })
}

fn try_sync_groups(context: &Context, name: &str, dry_run: bool) -> Result<Exit, CommandError> {
    let config = context.config.groups.get(name).ok_or_else(|| Error::UnknownSource(name.to_owned()))?;
    let progress = Arc::new(Progress::new(name, None, dry_run.then_some(context.json)));
    let options = SyncOptions { dry_run, observer: progress.clone(), ..config.build_options() };
    let outcome = context.pool.sync_groups(name, config, &options);
    progress.finish();
    let (report, exit_status) = match outcome {
        Ok(report) => {
            let exit_status = Exit::attention_required_if(report.needs_attention());
            (report, exit_status)
        }
        Err(Error::BrokeOff { cause, report }) => {
            print_stderr(format_args!("error: {name}: {}", format_error(&cause)));
            (*report, if cause.is_usage_error() { Exit::Usage } else { Exit::Failure })
        }
        Err(error) => return Err(error.into()),
    };
    print_summary(&report, context.json, dry_run)?;
    print_failures(&report, dry_run);
    if !report.complete {
        print_stderr(format_args!("{name}: {EXPIRY_NOTICE}"));
    }
    Ok(exit_status)
}

/// Ends the memberships of group sources that were taken out of the config. Returns whether there were any.
pub fn end_unconfigured_groups(context: &Context, dry_run: bool) -> Result<bool, CommandError> {
    let options = SyncOptions { dry_run, ..SyncOptions::default() };
    let reports = context.pool.end_unconfigured_groups(&context.config, &options)?;
    for report @ Report { source, .. } in &reports {
        print_summary(report, context.json, dry_run)?;
        print_stderr(format_args!(
            "{source}: the config no longer has these groups, so their memberships end; `truesync remove` drops the source"
        ));
    }
    Ok(!reports.is_empty())
}
