//! A defect's position relative to the bounding box of its string.

use nalgebra::{Point2, Vector2};

use crate::inspect::Track;
use crate::types::BoundingBox;

/// Caps the weight of the running average, which then becomes an exponential moving average.
const MAX_SAMPLE_COUNT: f32 = 25.0;

#[derive(Clone, Copy)]
pub struct StringAnchor {
    pub string_track_id: u64,
    /// From (0, 0) at the top left of the string's box to (1, 1) at its bottom right.
    relative_position: Vector2<f32>,
    /// Whether no image border truncated that box.
    pub is_fully_visible: bool,
    /// The number of detections averaged into `relative_position`.
    sample_count: f32,
}

impl StringAnchor {
    /// Anchors `pixel` to a detected string whose box contains it. Where boxes overlap, prefers the string of
    /// `current_anchor`, and otherwise the smallest box.
    pub fn find_for_pixel(pixel: Point2<f32>, string_tracks: &[Track], current_anchor: Option<Self>) -> Option<Self> {
        let compute_cost = |track: &Track| {
            let is_current = current_anchor.is_some_and(|anchor| anchor.string_track_id == track.id);
            if is_current { 0.0 } else { track.bbox().area() }
        };
        let track = string_tracks
            .iter()
            .filter(|track| {
                track.detection.is_some() && track.bbox().padded(track.filter.size_jitter_px).contains(pixel)
            })
            .min_by(|a, b| compute_cost(a).total_cmp(&compute_cost(b)))?;
        let bbox = track.bbox();
        Some(Self {
            string_track_id: track.id,
            relative_position: (pixel - Point2::new(bbox.left, bbox.top)).component_div(&bbox.size()),
            is_fully_visible: track.is_fully_visible,
            sample_count: 1.0,
        })
    }

    /// Folds this anchor into the running average `previous`, so that one noisy box, or one box of a neighbouring
    /// defect, has little effect. The average restarts unless both anchors are on the same, fully visible string.
    pub fn average_with_previous(self, previous: Option<Self>) -> Self {
        let Some(previous) = previous else { return self };
        let is_comparable =
            previous.string_track_id == self.string_track_id && previous.is_fully_visible && self.is_fully_visible;
        if !is_comparable {
            return self;
        }
        let sample_count = (previous.sample_count + 1.0).min(MAX_SAMPLE_COUNT);
        let relative_position = previous.relative_position.lerp(&self.relative_position, 1.0 / sample_count);
        Self { relative_position, sample_count, ..self }
    }

    pub fn to_pixel(self, string_bbox: BoundingBox) -> Point2<f32> {
        Point2::new(string_bbox.left, string_bbox.top) + self.relative_position.component_mul(&string_bbox.size())
    }
}
