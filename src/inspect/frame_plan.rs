//! The state of one frame between its full-frame pass and its tiled pass.

use nalgebra::Point2;

use super::tracking::kalman::FrameStep;
use super::{Observation, Track};
use crate::types::{BoundingBox, Tile};

/// A frame that waits for the detections of its tiled pass.
pub struct FramePlan {
    /// The tiles on which the caller must run the defect detector.
    pub tiles: Vec<Tile>,
    pub frame: Observation,
    /// The elapsed time and the camera motion since the previous frame.
    pub(super) step: FrameStep,
    /// A snapshot of the string tracks at this frame, sorted by id.
    pub(super) string_tracks: Vec<Track>,
    /// The valid regions of the candidate tiles that were not scheduled in this frame.
    pub(super) unexamined_regions: Vec<BoundingBox>,
}

impl FramePlan {
    /// Whether this frame's inference covers `pixel`, so that a defect there could have been detected.
    pub(super) fn is_examined(&self, pixel: Point2<f32>) -> bool {
        self.tiles.iter().any(|tile| !tile.is_coarse && tile.valid_region.contains(pixel))
            || !self.unexamined_regions.iter().any(|region| region.contains(pixel))
    }
}
