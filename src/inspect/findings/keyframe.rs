//! The frame that is selected as a defect's evidence, and its quality score.

use std::sync::Arc;

use super::defect_tracker::TrackedDetection;
use crate::inspect::Observation;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::types::{CameraPose, Detection, LineOfSight, Size};

/// The `ImageQuality::blur` of a string that is in focus.
const IN_FOCUS_BLUR: f32 = 1.7;

/// A defect's detection in one frame, with the frame metadata that a finding records.
#[derive(Clone)]
pub struct Keyframe {
    pub detection: Detection,
    pub line_of_sight: Option<LineOfSight>,
    /// The diagonal of the defect's box in pixels, scaled down by any blur above [`IN_FOCUS_BLUR`].
    pub view_quality: f32,
    /// The name of the file or camera.
    pub source: Arc<str>,
    pub frame_index: u64,
    pub frame_size: Size,
    pub pose: CameraPose,
}

impl Keyframe {
    pub fn new(frame: &Observation, tracked: &TrackedDetection, geolocator: &Geolocator) -> Self {
        let bbox = tracked.detection.bbox;
        let string_quality = tracked.parent_string.and_then(|string| frame.find_image_quality(string.bbox));
        let blur = string_quality.map_or(IN_FOCUS_BLUR, |quality| quality.blur.max(IN_FOCUS_BLUR));
        Self {
            detection: tracked.detection,
            line_of_sight: geolocator.compute_line_of_sight(frame, bbox),
            view_quality: bbox.size().norm() * IN_FOCUS_BLUR / blur,
            source: Arc::clone(&frame.source),
            frame_index: frame.index,
            frame_size: frame.size,
            pose: frame.pose,
        }
    }
}
