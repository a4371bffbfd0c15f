//! The accept loop, with its limits on time, header size and connections.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinHandle};

/// The time limit for the headers of a request, and again for its body.
pub const READ_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_CONNECTIONS: usize = 512;
/// At [`MAX_CONNECTIONS`], a connection of this age is closed in favor of a new one.
const EVICTION_AGE: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

/// Accepts connections forever. `axum::serve` has neither a header timeout nor a connection limit.
pub async fn accept_connections(listener: TcpListener, router: Router, graceful_shutdown: &GracefulShutdown) {
    let mut connections = VecDeque::new();
    let mut protocol = http1::Builder::new();
    protocol.timer(TokioTimer::new()).header_read_timeout(READ_TIMEOUT).max_buf_size(64 << 10);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        wait_for_capacity(&mut connections).await;
        let handler = TowerToHyperService::new(router.clone());
        let connection = graceful_shutdown.watch(protocol.serve_connection(TokioIo::new(stream), handler));
        connections.push_back((Instant::now(), tokio::spawn(async move { drop(connection.await) })));
    }
}

/// `connections` has the start and the task of each, oldest first.
async fn wait_for_capacity(connections: &mut VecDeque<(Instant, JoinHandle<()>)>) {
    loop {
        connections.retain(|(_, task)| !task.is_finished());
        if connections.len() < MAX_CONNECTIONS {
            return;
        }
        match connections.pop_front_if(|(started, _)| started.elapsed() >= EVICTION_AGE) {
            Some((_, task)) => task.abort(),
            None => tokio::time::sleep(ACCEPT_RETRY_DELAY).await,
        }
    }
}
