//! Lowers the score of a detection whose pattern repeats nearby, as measured by normalised cross-correlation (NCC).
//!
//! The discs of an insulator string are identical, so a repeated pattern is more likely glare or hardware than damage.

use anyhow::Result;
use nalgebra::{DMatrix, Vector2};

use crate::imaging::{Filter, Resampler};
use crate::types::{BoundingBox, Detection, Image, Size};

/// A box is resampled to a template with the area of a square of this side. The low resolution suppresses noise and
/// small changes of viewing angle.
const TEMPLATE_SIDE_PX: f32 = 12.0;
const MIN_TEMPLATE_SIDE_PX: f32 = TEMPLATE_SIDE_PX / 4.0;
const MAX_TEMPLATE_SIDE_PX: f32 = 3.0 * TEMPLATE_SIDE_PX;
/// The largest offset of a match along each axis, in template pixels.
const SEARCH_RADIUS_PX: f32 = 4.0 * TEMPLATE_SIDE_PX;
/// A match within this offset, in template pixels, is the template matching itself.
const SELF_MATCH_RADIUS_PX: usize = 2;
/// The typical correlation of real damage with the healthy discs beside it. The penalty starts here.
const BASELINE_CORRELATION: f32 = 0.7;
/// Detections below this score are numerous and far below any threshold, so they are not correlated.
const MIN_SCORE: f32 = 0.05;

/// Indexed by `(x, y)`, so that nalgebra's column-major storage is in image row order.
type GreyMatrix = DMatrix<f32>;

/// Lowers the scores of `detections`, then removes those below their class's entry in `min_scores`. `penalties` holds,
/// for each class, the fraction of its score that a detection loses at a correlation of 1.
pub fn apply_penalty(
    detections: &mut Vec<Detection>,
    penalties: &[f32],
    min_scores: &[f32],
    image: &Image,
    resampler: &mut Resampler,
) -> Result<()> {
    for (class, &penalty) in penalties.iter().enumerate() {
        if penalty > 0.0 {
            penalise_class(detections, class, penalty, image, resampler)?;
        }
    }
    detections.retain(|detection| detection.score >= min_scores[detection.class]);
    Ok(())
}

fn penalise_class(
    detections: &mut [Detection],
    class: usize,
    penalty: f32,
    image: &Image,
    resampler: &mut Resampler,
) -> Result<()> {
    let mut penalised = Vec::new();
    let mut max_original_score = f32::MIN_POSITIVE;
    let mut max_penalised_score = 0.0_f32;
    for detection in detections.iter_mut().filter(|detection| detection.class == class) {
        let correlation =
            if detection.score < MIN_SCORE { 0.0 } else { compute_self_similarity(detection.bbox, image, resampler)? };
        let penalty_weight = ((correlation - BASELINE_CORRELATION) / (1.0 - BASELINE_CORRELATION)).clamp(0.0, 1.0);
        let penalised_score = detection.score * (1.0 - penalty * penalty_weight);
        max_original_score = max_original_score.max(detection.score);
        max_penalised_score = max_penalised_score.max(penalised_score);
        penalised.push((detection, penalised_score));
    }
    // A flashover leaves similar marks on many discs, so one unique mark is evidence for the repeated ones as well:
    // no detection loses a larger fraction than the maximum score of its class does.
    for (detection, penalised_score) in penalised {
        detection.score = penalised_score.max(detection.score * max_penalised_score / max_original_score);
    }
    Ok(())
}

/// Returns the highest NCC peak of the content of `bbox` with its surroundings, excluding the match with itself.
fn compute_self_similarity(bbox: BoundingBox, image: &Image, resampler: &mut Resampler) -> Result<f32> {
    let image_bounds = image.size().to_bbox();
    let template_size = (bbox.size() * TEMPLATE_SIDE_PX / bbox.area().sqrt())
        .map(|side| side.round().clamp(MIN_TEMPLATE_SIDE_PX, MAX_TEMPLATE_SIDE_PX));
    // The size of one template pixel, in image pixels.
    let pixel_size = bbox.size().component_div(&template_size);

    // The search region extends `bbox` by margins of an integer number of template pixels, within the image.
    let compute_margin = |border_distance: Vector2<f32>| {
        border_distance.component_div(&pixel_size).map(|distance| distance.floor().clamp(0.0, SEARCH_RADIUS_PX))
    };
    let top_left_margin = compute_margin(Vector2::new(bbox.left, bbox.top));
    let bottom_right_margin =
        compute_margin(Vector2::new(image_bounds.right - bbox.right, image_bounds.bottom - bbox.bottom));
    let top_left = Vector2::new(bbox.left, bbox.top) - top_left_margin.component_mul(&pixel_size);
    let bottom_right = Vector2::new(bbox.right, bbox.bottom) + bottom_right_margin.component_mul(&pixel_size);
    let region = BoundingBox::new(top_left.x, top_left.y, bottom_right.x, bottom_right.y).intersection(&image_bounds);
    let search_size = top_left_margin + template_size + bottom_right_margin;
    let search_image =
        crop_resize_grey(image, region, Size::new(search_size.x as u32, search_size.y as u32), resampler)?;

    let template_origin = (top_left_margin.x as usize, top_left_margin.y as usize);
    let template_shape = (template_size.x as usize, template_size.y as usize);
    let template_mean = search_image.view(template_origin, template_shape).mean();
    let search_image = search_image.add_scalar(-template_mean);
    let template: GreyMatrix = search_image.view(template_origin, template_shape).into();
    let correlations = compute_normalised_correlation(&search_image, &template);
    Ok(find_secondary_peak(&correlations, template_origin))
}

fn crop_resize_grey(image: &Image, region: BoundingBox, size: Size, resampler: &mut Resampler) -> Result<GreyMatrix> {
    let rgba = resampler.crop_resize_rgba(image, region, size, Filter::Antialiased)?;
    let to_luma = |&[red, green, blue, _]: &[u8; 4]| 0.3 * red as f32 + 0.59 * green as f32 + 0.11 * blue as f32;
    Ok(GreyMatrix::from_iterator(size.width as usize, size.height as usize, rgba.as_chunks().0.iter().map(to_luma)))
}

/// Returns the NCC at each offset at which `template` lies inside `image`. The mean of `template` must be zero.
fn compute_normalised_correlation(image: &GreyMatrix, template: &GreyMatrix) -> GreyMatrix {
    let (width, height) = template.shape();
    let pixel_count = template.len() as f32;
    // A separable box filter of the template's size.
    let compute_window_sums = |values: &GreyMatrix| {
        let horizontal_sums = compute_correlation(values, &GreyMatrix::repeat(width, 1, 1.0));
        compute_correlation(&horizontal_sums, &GreyMatrix::repeat(1, height, 1.0))
    };
    let sums = compute_window_sums(image);
    let square_sums = compute_window_sums(&image.component_mul(image));
    // An energy is a sum of squared deviations from the mean.
    let window_energies = square_sums.zip_map(&sums, |square_sum, sum| square_sum - sum * sum / pixel_count);
    // Adding the energy of one grey level of noise in each pixel prevents uniform regions from matching.
    let noise_energy = pixel_count;
    let template_energy = template.norm_squared() + noise_energy;
    compute_correlation(image, template).zip_map(&window_energies, |dot_product, window_energy| {
        dot_product / (template_energy * (window_energy + noise_energy)).sqrt()
    })
}

/// Returns the cross-correlation at each offset at which `kernel` lies inside `image`.
fn compute_correlation(image: &GreyMatrix, kernel: &GreyMatrix) -> GreyMatrix {
    let (image_width, image_height) = image.shape();
    let (kernel_width, kernel_height) = kernel.shape();
    let output_width = image_width + 1 - kernel_width;
    let output_height = image_height + 1 - kernel_height;
    let mut output = GreyMatrix::zeros(output_width, output_height);
    for (y, output_row) in output.as_mut_slice().chunks_mut(output_width).enumerate() {
        for (kernel_index, weight) in kernel.iter().enumerate() {
            let start_index = (y + kernel_index / kernel_width) * image_width + kernel_index % kernel_width;
            for (sum, level) in output_row.iter_mut().zip(&image.as_slice()[start_index..]) {
                *sum += weight * level;
            }
        }
    }
    output
}

/// Returns the highest local maximum above `BASELINE_CORRELATION` that is not the template's match with itself, or 0.
fn find_secondary_peak(correlations: &GreyMatrix, (template_x, template_y): (usize, usize)) -> f32 {
    let (width, height) = correlations.shape();
    let is_local_maximum = |x: usize, y: usize| {
        let get_neighbour_range = |index: usize, length: usize| index.saturating_sub(1)..length.min(index + 2);
        let neighbourhood = correlations.view_range(get_neighbour_range(x, width), get_neighbour_range(y, height));
        correlations[(x, y)] >= neighbourhood.max()
    };
    let mut highest_peak = 0.0_f32;
    for y in 0..height {
        for x in 0..width {
            let correlation = correlations[(x, y)];
            let is_self_match = x.abs_diff(template_x).max(y.abs_diff(template_y)) <= SELF_MATCH_RADIUS_PX;
            if correlation > BASELINE_CORRELATION && !is_self_match && is_local_maximum(x, y) {
                highest_peak = highest_peak.max(correlation);
            }
        }
    }
    highest_peak
}

#[cfg(test)]
mod tests {
    use nalgebra::Point2;
    use proptest::prelude::*;

    use super::*;

    const IMAGE_SIZE: Size = Size::new(400, 120);
    const CENTRE_Y: f32 = 60.0;
    /// Half the side of a noise patch, and the side of a detection's box.
    const PATCH_RADIUS_PX: f32 = 24.0;
    const BACKGROUND_LEVEL: u8 = 110;
    const UNPENALISED_CLASS: usize = 0;
    const PENALISED_CLASS: usize = 1;

    /// Renders a square patch of block noise for each `(centre_x, seed)`. Equal seeds give identical patches.
    fn render_patches(patches: &[(f32, u64)]) -> Image {
        let compute_level = |x: f32, y: f32| {
            let patch =
                patches.iter().find(|(centre_x, _)| (x - centre_x).abs().max((y - CENTRE_Y).abs()) < PATCH_RADIUS_PX);
            let Some((centre_x, seed)) = patch else { return BACKGROUND_LEVEL };
            let to_block_index = |offset: f32| ((offset + PATCH_RADIUS_PX) / 4.0) as u64;
            let block_seed = seed * 1000 + to_block_index(x - centre_x) * 20 + to_block_index(y - CENTRE_Y);
            fastrand::Rng::with_seed(block_seed).u8(..)
        };
        let rgba = (0..IMAGE_SIZE.height)
            .flat_map(|y| (0..IMAGE_SIZE.width).flat_map(move |x| [compute_level(x as f32, y as f32); 4]));
        Image::from_rgba(IMAGE_SIZE, rgba.collect())
    }

    fn make_detection(centre_x: f32, score: f32) -> Detection {
        let bbox = BoundingBox::from_centre_size(Point2::new(centre_x, CENTRE_Y), Vector2::repeat(PATCH_RADIUS_PX));
        Detection { class: PENALISED_CLASS, score, bbox }
    }

    /// Returns the remaining scores in percent, for a penalty of 0.5 and a minimum score of 0.15.
    fn compute_penalised_scores(image: &Image, detections: &[Detection]) -> Vec<f32> {
        let mut detections = detections.to_vec();
        apply_penalty(&mut detections, &[0.0, 0.5], &[0.0, 0.15], image, &mut Resampler::default()).unwrap();
        detections.iter().map(|detection| (detection.score * 100.0).round()).collect()
    }

    #[test]
    fn penalty_applies_only_to_penalised_class_with_match_inside_search_radius() {
        let detection = make_detection(100.0, 0.8);
        let detections = [Detection { class: UNPENALISED_CLASS, ..detection }, detection];
        let compute_scores = |patches: &[(f32, u64)]| compute_penalised_scores(&render_patches(patches), &detections);
        assert_eq!(compute_scores(&[(100.0, 1), (160.0, 1)]), [80.0, 40.0]);
        assert_eq!(compute_scores(&[(100.0, 1), (160.0, 2)]), [80.0, 80.0]);
        assert_eq!(compute_scores(&[(100.0, 1), (300.0, 1)]), [80.0, 80.0]);
        assert_eq!(compute_scores(&[]), [80.0, 80.0]);
    }

    #[test]
    fn unique_pattern_keeps_its_score_and_limits_penalty_of_repeated_patterns() {
        let image = render_patches(&[(100.0, 1), (160.0, 1), (220.0, 2)]);
        let detections = [make_detection(100.0, 0.8), make_detection(160.0, 0.4), make_detection(220.0, 0.6)];
        assert_eq!(compute_penalised_scores(&image, &detections), [60.0, 30.0, 60.0]);
        let detections = [make_detection(100.0, 0.8), make_detection(220.0, 0.2)];
        assert_eq!(compute_penalised_scores(&image, &detections), [40.0, 20.0]);
    }

    #[test]
    fn detection_penalised_below_min_score_is_removed() {
        let image = render_patches(&[(100.0, 1), (160.0, 1)]);
        assert!(compute_penalised_scores(&image, &[make_detection(100.0, 0.2)]).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, ..crate::proptest_config() })]

        #[test]
        fn self_similarity_is_between_zero_and_one_for_any_box(
            (x, y) in (0f32..400.0, 0f32..120.0),
            (log_width, log_height) in (-4f32..7.0, -4f32..7.0),
        ) {
            let size = Vector2::new(log_width.exp(), log_height.exp());
            let bbox = BoundingBox::from_centre_size(Point2::new(x, y), size).intersection(&IMAGE_SIZE.to_bbox());
            let image = render_patches(&[(30.0, 1), (90.0, 1), (380.0, 2)]);
            let similarity = compute_self_similarity(bbox, &image, &mut Resampler::default()).unwrap();
            prop_assert!((0.0..=1.0).contains(&similarity));
        }
    }
}
