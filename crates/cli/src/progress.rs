use std::{
    io::{IsTerminal, Write},
    sync::{Arc, OnceLock},
    time::Duration,
};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use truesync::{
    DeriveProgress, Membership, Observer, Report, SyncOptions,
    derive::{Chunker, Estimate},
    store::Commit,
};

use crate::output::{self, escape_inline, print_stderr};

/// The progress bar appears only after this delay, so short runs show none.
const DISPLAY_DELAY: Duration = Duration::from_millis(500);
const STEP_TEMPLATE: &str = "{spinner} {msg} [{bar:24}] {human_pos}/{human_len} at {per_sec:0}, {eta} left";

/// The bar needs a terminal, and log lines would overwrite it.
pub fn is_bar_enabled() -> bool {
    std::io::stderr().is_terminal() && LevelFilter::current() == LevelFilter::OFF
}

/// Prints a notice when a run waits for a lock or its access settings are superseded.
pub struct NoticeObserver;

/// Returns the default options, with a [`NoticeObserver`].
pub fn build_notice_options() -> SyncOptions {
    SyncOptions { observer: Arc::new(NoticeObserver), ..SyncOptions::default() }
}

impl Observer for NoticeObserver {
    fn on_lock_wait(&self, source: &str) {
        print_stderr(format_args!(
            "{source}: another run holds the lock on this source; waiting for it to finish"
        ));
    }

    fn on_settings_ignored(&self, source: &str) {
        print_stderr(format_args!("{source}: another run stored newer access settings, which this run uses"));
    }

    fn on_stored_setting_used(&self, source: &str, key: &str) {
        print_stderr(format_args!(
            "{source}: the config has no `{key}`, so the stored one applies; to remove it, set it to an empty value"
        ));
    }
}

/// Shows the progress of one sync or of derived work: a bar on a terminal or, in a dry run, each id that would change.
pub struct Progress {
    source: String,
    bar: ProgressBar,
    /// `None` prints no ids, `Some(false)` prints them as text, and `Some(true)` as JSON.
    print_ids_as_json: Option<bool>,
    preview: Option<ChunkPreview>,
    /// The derive step that the bar shows.
    current_step: Mutex<String>,
}

/// Accumulates the chunk estimate for the documents that a dry run would write.
pub type ChunkPreview = Arc<(Chunker, Mutex<Estimate>)>;

impl Progress {
    /// `expected_count` is the length of the bar: the stored document count, if this run lists all documents.
    pub fn new(source: &str, expected_count: Option<u64>, print_ids_as_json: Option<bool>) -> Self {
        let is_visible = is_bar_enabled() && print_ids_as_json.is_none();
        let bar = ProgressBar::hidden();
        let bar_template = if expected_count.is_some() { "[{bar:24}] " } else { "" };
        if let Ok(style) =
            ProgressStyle::with_template(&format!("{{spinner}} {{elapsed}} {bar_template}{{wide_msg}}"))
        {
            bar.set_style(style.progress_chars("=> "));
        }
        let bar = bar.with_message(escape_inline(source).to_string());
        if let Some(count) = expected_count {
            bar.update(|state| state.set_len(count));
        }
        if is_visible {
            let weak_bar = bar.downgrade();
            std::thread::spawn(move || {
                std::thread::sleep(DISPLAY_DELAY);
                if let Some(bar) = weak_bar.upgrade()
                    && !bar.is_finished()
                {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.enable_steady_tick(Duration::from_millis(100));
                }
            });
        }
        Self {
            source: source.to_owned(),
            bar,
            print_ids_as_json,
            preview: None,
            current_step: Mutex::default(),
        }
    }

    pub fn with_preview(self, preview: Option<ChunkPreview>) -> Self {
        Self { preview, ..self }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    fn print_planned_membership(&self, action: &'static str, Membership { member, group }: &Membership) {
        if self.print_ids_as_json.is_some() {
            self.print_planned_changes([(action, format!("{member} in {group}").as_str())]);
        }
    }

    fn print_planned_changes<'a>(&self, changes: impl IntoIterator<Item = (&'static str, &'a str)>) {
        let Some(json) = self.print_ids_as_json else { return };
        let mut out = output::buffered_stdout();
        for (action, id) in changes {
            let result = if json {
                output::write_json_line(
                    &mut out,
                    &serde_json::json!({"source": self.source, "would": action, "external_id": id}),
                )
            } else {
                writeln!(out, "{action:<6} {}", escape_inline(id))
            };
            // A write error, such as a broken pipe, ends the output but not the run.
            if result.is_err() {
                break;
            }
        }
    }
}

impl Observer for Progress {
    fn on_lock_wait(&self, source: &str) {
        self.bar.suspend(|| NoticeObserver.on_lock_wait(source));
    }

    fn on_settings_ignored(&self, source: &str) {
        self.bar.suspend(|| NoticeObserver.on_settings_ignored(source));
    }

    fn on_stored_setting_used(&self, source: &str, key: &str) {
        self.bar.suspend(|| NoticeObserver.on_stored_setting_used(source, key));
    }

    fn on_membership_added(&self, membership: &Membership) {
        self.print_planned_membership("add", membership);
    }

    fn on_commit(&self, commit: &Commit, report: &Report) {
        if self.bar.elapsed() >= DISPLAY_DELAY {
            self.bar.set_position(report.added + report.updated + report.unchanged);
            self.bar.set_message(escape_inline(&report.to_string()).to_string());
        }
        if let Some((chunker, estimate)) = self.preview.as_deref() {
            for write in &commit.writes {
                estimate.lock().add_document(chunker, &write.document);
            }
        }
        for membership in &commit.removed_memberships {
            self.print_planned_membership("delete", membership);
        }
        let writes = commit
            .writes
            .iter()
            .map(|write| (if write.is_new { "add" } else { "update" }, write.document.external_id()));
        let deletes = commit.deletes.iter().filter(|delete| delete.row.is_some());
        self.print_planned_changes(
            writes.chain(deletes.map(|delete| ("delete", delete.external_id.as_str()))),
        );
    }

    fn on_derive_progress(&self, progress: &DeriveProgress) {
        self.bar.update(|state| {
            state.set_len(progress.total_count);
            state.set_pos(progress.completed_count);
        });
        let mut current_step = self.current_step.lock();
        if *current_step != progress.step {
            progress.step.clone_into(&mut current_step);
            // The rate of the previous step says nothing about this one.
            self.bar.reset_eta();
            self.bar.set_message(current_step.clone());
            if let Ok(style) = ProgressStyle::with_template(STEP_TEMPLATE) {
                self.bar.set_style(style.progress_chars("=> "));
            }
        }
    }

    fn on_change_held(&self, external_id: &str) {
        self.print_planned_changes([("hold", external_id)]);
    }
}

/// Shows the progress of deliveries. The bar is created by their first page, because a sync's bars precede it.
#[derive(Default)]
pub struct DeliveryProgress(OnceLock<Progress>);

impl DeliveryProgress {
    pub fn finish(&self) {
        if let Some(progress) = self.0.get() {
            progress.finish();
        }
    }
}

impl Observer for DeliveryProgress {
    fn on_lock_wait(&self, name: &str) {
        print_stderr(format_args!("{name}: another run holds its lock; waiting for it to finish"));
    }

    fn on_delivery_progress(&self, summary: &str) {
        let progress = self.0.get_or_init(|| Progress::new("", None, None));
        progress.bar.set_message(escape_inline(summary).to_string());
    }
}
