use std::{
    fs::File,
    io::{Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command},
    sync::atomic::{AtomicUsize, Ordering},
};

use aws_lc_rs::hmac;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::harness::{Sandbox, wait_until};

/// `KEY` in the Standard Webhooks secret format.
pub const SECRET: &str = "whsec_dGVzdC1rZXk=";
pub const KEY: &[u8] = b"test-key";
pub const WEBHOOK_CONFIG: &str =
    "[sources.docs]\nfrom = 'docs'\nwebhook = { kind = 'standard', secret_env = 'HOOK' }\n";

pub struct Server {
    pub process: Child,
    pub address: String,
    log_path: PathBuf,
}

impl Server {
    /// Starts a server with `config` and waits until it logs the first event for a source.
    pub fn start(sandbox: &Sandbox, config: &str) -> Self {
        sandbox.write_file("truesync.toml", config);
        let server = Self::spawn(sandbox, sandbox.build_command("serve"));
        wait_until(|| server.read_events().iter().any(|event| event["source"].is_string()));
        server
    }

    pub fn spawn(sandbox: &Sandbox, mut command: Command) -> Self {
        static SERVER_COUNT: AtomicUsize = AtomicUsize::new(0);
        let log_path = sandbox.path(&format!(".log{}", SERVER_COUNT.fetch_add(1, Ordering::Relaxed)));
        command
            .args(["--json", "--listen", "127.0.0.1:0"])
            .env("HOOK", SECRET)
            .stderr(File::create(&log_path).unwrap());
        let mut server = Self { process: command.spawn().unwrap(), address: String::new(), log_path };
        wait_until(|| {
            assert!(server.process.try_wait().unwrap().is_none(), "{}", server.read_log());
            server.address =
                server.read_events().iter().filter_map(|event| event["address"].as_str()).collect();
            !server.address.is_empty()
        });
        server
    }

    pub fn read_log(&self) -> String {
        std::fs::read_to_string(&self.log_path).unwrap()
    }

    pub fn read_events(&self) -> Vec<Value> {
        self.read_log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn count_runs(&self, source: &str) -> usize {
        self.read_events()
            .iter()
            .filter(|event| event["source"] == source && event["mode"].is_string())
            .count()
    }

    pub fn get(&self, path: &str, headers: &str) -> (u16, String) {
        send_request(&self.address, &format!("GET {path}"), headers, "").unwrap()
    }

    pub fn post(&self, path: &str, headers: &str, body: &str) -> u16 {
        send_request(&self.address, &format!("POST {path}"), headers, body).unwrap().0
    }

    pub fn send_hook(&self, data: Value) -> u16 {
        let body = json!({"data": data}).to_string();
        self.post("/hooks/docs", &format_signature_headers(KEY, 0, &body), &body)
    }

    pub fn terminate(&mut self) -> Option<i32> {
        Command::new("sh").args(["-c", &format!("kill -TERM {}", self.process.id())]).status().unwrap();
        self.process.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

/// Each line of `headers` must end in CRLF. Returns the status and body, or `None` if there is no response.
pub fn send_request(
    address: &str,
    method_and_path: &str,
    headers: &str,
    body: &str,
) -> Option<(u16, String)> {
    let mut stream = TcpStream::connect(address).ok()?;
    let host = if headers.contains("Host:") { "" } else { "Host: localhost\r\n" };
    let request = format!(
        "{method_and_path} HTTP/1.1\r\n{host}Connection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    Some((response.get(9..12)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.to_owned()))
}

pub fn compute_hmac(key: &[u8], text: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes())
}

pub fn format_signature_headers(key: &[u8], age_seconds: i64, body: &str) -> String {
    let timestamp = truesync::Timestamp::now().as_second() - age_seconds;
    let signature = STANDARD.encode(compute_hmac(key, &format!("m.{timestamp}.{body}")));
    format!(
        "webhook-id: m\r\nwebhook-timestamp: {timestamp}\r\nwebhook-signature: v1a,other v1,!! v1,{signature}\r\n"
    )
}

/// Creates a sandbox whose directory `docs` has `file_count` files.
pub fn create_sandbox_with_docs(file_count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    for number in 0..file_count {
        sandbox.write_file(&format!("docs/{number:03}.md"), format!("text {number}"));
    }
    sandbox
}
