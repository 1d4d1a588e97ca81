//! Rescores defect detections with a second network, the verifier. The errors of the two networks are largely
//! independent, so the mean of their scores is more accurate than either.

use anyhow::Result;

use super::network::Network;
use crate::imaging::Resampler;
use crate::types::{BoundingBox, Detection, Image};

/// Detections below this score are numerous and mostly false positives, so the verifier is not run on them.
const MIN_RESCORE_SCORE: f32 = 0.1;
/// Bounds the processing time of one tile.
const MAX_RESCORED_PER_TILE: usize = 8;
/// A verifier detection is of the same object only above this IoU.
const MIN_MATCH_IOU: f32 = 0.25;
/// A lower verifier score counts as 0.
const MIN_VERIFIER_SCORE: f32 = 0.01;

#[derive(Clone)]
pub struct Rescorer {
    /// The verifier.
    pub network: Network,
    /// The verifier's image scale divided by the tile network's.
    pub relative_scale: f32,
}

impl Rescorer {
    /// Returns, for each class, the lowest score that can still reach its entry in `min_scores` after rescoring.
    pub fn compute_candidate_thresholds(min_scores: &[f32]) -> Vec<f32> {
        min_scores.iter().map(|min_score| min_score.min(MIN_RESCORE_SCORE)).collect()
    }

    /// Rescores the `detections` of one tile, then removes those below their class's entry in `min_scores`.
    /// `tile_scale` is the tile's input pixels per image pixel.
    pub fn rescore_detections(
        &mut self,
        detections: &mut Vec<Detection>,
        tile_scale: f32,
        min_scores: &[f32],
        image: &Image,
        resampler: &mut Resampler,
    ) -> Result<()> {
        let window_size = self.network.input_size().to_bbox().size() / (self.relative_scale * tile_scale);
        let verifier_min_scores = vec![MIN_VERIFIER_SCORE; min_scores.len()];
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        for (rank, detection) in detections.iter_mut().enumerate() {
            if detection.score < MIN_RESCORE_SCORE {
                // The mean with a verifier score of 0.
                detection.score /= 2.0;
            } else if rank < MAX_RESCORED_PER_TILE {
                let window = BoundingBox::from_centre_size(detection.bbox.centre(), window_size);
                let verifier_detections = self.network.infer_region(window, &verifier_min_scores, image, resampler)?;
                *detection = fuse_detections(*detection, &verifier_detections);
            }
        }
        detections.retain(|detection| detection.score >= min_scores[detection.class]);
        Ok(())
    }
}

/// Fuses `detection` with its highest-scoring match in `verifier_detections`: the mean of the scores, and the
/// score-weighted mean of the boxes. Without a match, the verifier's score is 0.
fn fuse_detections(detection: Detection, verifier_detections: &[Detection]) -> Detection {
    let best_match = verifier_detections
        .iter()
        .filter(|other| other.class == detection.class && other.bbox.iou(&detection.bbox) > MIN_MATCH_IOU)
        .max_by(|a, b| a.score.total_cmp(&b.score))
        .copied()
        .unwrap_or(Detection { score: 0.0, ..detection });
    let score_sum = detection.score + best_match.score;
    let verifier_weight = best_match.score / score_sum;
    let centre = detection.bbox.centre().lerp(&best_match.bbox.centre(), verifier_weight);
    let size = detection.bbox.size().lerp(&best_match.bbox.size(), verifier_weight);
    Detection { score: score_sum / 2.0, bbox: BoundingBox::from_centre_size(centre, size), ..detection }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn make_detection(left: f32, class: usize, score: f32) -> Detection {
        Detection { class, score, bbox: BoundingBox::new(left, 0.0, left + 40.0, 40.0) }
    }

    #[test]
    fn fused_box_is_score_weighted_mean_with_best_verifier_match() {
        let verifier_detections = [make_detection(2.0, 1, 0.125), make_detection(8.0, 1, 0.75)];
        assert_eq!(fuse_detections(make_detection(0.0, 1, 0.25), &verifier_detections), make_detection(6.0, 1, 0.5));
    }

    #[test]
    fn verifier_detections_of_another_class_or_position_are_ignored() {
        let verifier_detections = [make_detection(0.0, 2, 0.9), make_detection(30.0, 1, 0.9)];
        assert_eq!(fuse_detections(make_detection(0.0, 1, 0.5), &verifier_detections), make_detection(0.0, 1, 0.25));
    }
}
