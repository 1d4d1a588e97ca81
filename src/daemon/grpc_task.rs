//! The task that uploads the outbox and the daemon's status over gRPC, and reconnects after any failure.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::health::{HealthEvent, HealthHandle};
use super::outbox::OutboxHandle;
use super::status::NetworkStatus;
use crate::link::{GroundConnection, GroundEndpoint};
use crate::store::OutboxBatch;
use crate::types::{BatchRequest, DeliveryResult, DeliveryState, Fault, GroundMessage, Link, OutboxKey, Status};

/// The interval between status messages while the outbox is empty.
const STATUS_INTERVAL: Duration = Duration::from_secs(1);
/// Replaces `STATUS_INTERVAL` once the action executor has finished, when a shutdown is imminent.
const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// Rejected messages are retried because the ground station may have been upgraded.
const REJECTED_RETRY_INTERVAL: Duration = Duration::from_secs(300);
const BATCH_SIZE: usize = 64;

/// The handle of the upload task.
pub struct Uploader(JoinHandle<()>);

struct UploadWorker {
    health: HealthHandle,
    outbox: OutboxHandle,
    status: watch::Receiver<Status>,
    /// Results that have not been reported to the outbox. They are kept across reconnections.
    delivery_results: Vec<(OutboxKey, DeliveryResult)>,
    state: NetworkStatus,
}

impl Uploader {
    /// The latest value of `status` is sent with each batch.
    pub fn spawn(
        health: &HealthHandle,
        endpoint: GroundEndpoint,
        status: watch::Receiver<Status>,
        outbox: OutboxHandle,
    ) -> Self {
        let worker = UploadWorker {
            health: health.clone(),
            outbox,
            status,
            delivery_results: Vec::new(),
            state: NetworkStatus::default(),
        };
        Self(tokio::spawn(worker.run_with_reconnect(endpoint)))
    }

    /// Waits until the outbox is empty or a connection attempt has failed. Call it only after the status has
    /// `Fault::Stopped`: the task does not end before that.
    pub async fn drain(self) {
        self.0.await.ok();
    }
}

impl UploadWorker {
    async fn run_with_reconnect(mut self, endpoint: GroundEndpoint) {
        self.report_state().await;
        loop {
            let is_last_attempt = self.status.borrow().faults.contains(&Fault::Stopped);
            let Err(error) = self.connect_and_upload(&endpoint).await else { return };
            let error_message = format!("{error:#}");
            if self.state.fault.as_ref() != Some(&error_message) {
                warn!("cannot deliver to {}, and will keep trying: {error_message}", endpoint.uri());
            }
            self.state.is_connected = false;
            self.state.fault = Some(error_message);
            self.report_state().await;
            if is_last_attempt {
                return;
            }
            sleep(RECONNECT_DELAY).await;
        }
    }

    /// Uploads until an error occurs, or until inspection has stopped and the outbox is empty.
    async fn connect_and_upload(&mut self, endpoint: &GroundEndpoint) -> Result<()> {
        let mut connection = endpoint.connect().await?;
        let mut retry_deferred_at = Instant::now();
        loop {
            let status = self.status.borrow().clone();
            let is_stopping = status.faults.contains(&Fault::Stopped);
            let includes_deferred = Instant::now() >= retry_deferred_at;
            let max_state = if includes_deferred {
                endpoint.lock_station_version().get_max_state()
            } else {
                DeliveryState::Unacknowledged
            };

            self.outbox.write_notifications.mark_unchanged();
            self.outbox.report_results(std::mem::take(&mut self.delivery_results)).await;
            let mut batch =
                self.outbox.next_batch(BatchRequest { link: Link::Network, max_state, limit: BATCH_SIZE }).await;
            let is_batch_empty = batch.items.is_empty();
            self.delivery_results.extend(endpoint.lock_station_version().withhold_unsupported(&mut batch.items));
            let backlog = self.upload_batch(&mut connection, endpoint, batch, status).await?;

            if !self.state.is_connected {
                info!("delivering to {}", endpoint.uri());
            }
            self.state = NetworkStatus { is_connected: true, fault: None, backlog: Some(backlog) };
            self.report_state().await;

            let has_delivered = self.delivery_results.iter().any(|(_, result)| *result == DeliveryResult::Delivered);
            if includes_deferred && !has_delivered {
                retry_deferred_at = Instant::now() + REJECTED_RETRY_INTERVAL;
            }
            if is_batch_empty {
                if is_stopping {
                    return Ok(());
                }
                timeout(STATUS_INTERVAL, self.wait_for_write()).await.ok();
            }
        }
    }

    /// Sends `batch` followed by `status`, and appends each item's result to `delivery_results` when it is
    /// acknowledged. Returns the backlog without the batch.
    async fn upload_batch(
        &mut self,
        connection: &mut GroundConnection<'_>,
        endpoint: &GroundEndpoint,
        batch: OutboxBatch,
        mut status: Status,
    ) -> Result<u32> {
        let backlog = batch.backlog.saturating_sub(batch.items.len() as u32);
        let (keys, mut messages): (Vec<_>, Vec<_>) =
            batch.items.into_iter().map(|item| (item.key, item.message)).unzip();
        // While the network is connected, nothing is lost if the radio gets no acknowledgements.
        status.faults.retain(|&fault| fault != Fault::Unacknowledged);
        messages.push(GroundMessage::Status(Status { backlog, ..status }));

        let mut unacknowledged_keys = keys.into_iter();
        let handle_ack = |rejection: Option<String>| {
            let result = match rejection {
                Some(reason) => {
                    warn!("{} rejected a message: {reason:?}", endpoint.uri());
                    DeliveryResult::Requeued(DeliveryState::Deferred)
                }
                None => DeliveryResult::Delivered,
            };
            // The last acknowledgement is that of the status message, which has no key.
            if let Some(key) = unacknowledged_keys.next() {
                self.delivery_results.push((key, result));
            }
        };
        connection.send_messages(messages, handle_ack).await?;
        Ok(backlog)
    }

    async fn wait_for_write(&mut self) {
        // The channel closes when the action executor finishes. Without the delay, the caller would then spin.
        if self.outbox.write_notifications.changed().await.is_err() {
            sleep(SHUTDOWN_POLL_INTERVAL).await;
        }
    }

    async fn report_state(&self) {
        self.health.send(HealthEvent::NetworkChanged(self.state.clone())).await;
    }
}
