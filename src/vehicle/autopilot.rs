//! Combines the telemetry of one autopilot and its peripherals into camera poses.

use jiff::Timestamp;
use mavlink::dialects::ardupilotmega::{ATTITUDE_DATA, MavMessage, SYSTEM_TIME_DATA};
use nalgebra::UnitQuaternion;

use super::address::ComponentAddress;
use super::gimbal::GimbalState;
use super::gnss::GnssState;
use super::rangefinder::RangefinderState;
use super::stream_rates::StreamRates;
use super::time_series::TimeSeries;
use super::time_sync::{BootTime, ClockOffsetEstimator};
use super::zoom::ZoomState;
use crate::config::Camera;
use crate::types::{CameraOrientation, CameraPose, MonotonicTime};

/// The standard deviation of a heading from two GNSS antennas, including their mounting error.
const GNSS_HEADING_SIGMA_DEG: f32 = 1.0;
/// A time in 2001. Until its first fix, an autopilot reports a Unix time of 0 or counts up from 0.
const MIN_VALID_UNIX_TIME_S: f64 = 1e9;

/// The telemetry received since the autopilot booted. A reboot resets it.
pub struct AutopilotState {
    address: ComponentAddress,
    last_received_at: MonotonicTime,
    clock: ClockOffsetEstimator,
    /// The Unix time at which the autopilot booted.
    boot_unix_time_s: Option<f64>,
    gnss: GnssState,
    /// Rotations from the airframe's axes to north, east, down.
    attitudes: TimeSeries<UnitQuaternion<f64>>,
    gimbal: GimbalState,
    zoom: ZoomState,
    rangefinder: RangefinderState,
    stream_rates: StreamRates,
}

impl AutopilotState {
    pub fn new(address: ComponentAddress, now: MonotonicTime) -> Self {
        Self {
            address,
            last_received_at: now,
            clock: ClockOffsetEstimator::default(),
            boot_unix_time_s: None,
            gnss: GnssState::default(),
            attitudes: TimeSeries::default(),
            gimbal: GimbalState::default(),
            zoom: ZoomState::default(),
            rangefinder: RangefinderState::default(),
            stream_rates: StreamRates::default(),
        }
    }

    pub fn address(&self) -> ComponentAddress {
        self.address
    }

    pub fn last_received_at(&self) -> MonotonicTime {
        self.last_received_at
    }

    pub fn is_gimbal_detected(&self) -> bool {
        self.gimbal.is_detected()
    }

    pub fn measure_rate_hz(&self, now: MonotonicTime, message_id: u32) -> f64 {
        self.stream_rates.measure_rate_hz(now, message_id)
    }

    /// A TIMESYNC request has priority over a stream rate request.
    pub fn next_request(&mut self, now: MonotonicTime, camera_config: &Camera) -> Option<MavMessage> {
        if let Some(request) = self.clock.next_request(now, self.address) {
            return Some(request);
        }
        self.stream_rates.next_request(now, self.address, camera_config)
    }

    /// `sender` is any component of the autopilot's system.
    pub fn handle_message(
        &mut self,
        now: MonotonicTime,
        sender: ComponentAddress,
        message: &MavMessage,
        camera_config: &Camera,
    ) {
        if sender == self.address {
            self.handle_autopilot_message(now, message);
        }
        // A peripheral's timestamps are on its own clock or absent, so the arrival time is used instead.
        let Some(arrival_time) = self.clock.to_boot_time(now) else { return };
        let is_accepted = self.gimbal.handle_message(arrival_time, sender.component_id, message)
            || self.zoom.handle_message(arrival_time, message)
            || self.rangefinder.handle_message(arrival_time, message, camera_config.rangefinder_id);
        if is_accepted {
            self.stream_rates.record_message(now, message);
        }
    }

    /// `mount_rotation` is relative to the gimbal if `has_gimbal`, otherwise to the airframe.
    pub fn interpolate_pose(
        &self,
        captured_at: MonotonicTime,
        camera_config: &Camera,
        mount_rotation: UnitQuaternion<f64>,
        has_gimbal: bool,
    ) -> CameraPose {
        let Some(time) = self.clock.to_boot_time(captured_at) else { return CameraPose::default() };
        CameraPose {
            fix: self.gnss.interpolate_fix(time),
            orientation: self.interpolate_orientation(time, mount_rotation, has_gimbal),
            zoom: self.zoom.find_zoom(time, camera_config.has_zoom),
            local_time: None,
            local_date: None,
            range_m: self.rangefinder.find_range_m(time),
            utc: self.compute_utc(time),
        }
    }

    fn handle_autopilot_message(&mut self, now: MonotonicTime, message: &MavMessage) {
        self.last_received_at = now;
        match message {
            MavMessage::GLOBAL_POSITION_INT(position) => {
                let time = self.record_timestamp(now, position.time_boot_ms);
                self.gnss.handle_global_position(now, time, position);
            }
            MavMessage::ATTITUDE(attitude) => self.handle_attitude(now, attitude),
            MavMessage::SYSTEM_TIME(system_time) => self.handle_system_time(now, system_time),
            MavMessage::GPS_RAW_INT(report) => self.gnss.handle_gps_raw(now, report),
            MavMessage::GPS2_RAW(report) => self.gnss.handle_gps2_raw(now, report),
            MavMessage::TIMESYNC(reply) => self.clock.handle_reply(now, reply),
            _ => return,
        }
        self.stream_rates.record_message(now, message);
    }

    fn handle_attitude(&mut self, now: MonotonicTime, attitude: &ATTITUDE_DATA) {
        let time = self.record_timestamp(now, attitude.time_boot_ms);
        let [roll, pitch, yaw] = [attitude.roll, attitude.pitch, attitude.yaw].map(f64::from);
        if roll.is_finite() && pitch.is_finite() && yaw.is_finite() {
            self.attitudes.push(time, UnitQuaternion::from_euler_angles(roll, pitch, yaw));
        }
    }

    fn handle_system_time(&mut self, now: MonotonicTime, system_time: &SYSTEM_TIME_DATA) {
        let time = self.record_timestamp(now, system_time.time_boot_ms);
        let unix_time_s = system_time.time_unix_usec as f64 / 1e6;
        self.boot_unix_time_s = (unix_time_s > MIN_VALID_UNIX_TIME_S).then_some(unix_time_s - time.0);
    }

    /// Passes `time_boot_ms` to the clock estimator, after resetting all state if it shows a reboot.
    fn record_timestamp(&mut self, now: MonotonicTime, time_boot_ms: u32) -> BootTime {
        let time = BootTime(f64::from(time_boot_ms) / 1e3);
        if self.clock.has_restarted(time) {
            *self = Self::new(self.address, now);
        }
        self.clock.record_timestamp(now, time);
        time
    }

    fn compute_utc(&self, time: BootTime) -> Option<Timestamp> {
        let unix_time_s = self.boot_unix_time_s? + time.0;
        Timestamp::from_millisecond((unix_time_s * 1e3).round() as i64).ok()
    }

    fn interpolate_orientation(
        &self,
        time: BootTime,
        mount_rotation: UnitQuaternion<f64>,
        has_gimbal: bool,
    ) -> Option<CameraOrientation> {
        let attitude_bracket = self.attitudes.find_bracket(time)?;
        let ned_from_airframe = attitude_bracket.interpolate_rotation();
        let (_, _, heading_rad) = ned_from_airframe.euler_angles();

        // Without recent samples a gimbal's direction is unknown, and the airframe's attitude is no substitute.
        let (ned_from_mount, sample_gap_s) = if has_gimbal {
            let gimbal_bracket = self.gimbal.find_rotation_bracket(time, heading_rad)?;
            (gimbal_bracket.interpolate_rotation(), attitude_bracket.gap_s.max(gimbal_bracket.gap_s))
        } else {
            (ned_from_airframe, attitude_bracket.gap_s)
        };
        let heading_sigma_deg =
            if self.gnss.has_gnss_heading() { GNSS_HEADING_SIGMA_DEG } else { CameraOrientation::COMPASS_SIGMA_DEG };
        Some(CameraOrientation {
            ned_from_camera: ned_from_mount * mount_rotation,
            heading_deg: heading_rad.to_degrees().rem_euclid(360.0) as f32,
            heading_sigma_deg,
            jitter_sigma_deg: CameraOrientation::estimate_jitter_sigma_deg(sample_gap_s),
        })
    }
}
