//! Drives the MAVLink connection: passes received messages to the vehicle state and the downlink scheduler, and
//! supplies the scheduler with announcements, health and outbox batches.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use mavlink::MavlinkVersion;
use mavlink::dialects::ardupilotmega::MavMessage;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep};
use tracing::{info, warn};

use super::context::DaemonContext;
use super::health::{HealthEvent, HealthHandle, RadioSample};
use super::marker_positions::MarkerPositions;
use super::outbox::OutboxHandle;
use super::status::RadioStatus;
use crate::inspect::Action;
use crate::link::DownlinkScheduler;
use crate::mav::{Address, Connection, Identity, RateLimiter, ReceivedFrame, Signer};
use crate::pipeline::Announcement;
use crate::store::OutboxBatch;
use crate::types::{Fault, MonotonicTime, Status, VehiclePosition};

/// The maximum time between two opportunities to send a frame.
const TICK_INTERVAL: Duration = Duration::from_millis(20);
const STATUS_UPDATE_INTERVAL_S: f64 = 0.2;
/// The system id of most aircraft. It is used until the autopilot's heartbeat is received.
const DEFAULT_SYSTEM_ID: u8 = 1;
/// Without an autopilot after this long, `DEFAULT_SYSTEM_ID` is treated as the aircraft's id.
const AUTOPILOT_DISCOVERY_TIMEOUT_S: f64 = 3.0;
/// How long a sign of a misconfigured link must last before it is logged.
const LINK_WARNING_DELAY_S: f64 = 10.0;
/// `drain` gives up when the connection has been closed for this long.
const DRAIN_CLOSED_TIMEOUT_S: f64 = 5.0;
/// `drain` gives up when the backlog has not decreased for this long, for example because the store is blocked.
const DRAIN_PROGRESS_TIMEOUT_S: f64 = 60.0;

pub struct MavlinkTask {
    context: DaemonContext,
    health: HealthHandle,
    connection: Connection,
    inbox: mpsc::Receiver<ReceivedFrame>,
    signer: Option<Arc<Signer>>,
    downlink: DownlinkScheduler,
    announcements: mpsc::Receiver<Announcement>,
    marker_positions: MarkerPositions,
    outbox: OutboxHandle,
    /// The task that is loading the next outbox batch.
    pending_batch: Option<JoinHandle<OutboxBatch>>,
    ticks: Interval,
    next_status_update_at: MonotonicTime,
    /// The status for the ground station, including the aircraft's position.
    status: watch::Sender<Status>,
    /// The `HealthSnapshot::test_alert_id` of the last test alert that was sent.
    test_alert_id: u32,
    no_gcs_warning: DebouncedWarning,
    no_ack_warning: DebouncedWarning,
}

impl MavlinkTask {
    pub async fn open(
        context: &DaemonContext,
        health: &HealthHandle,
        address: Address,
        announcements: mpsc::Receiver<Announcement>,
        outbox: OutboxHandle,
    ) -> Result<Self> {
        let mavlink_config = &context.config.mavlink;
        let signer = match &mavlink_config.key_file {
            Some(key_file) => Some(Signer::open(key_file, &context.config.store.data_dir)?),
            None => None,
        };
        let (connection, inbox) = Connection::open(address, signer.clone()).await?;
        let identity = Identity::onboard(mavlink_config.system_id.unwrap_or(DEFAULT_SYSTEM_ID), MavlinkVersion::V2);
        let rate_limiter = RateLimiter::new(mavlink_config.bytes_per_second, signer.is_some());
        let downlink = DownlinkScheduler::new(identity, rate_limiter, mavlink_config.pins);
        let mut ticks = interval(TICK_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            context: context.clone(),
            health: health.clone(),
            connection,
            inbox,
            signer,
            status: watch::Sender::new(downlink.build_status()),
            downlink,
            announcements,
            marker_positions: MarkerPositions::default(),
            outbox,
            pending_batch: None,
            ticks,
            next_status_update_at: MonotonicTime::default(),
            test_alert_id: 0,
            no_gcs_warning: DebouncedWarning::default(),
            no_ack_warning: DebouncedWarning::default(),
        })
    }

    pub fn subscribe_status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    /// Processes events until `future` completes, and returns its output.
    pub async fn run_until<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            tokio::select! {
                output = &mut future => return output,
                () = self.process_next_event() => {}
            }
        }
    }

    /// Queues the remaining alerts and the notice that inspection has stopped. `drain` transmits them.
    pub fn send_shutdown_notice(&mut self) {
        while let Ok(announcement) = self.announcements.try_recv() {
            self.handle_announcement(&announcement);
        }
        self.downlink.notify_outbox_changed();
        self.downlink.begin_shutdown(self.context.clock.now());
        self.status.send_replace(self.downlink.build_status());
    }

    /// Processes events until the scheduler has nothing more to send, or one of the drain timeouts expires.
    pub async fn drain(&mut self) {
        let mut min_backlog = u32::MAX;
        let mut last_progress_at = self.context.clock.now();
        let mut last_open_at = last_progress_at;
        loop {
            // Evaluated before the event, so that one more iteration runs in which the last frame is written.
            let is_drained = self.downlink.is_drained(self.context.clock.now());
            self.process_next_event().await;
            let now = self.context.clock.now();
            if self.connection.is_open() {
                last_open_at = now;
            }
            let backlog = self.status.borrow().backlog;
            if backlog < min_backlog {
                min_backlog = backlog;
                last_progress_at = now;
            }
            if is_drained
                || now - last_open_at > DRAIN_CLOSED_TIMEOUT_S
                || now - last_progress_at > DRAIN_PROGRESS_TIMEOUT_S
            {
                break;
            }
        }
        sleep(TICK_INTERVAL).await;
    }

    /// Handles one event, then sends the next frame if one is due. This method is cancel safe.
    async fn process_next_event(&mut self) {
        tokio::select! {
            Some(frame) = self.inbox.recv() => self.handle_message(&frame),
            Some(announcement) = self.announcements.recv() => self.handle_announcement(&announcement),
            Ok(()) = self.outbox.write_notifications.changed() => self.downlink.notify_outbox_changed(),
            Some(batch) = join_pending_batch(&mut self.pending_batch) => {
                self.downlink.handle_outbox_batch(batch.items, batch.backlog);
            }
            _ = self.ticks.tick() => {}
        }
        let now = self.context.clock.now();
        if now >= self.next_status_update_at {
            self.next_status_update_at = now + STATUS_UPDATE_INTERVAL_S;
            self.update_status(now);
        }
        self.request_batch_if_needed(now);
        let next_autopilot_request = || self.context.lock_vehicle().next_request(now);
        self.connection
            .try_send_with(self.downlink.identity, || self.downlink.next_message(now, next_autopilot_request));
    }

    fn request_batch_if_needed(&mut self, now: MonotonicTime) {
        let Some(request) = self.downlink.next_batch_request(now) else { return };
        let results = self.downlink.take_delivery_results();
        let outbox = self.outbox.clone();
        self.pending_batch = Some(tokio::spawn(async move {
            outbox.report_results(results).await;
            outbox.next_batch(request).await
        }));
    }

    fn handle_message(&mut self, frame: &ReceivedFrame) {
        let now = self.context.clock.now();
        let ReceivedFrame { header, version, message, .. } = frame;
        let mut vehicle = self.context.lock_vehicle();
        let previous_ids = vehicle.autopilot_ids();
        vehicle.handle_message(now, header, message);
        let autopilot_ids = vehicle.autopilot_ids();
        drop(vehicle);

        if let Some((system_id, component_id)) = autopilot_ids {
            if autopilot_ids != previous_ids {
                info!("the autopilot is system {system_id}, component {component_id}");
            }
            let is_from_autopilot = header.system_id == u32::from(system_id) && header.component_id == component_id;
            if is_from_autopilot && matches!(message, MavMessage::HEARTBEAT(_)) {
                self.downlink.identity = Identity::onboard(system_id, *version);
            }
        }
        self.downlink.handle_message(now, frame);
    }

    fn handle_announcement(&mut self, announcement: &Announcement) {
        let now = self.context.clock.now();
        if let Some(notification) = announcement.to_pilot_notification() {
            self.downlink.enqueue_notification(now, notification);
        }
        if let Announcement::Action(Action::SaveFinding { finding, .. }) = announcement {
            if finding.merged_into.is_some() {
                self.downlink.update_finding(now, finding);
            }
            self.downlink.update_finding(now, &self.marker_positions.update_root(finding));
        }
    }

    /// Passes the latest health snapshot to the scheduler, and publishes the status that results.
    fn update_status(&mut self, now: MonotonicTime) {
        let vehicle = self.context.lock_vehicle();
        let pose = vehicle.interpolate_pose(now);
        let has_autopilot = vehicle.autopilot_ids().is_some();
        drop(vehicle);

        let snapshot = self.health.latest_snapshot();
        if snapshot.test_alert_id != self.test_alert_id {
            self.test_alert_id = snapshot.test_alert_id;
            self.downlink.send_test_alert(now);
        }
        self.downlink.is_identity_known =
            has_autopilot || self.context.config.mavlink.system_id.is_some() || now.0 > AUTOPILOT_DISCOVERY_TIMEOUT_S;
        self.downlink.update_health(now, snapshot.health);
        if let (Some(signer), Some(utc)) = (&self.signer, pose.utc) {
            signer.sync_from_gnss(utc);
        }

        let status = Status { position: VehiclePosition::from_pose(&pose), ..self.downlink.build_status() };
        let sample = self.sample_radio(now, &status);
        self.log_link_warnings(now, has_autopilot, &sample);
        self.health.send_or_drop(HealthEvent::RadioSampled(sample));
        self.status.send_replace(status);
    }

    fn sample_radio(&self, now: MonotonicTime, status: &Status) -> RadioSample {
        RadioSample {
            state: RadioStatus {
                is_open: self.connection.is_open(),
                is_gcs_connected: self.downlink.is_gcs_connected(now),
                backlog: status.backlog,
                is_test_acknowledged: self.downlink.is_test_acknowledged(),
            },
            defect_count: status.defect_count,
            is_unacknowledged: status.faults.contains(&Fault::Unacknowledged),
            test_alert_id: self.test_alert_id,
        }
    }

    fn log_link_warnings(&mut self, now: MonotonicTime, has_autopilot: bool, sample: &RadioSample) {
        if self.no_gcs_warning.should_warn(now, has_autopilot && !sample.state.is_gcs_connected) {
            warn!(
                "messages arrive from the autopilot but from no ground station, so alerts may not be reaching the \
                 pilot; on PX4, set MAV_n_FORWARD to 1 for this port and for the radio's"
            );
        }
        if self.no_ack_warning.should_warn(now, sample.is_unacknowledged) {
            warn!(
                "{} messages are queued for the radio and none is acknowledged; is `pylonwatch ground` running, with \
                 the same key and a return path, and does the autopilot forward TUNNEL?",
                sample.state.backlog
            );
        }
    }
}

/// Waits for the task in `pending_batch` and clears it. Returns `None` at once if there is none. Cancel safe.
async fn join_pending_batch(pending_batch: &mut Option<JoinHandle<OutboxBatch>>) -> Option<OutboxBatch> {
    let batch = pending_batch.as_mut()?.await.expect("a panic ends the process");
    *pending_batch = None;
    Some(batch)
}

/// Triggers once each time a condition has held continuously for `LINK_WARNING_DELAY_S`.
#[derive(Default)]
struct DebouncedWarning {
    active_since: Option<MonotonicTime>,
    is_reported: bool,
}

impl DebouncedWarning {
    fn should_warn(&mut self, now: MonotonicTime, is_active: bool) -> bool {
        if !is_active {
            *self = Self::default();
            return false;
        }
        let active_since = *self.active_since.get_or_insert(now);
        if self.is_reported {
            return false;
        }
        self.is_reported = now - active_since > LINK_WARNING_DELAY_S;
        self.is_reported
    }
}
