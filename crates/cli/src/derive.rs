use std::{fmt::Display, sync::Arc};

use serde::Serialize;
use truesync::{
    MirrorPool, SyncOptions,
    derive::{DeriveReport, Estimate, Pipeline},
};

use crate::{
    context::Context,
    exit::{self, CommandError, Exit},
    output::{self, pluralize, print_stderr},
    progress::{Progress, build_notice_options},
};

pub fn run_derive(context: &Context, dry_run: bool, prune: bool) -> Result<Exit, CommandError> {
    let pipeline = context.config.derive.open()?;
    if pipeline.is_empty() && !prune {
        return Err(CommandError::usage(
            "no derive steps are configured; add [derive.chunks] to truesync.toml",
        ));
    }
    exit::install_interrupt_handler();
    if prune {
        let options = SyncOptions { dry_run, ..build_notice_options() };
        for step in context.pool.prune(&pipeline, &options)? {
            print_stderr(format_args!(
                "{step}: its outputs {} deleted",
                if dry_run { "would be" } else { "were" }
            ));
        }
    }
    if dry_run {
        print_result(context, &context.pool.estimate_derived_work(&pipeline, None)?)?;
        return Ok(Exit::Success);
    }
    let report = run_pipeline(&context.pool, &pipeline)?;
    print_result(context, &report)?;
    Ok(report_failures(&report))
}

pub fn derive_after_sync(
    context: &Context,
    pipeline: &Pipeline,
    dry_run_estimate: Option<Estimate>,
) -> Result<Exit, CommandError> {
    let print_summary = |line: String| output::print_side_summary(&line, context.json);
    if dry_run_estimate.is_some() {
        print_summary(context.pool.estimate_derived_work(pipeline, dry_run_estimate)?.to_string())?;
        return Ok(Exit::Success);
    }
    let report = run_pipeline(&context.pool, pipeline)?;
    if report != DeriveReport::default() {
        print_summary(report.to_string())?;
    }
    Ok(report_failures(&report))
}

fn run_pipeline(pool: &MirrorPool, pipeline: &Pipeline) -> truesync::Result<DeriveReport> {
    let progress = Arc::new(Progress::new("derived work", None, None));
    let outcome =
        pool.derive(pipeline, &SyncOptions { observer: progress.clone(), ..SyncOptions::default() });
    progress.finish();
    outcome
}

fn print_result(context: &Context, result: &(impl Serialize + Display)) -> Result<(), CommandError> {
    let line = if context.json { serde_json::json!(result).to_string() } else { result.to_string() };
    Ok(output::print_ignoring_broken_pipe(format!("{line}\n").as_bytes())?)
}

fn report_failures(report: &DeriveReport) -> Exit {
    for (source, failure) in &report.first_failures {
        print_stderr(format_args!("{source}: {}: {}", failure.subject, failure.reason));
    }
    let omitted_count = report.failed - report.first_failures.len() as u64;
    if omitted_count > 0 {
        print_stderr(format_args!(
            "and {}; see `truesync failures`",
            pluralize(omitted_count, "more failure")
        ));
    }
    Exit::attention_required_if(report.failed > 0)
}
