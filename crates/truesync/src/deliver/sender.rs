//! Sends one batch until each of its entries is confirmed or rejected.

use std::time::Duration;

use truesync_targets::{RejectedEntry, TargetError, TargetResult};

use crate::CancellationToken;

/// The delays before the retries of entries that were rejected for a transient reason.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(2)];

/// Calls `send` with `batch` or parts of it, and `on_result` with each item and the reason for its rejection, if any.
/// After an error, the items that have no result may or may not have been written.
pub(super) fn send_batch<T>(
    batch: Vec<T>,
    cancellation: &CancellationToken,
    send: &mut dyn FnMut(&[T]) -> TargetResult<Vec<RejectedEntry>>,
    on_result: &mut dyn FnMut(T, Option<String>),
) -> TargetResult<()> {
    // Each element is a request, and the number of times that its items were retried.
    let mut requests = vec![(batch, 0)];
    while let Some((mut items, retry_count)) = requests.pop() {
        if cancellation.is_cancelled() {
            return Err(TargetError::Cancelled);
        }
        let rejected_entries = match send(&items) {
            Err(TargetError::Rejected(reason)) if items.len() == 1 => {
                vec![RejectedEntry { index: 0, reason, is_transient: false }]
            }
            Err(TargetError::Rejected(_)) => {
                let second_half = items.split_off(items.len() / 2);
                requests.extend([(second_half, retry_count), (items, retry_count)]);
                continue;
            }
            result => result?,
        };
        let mut rejections = vec![None; items.len()];
        for rejected in rejected_entries {
            let cause = || {
                TargetError::Unavailable(
                    "the target rejected an entry that is not in the request; correct it".to_owned(),
                )
            };
            let index = rejected.index;
            *rejections.get_mut(index).ok_or_else(cause)? = Some(rejected);
        }
        let mut retried_items = Vec::new();
        for (item, rejection) in items.into_iter().zip(rejections) {
            match rejection {
                Some(rejected) if rejected.is_transient && retry_count < RETRY_DELAYS.len() => {
                    retried_items.push(item)
                }
                rejection => on_result(item, rejection.map(|rejected| rejected.reason)),
            }
        }
        if !retried_items.is_empty() {
            // The next iteration checks for cancellation.
            let _ = cancellation.sleep(RETRY_DELAYS[retry_count]);
            requests.push((retried_items, retry_count + 1));
        }
    }
    Ok(())
}
