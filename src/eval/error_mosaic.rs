//! Renders a JPEG mosaic of the worst errors: false negatives in the upper half, false positives in the lower half.

use std::io::{Cursor, Write};
use std::path::Path;

use anyhow::Result;
use image::{DynamicImage, ImageFormat, RgbaImage, imageops};
use nalgebra::Point2;

use super::EvaluationSample;
use super::matching::{ANY_AREA, DEFAULT_MIN_IOU, DetectionMatch, match_detections};
use crate::camera::read_still;
use crate::imaging::{Canvas, Colour, Resampler, compute_crop_size};
use crate::types::{BoundingBox, Class, Size};

const CELL_SIDE_PX: u32 = 320;
const CELL_MARGIN_PX: u32 = 2;
const COLUMN_COUNT: usize = 6;
const ROW_COUNT: usize = 4;
const CELLS_PER_ERROR_KIND: usize = ROW_COUNT * COLUMN_COUNT / 2;
/// In pixels of the source image.
const MIN_CROP_SIDE_PX: u32 = 96;

/// A false negative or a false positive.
struct DetectionError<'a> {
    image_path: &'a Path,
    class_name: &'a str,
    bbox: BoundingBox,
    /// For a false negative, the score of a matching detection below the threshold, or else 0.
    score: f32,
}

/// Both lists are sorted with the worst error first.
struct DetectionErrors<'a> {
    false_negatives: Vec<DetectionError<'a>>,
    false_positives: Vec<DetectionError<'a>>,
}

pub fn write_error_mosaic(writer: &mut impl Write, samples: &[EvaluationSample], classes: &[Class]) -> Result<()> {
    let errors = collect_errors(samples, classes);
    let mut mosaic = RgbaImage::new(COLUMN_COUNT as u32 * CELL_SIDE_PX, ROW_COUNT as u32 * CELL_SIDE_PX);
    draw_cells(&mut mosaic, 0, &errors.false_negatives, "missed", Colour::CYAN)?;
    draw_cells(&mut mosaic, CELLS_PER_ERROR_KIND, &errors.false_positives, "false", Colour::RED)?;

    let mut jpeg = Cursor::new(Vec::new());
    DynamicImage::from(mosaic).into_rgb8().write_to(&mut jpeg, ImageFormat::Jpeg)?;
    Ok(writer.write_all(jpeg.get_ref())?)
}

/// Uses each class's score threshold.
fn collect_errors<'a>(samples: &'a [EvaluationSample], classes: &'a [Class]) -> DetectionErrors<'a> {
    let mut false_negatives = Vec::new();
    let mut false_positives = Vec::new();
    for sample in samples {
        for (class_index, class) in classes.iter().enumerate() {
            let make_error =
                |bbox, score| DetectionError { image_path: &sample.path, class_name: &class.name, bbox, score };
            let matches = match_detections(sample, class_index, DEFAULT_MIN_IOU, &ANY_AREA);
            for label in matches.labels {
                let score = label.detection_score.unwrap_or(0.0);
                if score < class.threshold {
                    false_negatives.push(make_error(label.bbox, score));
                }
            }
            for DetectionMatch { detection, is_true_positive } in matches.detections {
                if !is_true_positive && detection.score >= class.threshold {
                    false_positives.push(make_error(detection.bbox, detection.score));
                }
            }
        }
    }
    false_negatives.sort_by(|a, b| a.score.total_cmp(&b.score));
    false_positives.sort_by(|a, b| b.score.total_cmp(&a.score));
    DetectionErrors { false_negatives, false_positives }
}

/// Draws the first `CELLS_PER_ERROR_KIND` of `errors` into consecutive cells, which are indexed row by row.
fn draw_cells(
    mosaic: &mut RgbaImage,
    first_cell_index: usize,
    errors: &[DetectionError],
    caption_prefix: &str,
    colour: Colour,
) -> Result<()> {
    let mut resampler = Resampler::default();
    let to_pixel_offset = |index: usize| index as i64 * i64::from(CELL_SIDE_PX) + i64::from(CELL_MARGIN_PX);
    for (cell_index, error) in (first_cell_index..).zip(errors.iter().take(CELLS_PER_ERROR_KIND)) {
        let caption = format!("{caption_prefix} {} {:.0}%", error.class_name, error.score * 100.0);
        let cell = render_cell(&mut resampler, error, &caption, colour)?;
        let (column, row) = (cell_index % COLUMN_COUNT, cell_index / COLUMN_COUNT);
        imageops::replace(mosaic, &cell, to_pixel_offset(column), to_pixel_offset(row));
    }
    Ok(())
}

/// Renders a crop around the error's box, with `caption` on the box and the image's file name at the bottom left.
fn render_cell(resampler: &mut Resampler, error: &DetectionError, caption: &str, colour: Colour) -> Result<RgbaImage> {
    let source = read_still(error.image_path)?;
    let image_bounds = source.size().to_bbox();
    let bbox = error.bbox.intersection(&image_bounds);
    // A label may be entirely outside its image.
    let centre =
        Point2::new(bbox.centre().x.clamp(0.0, image_bounds.right), bbox.centre().y.clamp(0.0, image_bounds.bottom));
    let region =
        BoundingBox::from_centre_size(centre, compute_crop_size(bbox, MIN_CROP_SIDE_PX)).intersection(&image_bounds);
    let content_side_px = (CELL_SIDE_PX - 2 * CELL_MARGIN_PX) as f32;
    let size = (region.size() * content_side_px / region.size().max()).map(|side| (side as u32).max(1));

    let mut canvas = Canvas::new(resampler, &source, region, Size::new(size.x, size.y))?;
    canvas.draw_box(bbox, colour, caption);
    let bottom_left_corner = BoundingBox::new(region.left, region.bottom, region.left, region.bottom);
    let file_name = error.image_path.file_name().unwrap_or_default().to_string_lossy();
    canvas.draw_box(bottom_left_corner, colour, &file_name);
    Ok(canvas.image)
}
