//! Schedules every MAVLink frame that the daemon sends, by priority and within one rate limit.

use mavlink::dialects::ardupilotmega::MavMessage;

use super::arq_sender::ArqSender;
use super::fragmentation;
use super::status_sender::StatusSender;
use crate::link::Health;
use crate::link::pilot::defect_count::DefectCountSender;
use crate::link::pilot::map_markers::MapMarkers;
use crate::link::pilot::status_text_queue::{PilotNotification, StatusTextQueue};
use crate::mav::{Identity, RateLimiter, ReceivedFrame};
use crate::types::{BatchRequest, DeliveryResult, Fault, Finding, MonotonicTime, OutboxItem, OutboxKey, Status};

/// The minimum time between requests to the autopilot, whose command queue is short.
const REQUEST_INTERVAL_S: f64 = 0.2;
/// The `Status::system_id` of a drone that has not identified its aircraft.
const UNKNOWN_SYSTEM_ID: u8 = 0;

pub struct DownlinkScheduler {
    pub identity: Identity,
    /// While false, `identity.system_id` is a default that another drone may have, and no status is sent.
    pub is_identity_known: bool,
    rate_limiter: RateLimiter,
    text_queue: StatusTextQueue,
    status_sender: StatusSender,
    defect_count_sender: DefectCountSender,
    /// `None` if map markers are disabled.
    map_markers: Option<MapMarkers>,
    arq_sender: ArqSender,
    /// The number of outbox entries for the radio, as of the last batch.
    backlog: u32,
    next_request_at: MonotonicTime,
    instance_id: u32,
}

impl DownlinkScheduler {
    pub fn new(identity: Identity, rate_limiter: RateLimiter, has_map_markers: bool) -> Self {
        Self {
            identity,
            is_identity_known: false,
            rate_limiter,
            text_queue: StatusTextQueue::default(),
            status_sender: StatusSender::default(),
            defect_count_sender: DefectCountSender::default(),
            map_markers: has_map_markers.then(MapMarkers::default),
            arq_sender: ArqSender::new(),
            backlog: 0,
            next_request_at: MonotonicTime::default(),
            instance_id: fastrand::u32(..),
        }
    }

    pub fn handle_message(&mut self, now: MonotonicTime, frame: &ReceivedFrame) {
        let is_from_autopilot = frame.header.system_id == u32::from(self.identity.system_id)
            && frame.header.component_id == Identity::AUTOPILOT_COMPONENT_ID;
        self.text_queue.handle_message(now, &frame.message, is_from_autopilot);
        if let MavMessage::TUNNEL(tunnel) = &frame.message
            && frame.is_trusted
            && tunnel.target_system == self.identity.system_id
            && let Some(acks) = fragmentation::parse_acks(tunnel)
        {
            self.status_sender.handle_acks(acks);
            self.arq_sender.handle_acks(now, acks);
        }
    }

    pub fn enqueue_notification(&mut self, now: MonotonicTime, notification: PilotNotification) {
        if let Some(map_markers) = &mut self.map_markers
            && let PilotNotification::Defect(finding, _) = &notification
        {
            map_markers.add_finding(now, finding);
        }
        self.text_queue.enqueue_notification(now, notification);
    }

    /// Applies a revision of `finding` to its pending map marker and to the defect count.
    pub fn update_finding(&mut self, now: MonotonicTime, finding: &Finding) {
        if let Some(map_markers) = &mut self.map_markers {
            map_markers.update_finding(now, finding);
        }
        self.text_queue.update_finding(finding);
    }

    pub fn update_health(&mut self, now: MonotonicTime, health: Health) {
        self.text_queue.update_health(now, health);
    }

    pub fn notify_outbox_changed(&mut self) {
        self.arq_sender.notify_outbox_changed();
    }

    /// Returns a request if a new outbox batch is needed. The caller must then report `take_delivery_results` to the
    /// outbox, load the batch, and pass it to `handle_outbox_batch`, in that order.
    pub fn next_batch_request(&mut self, now: MonotonicTime) -> Option<BatchRequest> {
        self.arq_sender.next_batch_request(now)
    }

    pub fn take_delivery_results(&mut self) -> Vec<(OutboxKey, DeliveryResult)> {
        self.arq_sender.take_delivery_results()
    }

    pub fn handle_outbox_batch(&mut self, items: Vec<OutboxItem>, backlog: u32) {
        self.arq_sender.handle_outbox_batch(items);
        self.backlog = backlog;
    }

    /// Returns the frame to send now, if any. `next_autopilot_request` is called only when its result is sent
    /// immediately, because a request may contain a timestamp.
    pub fn next_message(
        &mut self,
        now: MonotonicTime,
        next_autopilot_request: impl FnOnce() -> Option<MavMessage>,
    ) -> Option<MavMessage> {
        let status = self.build_status();
        self.rate_limiter.next_message(now, &self.identity, |has_capacity| {
            // Status texts and requests may use the rate limiter's burst allowance.
            if let Some(text) = self.text_queue.next_text(now) {
                return Some(text.to_message());
            }
            if now >= self.next_request_at {
                self.next_request_at = now + REQUEST_INTERVAL_S;
                if let Some(request) = next_autopilot_request() {
                    return Some(request);
                }
            }
            if !has_capacity {
                return None;
            }
            // These are small and infrequent, and precede the outbox so that a long backlog cannot starve them.
            if self.is_identity_known && self.status_sender.is_due(now, &status) {
                return self.status_sender.build_frame(now, status);
            }
            if let Some(message) = self.defect_count_sender.next_message(now, self.text_queue.defect_count()) {
                return Some(message);
            }
            if let Some(map_markers) = &mut self.map_markers
                && !self.text_queue.is_gcs_timed_out(now)
                && let Some(marker) = map_markers.next_message(now)
            {
                return Some(marker);
            }
            self.arq_sender.next_message(now, self.text_queue.gcs_heartbeat_age_s(now))
        })
    }

    /// The status for the ground station, without the aircraft's position.
    pub fn build_status(&self) -> Status {
        let health = self.text_queue.health();
        let mut faults: Vec<_> = health.faults().collect();
        if self.arq_sender.is_unacknowledged() {
            faults.push(Fault::Unacknowledged);
        }
        Status {
            system_id: if self.is_identity_known { self.identity.system_id } else { UNKNOWN_SYSTEM_ID },
            instance_id: self.instance_id,
            faults,
            provider: health.vision_state.unwrap_or_default().to_owned(),
            defect_count: self.text_queue.defect_count(),
            backlog: self.backlog,
            ..Status::default()
        }
    }

    /// Whether a heartbeat has ever come from the pilot's ground control station, or `pylonwatch ground` is
    /// acknowledging. Either shows that the autopilot forwards messages.
    pub fn is_gcs_connected(&self, now: MonotonicTime) -> bool {
        self.text_queue.gcs_heartbeat_age_s(now).is_some() || self.arq_sender.is_connected(now)
    }

    /// Queues a test text for the pilot, and starts a link test that the ground station must acknowledge.
    pub fn send_test_alert(&mut self, now: MonotonicTime) {
        self.text_queue.send_test_alert(now);
        self.status_sender.start_link_test(now);
    }

    pub fn is_test_acknowledged(&self) -> bool {
        self.status_sender.is_link_test_acknowledged()
    }

    /// Queues the notice that inspection has stopped, after the pending notifications, and makes the status and all
    /// map markers due.
    pub fn begin_shutdown(&mut self, now: MonotonicTime) {
        self.text_queue.begin_shutdown(now);
        if let Some(map_markers) = &mut self.map_markers {
            map_markers.expire_deadlines();
        }
        self.status_sender.reset_interval();
    }

    /// Whether a shutdown may proceed. Markers and outbox messages are not waited for while the radio is out of range.
    pub fn is_drained(&self, now: MonotonicTime) -> bool {
        let is_gcs_timed_out = self.text_queue.is_gcs_timed_out(now);
        let are_markers_drained = is_gcs_timed_out || self.map_markers.as_ref().is_none_or(MapMarkers::is_empty);
        let is_out_of_range = is_gcs_timed_out && !self.arq_sender.is_connected(now);
        let is_outbox_drained = is_out_of_range || self.arq_sender.is_drained(now);
        self.text_queue.is_drained() && are_markers_drained && is_outbox_drained
    }
}
