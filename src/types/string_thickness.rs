//! Estimates the thickness (disc diameter) of an insulator string from its bounding box.

use super::BoundingBox;

/// Few strings are shorter than this many disc diameters.
const MIN_STRING_ASPECT: f32 = 5.0;

/// The thickness in pixels that does not depend on the model, for coverage, image quality and range estimates.
pub fn estimate_thickness_px(string_box: BoundingBox) -> f32 {
    estimate_thickness_px_with_aspect(string_box, MIN_STRING_ASPECT)
}

/// The thickness in pixels of a string whose length divided by its thickness is `string_aspect`.
///
/// The short side of the box is the thickness of an axis-aligned string, but far exceeds that of a slanted one.
/// The box of a slanted string gives only its length, as the diagonal.
pub(super) fn estimate_thickness_px_with_aspect(string_box: BoundingBox, string_aspect: f32) -> f32 {
    let axis_aligned_thickness = string_box.size().min();
    let slanted_thickness = string_box.size().norm() / string_aspect;
    axis_aligned_thickness.min(slanted_thickness)
}
