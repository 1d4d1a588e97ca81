//! Evaluates detections against ground truth labels, following the COCO protocol.

mod error_mosaic;
mod matching;
mod metrics;
mod plot;
mod precision_recall;

use std::path::PathBuf;

pub use error_mosaic::write_error_mosaic;
pub use metrics::{ClassMetrics, Metrics};
pub use plot::write_plot;

use crate::types::{BoundingBox, Detection};

/// One image's labels and detections. Both use image pixels and the data set's class indices.
pub struct EvaluationSample {
    /// The image file.
    pub path: PathBuf,
    /// The class index and box of each ground truth object.
    pub labels: Vec<(usize, BoundingBox)>,
    /// Highest score first.
    pub detections: Vec<Detection>,
}
