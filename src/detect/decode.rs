//! Decodes a YOLO output tensor into detections.

use anyhow::{Result, bail, ensure};
use nalgebra::{Point2, Vector2};

use crate::config::Layout;
use crate::runtime::OutputTensor;
use crate::types::{BoundingBox, Detection};

/// Every layout starts an anchor's values with four box coordinates.
const BOX_FIELD_COUNT: usize = 4;
const V5_OBJECTNESS_COLUMN: usize = BOX_FIELD_COUNT;
const V5_FIRST_CLASS_COLUMN: usize = V5_OBJECTNESS_COLUMN + 1;
const END_TO_END_COLUMN_COUNT: usize = 6;
/// Distinguishes an end-to-end output, which has a few hundred rows, from a one-class YOLOv5 output, which also has
/// six columns but has more anchors than this at the smallest input size in use.
const MAX_END_TO_END_ROWS: usize = 1000;

/// Returns the output's layout and class count. Infers the layout from the shape unless `declared_layout` is set, and
/// fails if the shape contradicts `declared_class_count`.
pub fn infer_layout(
    declared_layout: Option<Layout>,
    row_count: usize,
    column_count: usize,
    declared_class_count: Option<usize>,
) -> Result<(Layout, usize)> {
    let layout = match declared_layout {
        Some(layout) => layout,
        None if column_count == END_TO_END_COLUMN_COUNT && row_count <= MAX_END_TO_END_ROWS => Layout::EndToEnd,
        None if row_count < column_count => Layout::V8,
        None => Layout::V5,
    };
    // Zero if the shape is invalid for the layout.
    let class_count = match (layout, declared_class_count) {
        (Layout::V8, _) => row_count.saturating_sub(BOX_FIELD_COUNT),
        (Layout::V5, _) => column_count.saturating_sub(V5_FIRST_CLASS_COLUMN),
        (Layout::EndToEnd, Some(count)) if column_count == END_TO_END_COLUMN_COUNT => count,
        (Layout::EndToEnd, Some(_)) => 0,
        (Layout::EndToEnd, None) => bail!("its metadata has no class names; list them in model.names"),
    };
    let expected_class_count = declared_class_count.unwrap_or(class_count);
    ensure!(
        class_count > 0 && class_count == expected_class_count,
        "its {row_count}x{column_count} output does not match a {layout:?} detector \
         with {expected_class_count} classes; check model.layout and model.names"
    );
    Ok((layout, class_count))
}

/// Returns a detection for each anchor whose highest-scoring class reaches that class's entry in `min_scores`.
/// Boxes are in input tensor pixels, and class indices are the network's own.
pub fn decode_detections(layout: Layout, output: OutputTensor, min_scores: &[f32]) -> Result<Vec<Detection>> {
    let lowest_min_score = min_scores.iter().copied().fold(f32::INFINITY, f32::min);
    let mut detections = match layout {
        Layout::V8 => decode_v8(output, min_scores),
        Layout::V5 => decode_v5(output, lowest_min_score),
        Layout::EndToEnd => decode_end_to_end(output, lowest_min_score, min_scores.len())?,
    };
    detections.retain(|detection| detection.score >= min_scores[detection.class]);
    Ok(detections)
}

/// One column for each anchor: centre x, centre y, width, height, then the class scores.
fn decode_v8(output: OutputTensor, min_scores: &[f32]) -> Vec<Detection> {
    let OutputTensor { column_count: anchor_count, values, .. } = output;
    let class_rows = values[BOX_FIELD_COUNT * anchor_count..].chunks_exact(anchor_count);
    let mut detections = Vec::new();
    // Filtering row by row reads memory sequentially. Only the few anchors that pass are read by column.
    for (class, class_row) in class_rows.clone().enumerate() {
        for (anchor, score) in filter_by_score(class_row, min_scores[class]) {
            let (best_class, _) = argmax(class_rows.clone().map(|row| row[anchor]));
            if best_class == class {
                let bbox = decode_centred_box(std::array::from_fn(|field| values[field * anchor_count + anchor]));
                detections.push(Detection { class, score, bbox });
            }
        }
    }
    detections
}

/// One row for each anchor: centre x, centre y, width, height, objectness, then the class probabilities.
fn decode_v5(output: OutputTensor, min_objectness: f32) -> Vec<Detection> {
    let mut detections = Vec::new();
    for row in output.values.chunks_exact(output.column_count) {
        let objectness = row[V5_OBJECTNESS_COLUMN];
        if objectness >= min_objectness {
            let (class, score) =
                argmax(row[V5_FIRST_CLASS_COLUMN..].iter().map(|probability| probability * objectness));
            detections.push(Detection { class, score, bbox: decode_centred_box([row[0], row[1], row[2], row[3]]) });
        }
    }
    detections
}

/// One row for each detection: left, top, right, bottom, score and class index.
fn decode_end_to_end(output: OutputTensor, min_score: f32, class_count: usize) -> Result<Vec<Detection>> {
    let (rows, _) = output.values.as_chunks::<END_TO_END_COLUMN_COUNT>();
    let mut detections = Vec::new();
    for &[left, top, right, bottom, score, class] in rows {
        if score >= min_score {
            ensure!(
                class.fract() == 0.0 && (0.0..class_count as f32).contains(&class),
                "the model returned class index {class}, expected an integer in 0..{class_count}; \
                 check model.layout and model.names"
            );
            let bbox = BoundingBox::new(left, top, right, bottom);
            detections.push(Detection { class: class as usize, score, bbox });
        }
    }
    Ok(detections)
}

fn decode_centred_box([centre_x, centre_y, width, height]: [f32; 4]) -> BoundingBox {
    BoundingBox::from_centre_size(Point2::new(centre_x, centre_y), Vector2::new(width, height))
}

/// Yields the index and value of each score that reaches `min_score`.
fn filter_by_score(scores: &[f32], min_score: f32) -> impl Iterator<Item = (usize, f32)> {
    const CHUNK_LENGTH: usize = 64;
    // Most chunks have no such score. Unlike `any`, a fold has no early exit and is vectorised.
    let has_match = move |chunk: &[f32]| chunk.iter().fold(false, |has_match, &score| has_match | (score >= min_score));
    (0..)
        .step_by(CHUNK_LENGTH)
        .zip(scores.chunks(CHUNK_LENGTH))
        .filter(move |&(_, chunk)| has_match(chunk))
        .flat_map(|(start_index, chunk)| (start_index..).zip(chunk.iter().copied()))
        .filter(move |&(_, score)| score >= min_score)
}

/// Returns the index and value of the maximum; the first of several equal maxima.
fn argmax(scores: impl Iterator<Item = f32>) -> (usize, f32) {
    let mut best_index = 0;
    let mut best_score = f32::NEG_INFINITY;
    for (index, score) in scores.enumerate() {
        if score > best_score {
            best_index = index;
            best_score = score;
        }
    }
    (best_index, best_score)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_is_inferred_from_shape_and_checked_against_class_count() {
        assert_eq!(infer_layout(None, 25200, 6, Some(1)).unwrap(), (Layout::V5, 1));
        assert_eq!(infer_layout(None, 6, 8400, Some(2)).unwrap(), (Layout::V8, 2));
        assert_eq!(infer_layout(None, 300, 6, Some(1)).unwrap(), (Layout::EndToEnd, 1));
        assert_eq!(infer_layout(None, 0, 6, Some(4)).unwrap(), (Layout::EndToEnd, 4));
        assert_eq!(infer_layout(None, 84, 8400, None).unwrap(), (Layout::V8, 80));
        assert!(infer_layout(None, 116, 8400, Some(80)).is_err(), "mask coefficients are not classes");
        assert!(infer_layout(Some(Layout::EndToEnd), 8, 8400, Some(4)).is_err());
    }
}
