//! Reads request bodies within a shared memory budget.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use http_body_util::{BodyExt, Limited};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

/// Bodies up to this size bypass the budget, so stalled large bodies do not delay small webhooks.
const UNBUDGETED_BYTES: usize = 32 << 10;
const BUDGET_BYTES: usize = 64 << 20;
const MAX_DISCARDED_BYTES: usize = 100 << 20;
const DISCARD_IDLE_TIMEOUT: Duration = Duration::from_millis(500);

pub struct BodyReader {
    budget: Semaphore,
}

pub struct BufferedBody<'a> {
    pub bytes: Vec<u8>,
    reservation: Option<SemaphorePermit<'a>>,
}

impl BodyReader {
    pub fn new() -> Self {
        Self { budget: Semaphore::new(BUDGET_BYTES) }
    }

    pub async fn read_body(&self, mut body: Body, max_bytes: usize) -> Result<BufferedBody<'_>, StatusCode> {
        let declared_bytes = body.size_hint().upper().unwrap_or(max_bytes as u64);
        let Some(capacity) = u32::try_from(declared_bytes).ok().filter(|size| *size as usize <= max_bytes)
        else {
            discard_body(body).await;
            return Err(StatusCode::PAYLOAD_TOO_LARGE);
        };
        let mut buffered = BufferedBody { bytes: Vec::new(), reservation: None };
        while let Some(frame) = body.frame().await {
            let Ok(data) = frame.map_err(|_| StatusCode::BAD_REQUEST)?.into_data() else { continue };
            let size = buffered.bytes.len() + data.len();
            if size > max_bytes {
                return Err(StatusCode::PAYLOAD_TOO_LARGE);
            }
            // Reserving `capacity` in one step prevents a deadlock between partially read bodies.
            if size > UNBUDGETED_BYTES && buffered.reservation.is_none() {
                buffered.reservation = self.budget.acquire_many(capacity).await.ok();
                buffered.bytes.reserve_exact(capacity as usize - buffered.bytes.len());
            }
            buffered.bytes.extend_from_slice(&data);
        }
        Ok(buffered)
    }
}

/// Reads and discards a rejected `body`. A client whose connection closes mid-write never reads the response.
pub async fn discard_body(body: Body) {
    let mut limited_body = Limited::new(body, MAX_DISCARDED_BYTES);
    while let Ok(Some(Ok(_))) = timeout(DISCARD_IDLE_TIMEOUT, limited_body.frame()).await {}
}
