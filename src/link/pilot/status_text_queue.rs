//! Schedules status texts for the pilot's ground control station (GCS).
//!
//! Each STATUSTEXT replaces the previous one on the display, so texts are spaced out. STATUSTEXT is not acknowledged,
//! so gaps in the GCS's heartbeat are used to infer which texts were lost.

use std::collections::{HashSet, VecDeque};
use std::mem::discriminant;

use mavlink::dialects::ardupilotmega::{MavMessage, MavModeFlag, MavSeverity, MavType};
use tracing::info;
use uuid::Uuid;

use super::health::{Health, HealthNotifier, TOPIC_COUNT};
use super::status_text::StatusText;
use crate::types::{Fault, Finding, MonotonicTime, TowerResult};

/// The time that the pilot gets to read one of this daemon's warnings.
const MIN_DISPLAY_S: f64 = 1.5;
/// No text is sent for this long after a warning from the autopilot, which is more important.
const AUTOPILOT_HOLDOFF_S: f64 = 5.0;
/// The longest that autopilot warnings may delay a text, so that continuous warnings do not starve the queue.
const MAX_HOLDOFF_S: f64 = 15.0;
/// More queued notifications of one variant than this are sent as one summary.
const MAX_INDIVIDUAL_NOTIFICATIONS: usize = 3;
/// After this long without a GCS heartbeat, the radio is assumed to be out of range.
pub const GCS_TIMEOUT_S: f64 = 5.0;
/// A gap of two lost heartbeats. Texts that were sent during it were probably lost too.
const DROPOUT_S: f64 = 2.5;
/// A heartbeat confirms only texts that are at least this old: the downlink may fail shortly before the uplink.
const CONFIRMATION_DELAY_S: f64 = 2.0;
const KEEPALIVE_INTERVAL_S: f64 = 60.0;

#[derive(Clone, Debug)]
pub enum PilotNotification {
    /// A new finding and its alert text.
    Defect(Box<Finding>, StatusText),
    /// A finding whose alert may have been lost.
    Resent(Box<Finding>),
    /// A tower whose coverage is incomplete.
    Reinspect(TowerResult),
}

impl PilotNotification {
    pub(super) fn finding(&self) -> Option<&Finding> {
        match self {
            Self::Defect(finding, _) | Self::Resent(finding) => Some(finding),
            Self::Reinspect(_) => None,
        }
    }

    fn into_resent(self) -> Self {
        match self {
            Self::Defect(finding, _) => Self::Resent(finding),
            other => other,
        }
    }
}

struct SentNotification {
    notification: PilotNotification,
    sent_at: MonotonicTime,
}

#[derive(Default)]
pub struct StatusTextQueue {
    health_notifier: HealthNotifier,
    health: Health,
    /// The unsent text of each health topic. A newer one replaces it.
    health_texts: [Option<StatusText>; TOPIC_COUNT],
    notifications: VecDeque<PilotNotification>,
    /// Sent, and not yet confirmed by a later GCS heartbeat.
    unconfirmed: Vec<SentNotification>,
    /// The findings that were notified and have not been merged into others.
    defect_ids: HashSet<Uuid>,
    last_gcs_heartbeat_at: Option<MonotonicTime>,
    is_armed: bool,
    /// `AUTOPILOT_HOLDOFF_S` after the autopilot's last warning.
    holdoff_until: MonotonicTime,
    /// `MIN_DISPLAY_S` after this daemon's last warning.
    display_until: MonotonicTime,
    /// Since when the queue has been non-empty.
    waiting_since: Option<MonotonicTime>,
    last_sent_at: MonotonicTime,
    /// The test alert or the shutdown notice. It is sent when nothing else is queued.
    low_priority_text: Option<StatusText>,
}

impl StatusTextQueue {
    pub fn handle_message(&mut self, now: MonotonicTime, message: &MavMessage, is_from_autopilot: bool) {
        match message {
            MavMessage::HEARTBEAT(heartbeat) if heartbeat.mavtype == MavType::MAV_TYPE_GCS => {
                self.handle_gcs_heartbeat(now);
            }
            MavMessage::HEARTBEAT(heartbeat) if is_from_autopilot => {
                let is_armed = heartbeat.base_mode.contains(MavModeFlag::MAV_MODE_FLAG_SAFETY_ARMED);
                if is_armed && !self.is_armed {
                    self.resend_health(now);
                }
                self.is_armed = is_armed;
            }
            // A lower value is a higher severity.
            MavMessage::STATUSTEXT(text)
                if is_from_autopilot && text.severity as u8 <= MavSeverity::MAV_SEVERITY_WARNING as u8 =>
            {
                self.holdoff_until = now + AUTOPILOT_HOLDOFF_S;
            }
            _ => {}
        }
    }

    pub fn enqueue_notification(&mut self, now: MonotonicTime, notification: PilotNotification) {
        if let PilotNotification::Defect(finding, _) = &notification {
            self.defect_ids.insert(finding.id);
        }
        info!("to the pilot: {}", StatusText::from_notification(&notification).line);
        self.notifications.push_back(notification);
        self.mark_waiting(now);
    }

    /// Removes `finding` from the defect count if it was merged into another.
    pub fn update_finding(&mut self, finding: &Finding) {
        if finding.merged_into.is_some() {
            self.defect_ids.remove(&finding.id);
        }
    }

    /// Has no effect after `begin_shutdown`.
    pub fn update_health(&mut self, now: MonotonicTime, health: Health) {
        if self.is_shutting_down() {
            return;
        }
        self.health = health;
        let texts = self.health_notifier.update(now, health);
        for text in texts.iter().flatten() {
            info!("to the pilot: {}", text.line);
        }
        self.enqueue_health(now, texts);
    }

    pub fn send_test_alert(&mut self, now: MonotonicTime) {
        self.low_priority_text = Some(StatusText::warning("Inspection test alert"));
        self.mark_waiting(now);
    }

    /// Discards unsent health texts, and queues the notice that inspection has stopped.
    pub fn begin_shutdown(&mut self, now: MonotonicTime) {
        self.health.vision_state = Err(Fault::Stopped);
        self.health_texts = Default::default();
        self.low_priority_text = Some(StatusText::from_fault(Fault::Stopped));
        self.mark_waiting(now);
    }

    /// Returns the text to send now, if any.
    pub fn next_text(&mut self, now: MonotonicTime) -> Option<StatusText> {
        let is_starved = self.waiting_since.is_some_and(|since| now - since >= MAX_HOLDOFF_S);
        let is_held_off = now < self.holdoff_until && !is_starved;
        if is_held_off || now < self.display_until {
            return None;
        }
        let text = self.dequeue_text(now)?;
        self.last_sent_at = now;
        self.display_until = if text.is_warning() { now + MIN_DISPLAY_S } else { now };
        if self.is_drained() {
            self.waiting_since = None;
        }
        Some(text)
    }

    pub fn health(&self) -> Health {
        self.health
    }

    pub fn defect_count(&self) -> u32 {
        self.defect_ids.len() as u32
    }

    /// `None` if no GCS heartbeat has ever been received.
    pub fn gcs_heartbeat_age_s(&self, now: MonotonicTime) -> Option<f64> {
        self.last_gcs_heartbeat_at.map(|received_at| now - received_at)
    }

    /// False if no GCS heartbeat has ever been received: some installations do not forward it to the drone.
    pub fn is_gcs_timed_out(&self, now: MonotonicTime) -> bool {
        self.gcs_heartbeat_age_s(now).is_some_and(|age_s| age_s > GCS_TIMEOUT_S)
    }

    pub fn is_drained(&self) -> bool {
        self.notifications.is_empty()
            && self.low_priority_text.is_none()
            && self.health_texts.iter().all(Option::is_none)
    }

    fn is_shutting_down(&self) -> bool {
        self.health.vision_state == Err(Fault::Stopped)
    }

    fn mark_waiting(&mut self, now: MonotonicTime) {
        self.waiting_since.get_or_insert(now);
    }

    /// Requeues what the GCS probably missed since its previous heartbeat, and confirms the rest.
    fn handle_gcs_heartbeat(&mut self, now: MonotonicTime) {
        let gap_s = self.gcs_heartbeat_age_s(now).unwrap_or(f64::INFINITY);
        let was_timed_out = gap_s > GCS_TIMEOUT_S;
        if was_timed_out {
            self.resend_health(now);
        }
        let is_lost = |sent: &mut SentNotification| was_timed_out || (gap_s > DROPOUT_S && now - sent.sent_at < gap_s);
        for lost in self.unconfirmed.extract_if(.., is_lost) {
            self.notifications.push_back(lost.notification.into_resent());
            self.waiting_since.get_or_insert(now);
        }
        self.unconfirmed.retain(|sent| now - sent.sent_at < CONFIRMATION_DELAY_S);
        self.last_gcs_heartbeat_at = Some(now);
    }

    fn resend_health(&mut self, now: MonotonicTime) {
        if !self.is_shutting_down() {
            self.enqueue_health(now, self.health_notifier.last_notified_texts());
        }
    }

    fn enqueue_health(&mut self, now: MonotonicTime, texts: [Option<StatusText>; TOPIC_COUNT]) {
        for (topic_index, text) in texts.into_iter().enumerate() {
            if text.is_some() {
                self.health_texts[topic_index] = text;
                self.mark_waiting(now);
            }
        }
    }

    /// In order of priority: health warnings, notifications, other health texts, `low_priority_text`, a keepalive.
    fn dequeue_text(&mut self, now: MonotonicTime) -> Option<StatusText> {
        if let Some(text) = self.dequeue_health_text(StatusText::is_warning) {
            return Some(text);
        }
        if let Some(text) = self.dequeue_notification(now) {
            return Some(text);
        }
        if let Some(text) = self.dequeue_health_text(|_| true) {
            return Some(text);
        }
        if let Some(text) = self.low_priority_text.take() {
            return Some(text);
        }
        if now - self.last_sent_at >= KEEPALIVE_INTERVAL_S {
            return Some(StatusText::keepalive(self.defect_count()));
        }
        None
    }

    fn dequeue_health_text(&mut self, predicate: fn(&StatusText) -> bool) -> Option<StatusText> {
        let slot = self.health_texts.iter_mut().find(|slot| slot.as_ref().is_some_and(predicate))?;
        slot.take()
    }

    /// Returns the text of the oldest notification, or a summary of all that have its variant.
    fn dequeue_notification(&mut self, now: MonotonicTime) -> Option<StatusText> {
        let oldest_variant = discriminant(self.notifications.front()?);
        let is_same_variant = |notification: &PilotNotification| discriminant(notification) == oldest_variant;
        let same_variant_count = self.notifications.iter().filter(|notification| is_same_variant(notification)).count();
        if same_variant_count <= MAX_INDIVIDUAL_NOTIFICATIONS {
            let notification = self.notifications.pop_front()?;
            let text = StatusText::from_notification(&notification);
            self.unconfirmed.push(SentNotification { notification, sent_at: now });
            return Some(text);
        }
        let (summarised, remaining): (Vec<_>, Vec<_>) = self.notifications.drain(..).partition(is_same_variant);
        self.notifications = remaining.into();
        let text = StatusText::format_summary(&summarised);
        for notification in summarised {
            self.unconfirmed.push(SentNotification { notification, sent_at: now });
        }
        Some(text)
    }
}
