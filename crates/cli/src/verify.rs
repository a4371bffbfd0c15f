//! The command that verifies sources and targets.

use std::io::Write;

use truesync::{
    Error,
    deliver::{ListingSupport, NamedTarget, TargetVerification},
    store::StoreError,
};

use crate::{
    context::Context,
    deliver,
    exit::{CommandError, Exit},
    output::{self, escape_inline, pluralize, print_stderr, write_json_line},
    progress::build_notice_options,
    wording::format_error,
};

pub fn run_verify(context: &Context, name: Option<&str>, repair: bool) -> Result<Exit, CommandError> {
    let mut targets = deliver::open_targets(context, name)?;
    let mut status = Exit::Success;
    if targets.is_empty() || name.is_none_or(|name| context.config.sources.contains_key(name)) {
        match verify_sources(context, name, repair) {
            // A corrupt database says nothing about what a target should have.
            Err(CommandError::Mirror(error @ Error::Store(StoreError::Corrupt(_)))) => {
                print_stderr(format_error(&error));
                return Ok(Exit::AttentionRequired);
            }
            result => status = result?,
        }
    }
    for target in &mut targets {
        let target_status = match verify_target(context, target, repair, name.is_some()) {
            Err(CommandError::Mirror(error)) => deliver::report_error(target, error),
            result => result?,
        };
        status = status.max(target_status);
    }
    Ok(status)
}

fn verify_target(
    context: &Context,
    target: &mut NamedTarget,
    repair: bool,
    is_named: bool,
) -> Result<Exit, CommandError> {
    let (pipeline, options) = (context.config.derive.open()?, build_notice_options());
    let verification =
        context.pool.with_reader(|mirror| mirror.verify_target(target, &pipeline, &options))?;
    let mut out = Vec::new();
    if context.json {
        write_json_line(&mut out, &verification)?;
    } else {
        write_target_verification(&mut out, &verification)?;
    }
    output::print_ignoring_broken_pipe(&out)?;
    if !repair {
        if verification.has_differences() {
            print_stderr(format_args!("target {}: run `truesync verify --repair`", verification.target));
        }
        return Ok(Exit::attention_required_if(verification.has_differences()));
    }
    // The repair of a target that cannot be read sends every entry again, so it must be asked for by name.
    let report = if is_named || verification.listing != ListingSupport::None {
        context.pool.with_writer(&options, |mirror| mirror.repair_target(target, &pipeline, &options))?
    } else {
        context.pool.deliver(target, &pipeline, &options)?
    };
    output::print_side_summary(&report.to_string(), context.json)?;
    Ok(deliver::report_problems(&report))
}

fn write_target_verification(out: &mut impl Write, verification: &TargetVerification) -> std::io::Result<()> {
    let TargetVerification { checked, missing, stale, extra, .. } = verification;
    let name = escape_inline(&verification.target);
    for difference in &verification.differences {
        let (source, id) = (escape_inline(&difference.source_id), escape_inline(&difference.external_id));
        writeln!(
            out,
            "target {name}: {source}: {id}: chunk {} is {}",
            difference.position, difference.problem
        )?;
    }
    write!(out, "target {name}: {checked} checked, {missing} missing, {stale} stale, {extra} extra")?;
    if verification.waiting > 0 {
        write!(out, ", {} waiting for derived work", pluralize(verification.waiting, "document"))?;
    }
    if verification.listing == ListingSupport::None {
        write!(out, "; it cannot be listed, so these counts come from the manifest of what it was sent")?;
    }
    writeln!(out)
}

fn verify_sources(context: &Context, name: Option<&str>, repair: bool) -> Result<Exit, CommandError> {
    let verifications = if repair {
        context.pool.repair(name, &build_notice_options())?
    } else {
        context.pool.verify(name)?
    };
    let mut any_damaged = false;
    let mut out = Vec::new();
    for verification in verifications {
        any_damaged |= !verification.damaged.is_empty();
        if context.json {
            write_json_line(&mut out, &verification)?;
            continue;
        }
        let source = escape_inline(&verification.source);
        for damage in &verification.damaged {
            writeln!(out, "{source}: {}: {}", escape_inline(&damage.external_id), damage.problem)?;
        }
        write!(
            out,
            "{source}: {} checked, {} damaged",
            pluralize(verification.checked, "document"),
            verification.damaged.len()
        )?;
        match verification.awaiting_fetch {
            0 => writeln!(out)?,
            count => writeln!(out, ", {count} waiting to be fetched again")?,
        }
    }
    output::print_ignoring_broken_pipe(&out)?;
    if any_damaged {
        print_stderr(if repair {
            "run `truesync sync` to restore the damaged documents"
        } else {
            "run `truesync verify --repair`, then sync"
        });
    }
    Ok(Exit::attention_required_if(any_damaged && !repair))
}
