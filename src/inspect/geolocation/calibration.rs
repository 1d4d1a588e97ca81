//! Calibrates the camera's delay, mounting angles and field of view from the strings tracked on an orbit of a tower.
//!
//! This file collects the measurements and converts the result to configuration values. The fit is in
//! [`bundle_adjustment`](super::bundle_adjustment).

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use nalgebra::UnitQuaternion;

use super::bundle_adjustment::{BundleAdjustment, CameraCorrections, PoseSample, TrackSample};
use crate::inspect::{FramePlan, SurveyConfig};
use crate::types::CameraIntrinsics;

/// A track is sampled at about 5 Hz. The factor allows for jitter in the frame times.
const MIN_SAMPLE_INTERVAL_S: f64 = 0.9 * 0.2;

/// A fitted value and its standard deviation.
#[derive(Clone, Copy, Debug)]
pub struct ParameterEstimate {
    pub value: f64,
    pub sigma: f64,
}

/// The estimates replace the `[camera]` configuration values of the same names.
pub struct CalibrationResult {
    pub delay_s: ParameterEstimate,
    pub mount_roll_pitch_yaw_deg: [ParameterEstimate; 3],
    pub horizontal_fov_deg: ParameterEstimate,
    /// The number of string tracks in the fit.
    pub track_count: usize,
}

/// Accumulates the poses and string tracks of one recording.
pub struct Calibration {
    /// The configuration with which the recording was made.
    survey_config: SurveyConfig,
    poses: Vec<PoseSample>,
    /// By track id.
    tracks: BTreeMap<u64, Vec<TrackSample>>,
}

impl Calibration {
    pub fn new(survey_config: SurveyConfig) -> Self {
        Self { survey_config, poses: Vec::new(), tracks: BTreeMap::new() }
    }

    /// Ignores still images, and frames without a position or an orientation.
    pub fn add_frame(&mut self, plan: &FramePlan) {
        let frame = &plan.frame;
        if frame.is_still {
            return;
        }
        let (Some(fix), Some(orientation)) = (frame.pose.fix, frame.pose.orientation) else { return };
        self.poses.push(PoseSample { time: frame.time, fix, orientation });

        let Some(intrinsics) = CameraIntrinsics::for_zoom(self.survey_config.intrinsics, frame.pose.zoom) else {
            return;
        };
        for track in &plan.string_tracks {
            let Some(detection) = track.detection else { continue };
            let samples = self.tracks.entry(track.id).or_default();
            let is_sample_due = samples.last().is_none_or(|last| frame.time - last.time >= MIN_SAMPLE_INTERVAL_S);
            if is_sample_due && frame.is_fully_visible(detection.bbox) {
                let camera_vector = intrinsics.unproject(detection.bbox.centre(), frame.size);
                samples.push(TrackSample { time: frame.time, camera_vector });
            }
        }
    }

    pub fn solve(&self) -> Result<CalibrationResult> {
        let intrinsics = self.survey_config.intrinsics.context(
            "the recording has no camera intrinsics; set camera.horizontal_fov_deg, even roughly, and record again",
        )?;
        ensure!(
            self.poses.len() > 1,
            "{} video frames have a position and an attitude, expected at least 2; record again with telemetry",
            self.poses.len()
        );
        let adjustment = BundleAdjustment::new(&self.poses, self.tracks.values().map(Vec::as_slice))?;
        let track_count = adjustment.track_count();
        let corrections = adjustment.optimise()?;

        Ok(CalibrationResult {
            delay_s: ParameterEstimate {
                value: self.survey_config.delay_s.unwrap_or(0.0) + corrections.delay_s,
                sigma: corrections.delay_sigma_s,
            },
            mount_roll_pitch_yaw_deg: correct_mount_deg(self.survey_config.mount_roll_pitch_yaw_deg, &corrections),
            horizontal_fov_deg: correct_fov_deg(&intrinsics, &corrections),
            track_count,
        })
    }
}

fn correct_mount_deg(roll_pitch_yaw_deg: [f64; 3], corrections: &CameraCorrections) -> [ParameterEstimate; 3] {
    let [roll, pitch, yaw] = roll_pitch_yaw_deg.map(f64::to_radians);
    let corrected_rotation = UnitQuaternion::from_euler_angles(roll, pitch, yaw) * corrections.mount_rotation;
    let angles_rad: [f64; 3] = corrected_rotation.euler_angles().into();
    std::array::from_fn(|axis| ParameterEstimate {
        value: angles_rad[axis].to_degrees(),
        sigma: corrections.mount_sigmas_rad[axis].to_degrees(),
    })
}

fn correct_fov_deg(intrinsics: &CameraIntrinsics, corrections: &CameraCorrections) -> ParameterEstimate {
    let compute_fov_deg = |focal_change: f64| {
        let focal_length_normalized = intrinsics.focal_length_normalized.x * (1.0 + focal_change);
        2.0 * (0.5 / focal_length_normalized).atan().to_degrees()
    };
    let value = compute_fov_deg(corrections.focal_change);
    let sigma = value - compute_fov_deg(corrections.focal_change + corrections.focal_change_sigma);
    ParameterEstimate { value, sigma }
}
