//! Estimates the offset between the autopilot's clock and the local one, from TIMESYNC and from message timestamps.

use std::collections::VecDeque;

use mavlink::dialects::ardupilotmega::{MavMessage, TIMESYNC_DATA};

use super::address::ComponentAddress;
use crate::types::MonotonicTime;

/// Seconds since the autopilot booted.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct BootTime(pub f64);

/// A timestamp that goes back by more than this shows a reboot, as message reordering cannot explain it.
const RESTART_THRESHOLD_S: f64 = 2.0;
/// The minimum offset is taken over the messages that arrived within this time.
const ARRIVAL_WINDOW_S: f64 = 5.0;
const MAX_ROUND_TRIP_S: f64 = 1.0;
const MAX_SYNC_SAMPLES: usize = 8;
/// The interval between the first [`MAX_SYNC_SAMPLES`] requests.
const INITIAL_REQUEST_INTERVAL_S: f64 = 0.5;
/// Later requests are infrequent, because ArduPilot forwards them to the radio.
const REQUEST_INTERVAL_S: f64 = 5.0;

/// Every offset here is local time minus boot time.
#[derive(Default)]
pub struct ClockOffsetEstimator {
    latest_boot_time: Option<BootTime>,
    /// A sliding-window minimum: offsets increase from the front, so the front is the least delayed message.
    arrivals: VecDeque<ArrivalSample>,
    /// The `ts1` of each unanswered request, which is its local send time in nanoseconds. Newest first.
    pending_requests: VecDeque<i64>,
    /// Newest first.
    sync_samples: VecDeque<SyncSample>,
    next_request_at: MonotonicTime,
    request_count: usize,
}

/// The arrival of a timestamped message.
struct ArrivalSample {
    received_at: MonotonicTime,
    /// Includes the link's delay.
    offset_s: f64,
}

/// The result of one TIMESYNC exchange.
struct SyncSample {
    round_trip_s: f64,
    /// Assumes that the link's delay is the same in both directions.
    offset_s: f64,
}

impl ClockOffsetEstimator {
    /// Whether a message timestamp of `time` shows that the autopilot has rebooted.
    pub fn has_restarted(&self, time: BootTime) -> bool {
        self.latest_boot_time.is_some_and(|latest| latest.0 - time.0 > RESTART_THRESHOLD_S)
    }

    /// Records that a message with the timestamp `time` arrived at `now`.
    pub fn record_timestamp(&mut self, now: MonotonicTime, time: BootTime) {
        self.latest_boot_time = Some(time);
        let offset_s = now.0 - time.0;
        self.arrivals.retain(|arrival| arrival.offset_s < offset_s && now - arrival.received_at < ARRIVAL_WINDOW_S);
        self.arrivals.push_back(ArrivalSample { received_at: now, offset_s });
    }

    /// Returns a TIMESYNC request if one is due.
    pub fn next_request(&mut self, now: MonotonicTime, target: ComponentAddress) -> Option<MavMessage> {
        if now < self.next_request_at {
            return None;
        }
        self.request_count += 1;
        let interval_s =
            if self.request_count < MAX_SYNC_SAMPLES { INITIAL_REQUEST_INTERVAL_S } else { REQUEST_INTERVAL_S };
        self.next_request_at = now + interval_s;

        let sent_at_ns = (now.0 * 1e9) as i64;
        self.pending_requests.push_front(sent_at_ns);
        self.pending_requests.truncate(MAX_SYNC_SAMPLES);
        Some(MavMessage::TIMESYNC(TIMESYNC_DATA {
            tc1: 0,
            ts1: sent_at_ns,
            target_system: target.system_id,
            target_component: target.component_id,
        }))
    }

    /// Accepts only a reply to a pending request, because other components exchange TIMESYNC messages too.
    pub fn handle_reply(&mut self, now: MonotonicTime, reply: &TIMESYNC_DATA) {
        // `tc1` is the autopilot's time in nanoseconds in a reply, and 0 in a request.
        if reply.tc1 == 0 {
            return;
        }
        let Some(index) = self.pending_requests.iter().position(|&sent_at_ns| sent_at_ns == reply.ts1) else { return };
        self.pending_requests.remove(index);
        let round_trip_s = now.0 - reply.ts1 as f64 / 1e9;
        if round_trip_s <= MAX_ROUND_TRIP_S {
            let offset_s = now.0 - round_trip_s / 2.0 - reply.tc1 as f64 / 1e9;
            self.sync_samples.push_front(SyncSample { round_trip_s, offset_s });
            self.sync_samples.truncate(MAX_SYNC_SAMPLES);
        }
    }

    /// Returns `None` until a timestamped message has arrived.
    pub fn to_boot_time(&self, local_time: MonotonicTime) -> Option<BootTime> {
        // Arrivals give an upper bound on the offset, which is too high by the link's delay. A TIMESYNC exchange
        // measures that delay, and the fastest one is used unless it contradicts the message timestamps.
        let max_offset_s = self.arrivals.front()?.offset_s;
        let fastest_sample = self
            .sync_samples
            .iter()
            .filter(|sample| max_offset_s - sample.offset_s < MAX_ROUND_TRIP_S)
            .min_by(|a, b| a.round_trip_s.total_cmp(&b.round_trip_s));
        let offset_s = fastest_sample.map_or(max_offset_s, |sample| sample.offset_s.min(max_offset_s));
        Some(BootTime(local_time.0 - offset_s))
    }
}
