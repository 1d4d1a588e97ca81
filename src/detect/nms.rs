//! Per-class greedy non-maximum suppression (NMS).

use crate::types::{BoundingBox, Detection};

const MAX_DETECTIONS: usize = 300;

/// Removes each detection that `is_duplicate` of a retained, higher-scoring one of the same class. Returns at most
/// `MAX_DETECTIONS`, highest score first.
pub fn suppress_duplicates(
    detections: Vec<Detection>,
    is_duplicate: impl Fn(&BoundingBox, &BoundingBox) -> bool,
) -> Vec<Detection> {
    Detection::non_max_suppression(detections, |a, b| a.class == b.class && is_duplicate(&a.bbox, &b.bbox))
        .take(MAX_DETECTIONS)
        .collect()
}

/// Returns the `MAX_DETECTIONS` highest-scoring detections, highest first, without suppression.
pub fn select_top_detections(detections: Vec<Detection>) -> Vec<Detection> {
    suppress_duplicates(detections, |_, _| false)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn arbitrary_detection() -> impl Strategy<Value = Detection> {
        (0..3usize, 0f32..1.0, 0f32..60.0, 0f32..60.0, 10f32..50.0).prop_map(|(class, score, x, y, side)| Detection {
            class,
            score,
            bbox: BoundingBox::new(x, y, x + side, y + side),
        })
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn detection_is_suppressed_only_by_higher_score_of_same_class(
            detections in prop::collection::vec(arbitrary_detection(), 0..80),
        ) {
            let retained = suppress_duplicates(detections.clone(), |a, b| a.iou(b) > 0.5);
            for detection in detections {
                let has_better_duplicate = retained.iter().any(|other| {
                    other.class == detection.class
                        && other.score > detection.score
                        && other.bbox.iou(&detection.bbox) > 0.5
                });
                prop_assert_eq!(retained.contains(&detection), !has_better_duplicate);
            }
        }
    }
}
