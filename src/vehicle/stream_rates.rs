//! Requests the telemetry streams that a pose needs, and repeats a request whenever its stream is too slow.
//!
//! The rates are measured rather than assumed, because a ground station on the same port overwrites them.

use std::collections::VecDeque;

use mavlink::dialects::ardupilotmega::*;
use mavlink::{Message, MessageData};

use super::address::ComponentAddress;
use crate::config::Camera;
use crate::types::MonotonicTime;

/// Message id and rate in Hz. The total is about 2 kB/s, which fits a 57,600 baud port.
const REQUIRED_RATES: [(u32, f64); 7] = [
    (ATTITUDE_DATA::ID, 20.0),
    (GLOBAL_POSITION_INT_DATA::ID, 10.0),
    (GPS_RAW_INT_DATA::ID, 2.0),
    (SYSTEM_TIME_DATA::ID, 1.0),
    (GIMBAL_DEVICE_ATTITUDE_STATUS_DATA::ID, 10.0),
    (CAMERA_FOV_STATUS_DATA::ID, 2.0),
    (DISTANCE_SENSOR_DATA::ID, 10.0),
];
/// Rates are measured over this time.
const WINDOW_S: f64 = 3.0;
/// A stream is fast enough at this fraction of its required rate.
const MIN_RATE_FRACTION: f64 = 0.6;
/// The interval between requests doubles from the minimum to the maximum while a stream stays too slow.
const MIN_BACKOFF_S: f64 = WINDOW_S;
const MAX_BACKOFF_S: f64 = 30.0;
/// A stream that has never arrived when its backoff reaches this, after four requests, is taken to be unsupported.
const UNSUPPORTED_BACKOFF_S: f64 = 8.0 * MIN_BACKOFF_S;

pub struct StreamRates {
    streams: [Stream; REQUIRED_RATES.len()],
}

impl Default for StreamRates {
    fn default() -> Self {
        Self { streams: REQUIRED_RATES.map(|(message_id, rate_hz)| Stream::new(message_id, rate_hz)) }
    }
}

impl StreamRates {
    /// Ignores a `message` that is not in [`REQUIRED_RATES`].
    pub fn record_message(&mut self, now: MonotonicTime, message: &MavMessage) {
        let message_id = message.message_id();
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.message_id == message_id) {
            stream.arrival_times.push_front(now);
            stream.arrival_times.truncate(stream.min_sample_count());
        }
    }

    /// Returns 0 for a `message_id` that is not in [`REQUIRED_RATES`].
    pub fn measure_rate_hz(&self, now: MonotonicTime, message_id: u32) -> f64 {
        let stream = self.streams.iter().find(|stream| stream.message_id == message_id);
        stream.map_or(0.0, |stream| stream.measure_rate_hz(now))
    }

    /// Returns one request at a time, because an autopilot's command queue is short.
    pub fn next_request(
        &mut self,
        now: MonotonicTime,
        target: ComponentAddress,
        camera_config: &Camera,
    ) -> Option<MavMessage> {
        for stream in &mut self.streams {
            if stream.is_fast_enough(now) {
                stream.backoff_s = MIN_BACKOFF_S;
            } else if stream.should_request(camera_config) && stream.has_backoff_elapsed(now) {
                stream.last_requested_at = Some(now);
                stream.backoff_s = (stream.backoff_s * 2.0).clamp(MIN_BACKOFF_S, MAX_BACKOFF_S);
                return Some(stream.build_request(target));
            }
        }
        None
    }
}

struct Stream {
    message_id: u32,
    required_rate_hz: f64,
    /// Newest first, and at most [`Self::min_sample_count`].
    arrival_times: VecDeque<MonotonicTime>,
    last_requested_at: Option<MonotonicTime>,
    backoff_s: f64,
}

impl Stream {
    fn new(message_id: u32, required_rate_hz: f64) -> Self {
        Self { message_id, required_rate_hz, arrival_times: VecDeque::new(), last_requested_at: None, backoff_s: 0.0 }
    }

    /// The number of messages within [`WINDOW_S`] that makes the stream fast enough.
    fn min_sample_count(&self) -> usize {
        (MIN_RATE_FRACTION * self.required_rate_hz * WINDOW_S).ceil() as usize
    }

    fn is_fast_enough(&self, now: MonotonicTime) -> bool {
        self.arrival_times.get(self.min_sample_count() - 1).is_some_and(|&oldest_time| now - oldest_time < WINDOW_S)
    }

    fn measure_rate_hz(&self, now: MonotonicTime) -> f64 {
        let recent_count = self.arrival_times.iter().take_while(|&&time| now - time < WINDOW_S).count();
        let Some(oldest_index) = recent_count.checked_sub(1) else { return 0.0 };
        // On average, half a period has passed since the newest message.
        let period_count = oldest_index as f64 + 0.5;
        period_count / (now - self.arrival_times[oldest_index]).max(1.0)
    }

    /// A peripheral's stream is not requested once it appears to be unsupported, because ArduPilot answers each request
    /// for a message that it lacks with a status text to the pilot.
    fn should_request(&self, camera_config: &Camera) -> bool {
        let is_unsupported = self.arrival_times.is_empty() && self.backoff_s >= UNSUPPORTED_BACKOFF_S;
        match self.message_id {
            GIMBAL_DEVICE_ATTITUDE_STATUS_DATA::ID => !is_unsupported,
            CAMERA_FOV_STATUS_DATA::ID => camera_config.has_zoom && !is_unsupported,
            DISTANCE_SENSOR_DATA::ID => camera_config.rangefinder_id.is_some() && !is_unsupported,
            _ => true,
        }
    }

    fn has_backoff_elapsed(&self, now: MonotonicTime) -> bool {
        self.last_requested_at.is_none_or(|requested_at| now - requested_at >= self.backoff_s)
    }

    fn build_request(&self, target: ComponentAddress) -> MavMessage {
        let interval_us = 1e6 / self.required_rate_hz;
        MavMessage::COMMAND_LONG(COMMAND_LONG_DATA {
            command: MavCmd::MAV_CMD_SET_MESSAGE_INTERVAL,
            param1: self.message_id as f32,
            param2: interval_us as f32,
            target_system: target.system_id,
            target_component: target.component_id,
            ..Default::default()
        })
    }
}
