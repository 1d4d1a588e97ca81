//! The aircraft's position over time, with its accuracy according to the GNSS receivers.

use mavlink::dialects::ardupilotmega::{GLOBAL_POSITION_INT_DATA, GPS_RAW_INT_DATA, GPS2_RAW_DATA, GpsFixType};
use nalgebra::Vector3;

use super::time_series::TimeSeries;
use super::time_sync::BootTime;
use crate::types::{GeoPoint, GnssFix, MonotonicTime};

/// A receiver's report of a fix is valid for this long.
const RECEIVER_TIMEOUT_S: f64 = 5.0;
/// The standard deviation of the aircraft's acceleration, which linear interpolation ignores.
const ACCELERATION_SIGMA_M_PER_S2: f64 = 2.0;
/// If the autopilot's altitude differs from the receiver's by more, the receiver's is used. ArduPilot reports the
/// height above home as its altitude until its EKF has an origin.
const MAX_ALTITUDE_DIFFERENCE_M: f32 = 50.0;
// The standard deviations of a receiver that does not report its accuracy.
const RTK_FIXED_SIGMA_M: f32 = 0.05;
const RTK_FLOAT_SIGMA_M: f32 = 0.5;

#[derive(Default)]
pub struct GnssState {
    /// From GPS_RAW_INT and GPS2_RAW. `None` for a receiver without a 3D fix.
    receivers: [Option<ReceiverStatus>; 2],
    samples: TimeSeries<PositionSample>,
}

#[derive(Clone, Copy)]
struct PositionSample {
    fix: GnssFix,
    /// North, east and down.
    velocity_m_per_s: Vector3<f64>,
}

#[derive(Clone, Copy)]
struct ReceiverStatus {
    received_at: MonotonicTime,
    horizontal_sigma_m: f32,
    vertical_sigma_m: f32,
    altitude_msl_m: f32,
    has_heading: bool,
}

impl GnssState {
    pub fn handle_gps_raw(&mut self, now: MonotonicTime, report: &GPS_RAW_INT_DATA) {
        self.receivers[0] =
            ReceiverStatus::new(now, report.fix_type, report.h_acc, report.v_acc, report.alt, report.yaw);
    }

    pub fn handle_gps2_raw(&mut self, now: MonotonicTime, report: &GPS2_RAW_DATA) {
        self.receivers[1] =
            ReceiverStatus::new(now, report.fix_type, report.h_acc, report.v_acc, report.alt, report.yaw);
    }

    /// Whether a receiver measures the heading with two antennas.
    pub fn has_gnss_heading(&self) -> bool {
        self.receivers.iter().flatten().any(|receiver| receiver.has_heading)
    }

    /// Ignores `message` unless a receiver has a fix: it has no validity flag, and ArduPilot sends it without a fix.
    pub fn handle_global_position(&mut self, now: MonotonicTime, time: BootTime, message: &GLOBAL_POSITION_INT_DATA) {
        let Some(receiver) = self.find_most_accurate_receiver(now) else { return };
        let altitude_m = message.alt as f32 / 1e3;
        let is_altitude_plausible = (altitude_m - receiver.altitude_msl_m).abs() <= MAX_ALTITUDE_DIFFERENCE_M;
        let point = GeoPoint {
            altitude_msl_m: Some(if is_altitude_plausible { altitude_m } else { receiver.altitude_msl_m }),
            height_above_home_m: Some(message.relative_alt as f32 / 1e3),
            ..GeoPoint::from_e7(message.lat, message.lon)
        };
        if !point.is_valid() {
            return;
        }
        let ReceiverStatus { horizontal_sigma_m, vertical_sigma_m, .. } = receiver;
        let fix = GnssFix { point, horizontal_sigma_m, vertical_sigma_m };
        let velocity_m_per_s = Vector3::new(message.vx, message.vy, message.vz).cast::<f64>() / 100.0;
        self.samples.push(time, PositionSample { fix, velocity_m_per_s });
    }

    /// Interpolates between two samples, or extrapolates from one at its velocity.
    pub fn interpolate_fix(&self, time: BootTime) -> Option<GnssFix> {
        let bracket = self.samples.find_bracket(time)?;
        let before = bracket.before.fix;
        let after = bracket.after.fix;
        let displacement = before.point.ned_to(&after.point) * bracket.fraction
            + bracket.before.velocity_m_per_s * bracket.extrapolation_s;
        // The greatest distance of a constant-acceleration path from the straight line between its ends.
        let interpolation_error_m = (ACCELERATION_SIGMA_M_PER_S2 * bracket.gap_s.powi(2) / 8.0) as f32;
        Some(GnssFix {
            point: before.point.offset_by_ned(displacement),
            horizontal_sigma_m: before.horizontal_sigma_m.max(after.horizontal_sigma_m) + interpolation_error_m,
            vertical_sigma_m: before.vertical_sigma_m.max(after.vertical_sigma_m) + interpolation_error_m,
        })
    }

    fn find_most_accurate_receiver(&self, now: MonotonicTime) -> Option<ReceiverStatus> {
        self.receivers
            .into_iter()
            .flatten()
            .filter(|receiver| now - receiver.received_at < RECEIVER_TIMEOUT_S)
            .min_by(|a, b| a.horizontal_sigma_m.total_cmp(&b.horizontal_sigma_m))
    }
}

impl ReceiverStatus {
    /// Returns `None` without a 3D fix. An accuracy or a yaw of 0 or of its type's maximum means "not reported".
    fn new(
        received_at: MonotonicTime,
        fix_type: GpsFixType,
        horizontal_accuracy_mm: u32,
        vertical_accuracy_mm: u32,
        altitude_mm: i32,
        yaw_cdeg: u16,
    ) -> Option<Self> {
        let default_sigma_m = match fix_type {
            GpsFixType::GPS_FIX_TYPE_NO_GPS | GpsFixType::GPS_FIX_TYPE_NO_FIX | GpsFixType::GPS_FIX_TYPE_2D_FIX => {
                return None;
            }
            GpsFixType::GPS_FIX_TYPE_RTK_FIXED => RTK_FIXED_SIGMA_M,
            GpsFixType::GPS_FIX_TYPE_RTK_FLOAT => RTK_FLOAT_SIGMA_M,
            _ => GnssFix::DEFAULT_SIGMA_M,
        };
        let to_sigma_m = |accuracy_mm: u32| match accuracy_mm {
            0 | u32::MAX => default_sigma_m,
            _ => accuracy_mm as f32 / 1e3,
        };
        Some(Self {
            received_at,
            horizontal_sigma_m: to_sigma_m(horizontal_accuracy_mm),
            vertical_sigma_m: to_sigma_m(vertical_accuracy_mm),
            altitude_msl_m: altitude_mm as f32 / 1e3,
            has_heading: !matches!(yaw_cdeg, 0 | u16::MAX),
        })
    }
}
