//! One output box of a detector, and non-maximum suppression.

use serde::{Deserialize, Serialize};

use super::BoundingBox;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// Index into the model's [`Classes`](super::Classes).
    pub class: usize,
    /// Confidence from 0 to 1.
    pub score: f32,
    #[serde(rename = "rect")]
    pub bbox: BoundingBox,
}

impl Detection {
    /// Greedy NMS: yields `detections` by descending score, and skips each `candidate` for which
    /// `is_duplicate(kept, candidate)` holds with an earlier result. Lazy, so taking only the first few is cheap.
    pub fn non_max_suppression(
        mut detections: Vec<Self>,
        is_duplicate: impl Fn(&Self, &Self) -> bool,
    ) -> impl Iterator<Item = Self> {
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        let mut kept_detections = Vec::new();
        detections.into_iter().filter(move |candidate| {
            let is_suppressed = kept_detections.iter().any(|kept| is_duplicate(kept, candidate));
            if !is_suppressed {
                kept_detections.push(*candidate);
            }
            !is_suppressed
        })
    }
}
