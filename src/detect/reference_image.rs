//! The embedded image on which models are tested: a rendered insulator string with a missing disc.

use anyhow::Result;

use super::detector::Detector;
use crate::types::{BoundingBox, Detection, Image, Size};

const REFERENCE_JPEG: &[u8] = include_bytes!("reference.jpg");
/// The ground truth box of the missing disc, in image pixels.
pub const REFERENCE_DEFECT_BBOX: BoundingBox = BoundingBox::new(645.0, 334.0, 703.0, 386.0);

/// Runs `detector` on the reference image, treated as a video frame.
pub fn detect_in_reference_image(detector: &mut Detector) -> Result<Vec<Detection>> {
    let decoded = image::load_from_memory(REFERENCE_JPEG)?.into_rgb8();
    let reference_image = Image::from_rgb(Size::new(decoded.width(), decoded.height()), decoded.into_raw());
    let is_still_image = false;
    detector.detect(&reference_image, is_still_image)
}
