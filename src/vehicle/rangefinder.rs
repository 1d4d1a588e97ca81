//! The range along the camera's optical axis over time, from DISTANCE_SENSOR.

use mavlink::dialects::ardupilotmega::MavMessage;

use super::time_series::TimeSeries;
use super::time_sync::BootTime;

/// The maximum time between the two samples around a frame. A beam that sweeps over a string hits it only briefly.
const MAX_RANGE_GAP_S: f64 = 0.25;
/// Two consecutive ranges that differ by this much are to different objects.
const MAX_RANGE_CHANGE_M: f32 = 1.0;
/// The `signal_quality` by which MAVLink marks an invalid measurement.
const INVALID_SIGNAL_QUALITY: u8 = 1;

#[derive(Default)]
pub struct RangefinderState {
    /// `None` is an invalid measurement.
    ranges_m: TimeSeries<Option<f32>>,
}

impl RangefinderState {
    /// Returns whether `message` is a measurement by the sensor with `rangefinder_id`.
    pub fn handle_message(&mut self, arrival_time: BootTime, message: &MavMessage, rangefinder_id: Option<u8>) -> bool {
        let MavMessage::DISTANCE_SENSOR(measurement) = message else { return false };
        if Some(measurement.id) != rangefinder_id {
            return false;
        }
        let distance_cm = measurement.current_distance;
        let is_valid = measurement.signal_quality != INVALID_SIGNAL_QUALITY
            && measurement.min_distance < distance_cm
            && distance_cm < measurement.max_distance;
        self.ranges_m.push(arrival_time, is_valid.then_some(f32::from(distance_cm) / 100.0));
        true
    }

    /// Requires that the samples on both sides of `time` are valid, recent and consistent.
    pub fn find_range_m(&self, time: BootTime) -> Option<f32> {
        let bracket = self.ranges_m.find_bracket(time)?;
        let before_m = bracket.before?;
        let after_m = bracket.after?;
        let is_steady = bracket.gap_s <= MAX_RANGE_GAP_S && (after_m - before_m).abs() < MAX_RANGE_CHANGE_M;
        is_steady.then_some(before_m)
    }
}
