//! The position, attitude and zoom of the camera for one frame.

use jiff::Timestamp;
use jiff::civil::Date;
use nalgebra::UnitQuaternion;
use serde::{Deserialize, Serialize};

use super::{CaptureTime, GeoPoint};

/// A GNSS position. Each sigma is one standard deviation of the error along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GnssFix {
    pub point: GeoPoint,
    pub horizontal_sigma_m: f32,
    pub vertical_sigma_m: f32,
}

impl GnssFix {
    /// Assumed for a receiver without differential corrections that does not report its accuracy.
    pub const DEFAULT_SIGMA_M: f32 = 1.5;

    pub fn with_default_sigma(point: GeoPoint) -> Self {
        Self { point, horizontal_sigma_m: Self::DEFAULT_SIGMA_M, vertical_sigma_m: Self::DEFAULT_SIGMA_M }
    }
}

/// The attitude of the camera, with its uncertainty.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CameraOrientation {
    /// Rotates camera axes (forward along the optical axis, right, down) to north, east, down.
    pub ned_from_camera: UnitQuaternion<f64>,
    /// The heading of the aircraft, not of the camera, clockwise from true north.
    pub heading_deg: f32,
    /// The standard deviation of the heading bias, which is common to all frames.
    pub heading_sigma_deg: f32,
    /// The standard deviation of this frame's independent error, caused by interpolation between attitude samples.
    pub jitter_sigma_deg: f32,
}

impl CameraOrientation {
    /// The `heading_sigma_deg` of a heading from a magnetometer.
    pub const COMPASS_SIGMA_DEG: f32 = 3.0;

    /// The maximum error of linear interpolation between two attitude samples that are `gap_s` apart.
    pub fn estimate_jitter_sigma_deg(gap_s: f64) -> f32 {
        const ANGULAR_ACCELERATION_DEG_PER_S2: f64 = 60.0;
        (ANGULAR_ACCELERATION_DEG_PER_S2 * gap_s * gap_s / 8.0) as f32
    }

    /// For angles relative to north and the horizon that were sampled at the frame's capture time, so without jitter.
    pub fn from_euler_deg([roll, pitch, yaw]: [f64; 3], heading_deg: f64) -> Self {
        Self {
            ned_from_camera: UnitQuaternion::from_euler_angles(roll.to_radians(), pitch.to_radians(), yaw.to_radians()),
            heading_deg: heading_deg.rem_euclid(360.0) as f32,
            heading_sigma_deg: Self::COMPASS_SIGMA_DEG,
            jitter_sigma_deg: 0.0,
        }
    }
}

/// The state of the camera at the capture time of a frame. Unknown values are `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CameraPose {
    pub fix: Option<GnssFix>,
    #[serde(rename = "aim")]
    pub orientation: Option<CameraOrientation>,
    pub zoom: Zoom,
    /// The rangefinder's distance to the object at the image centre.
    pub range_m: Option<f32>,
    pub utc: Option<Timestamp>,
    /// The time on the camera's clock, from EXIF or subtitles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_time: Option<CaptureTime>,
    /// The date on the camera's clock, which is all that an event log of format 1 has of `local_time`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local_date: Option<Date>,
}

impl CameraPose {
    pub fn get_capture_time(&self) -> Option<CaptureTime> {
        self.local_time.or(self.utc.map(CaptureTime::from_utc))
    }

    /// The capture date: on the camera's clock if known, otherwise in UTC.
    pub fn date(&self) -> Option<Date> {
        self.get_capture_time().map(|time| time.local.date()).or(self.local_date)
    }
}

/// The zoom state that the camera reports.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Zoom {
    /// The configured intrinsics apply.
    #[default]
    #[serde(rename = "unstated")]
    NotReported,
    /// The focal length divided by the image width.
    #[serde(rename = "focal")]
    FocalLength(f64),
    /// The camera is or may be zoomed in, and does not report the focal length.
    Unknown,
}
