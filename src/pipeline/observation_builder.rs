//! Combines a frame's detections, camera motion and camera pose into the inspection engine's input.

use anyhow::Result;

use super::DetectedFrame;
use super::blank_frames::BlankFrameFilter;
use super::source_identity::SourceIdentifier;
use crate::camera::Frame;
use crate::formats::read::exif;
use crate::imaging::GlobalMotionEstimator;
use crate::inspect::Observation;
use crate::types::{CameraMotion, CameraPose, Fault, TowerIndex};

pub struct ObservationBuilder {
    motion_estimator: GlobalMotionEstimator,
    source_identifier: SourceIdentifier,
    pub blank_frame_filter: BlankFrameFilter,
}

impl ObservationBuilder {
    pub fn new(source_identifier: SourceIdentifier, blank_frame_filter: BlankFrameFilter) -> Self {
        Self { motion_estimator: GlobalMotionEstimator::default(), source_identifier, blank_frame_filter }
    }

    /// Splits `detected_frame` into its frame, its observation and its video fault. Frames must be passed in order,
    /// because each is compared with earlier ones.
    pub fn build_observation(
        &mut self,
        detected_frame: DetectedFrame,
        telemetry_pose: CameraPose,
        towers: &TowerIndex,
    ) -> Result<(Frame, Observation, Option<Fault>)> {
        let DetectedFrame { frame, detections, image_qualities, spectrum, stats, .. } = detected_frame;
        let identity = self.source_identifier.identify_source(frame.get_file_path(), towers)?;
        let pose = select_pose(&frame, telemetry_pose);
        let health = stats.map(|stats| self.blank_frame_filter.check_frame(&frame, stats, &detections, &pose));
        let size = frame.image.size();
        // Files are independent: images of two similar towers must not be matched as two views of one.
        if frame.index == 0 {
            self.motion_estimator.reset();
        }
        let motion = match spectrum {
            Some(spectrum) => self.motion_estimator.estimate_motion(spectrum, size, frame.captured_at),
            None => CameraMotion::SceneCut,
        };
        let observation = Observation {
            source: frame.source_name.clone(),
            index: frame.index,
            time: frame.captured_at,
            size,
            detections,
            image_qualities,
            motion,
            pose,
            is_still: frame.still_path.is_some(),
            source_id: identity.source_id,
            directory_tower: if pose.fix.is_none() { identity.directory_tower.clone() } else { None },
            is_blank: health.is_some_and(|health| health.is_blank),
        };
        Ok((frame, observation, health.and_then(|health| health.fault)))
    }
}

/// Prefers a still image's EXIF pose if it has a GNSS fix. `telemetry_pose` is where the aircraft is while the file is
/// being read, not where the image was captured. The EXIF capture time applies in either case.
fn select_pose(frame: &Frame, telemetry_pose: CameraPose) -> CameraPose {
    let Some(path) = &frame.still_path else { return telemetry_pose };
    let exif_pose = exif::read_pose(path, frame.image.size());
    if exif_pose.fix.is_some() {
        exif_pose
    } else if exif_pose.date().is_some() {
        let CameraPose { utc, local_time, local_date, .. } = exif_pose;
        CameraPose { utc, local_time, local_date, ..telemetry_pose }
    } else {
        telemetry_pose
    }
}
