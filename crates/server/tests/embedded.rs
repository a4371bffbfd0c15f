//! Tests the server through its library API.

#![allow(missing_docs, clippy::unwrap_used, clippy::panic)]

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    time::{Duration, Instant},
};

use truesync::{Config, Database, Error, MirrorPool};
use truesync_server::{Server, ServerOptions, Wording};

/// Panics on the worker thread of a source that fails.
struct PanickingWording;

impl Wording for PanickingWording {
    fn format_approval(&self, name: &str, _: u64, _: bool) -> String {
        format!("approve {name}")
    }

    fn format_failures_command(&self, name: &str) -> String {
        format!("list {name}")
    }

    fn format_error(&self, _: &Error) -> String {
        panic!("injected")
    }
}

fn send_get(address: SocketAddr, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition was still false after 60 seconds");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_panic_in_one_source_makes_healthz_503_and_other_sources_continue() {
    let directory = tempfile::tempdir().unwrap();
    let get_path = |name: &str| directory.path().join(name);
    for name in ["faulty", "docs"] {
        std::fs::create_dir(get_path(name)).unwrap();
    }
    let config_text =
        "sources.faulty = { from = 'faulty', every = '1s' }\nsources.docs = { from = 'docs', every = '1s' }";
    std::fs::write(get_path("truesync.toml"), config_text).unwrap();
    let pool = MirrorPool::new(Database::Sqlite(get_path("mirror.db")));
    let server = Server::bind(ServerOptions {
        config: Config::load(&get_path("truesync.toml")).unwrap(),
        pool: pool.clone(),
        listen: Some(([127, 0, 0, 1], 0).into()),
        wording: Box::new(PanickingWording),
    })
    .unwrap();
    let address = server.get_address();
    let (stop_sender, stop_receiver) = tokio::sync::oneshot::channel();
    let thread =
        std::thread::spawn(|| server.run(async { stop_receiver.await.map_err(std::io::Error::other) }));
    assert!(send_get(address, "/healthz").starts_with("HTTP/1.1 200"));

    std::fs::remove_dir(get_path("faulty")).unwrap();
    wait_until(|| send_get(address, "/healthz").starts_with("HTTP/1.1 503"));
    assert!(send_get(address, "/").contains("the thread for the source faulty has panicked"));
    std::fs::write(get_path("docs/a.md"), "alpha").unwrap();
    wait_until(|| pool.with_reader(|mirror| mirror.get_document_count("docs")).is_ok_and(|count| count == 1));

    stop_sender.send(()).unwrap();
    thread.join().unwrap().unwrap();
    assert!(TcpStream::connect(address).is_err());
}
