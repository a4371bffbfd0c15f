//! Opens a connection whose advisory locks are released when this process exits, and detects shared sessions.

#![allow(unsafe_code, reason = "the client does not expose its socket, so that is found by its descriptor")]

use std::{
    collections::HashSet,
    mem::ManuallyDrop,
    net::TcpStream,
    os::{
        fd::{FromRawFd, RawFd},
        unix::net::UnixStream,
    },
    sync::mpsc,
    time::Duration,
};

use postgres::{Client, Config, Error, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use truesync_lock::fork::{FileIdentity, get_identity, lock_registry};

use super::url::DEFAULT_PORT;

/// A pooler in session mode blocks a second connection while its pool is full.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the client, and the local ports of the TCP sockets to the server that were opened during the call.
///
/// The sockets are closed on fork: a child that inherited one would keep the session's locks after this process exits.
pub(super) fn connect(config: &Config, tls: &MakeRustlsConnect) -> Result<(Client, Vec<u16>), Error> {
    let known_descriptors = list_descriptors();
    let client = config.connect(tls.clone())?;
    let is_server_port = |port| config.get_ports().contains(&port) || port == DEFAULT_PORT;
    let mut local_ports = Vec::new();
    for &(descriptor, _) in list_descriptors().difference(&known_descriptors) {
        // SAFETY: neither value is dropped, and querying the addresses of any descriptor has no side effects.
        let (tcp, unix) = unsafe {
            (
                ManuallyDrop::new(TcpStream::from_raw_fd(descriptor)),
                ManuallyDrop::new(UnixStream::from_raw_fd(descriptor)),
            )
        };
        let peer_path = unix.peer_addr().ok().and_then(|peer| Some(peer.as_pathname()?.to_str()?.to_owned()));
        if tcp.peer_addr().is_ok_and(|peer| is_server_port(peer.port())) {
            if let Ok(local_address) = tcp.local_addr() {
                local_ports.push(local_address.port());
            }
        } else if !peer_path.is_some_and(|path| path.contains("/.s.PGSQL.")) {
            continue;
        }
        lock_registry().add(descriptor);
    }
    Ok((client, local_ports))
}

fn list_descriptors() -> HashSet<(RawFd, FileIdentity)> {
    let entries = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    descriptors.filter_map(|descriptor| Some((descriptor, get_identity(descriptor)?))).collect()
}

/// Whether a pooler assigns the server session to other clients between transactions. Changes no session state.
pub(super) fn is_session_shared(
    client: &mut Client,
    local_ports: &[u16],
    config: &Config,
    tls: &MakeRustlsConnect,
) -> Result<bool, Error> {
    let (backend, client_port) = get_backend(client)?;
    if client_port.is_some_and(|port| local_ports.contains(&port)) {
        return Ok(false);
    }
    if get_backend(client)?.0 != backend {
        return Ok(true);
    }
    let (config, tls) = (config.clone(), tls.clone());
    let (sender, receiver) = mpsc::channel();
    let probe = move || sender.send(config.connect(tls).and_then(|mut other| get_backend(&mut other)));
    let _ = std::thread::Builder::new().spawn(probe);
    let is_reused = matches!(receiver.recv_timeout(PROBE_TIMEOUT), Ok(Ok((other, _))) if other == backend);
    Ok(is_reused || get_backend(client)?.0 != backend)
}

/// Returns the id of the backend process, and the client port as the server sees it.
fn get_backend(client: &mut Client) -> Result<(String, Option<u16>), Error> {
    // The start time distinguishes the processes of several servers behind one address.
    let sql = "SELECT pg_backend_pid() || ' ' || pg_postmaster_start_time(), inet_client_port()";
    for message in client.simple_query(sql)? {
        if let SimpleQueryMessage::Row(row) = message {
            let port = row.try_get(1)?.and_then(|port| port.parse().ok());
            return Ok((row.try_get(0)?.unwrap_or_default().to_owned(), port));
        }
    }
    Ok(Default::default())
}
