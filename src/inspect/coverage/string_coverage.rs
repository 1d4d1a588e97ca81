//! Decides whether one string was observed often and well enough for a defect on it to have been detected.

use std::collections::BTreeMap;

use nalgebra::Point2;

use crate::inspect::{FramePlan, Track};
use crate::types::{BoundingBox, ImageQuality, IncompleteReason, estimate_thickness_px};

/// The built-in model was not trained on defects of thinner strings.
pub const MIN_THICKNESS_PX: f32 = 18.0;
/// Sharp images measure up to 1.9. Images in which adjacent discs are indistinguishable measure 2.4 or more.
const MAX_BLUR: f32 = 2.3;
const MIN_BRIGHTNESS: u8 = 40;
const MIN_CONTRAST: u8 = 10;
/// Required at each sample point. Together with the follow-up tiles that a first detection triggers, this many
/// observations confirm a defect that the detector misses in one inference out of five.
const MIN_VALID_OBSERVATIONS: i32 = 6;
/// The number of valid observations that offset one with an unconfirmed defect detection.
const UNCONFIRMED_DETECTION_PENALTY: i32 = 2;
/// The same for a high-score detection on an occluded string, whose defects are detected too rarely to be confirmed.
const OCCLUDED_DETECTION_PENALTY: i32 = 20;
/// A string with a lower `Track::mean_score` may be occluded. Unlike `Track::is_occluded`, this also holds for a
/// string that is behind the lattice throughout a hover.
const MIN_UNOCCLUDED_MEAN_SCORE: f32 = 0.55;
/// At least one frame in this many must have no quality issue. Box sizes are noisy, so a few frames of a long,
/// low-quality observation pass the quality limits at random.
const MAX_FRAMES_PER_VALID_FRAME: u32 = 8;
/// The [x, y] positions at which coverage is counted, in units of the box size over [`SAMPLE_GRID_SIZE`]. A box does
/// not show which of its diagonals the string lies along, so each diagonal has four.
const SAMPLE_POINTS: [[f32; 2]; 8] = [[1., 1.], [3., 3.], [5., 5.], [7., 7.], [1., 7.], [3., 5.], [5., 3.], [7., 1.]];
const SAMPLE_GRID_SIZE: f32 = 8.0;

/// A defect detection that no confirmed track explains.
#[derive(Clone, Copy)]
pub struct UnconfirmedDetection {
    pub centre: Point2<f32>,
    /// Whether its score reaches the threshold of its class.
    pub is_high_score: bool,
}

/// The observation counters of one string.
#[derive(Clone, Default)]
pub struct StringCoverage {
    /// One for each of [`SAMPLE_POINTS`], net of penalties.
    valid_observation_counts: [i32; SAMPLE_POINTS.len()],
    /// Frame counts by quality issue. Frames without an issue count under `TooBrief`: if they are the most frequent
    /// and coverage is still incomplete, there were too few of them.
    frame_counts_by_reason: BTreeMap<IncompleteReason, u32>,
}

impl StringCoverage {
    /// Counts one frame that shows the string of `track` at `string_bbox`, and returns whether it has no quality issue.
    ///
    /// `inference_scale` is the defect detector's input resolution relative to the frame's.
    pub fn add_observation(
        &mut self,
        plan: &FramePlan,
        track: &Track,
        string_bbox: BoundingBox,
        unconfirmed_detections: &[UnconfirmedDetection],
        inference_scale: f32,
    ) -> bool {
        let thickness_px = estimate_thickness_px(string_bbox) * inference_scale;
        let quality_issue = find_quality_issue(thickness_px, plan.frame.find_image_quality(string_bbox));
        *self.frame_counts_by_reason.entry(quality_issue.unwrap_or(IncompleteReason::TooBrief)).or_default() += 1;

        let sample_pixels = SAMPLE_POINTS.map(|[x, y]| {
            Point2::new(
                string_bbox.left + string_bbox.width() * x / SAMPLE_GRID_SIZE,
                string_bbox.top + string_bbox.height() * y / SAMPLE_GRID_SIZE,
            )
        });
        if quality_issue.is_none() {
            let weight = if plan.frame.is_still { MIN_VALID_OBSERVATIONS } else { 1 };
            for (count, pixel) in self.valid_observation_counts.iter_mut().zip(sample_pixels) {
                if plan.is_examined(pixel) {
                    *count += weight;
                }
            }
        }

        let is_occluded = track.is_occluded() || track.mean_score < MIN_UNOCCLUDED_MEAN_SCORE;
        // The detected box of an occluded string often covers only a part of it.
        let occluded_bbox = string_bbox.union(&track.bbox()).padded(track.filter.size_jitter_px);
        for detection in unconfirmed_detections {
            let penalty = if is_occluded && detection.is_high_score && occluded_bbox.contains(detection.centre) {
                OCCLUDED_DETECTION_PENALTY
            } else if string_bbox.contains(detection.centre) {
                UNCONFIRMED_DETECTION_PENALTY
            } else {
                continue;
            };
            let distance_px = |index: &usize| (sample_pixels[*index] - detection.centre).norm();
            let nearest_index =
                (0..sample_pixels.len()).min_by(|a, b| distance_px(a).total_cmp(&distance_px(b))).unwrap_or(0);
            // The 1 cancels this frame's own observation. A photo has no margin, so any penalty makes it incomplete.
            self.valid_observation_counts[nearest_index] -= 1 + penalty;
        }
        quality_issue.is_none()
    }

    /// Adds the counters of another tracklet of the same string.
    pub fn merge(&mut self, other: &Self) {
        for (count, other_count) in self.valid_observation_counts.iter_mut().zip(other.valid_observation_counts) {
            *count += other_count;
        }
        for (reason, frame_count) in &other.frame_counts_by_reason {
            *self.frame_counts_by_reason.entry(*reason).or_default() += frame_count;
        }
    }

    /// `None` if the string's coverage is complete.
    pub fn find_incomplete_reason(&self) -> Option<IncompleteReason> {
        let valid_frame_count = self.frame_counts_by_reason.get(&IncompleteReason::TooBrief).copied().unwrap_or(0);
        let total_frame_count: u32 = self.frame_counts_by_reason.values().sum();
        let is_complete = self.valid_observation_counts.iter().all(|&count| count >= MIN_VALID_OBSERVATIONS)
            && MAX_FRAMES_PER_VALID_FRAME * valid_frame_count >= total_frame_count;
        if is_complete {
            return None;
        }
        Some(find_most_frequent_reason(&self.frame_counts_by_reason).unwrap_or(IncompleteReason::TooBrief))
    }
}

/// On a tie, the variant that is declared last wins.
pub(super) fn find_most_frequent_reason(counts: &BTreeMap<IncompleteReason, u32>) -> Option<IncompleteReason> {
    counts.iter().max_by_key(|(_, count)| **count).map(|(reason, _)| *reason)
}

fn find_quality_issue(thickness_px: f32, quality: Option<ImageQuality>) -> Option<IncompleteReason> {
    let Some(quality) = quality else { return Some(IncompleteReason::TooFar) };
    let is_thick_enough = thickness_px >= MIN_THICKNESS_PX;
    if quality.brightness < MIN_BRIGHTNESS || quality.contrast < MIN_CONTRAST {
        Some(IncompleteReason::Dark)
    } else if !is_thick_enough {
        Some(IncompleteReason::TooFar)
    } else if quality.blur > MAX_BLUR {
        Some(IncompleteReason::Blurred)
    } else {
        None
    }
}
