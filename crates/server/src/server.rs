//! Starts and stops the parts of the server.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    pin::pin,
    sync::Arc,
    thread::JoinHandle,
    time::Duration,
};

use hyper_util::server::graceful::GracefulShutdown;
use tokio::time::timeout;
use truesync::{SyncOptions, deliver::NamedTarget, derive::Pipeline};

use crate::{
    access::Access,
    connections::accept_connections,
    deliverer, deriver, http, maintenance,
    options::{ServerError, ServerOptions},
    queue::HintQueue,
    scheduler::Scheduler,
    search_api::{MAX_CONCURRENT_SEARCHES, SearchApi},
    service::Service,
    watch,
};

const DEFAULT_PORT: u16 = 7420;
/// How long shutdown waits for requests.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
/// How long shutdown waits for runs. Commits are atomic, so exiting during a run is safe.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// A server that has a valid config, a database and a socket, and has not started any sync.
pub struct Server {
    service: Arc<Service>,
    pipeline: Arc<Pipeline>,
    targets: Vec<NamedTarget>,
    access: Access,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    /// Validates `options`, binds the socket, and then creates or migrates the database.
    pub fn bind(options: ServerOptions) -> Result<Self, ServerError> {
        let serve_config = &options.config.serve;
        let address =
            options.listen.or(serve_config.listen).unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        let access = Access::new(serve_config.token_env.as_deref(), address)?;
        let pipeline = Arc::new(options.config.derive.open()?);
        let service = Arc::new(Service::new(options)?);
        let targets = service.config.open_targets(&service.cancel)?;
        let listener = TcpListener::bind(address).map_err(|cause| ServerError::Listen { address, cause })?;
        listener.set_nonblocking(true)?;
        service.with_mirror(|mirror| {
            targets.iter().try_for_each(|target| mirror.check_target_sources(target))
        })?;
        for report in service
            .with_pool(|pool| pool.end_unconfigured_groups(&service.config, &SyncOptions::default()))?
        {
            tracing::warn!(
                source = report.source,
                "the config no longer has these groups, so their memberships end"
            );
        }
        Ok(Self { service, pipeline, targets, access, address: listener.local_addr()?, listener })
    }

    /// Returns the address of the socket.
    pub fn get_address(&self) -> SocketAddr {
        self.address
    }

    /// Blocks and serves until `shutdown` completes, and then stops within about 5 seconds.
    ///
    /// `shutdown` is first polled before any work starts, on the server's own Tokio runtime, so it can install signal
    /// handlers. Its error is returned as [`ServerError::Startup`]. Do not call this from an asynchronous task.
    pub fn run(self, shutdown: impl Future<Output = io::Result<()>>) -> Result<(), ServerError> {
        let service = self.service.clone();
        let scheduler = Scheduler::new(service.clone());
        // The worker pool. Tokio starts a thread when a job finds none idle, and ends it after 10 idle seconds.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(
                scheduler.get_max_run_count() + http::MAX_CONCURRENT_RENDERS + MAX_CONCURRENT_SEARCHES,
            )
            .build()?;
        let result = runtime.block_on(self.serve_until(scheduler, shutdown));
        service.stop();
        runtime.shutdown_background();
        service.close_connections();
        if result.is_ok() {
            tracing::info!("stopped");
        }
        Ok(result?)
    }

    async fn serve_until(
        self,
        scheduler: Scheduler,
        shutdown: impl Future<Output = io::Result<()>>,
    ) -> io::Result<()> {
        let Self { service, pipeline, targets, access, listener, address } = self;
        let mut shutdown = pin!(shutdown);
        tokio::select! {
            biased;
            result = &mut shutdown => return result,
            () = std::future::ready(()) => {}
        }
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let (queue, queue_thread) = HintQueue::start(service.clone())?;
        let mut threads = start_threads(&service, pipeline.clone(), targets, &queue)?;
        threads.push(queue_thread);
        tracing::info!(%address, "listening on http://{address}");
        let scheduler_task = scheduler.spawn();

        let graceful_shutdown = GracefulShutdown::new();
        let search_api = SearchApi::new(service.clone(), pipeline);
        let router = http::build_router(service.clone(), queue.clone(), access, search_api);
        let result = tokio::select! {
            result = shutdown => result,
            () = accept_connections(listener, router, &graceful_shutdown) => Ok(()),
        };
        let _ = timeout(DRAIN_TIMEOUT, graceful_shutdown.shutdown()).await;
        service.stop();
        queue.close();
        let wait_for_runs = async {
            let _ = scheduler_task.await;
            while threads.iter().any(|thread| !thread.is_finished()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let _ = timeout(SHUTDOWN_TIMEOUT, wait_for_runs).await;
        result
    }
}

/// Returns the threads that shutdown waits for.
fn start_threads(
    service: &Arc<Service>,
    pipeline: Arc<Pipeline>,
    targets: Vec<NamedTarget>,
    queue: &HintQueue,
) -> io::Result<Vec<JoinHandle<()>>> {
    let mut threads = vec![service.spawn("maintenance", maintenance::run_maintenance_loop)?];
    for target in targets {
        let (name, pipeline) = (format!("the target {}", target.get_name()), pipeline.clone());
        threads.push(
            service.spawn(name, move |service| deliverer::run_delivery_loop(service, &pipeline, target))?,
        );
    }
    if !pipeline.is_empty() {
        threads.push(
            service.spawn("derived work", move |service| deriver::run_derive_loop(service, &pipeline))?,
        );
    }
    // Watchers start before the scheduler, so that no change after the first sync is missed.
    for source_runtime in service.sources.values().filter(|source_runtime| source_runtime.config.watch) {
        watch::start_watcher(service, source_runtime, queue)?;
    }
    Ok(threads)
}
