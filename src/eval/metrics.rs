//! The COCO detection metrics for each class, and their means.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::EvaluationSample;
use super::matching::{ANY_AREA, DEFAULT_MIN_IOU};
use super::precision_recall::{OperatingPoint, PrecisionRecall};
use crate::types::Class;

// COCO's object size limits, in square pixels.
const MAX_SMALL_AREA: f32 = 32.0 * 32.0;
const MAX_MEDIUM_AREA: f32 = 96.0 * 96.0;
/// The thresholds over which COCO averages AP.
const IOU_THRESHOLDS: [f32; 10] = [0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95];

/// Precision, recall, F1 and average precision (AP) are in percent, and `None` if there are no labels to compute
/// them from.
#[derive(Serialize)]
pub struct ClassMetrics {
    /// The class name.
    pub class: String,
    #[serde(rename = "labels")]
    pub label_count: usize,
    /// The score threshold at which `precision`, `recall` and `f1` are computed, with an IoU threshold of 0.5.
    /// `None` for the mean over classes.
    pub threshold: Option<f32>,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    /// Averaged over the IoU thresholds from 0.5 to 0.95, as are `ap_small`, `ap_medium` and `ap_large`.
    pub ap: Option<f64>,
    pub ap50: Option<f64>,
    pub ap75: Option<f64>,
    pub ap_small: Option<f64>,
    pub ap_medium: Option<f64>,
    pub ap_large: Option<f64>,
    /// The precision, from 0 to 1, at evenly spaced recalls from 0 to 1. Empty for the mean over classes.
    #[serde(skip)]
    pub precision_curve: Vec<f64>,
}

#[derive(Serialize)]
pub struct Metrics {
    #[serde(rename = "photos")]
    pub image_count: usize,
    /// Only the classes that have at least one label.
    pub classes: Vec<ClassMetrics>,
    pub mean: ClassMetrics,
}

impl Metrics {
    pub fn new(samples: &[EvaluationSample], classes: &[Class]) -> Self {
        let class_metrics: Vec<_> = classes
            .iter()
            .enumerate()
            .map(|(class_index, class)| ClassMetrics::new(samples, class_index, class))
            .filter(|metrics| metrics.label_count > 0)
            .collect();
        let mean = ClassMetrics::from_mean(&class_metrics);
        Self { image_count: samples.len(), classes: class_metrics, mean }
    }
}

impl ClassMetrics {
    fn new(samples: &[EvaluationSample], class_index: usize, class: &Class) -> Self {
        let compute_ap = |min_iou, area_range: &RangeInclusive<f32>| {
            let precision_recall = PrecisionRecall::new(samples, class_index, min_iou, area_range);
            precision_recall.compute_average_precision().map(|ap| 100.0 * ap)
        };
        let compute_ap_over_ious =
            |area_range| compute_mean(IOU_THRESHOLDS.into_iter().map(|min_iou| compute_ap(min_iou, &area_range)));
        let precision_recall = PrecisionRecall::new(samples, class_index, DEFAULT_MIN_IOU, &ANY_AREA);
        let OperatingPoint { precision, recall } = precision_recall.compute_at_threshold(class.threshold);
        Self {
            class: class.name.clone(),
            label_count: precision_recall.label_count,
            threshold: Some(class.threshold),
            precision: Some(100.0 * precision),
            recall: Some(100.0 * recall),
            f1: Some(100.0 * 2.0 * precision * recall / (precision + recall).max(f64::MIN_POSITIVE)),
            ap: compute_ap_over_ious(ANY_AREA),
            ap50: compute_ap(0.5, &ANY_AREA),
            ap75: compute_ap(0.75, &ANY_AREA),
            ap_small: compute_ap_over_ious(0.0..=MAX_SMALL_AREA),
            ap_medium: compute_ap_over_ious(MAX_SMALL_AREA..=MAX_MEDIUM_AREA),
            ap_large: compute_ap_over_ious(MAX_MEDIUM_AREA..=f32::INFINITY),
            precision_curve: precision_recall.compute_curve().to_vec(),
        }
    }

    /// The unweighted mean of each metric over `classes`, and their total label count.
    fn from_mean(classes: &[Self]) -> Self {
        let average_field = |get_field: fn(&Self) -> Option<f64>| compute_mean(classes.iter().map(get_field));
        Self {
            class: "mean".into(),
            label_count: classes.iter().map(|metrics| metrics.label_count).sum(),
            threshold: None,
            precision: average_field(|metrics| metrics.precision),
            recall: average_field(|metrics| metrics.recall),
            f1: average_field(|metrics| metrics.f1),
            ap: average_field(|metrics| metrics.ap),
            ap50: average_field(|metrics| metrics.ap50),
            ap75: average_field(|metrics| metrics.ap75),
            ap_small: average_field(|metrics| metrics.ap_small),
            ap_medium: average_field(|metrics| metrics.ap_medium),
            ap_large: average_field(|metrics| metrics.ap_large),
            precision_curve: Vec::new(),
        }
    }
}

/// Returns the mean of the values that are present, or `None` if there are none.
fn compute_mean(values: impl Iterator<Item = Option<f64>>) -> Option<f64> {
    let values: Vec<_> = values.flatten().collect();
    if values.is_empty() {
        return None;
    }
    Some(values.iter().sum::<f64>() / values.len() as f64)
}
