//! The camera's zoom over time, from CAMERA_FOV_STATUS and CAMERA_SETTINGS.

use std::ops::Range;

use mavlink::dialects::ardupilotmega::MavMessage;

use super::time_series::TimeSeries;
use super::time_sync::BootTime;
use crate::types::{CameraIntrinsics, Zoom};

const VALID_FOV_DEG: Range<f32> = 0.1..170.0;
/// Some cameras report their widest zoom level as 0 and others as 1.
const MAX_UNZOOMED_PERCENT: f32 = 1.0;
/// If two consecutive focal lengths differ by this fraction, the zoom was moving and is unknown between them.
const MAX_ZOOM_CHANGE_FRACTION: f64 = 0.05;

#[derive(Default)]
pub struct ZoomState {
    /// In image widths.
    focal_lengths_normalized: TimeSeries<f64>,
    /// From the last zoom level received. That is a percentage of an unknown range, so it gives no focal length.
    is_zoomed: Option<bool>,
}

impl ZoomState {
    /// Returns whether `message` was accepted.
    pub fn handle_message(&mut self, arrival_time: BootTime, message: &MavMessage) -> bool {
        match message {
            MavMessage::CAMERA_FOV_STATUS(status) if VALID_FOV_DEG.contains(&status.hfov) => {
                let focal_length = CameraIntrinsics::fov_to_focal_length(status.hfov.into());
                self.focal_lengths_normalized.push(arrival_time, focal_length);
            }
            MavMessage::CAMERA_SETTINGS(camera_settings) if camera_settings.zoomLevel.is_finite() => {
                self.is_zoomed = Some(camera_settings.zoomLevel > MAX_UNZOOMED_PERCENT);
            }
            _ => return false,
        }
        true
    }

    /// `has_zoom` is the configuration value `camera.has_zoom`.
    pub fn find_zoom(&self, time: BootTime, has_zoom: bool) -> Zoom {
        // With no other sign of a zoom, a reported field of view is unsolicited and may be another camera's.
        let is_fov_trusted = has_zoom || self.is_zoomed == Some(true);
        if is_fov_trusted && let Some(bracket) = self.focal_lengths_normalized.find_bracket(time) {
            let is_steady = (bracket.after / bracket.before - 1.0).abs() < MAX_ZOOM_CHANGE_FRACTION;
            return if is_steady { Zoom::FocalLength(bracket.before) } else { Zoom::Unknown };
        }
        let may_be_zoomed = self.is_zoomed.unwrap_or(has_zoom);
        if may_be_zoomed { Zoom::Unknown } else { Zoom::NotReported }
    }
}
