//! COCO's greedy matching of detections to ground truth labels, for one class in one image.

use std::ops::RangeInclusive;

use super::EvaluationSample;
use crate::types::{BoundingBox, Detection};

/// COCO's `maxDets`, for each image.
const MAX_DETECTIONS_PER_CLASS: usize = 100;
/// The IoU threshold for precision, recall, F1 and the error mosaic.
pub const DEFAULT_MIN_IOU: f32 = 0.5;
pub const ANY_AREA: RangeInclusive<f32> = 0.0..=f32::INFINITY;

pub struct DetectionMatch {
    pub detection: Detection,
    pub is_true_positive: bool,
}

pub struct LabelMatch {
    pub bbox: BoundingBox,
    /// The score of the detection matched to this label, if any.
    pub detection_score: Option<f32>,
}

/// Excludes the detections and labels that [`match_detections`] ignores.
pub struct Matches {
    pub detections: Vec<DetectionMatch>,
    pub labels: Vec<LabelMatch>,
}

/// Matches each detection of `class`, highest score first, to the unmatched label with the highest IoU of at least
/// `min_iou`, preferring labels within `area_range` (in square pixels).
///
/// Ignores labels outside `area_range`, the detections matched to them, and unmatched detections outside it.
pub fn match_detections(
    sample: &EvaluationSample,
    class: usize,
    min_iou: f32,
    area_range: &RangeInclusive<f32>,
) -> Matches {
    let is_in_range = |bbox: &BoundingBox| area_range.contains(&bbox.area());
    let mut labels: Vec<_> = sample
        .labels
        .iter()
        .filter(|&&(label_class, _)| label_class == class)
        .map(|&(_, bbox)| LabelMatch { bbox, detection_score: None })
        .collect();
    let mut detections = Vec::new();
    let class_detections = sample.detections.iter().filter(|detection| detection.class == class);
    for &detection in class_detections.take(MAX_DETECTIONS_PER_CLASS) {
        let compute_iou = |label: &LabelMatch| label.bbox.iou(&detection.bbox);
        let best_label = labels
            .iter_mut()
            .filter(|label| label.detection_score.is_none() && compute_iou(label) >= min_iou)
            .max_by(|a, b| {
                let by_area_range = is_in_range(&a.bbox).cmp(&is_in_range(&b.bbox));
                by_area_range.then(compute_iou(a).total_cmp(&compute_iou(b)))
            });
        if let Some(label) = best_label {
            label.detection_score = Some(detection.score);
            if is_in_range(&label.bbox) {
                detections.push(DetectionMatch { detection, is_true_positive: true });
            }
        } else if is_in_range(&detection.bbox) {
            detections.push(DetectionMatch { detection, is_true_positive: false });
        }
    }
    labels.retain(|label| is_in_range(&label.bbox));
    Matches { detections, labels }
}
