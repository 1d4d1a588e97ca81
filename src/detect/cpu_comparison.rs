//! Checks that a reduced-precision execution provider gives the same detections as the CPU on the reference image.

use anyhow::{Result, bail};

use super::detector::Detector;
use super::reference_image::detect_in_reference_image;
use crate::types::{Classes, Detection};

/// Half precision changes a score by less than this, which may still move it across its threshold.
const SCORE_TOLERANCE: f32 = 0.15;
/// Detections are listed from this score, to distinguish a missing detection from one just below its threshold.
const MIN_LISTED_SCORE: f32 = 0.1;
/// Boxes from the two providers are of the same object above this IoU.
const MIN_MATCH_IOU: f32 = 0.5;

/// `detector` and `cpu_detector` run the same model, the latter on the plain CPU provider.
pub fn compare_with_cpu(detector: &Detector, cpu_detector: &Detector, classes: &Classes) -> Result<()> {
    let list_detections = |detector: &Detector| {
        let mut detector = detector.clone();
        detector.set_min_score(MIN_LISTED_SCORE);
        detect_in_reference_image(&mut detector)
    };
    compare_detections(&list_detections(detector)?, &list_detections(cpu_detector)?, classes)
}

/// Fails if a detection above its threshold in either list has no match with a similar or higher score in the other.
fn compare_detections(actual: &[Detection], expected: &[Detection], classes: &Classes) -> Result<()> {
    check_detections_match(expected, "the CPU", actual, "this provider", classes)?;
    check_detections_match(actual, "this provider", expected, "the CPU", classes)
}

fn check_detections_match(
    detections: &[Detection],
    provider_name: &str,
    other_detections: &[Detection],
    other_provider_name: &str,
    classes: &Classes,
) -> Result<()> {
    for &Detection { class, score, bbox } in detections {
        let class = &classes[class];
        // Two defect classes may score almost alike, and NMS then keeps either, so only the role has to agree.
        let matches = other_detections
            .iter()
            .filter(|other| classes[other.class].role == class.role && other.bbox.iou(&bbox) > MIN_MATCH_IOU);
        let other_score = matches.map(|other| other.score).fold(MIN_LISTED_SCORE, f32::max);
        if score >= class.threshold && score > other_score + SCORE_TOLERANCE {
            bail!(
                "a `{}` detection scores {score:.2} on {provider_name} but at most {other_score:.2} on \
                 {other_provider_name}, expected a difference of at most {SCORE_TOLERANCE}",
                class.name
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detect::reference_image::REFERENCE_DEFECT_BBOX;
    use crate::types::{Class, ClassRole};

    fn make_detections(scores: &[f32]) -> Vec<Detection> {
        scores.iter().map(|&score| Detection { class: 0, score, bbox: REFERENCE_DEFECT_BBOX }).collect()
    }

    fn is_accepted(actual_scores: &[f32], expected_scores: &[f32]) -> bool {
        let classes = vec![Class { name: "missing".into(), role: ClassRole::Defect, threshold: 0.3 }];
        compare_detections(&make_detections(actual_scores), &make_detections(expected_scores), &classes).is_ok()
    }

    #[test]
    fn rounding_differences_are_accepted() {
        assert!(is_accepted(&[0.75], &[0.8]));
        assert!(is_accepted(&[0.28], &[0.35]));
        assert!(is_accepted(&[], &[0.28]));
    }

    #[test]
    fn missing_lower_scoring_and_spurious_detections_are_rejected() {
        assert!(!is_accepted(&[], &[0.8]));
        assert!(!is_accepted(&[], &[0.35]));
        assert!(!is_accepted(&[0.5], &[0.8]));
        assert!(!is_accepted(&[0.8], &[]));
    }
}
