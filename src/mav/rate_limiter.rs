//! A leaky-bucket rate limiter for outbound MAVLink frames, which also schedules the heartbeat.

use mavlink::dialects::ardupilotmega::MavMessage;

use super::Identity;
use super::wire_format::compute_max_frame_bytes;
use crate::types::MonotonicTime;

/// PX4 forwards one frame every 10 ms.
const MIN_FRAME_INTERVAL_S: f64 = 0.015;
const HEARTBEAT_INTERVAL_S: f64 = 1.0;
/// The backlog up to which a high-priority message may be sent, so that an alert need not wait behind a full TUNNEL
/// frame and a heartbeat.
const BURST_BYTES: f64 = 250.0;

/// Autopilots forward frames to the radio without pacing, and drop those that do not fit in its buffer.
pub struct RateLimiter {
    bytes_per_second: f64,
    is_signed: bool,
    /// When all frames so far will have been transmitted at `bytes_per_second`.
    backlog_cleared_at: MonotonicTime,
    /// `MIN_FRAME_INTERVAL_S` after the previous frame.
    next_frame_allowed_at: MonotonicTime,
    next_heartbeat_at: MonotonicTime,
}

impl RateLimiter {
    pub fn new(bytes_per_second: u32, is_signed: bool) -> Self {
        Self {
            bytes_per_second: bytes_per_second.into(),
            is_signed,
            backlog_cleared_at: MonotonicTime::default(),
            next_frame_allowed_at: MonotonicTime::default(),
            next_heartbeat_at: MonotonicTime::default(),
        }
    }

    /// Returns the message to send at `now`, if any: a heartbeat if one is due, otherwise that of `select_message`.
    ///
    /// `select_message(has_capacity)` receives false while the link exceeds `bytes_per_second`; it must then return
    /// only high-priority messages.
    pub fn next_message(
        &mut self,
        now: MonotonicTime,
        sender: &Identity,
        select_message: impl FnOnce(bool) -> Option<MavMessage>,
    ) -> Option<MavMessage> {
        if now < self.next_frame_allowed_at {
            return None;
        }
        let backlog_bytes = (self.backlog_cleared_at - now) * self.bytes_per_second;
        let message = if now >= self.next_heartbeat_at {
            self.next_heartbeat_at = now + HEARTBEAT_INTERVAL_S;
            sender.build_heartbeat()
        } else if backlog_bytes <= BURST_BYTES {
            let has_capacity = backlog_bytes <= 0.0;
            select_message(has_capacity)?
        } else {
            return None;
        };
        self.record_frame(now, &message);
        Some(message)
    }

    fn record_frame(&mut self, now: MonotonicTime, message: &MavMessage) {
        // Unused capacity carries over for one frame interval, which covers the gap between two calls but no idle time.
        let transmit_start = MonotonicTime(self.backlog_cleared_at.0.max(now.0 - MIN_FRAME_INTERVAL_S));
        let transmit_duration_s = compute_max_frame_bytes(message, self.is_signed) as f64 / self.bytes_per_second;
        self.backlog_cleared_at = transmit_start + transmit_duration_s;
        self.next_frame_allowed_at = now + MIN_FRAME_INTERVAL_S;
    }
}
