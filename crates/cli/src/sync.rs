use std::{ffi::OsString, sync::Arc};

use parking_lot::Mutex;
use truesync::{Error, Report, ShortAcl, SourceConfig, SyncOptions, derive::Pipeline, sources::Shape};

use crate::{
    approval::Approval,
    arguments::SyncArguments,
    context::Context,
    deliver, derive,
    exit::{self, CommandError, Exit},
    groups,
    output::{pluralize, print_stderr},
    progress::{self, ChunkPreview, NoticeObserver, Progress},
    summary::{print_failures, print_summary},
    wording::format_error,
};

/// One source to sync.
struct Job {
    name: String,
    config: SourceConfig,
    /// Whether `name` was derived from the source's path.
    is_named_by_path: bool,
}

struct Session<'a> {
    context: &'a Context,
    arguments: &'a SyncArguments,
    command_line: &'a [OsString],
    /// Derived work is skipped unless a source has reached the database.
    has_opened_database: bool,
    preview: Option<ChunkPreview>,
}

pub fn run_sync(
    context: &Context,
    arguments: &SyncArguments,
    command_line: &[OsString],
) -> Result<Exit, CommandError> {
    let group_names = select_groups(context, arguments);
    let jobs = build_jobs(context, arguments, !group_names.is_empty())?;
    exit::install_interrupt_handler();
    // Groups come first, so that no other work can delay or prevent the removal of a member.
    let mut sync_status = Exit::Success;
    for name in &group_names {
        sync_status = sync_status.max(groups::sync_groups(context, name, arguments));
    }
    if arguments.source.is_none() && arguments.name.is_none() {
        let has_ended_groups = groups::end_unconfigured_groups(context, arguments.dry_run)?;
        if jobs.is_empty() && group_names.is_empty() && !has_ended_groups {
            return Err(CommandError::usage(
                "nothing to sync; pass a SOURCE, or list sources in truesync.toml",
            ));
        }
    }
    let pipeline = context.config.derive.open()?;
    let session = Session { context, arguments, command_line, has_opened_database: false, preview: None };
    let mut targets = deliver::open_targets(context, None)?;
    // What a target would get depends on chunks that a dry run does not store.
    if arguments.dry_run {
        targets.clear();
    }
    let status =
        deliver::deliver_during(context, &mut targets, &pipeline, || Ok(session.run_jobs(&jobs, &pipeline)))?;
    Ok(sync_status.max(status))
}

/// Returns the configured group sources that `arguments` name: all of them, if they name no source.
fn select_groups<'a>(context: &'a Context, arguments: &SyncArguments) -> Vec<&'a String> {
    let names = context.config.groups.keys();
    match (&arguments.source, &arguments.name) {
        (None, None) => names.collect(),
        (Some(selected), None) | (None, Some(selected)) => names.filter(|name| *name == selected).collect(),
        (Some(_), Some(_)) => Vec::new(),
    }
}

fn build_jobs(
    context: &Context,
    arguments: &SyncArguments,
    has_groups: bool,
) -> Result<Vec<Job>, CommandError> {
    let configured = &context.config.sources;
    let build_job = |name: &str, config: &SourceConfig| Job {
        name: name.to_owned(),
        config: config.clone(),
        is_named_by_path: false,
    };
    let mut jobs = match (&arguments.source, &arguments.name) {
        (None, None) if !arguments.acl.is_empty() || arguments.acl_field.is_some() => {
            return Err(CommandError::usage("--acl and --acl-field apply to one source; pass a SOURCE"));
        }
        (None, None) => configured.iter().map(|(name, config)| build_job(name, config)).collect(),
        _ if has_groups => Vec::new(),
        (None, Some(name)) => match configured.get(name) {
            Some(config) => vec![build_job(name, config)],
            None => {
                return Err(CommandError::usage(format!(
                    "the config has no source {name:?}; pass a SOURCE too"
                )));
            }
        },
        (Some(source), None) if configured.contains_key(source) => {
            vec![build_job(source, &configured[source])]
        }
        (Some(source), name) => {
            let argument_config = context.config.create_source_config(source);
            let is_named_by_path = name.is_none();
            let name = name.clone().map_or_else(|| argument_config.default_name(), Ok)?;
            // The configured settings, in particular the ACL, also apply when the source is given by location.
            let config = configured
                .get(&name)
                .map_or_else(|| argument_config.clone(), |config| config.with_origin_of(&argument_config));
            vec![Job { name, config, is_named_by_path }]
        }
    };
    for job in &mut jobs {
        apply_overrides(&mut job.config, arguments)?;
    }
    Ok(jobs)
}

fn apply_overrides(config: &mut SourceConfig, arguments: &SyncArguments) -> Result<(), CommandError> {
    for (key, patterns) in [("include", &arguments.include), ("exclude", &arguments.exclude)] {
        if !patterns.is_empty() {
            config.settings.insert(key.to_owned(), patterns.clone().into());
        }
    }
    for (key, argument) in [
        ("encoding", &arguments.encoding),
        ("ocr_language", &arguments.ocr_language),
        ("date_order", &arguments.date_order),
        ("id_field", &arguments.id_field),
        ("body_field", &arguments.body_field),
        ("title_field", &arguments.title_field),
        ("url_field", &arguments.url_field),
        ("source_url", &arguments.source_url),
    ] {
        if let Some(value) = argument {
            config.settings.insert(key.to_owned(), value.clone().into());
        }
    }
    config.checksum |= arguments.checksum;
    config.mode = arguments.mode.map(Into::into).or(config.mode);
    if !arguments.acl.is_empty() {
        let ShortAcl(acl) = ShortAcl::from_entries(&arguments.acl)
            .map_err(|error| CommandError::usage(format!("--acl: {error}")))?;
        config.acl = Some(acl);
    }
    config.acl_field = arguments.acl_field.clone().or(config.acl_field.take());
    Ok(())
}

impl Session<'_> {
    /// Syncs each of `jobs`, and then runs `pipeline`.
    fn run_jobs(mut self, jobs: &[Job], pipeline: &Pipeline) -> Exit {
        let (dry_run, mut sync_status) = (self.arguments.dry_run, Exit::Success);
        if dry_run {
            self.preview = pipeline.load_chunker().map(|chunker| Arc::new((chunker, Mutex::default())));
        }
        for job in jobs {
            let job_status = self.run_job(job).unwrap_or_else(|error| {
                print_stderr(format_args!("error: {}: {error}", job.name));
                error.exit_status()
            });
            sync_status = sync_status.max(job_status);
        }
        if pipeline.is_empty() || !self.has_opened_database {
            return sync_status;
        }
        let take_estimate = || self.preview.map_or_default(|preview| std::mem::take(&mut *preview.1.lock()));
        let derive_result = derive::derive_after_sync(self.context, pipeline, dry_run.then(take_estimate));
        sync_status.max(derive_result.unwrap_or_else(|error| error.report()))
    }

    fn run_job(&mut self, job: &Job) -> Result<Exit, CommandError> {
        let Self { context, arguments, .. } = *self;
        let options = SyncOptions {
            dry_run: arguments.dry_run,
            allow_deletes: arguments.allow_deletes.unwrap_or(0),
            rescope: arguments.rescope,
            pin_location: job.is_named_by_path,
            observer: Arc::new(NoticeObserver),
            ..job.config.options()
        };
        let mut source = context.pool.open_source(&job.name, &job.config, &options)?;
        let description = source.describe();
        let lists_all_documents = description.shape != Shape::Pipe && !description.has_cursor;
        let mut expected_count = None;
        if lists_all_documents && progress::is_bar_enabled() {
            let document_count = context.pool.with_reader(|mirror| mirror.get_document_count(&job.name));
            expected_count = document_count.ok().filter(|count| *count > 0);
        }
        let progress = Arc::new(
            Progress::new(&job.name, expected_count, arguments.dry_run.then_some(context.json))
                .with_preview(self.preview.clone()),
        );
        let options = SyncOptions { observer: progress.clone(), ..options };
        let outcome = context.pool.sync_source(&job.name, source.as_mut(), &options);
        self.has_opened_database |= !matches!(outcome, Err(Error::Store(_)));
        progress.finish();
        match outcome {
            Ok(report) => {
                print_summary(&report, context.json, arguments.dry_run)?;
                self.print_warnings(job, &report);
                Ok(Exit::attention_required_if(report.needs_attention()))
            }
            Err(Error::BrokeOff { cause, report }) => {
                print_summary(&report, context.json, arguments.dry_run)?;
                print_failures(&report, arguments.dry_run);
                print_stderr(format_args!("error: {}: {}", job.name, format_error(&cause)));
                Ok(Exit::Failure)
            }
            Err(error) => Err(error.into()),
        }
    }

    fn print_warnings(&self, job: &Job, report: &Report) {
        let name = &report.source;
        print_failures(report, self.arguments.dry_run);
        for id in &report.credential_file_ids {
            print_stderr(format_args!(
                "{name}: {id}: skipped as a credential file; to sync it, name it exactly in include"
            ));
        }
        if !report.complete {
            print_stderr(format_args!(
                "{name}: the listing may be incomplete, so missing documents were not deleted"
            ));
        }
        if report.held > 0 {
            let approval = Approval {
                name: (self.arguments.source.is_none() && self.arguments.name.is_none()).then_some(name),
                held_count: report.held,
                needs_full_mode: report.needs_snapshot && job.config.suppresses_snapshots(),
            };
            let reason = report.held_reason.as_deref().unwrap_or("of an earlier run");
            print_stderr(format_args!(
                "{name}: the removal of {} is held because {reason}; --dry-run lists them",
                pluralize(report.held, "document")
            ));
            print_stderr(format_args!(
                "{name}: if they are really gone, run: {}",
                approval.format_command(self.command_line)
            ));
        }
    }
}
