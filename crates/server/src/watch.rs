//! Converts file events to hints. An event that cannot be attributed to one file triggers a rescan.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use notify::{
    EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::{CreateKind, ModifyKind, RemoveKind},
};
use parking_lot::Mutex;
use truesync::{ChangeHint, WATCH_PROVIDER, sources::DirectorySource};

use super::{
    event::Event,
    queue::HintQueue,
    service::{Service, SourceRuntime},
};

/// Long enough to coalesce the events of one file save.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(30);
/// Deferred hints are stored after this long without a new one, so the delete guard sees a bulk delete in one run.
const QUIET_PERIOD: Duration = Duration::from_millis(400);
const MAX_DEFERRAL: Duration = Duration::from_secs(10);
/// The root is polled, because mounting over it or moving one of its ancestors produces no event.
const ROOT_CHECK_INTERVAL: Duration = Duration::from_secs(1);
const UNWATCHED_RESCAN_INTERVAL: Duration = Duration::from_secs(30);
const MAX_PATHS: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PathKind {
    Unknown,
    File,
    MaybeDirectory,
}

/// The file events received since the last poll.
#[derive(Default)]
struct PendingEvents {
    paths: BTreeMap<PathBuf, PathKind>,
    /// The directories that could not be watched, while the rest of the tree is.
    unwatched: Vec<(PathBuf, io::Error)>,
    lost_events: bool,
}

#[derive(Default)]
struct EventBuffer {
    pending: Mutex<PendingEvents>,
    events_available: Event,
}

impl EventBuffer {
    fn record_event(&self, event: notify::Result<notify::Event>) {
        let mut pending = self.pending.lock();
        match event {
            Ok(event) if event.need_rescan() || event.info() == Some("unmount") => pending.lost_events = true,
            Ok(notify::Event { kind: EventKind::Access(_), .. }) => return,
            Ok(event) if pending.paths.len() < MAX_PATHS => {
                let may_be_directory = matches!(
                    event.kind,
                    EventKind::Modify(ModifyKind::Name(_)) | EventKind::Remove(RemoveKind::Folder)
                );
                let is_new_file = event.kind == EventKind::Create(CreateKind::File);
                for path in event.paths {
                    // The first event determines the kind, so an editor's temporary file triggers no rescan.
                    let path_kind = pending.paths.entry(path).or_insert(PathKind::Unknown);
                    if *path_kind == PathKind::Unknown && (may_be_directory || is_new_file) {
                        *path_kind = if may_be_directory { PathKind::MaybeDirectory } else { PathKind::File };
                    }
                }
            }
            // A restart would report the same directory again.
            Err(notify::Error { kind: notify::ErrorKind::Io(error), mut paths, .. }) if !paths.is_empty() => {
                pending.unwatched.push((paths.swap_remove(0), error));
            }
            _ => pending.lost_events = true,
        }
        self.events_available.set();
    }
}

enum WatchTarget {
    Directory(Box<DirectorySource>),
    File(PathBuf),
}

struct SourceWatcher {
    source_runtime: Arc<SourceRuntime>,
    queue: HintQueue,
    path: PathBuf,
    event_buffer: Arc<EventBuffer>,
    /// The device and inode of `path` when the watcher last started.
    root_identity: Option<(u64, u64)>,
    active: Option<(RecommendedWatcher, WatchTarget)>,
    started_at: Instant,
    /// Why each directory below `path` is not watched.
    unwatched: BTreeMap<PathBuf, io::ErrorKind>,
    /// The ids of the hints that wait for `QUIET_PERIOD`. `None` requests a rescan.
    deferred_ids: BTreeSet<Option<String>>,
    /// The times of the first and the last insertion into `deferred_ids`.
    deferral_times: Option<(Instant, Instant)>,
}

pub fn start_watcher(
    service: &Arc<Service>,
    source_runtime: &Arc<SourceRuntime>,
    queue: &HintQueue,
) -> io::Result<()> {
    let mut watch = SourceWatcher {
        source_runtime: source_runtime.clone(),
        queue: queue.clone(),
        path: source_runtime.config.path().unwrap_or_default(),
        event_buffer: Arc::default(),
        root_identity: None,
        active: None,
        started_at: Instant::now(),
        unwatched: BTreeMap::new(),
        deferred_ids: BTreeSet::new(),
        deferral_times: None,
    };
    watch.restart_watcher(service);
    service
        .spawn(
            format!("watching {}", source_runtime.name),
            move |service| while watch.process_events(service) {},
        )
        .map(drop)
}

impl SourceWatcher {
    /// Processes one batch of events. Returns `false` if the server is stopping.
    fn process_events(&mut self, service: &Service) -> bool {
        let timeout = if self.deferred_ids.is_empty() { ROOT_CHECK_INTERVAL } else { QUIET_PERIOD / 8 };
        let has_events = self.event_buffer.events_available.wait_until(Instant::now() + timeout);
        if !service.sleep(if has_events { DEBOUNCE_DELAY } else { Duration::ZERO }) {
            return false;
        }
        self.event_buffer.events_available.reset();
        let PendingEvents { paths, unwatched, lost_events } =
            std::mem::take(&mut *self.event_buffer.pending.lock());
        self.record_unwatched(unwatched);
        // An event for such a directory or its ancestor may be a change of permissions.
        let may_be_watchable =
            self.unwatched.keys().any(|directory| directory.ancestors().any(|path| paths.contains_key(path)));
        // A directory that is denied cannot be synced either, so it needs no rescans.
        let misses_changes = self.active.is_none()
            || self.unwatched.values().any(|kind| *kind != io::ErrorKind::PermissionDenied);
        let is_overdue = misses_changes && self.started_at.elapsed() >= UNWATCHED_RESCAN_INTERVAL;
        // The lost events may include the creation of a directory, which is then unwatched.
        if lost_events
            || may_be_watchable
            || is_overdue
            || self.root_identity != get_file_identity(&self.path)
        {
            self.restart_watcher(service);
            self.defer_hint(None);
        }
        let mut ready_ids = BTreeSet::new();
        for (path, kind) in &paths {
            self.classify_path(path, *kind, &mut ready_ids);
        }
        let is_deferral_over = |(first, last): &mut (Instant, Instant)| {
            last.elapsed() >= QUIET_PERIOD || first.elapsed() >= MAX_DEFERRAL
        };
        if self.deferral_times.take_if(is_deferral_over).is_some() {
            ready_ids.append(&mut self.deferred_ids);
        }
        if !ready_ids.is_empty()
            && !self.queue.store_hints_blocking(
                self.source_runtime.clone(),
                ready_ids.into_iter().map(build_hint).collect(),
            )
        {
            self.defer_hint(None);
        }
        true
    }

    /// Logs each directory once for each start of the watcher.
    fn record_unwatched(&mut self, directories: Vec<(PathBuf, io::Error)>) {
        for (path, error) in directories {
            if self.unwatched.insert(path.clone(), error.kind()).is_none() {
                tracing::warn!(
                    source = self.source_runtime.name,
                    "cannot watch {} ({error}); the rest of the source is watched",
                    path.display()
                );
            }
        }
    }

    fn classify_path(&mut self, path: &Path, kind: PathKind, ready_ids: &mut BTreeSet<Option<String>>) {
        let directory = match &self.active {
            Some((_, WatchTarget::Directory(directory))) => directory,
            Some((_, WatchTarget::File(file))) if file == path => return self.defer_hint(None),
            _ => return,
        };
        let Some(id) =
            path.strip_prefix(directory.root()).ok().and_then(Path::to_str).filter(|id| !id.is_empty())
        else {
            return self.defer_hint(None);
        };
        let is_reachable = |id: &str, is_directory| {
            id.is_empty() || directory.is_reachable_by_walk(id, is_directory).unwrap_or(true)
        };
        let (parent, name) = id.rsplit_once('/').unwrap_or(("", id));
        match path.symlink_metadata() {
            _ if DirectorySource::is_ignore_file(name) && is_reachable(parent, true) => self.defer_hint(None),
            Ok(metadata) if !is_reachable(id, metadata.is_dir()) => {}
            Ok(metadata) if metadata.is_file() => {
                ready_ids.insert(Some(id.to_owned()));
            }
            Ok(_) => self.defer_hint(None),
            Err(_) if kind == PathKind::MaybeDirectory && is_reachable(id, true) => self.defer_hint(None),
            Err(_) if is_reachable(id, false) => self.defer_hint(Some(id.to_owned())),
            Err(_) => {}
        }
    }

    /// Defers a hint for `id`. `None` requests a rescan.
    fn defer_hint(&mut self, id: Option<String>) {
        let now = Instant::now();
        self.deferred_ids.insert(id.filter(|_| self.deferred_ids.len() < MAX_PATHS));
        self.deferral_times.get_or_insert((now, now)).1 = now;
    }

    fn restart_watcher(&mut self, service: &Service) {
        (self.active, self.root_identity, self.started_at) =
            (None, get_file_identity(&self.path), Instant::now());
        self.unwatched.clear();
        match self.create_watcher(service) {
            Ok(active) => self.active = Some(active),
            Err(error) => {
                let advice =
                    format!("rescanning every {UNWATCHED_RESCAN_INTERVAL:?} until it can be watched");
                tracing::warn!(
                    source = self.source_runtime.name,
                    "cannot watch the source ({error}); {advice}"
                );
            }
        }
    }

    fn create_watcher(
        &self,
        service: &Service,
    ) -> Result<(RecommendedWatcher, WatchTarget), Box<dyn std::error::Error>> {
        let event_buffer = self.event_buffer.clone();
        let settings =
            notify::Config::default().with_follow_symlinks(false).with_event_kinds(EventKindMask::CORE);
        let mut watcher = RecommendedWatcher::new(move |event| event_buffer.record_event(event), settings)?;
        if self.path.is_dir() {
            let directory = self.source_runtime.config.open_directory(service.get_database())?;
            watcher.watch(directory.root(), RecursiveMode::Recursive)?;
            return Ok((watcher, WatchTarget::Directory(Box::new(directory))));
        }
        let file = self.path.canonicalize()?;
        watcher.watch(file.parent().unwrap_or(&file), RecursiveMode::NonRecursive)?;
        Ok((watcher, WatchTarget::File(file)))
    }
}

fn get_file_identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

fn build_hint(external_id: Option<String>) -> ChangeHint {
    ChangeHint {
        provider: WATCH_PROVIDER.to_owned(),
        aggregate_key: external_id.clone().unwrap_or_default(),
        external_id,
        ..ChangeHint::default()
    }
}
