//! Stores hints durably. Hints that arrive during one commit are batched into the next.

use std::{collections::BTreeMap, io, sync::Arc, thread::JoinHandle};

use tokio::sync::{mpsc, oneshot};
use truesync::ChangeHint;

use super::service::{Service, SourceRuntime};

const QUEUE_CAPACITY: usize = 1024;

struct Delivery {
    source_runtime: Arc<SourceRuntime>,
    hints: Vec<ChangeHint>,
    ack_sender: oneshot::Sender<()>,
}

/// The deliveries for one source, merged into one commit.
struct SourceBatch {
    source_runtime: Arc<SourceRuntime>,
    hints: Vec<ChangeHint>,
    ack_senders: Vec<oneshot::Sender<()>>,
}

/// Sending `None` closes the queue.
#[derive(Clone)]
pub struct HintQueue(mpsc::Sender<Option<Delivery>>);

impl HintQueue {
    pub fn start(service: Arc<Service>) -> io::Result<(Self, JoinHandle<()>)> {
        let (sender, mut receiver) = mpsc::channel(QUEUE_CAPACITY);
        let thread = service.spawn("storing hints", move |service| {
            let (mut deliveries, mut is_open) = (Vec::new(), true);
            while is_open && receiver.blocking_recv_many(&mut deliveries, QUEUE_CAPACITY) > 0 {
                is_open = deliveries.iter().all(Option::is_some);
                store_deliveries(service, deliveries.drain(..).flatten());
            }
        })?;
        Ok((Self(sender), thread))
    }

    /// Returns `true` once `hints` are committed, or `false` if they could not be stored.
    pub async fn store_hints(&self, source_runtime: Arc<SourceRuntime>, hints: Vec<ChangeHint>) -> bool {
        let (ack_sender, ack_receiver) = oneshot::channel();
        self.0.send(Some(Delivery { source_runtime, hints, ack_sender })).await.is_ok()
            && ack_receiver.await.is_ok()
    }

    pub fn store_hints_blocking(&self, source_runtime: Arc<SourceRuntime>, hints: Vec<ChangeHint>) -> bool {
        let (ack_sender, ack_receiver) = oneshot::channel();
        self.0.blocking_send(Some(Delivery { source_runtime, hints, ack_sender })).is_ok()
            && ack_receiver.blocking_recv().is_ok()
    }

    pub fn close(&self) {
        let _ = self.0.try_send(None);
    }
}

fn store_deliveries(service: &Service, deliveries: impl Iterator<Item = Delivery>) {
    let mut batches = BTreeMap::new();
    for Delivery { source_runtime, hints, ack_sender } in deliveries {
        let batch = batches.entry(source_runtime.name.clone()).or_insert(SourceBatch {
            source_runtime,
            hints: Vec::new(),
            ack_senders: Vec::new(),
        });
        batch.hints.extend(hints);
        batch.ack_senders.push(ack_sender);
    }
    for (name, SourceBatch { source_runtime, hints, ack_senders }) in batches {
        match service.with_mirror(|mirror| mirror.add_hints(&name, &hints)) {
            Ok(()) => {
                tracing::debug!(source = name, hint_count = hints.len(), "hints stored");
                service.notify_hints(&source_runtime);
                for ack_sender in ack_senders {
                    let _ = ack_sender.send(());
                }
            }
            Err(error) => {
                tracing::error!(source = name, "cannot store hints: {}", service.wording.format_error(&error))
            }
        }
    }
}
