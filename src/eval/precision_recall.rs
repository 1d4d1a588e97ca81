//! The precision-recall curve and average precision (AP) of one class over a data set.

use std::ops::RangeInclusive;

use super::EvaluationSample;
use super::matching::{DetectionMatch, match_detections};

/// COCO samples the curve at recalls from 0 to 1 in steps of `RECALL_STEP`.
pub const CURVE_POINT_COUNT: usize = 101;
const RECALL_STEP: f64 = 0.01;

/// Both values are from 0 to 1.
pub struct OperatingPoint {
    pub precision: f64,
    pub recall: f64,
}

pub struct PrecisionRecall {
    /// Highest score first.
    ranked_matches: Vec<DetectionMatch>,
    pub label_count: usize,
}

impl PrecisionRecall {
    /// See [`match_detections`] for the parameters.
    pub fn new(
        samples: &[EvaluationSample],
        class_index: usize,
        min_iou: f32,
        area_range: &RangeInclusive<f32>,
    ) -> Self {
        let mut ranked_matches = Vec::new();
        let mut label_count = 0;
        for sample in samples {
            let matches = match_detections(sample, class_index, min_iou, area_range);
            ranked_matches.extend(matches.detections);
            label_count += matches.labels.len();
        }
        ranked_matches.sort_by(|a, b| b.detection.score.total_cmp(&a.detection.score));
        Self { ranked_matches, label_count }
    }

    /// Evaluates the detections that score at least `threshold`.
    pub fn compute_at_threshold(&self, threshold: f32) -> OperatingPoint {
        let detection_count = self.ranked_matches.partition_point(|entry| entry.detection.score >= threshold);
        let true_positive_count =
            self.ranked_matches[..detection_count].iter().filter(|entry| entry.is_true_positive).count();
        OperatingPoint {
            precision: true_positive_count as f64 / detection_count.max(1) as f64,
            recall: true_positive_count as f64 / self.label_count.max(1) as f64,
        }
    }

    /// Returns the interpolated precision at each recall step: the highest precision at that recall or a greater one.
    pub fn compute_curve(&self) -> [f64; CURVE_POINT_COUNT] {
        let mut points = Vec::new();
        let mut true_positive_count = 0_usize;
        for (index, entry) in self.ranked_matches.iter().enumerate() {
            if entry.is_true_positive {
                true_positive_count += 1;
                points.push(OperatingPoint {
                    precision: true_positive_count as f64 / (index + 1) as f64,
                    recall: true_positive_count as f64 / self.label_count as f64,
                });
            }
        }
        std::array::from_fn(|step| {
            let min_recall = step as f64 * RECALL_STEP;
            points.iter().filter(|point| point.recall >= min_recall).map(|point| point.precision).fold(0.0, f64::max)
        })
    }

    /// Returns the mean of the curve, or `None` if there are no labels.
    pub fn compute_average_precision(&self) -> Option<f64> {
        if self.label_count == 0 {
            return None;
        }
        Some(self.compute_curve().iter().sum::<f64>() / CURVE_POINT_COUNT as f64)
    }
}
