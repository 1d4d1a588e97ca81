//! Selects regions of interest (ROI) in which to detect insulator strings again at a larger scale, because the
//! downscaled full frame resolves them poorly, and merges the results with the full-frame detections.
//!
//! "Overlap" in this file is [`BoundingBox::intersection_over_smaller`].

use nalgebra::{Point2, Vector2};

use super::nms;
use crate::types::{BoundingBox, Detection, Size, Tile, estimate_thickness_px};

/// A still image that is downscaled by more than this may contain strings too thin for the full-frame pass, yet thick
/// enough to show a defect. It is searched in tiles, each downscaled about half as much.
const MAX_DOWNSCALE_FACTOR: f32 = 6.0;
/// In an image that is downscaled by less than this, a thin string has too few pixels to inspect.
const MIN_DOWNSCALE_FACTOR: f32 = 3.0;
/// The full-frame pass is reliable for strings of at least this length, in network input pixels.
const LONG_STRING_PX: f32 = 40.0;
/// The full-frame pass is reliable for strings of at least this thickness, in network input pixels.
const THICK_STRING_PX: f32 = 10.0;
/// A string this many times shorter than a higher-scoring one is far behind the tower under inspection.
const BACKGROUND_LENGTH_RATIO: f32 = 4.0;

/// The window's scale relative to the full-frame pass. At this value a portrait window spans the height of a 16:9
/// frame, as a tower does.
const WINDOW_ZOOM: f32 = 1.75;
/// A window contains a string above this overlap.
const MIN_CONTAINED_OVERLAP: f32 = 0.9;
/// A box within this distance of a window edge may be truncated by it. In full-frame input pixels.
const WINDOW_EDGE_MARGIN_PX: f32 = 2.0;
/// A window edge truncates nothing if the inner side of its margin is within this distance of the image border.
/// In full-frame input pixels.
const IMAGE_BORDER_TOLERANCE_PX: f32 = 3.0;

/// A window detection counts towards replacing a full-frame string from this overlap.
const MIN_REPLACEMENT_OVERLAP: f32 = 0.3;
/// The total length of those detections must reach this fraction of the string's length.
const MIN_REPLACEMENT_LENGTH_FRACTION: f32 = 0.7;
/// From this overlap, a new detection may be a fragment of a known string.
const MIN_FRAGMENT_OVERLAP: f32 = 0.5;
/// Two boxes are duplicates above both this IoU and `MIN_DUPLICATE_OVERLAP`.
const MIN_DUPLICATE_IOU: f32 = 0.3;
const MIN_DUPLICATE_OVERLAP: f32 = 0.6;

pub struct RoiPlanner {
    image_bounds: BoundingBox,
    /// The input size of the full-frame network.
    input_size: Vector2<f32>,
    /// Image pixels per input pixel in the full-frame pass.
    downscale_factor: f32,
}

impl RoiPlanner {
    pub fn new(image_size: Size, input_size: Size) -> Self {
        let image_bounds = image_size.to_bbox();
        let input_size = input_size.to_bbox().size();
        let downscale_factor = image_bounds.size().component_div(&input_size).max();
        Self { image_bounds, input_size, downscale_factor }
    }

    /// Returns a grid of tiles over the image, or `None` if the image is small enough for the full-frame pass.
    pub fn plan_tiles(&self) -> Option<impl Iterator<Item = Tile> + use<>> {
        if self.downscale_factor <= MAX_DOWNSCALE_FACTOR {
            return None;
        }
        let tile_size = self.input_size * (self.downscale_factor / 2.0).min(MAX_DOWNSCALE_FACTOR);
        Some(Tile::generate_grid(self.image_bounds, tile_size, LONG_STRING_PX * self.downscale_factor))
    }

    /// Adds the short strings among `tile_strings` to the full-frame `strings`.
    pub fn merge_tile_detections(&self, strings: Vec<Detection>, mut tile_strings: Vec<Detection>) -> Vec<Detection> {
        tile_strings.retain(|string| get_length(string) < LONG_STRING_PX * self.downscale_factor);
        merge_detections(strings, tile_strings)
    }

    /// Returns the portrait or landscape window that contains the highest total score of thin `strings`. A tower's
    /// undetected strings are usually near its detected ones.
    pub fn select_window(&self, strings: &[Detection]) -> Option<BoundingBox> {
        if self.downscale_factor <= MIN_DOWNSCALE_FACTOR {
            return None;
        }
        let thin_strings: Vec<_> = strings.iter().filter(|string| self.is_thin(string.bbox)).collect();
        let filter_contained = |window: BoundingBox| {
            thin_strings
                .iter()
                .filter(move |string| window.intersection_over_smaller(&string.bbox) > MIN_CONTAINED_OVERLAP)
        };
        // Centres a window on `seed`, then recentres it on all the strings that it contains.
        let fit_window = |seed: BoundingBox, size: Vector2<f32>| {
            let seed_window = self.clamp_window_to_image(seed.centre(), size);
            let bounds = filter_contained(seed_window).fold(seed, |bounds, string| bounds.union(&string.bbox));
            self.clamp_window_to_image(bounds.centre(), size)
        };
        let window_size = self.input_size * self.downscale_factor / WINDOW_ZOOM;
        let candidates = thin_strings.iter().flat_map(|seed| {
            // `max_by` returns the last of equal candidates, so the size with the string's orientation goes last.
            let is_seed_landscape = seed.bbox.width() > seed.bbox.height();
            let mut sizes = [window_size, window_size.yx()];
            sizes.sort_by_key(|size| (size.x > size.y) == is_seed_landscape);
            sizes.map(|size| fit_window(seed.bbox, size))
        });
        candidates
            .map(|window| (window, filter_contained(window).map(|string| string.score).sum::<f32>()))
            .max_by(|(_, score_a), (_, score_b)| score_a.total_cmp(score_b))
            .map(|(window, _)| window)
    }

    /// See `BACKGROUND_LENGTH_RATIO` for what counts as background.
    pub fn has_thin_foreground_string(&self, strings: &[Detection]) -> bool {
        let is_background = |string: &Detection| {
            strings.iter().any(|other| {
                other.score > string.score
                    && other.bbox.size().norm() > BACKGROUND_LENGTH_RATIO * string.bbox.size().norm()
            })
        };
        strings.iter().any(|string| self.is_thin(string.bbox) && !is_background(string))
    }

    /// Merges `window_strings`, detected in `window`, with the full-frame `strings`. The window's boxes are tighter,
    /// so they replace the boxes of thin strings, and keep the higher of the two scores.
    pub fn merge_window_detections(
        &self,
        mut strings: Vec<Detection>,
        window: BoundingBox,
        mut window_strings: Vec<Detection>,
    ) -> Vec<Detection> {
        window_strings.retain(|window_string| {
            let overlaps_thick_string = strings.iter().any(|string| {
                !self.is_thin(string.bbox)
                    && string.bbox.intersection_over_smaller(&window_string.bbox) >= MIN_FRAGMENT_OVERLAP
            });
            self.is_fully_visible(window_string.bbox, window) && !overlaps_thick_string
        });
        strings.retain(|string| {
            let is_replaced = self.is_thin(string.bbox)
                && self.is_fully_visible(string.bbox, window)
                && is_covered_by(string, &window_strings);
            if is_replaced {
                transfer_score(string, &mut window_strings);
            }
            !is_replaced
        });
        merge_detections(strings, window_strings)
    }

    fn is_thin(&self, string: BoundingBox) -> bool {
        estimate_thickness_px(string) < THICK_STRING_PX * self.downscale_factor
    }

    /// Whether `bbox` is clear of every edge of `window` that is not also an image border.
    fn is_fully_visible(&self, bbox: BoundingBox, window: BoundingBox) -> bool {
        let interior = window.padded(-WINDOW_EDGE_MARGIN_PX * self.downscale_factor);
        let bbox_insets = compute_insets(bbox, interior);
        let interior_insets = compute_insets(interior, self.image_bounds);
        let border_tolerance = IMAGE_BORDER_TOLERANCE_PX * self.downscale_factor;
        (0..4).all(|edge| bbox_insets[edge] > 0.0 || interior_insets[edge] < border_tolerance)
    }

    /// Returns a window of `size` inside the image and as near `centre` as possible. Along an axis on which it is
    /// larger than the image, it is centred on the image.
    fn clamp_window_to_image(&self, centre: Point2<f32>, size: Vector2<f32>) -> BoundingBox {
        let image_centre = self.image_bounds.centre();
        let max_offset = ((self.image_bounds.size() - size) / 2.0).sup(&Vector2::zeros());
        let offset = (centre - image_centre).sup(&-max_offset).inf(&max_offset);
        BoundingBox::from_centre_size(image_centre + offset, size)
    }
}

/// Returns how far the left, top, right and bottom edges of `inner` are inside those of `outer`; negative if outside.
fn compute_insets(inner: BoundingBox, outer: BoundingBox) -> [f32; 4] {
    [inner.left - outer.left, inner.top - outer.top, outer.right - inner.right, outer.bottom - inner.bottom]
}

/// The longer side of the string's box.
fn get_length(string: &Detection) -> f32 {
    string.bbox.size().max()
}

fn is_replacement_candidate(window_string: &Detection, string: &Detection) -> bool {
    window_string.bbox.intersection_over_smaller(&string.bbox) >= MIN_REPLACEMENT_OVERLAP
}

/// Whether the `window_strings` that overlap `string` are together long enough to replace it.
fn is_covered_by(string: &Detection, window_strings: &[Detection]) -> bool {
    let candidates = window_strings.iter().filter(|window_string| is_replacement_candidate(window_string, string));
    candidates.map(get_length).sum::<f32>() >= MIN_REPLACEMENT_LENGTH_FRACTION * get_length(string)
}

/// Raises the scores of the `window_strings` that replace `string` to at least its score.
fn transfer_score(string: &Detection, window_strings: &mut [Detection]) {
    for window_string in window_strings {
        if is_replacement_candidate(window_string, string) {
            window_string.score = window_string.score.max(string.score);
        }
    }
}

/// Adds `new_strings` to `strings`, except for fragments of longer strings, and suppresses duplicates.
fn merge_detections(mut strings: Vec<Detection>, mut new_strings: Vec<Detection>) -> Vec<Detection> {
    let is_fragment = |new_string: &Detection| {
        strings.iter().any(|string| {
            string.bbox.intersection_over_smaller(&new_string.bbox) >= MIN_FRAGMENT_OVERLAP
                && string.bbox.iou(&new_string.bbox) <= MIN_DUPLICATE_IOU
        })
    };
    new_strings.retain(|new_string| !is_fragment(new_string));
    strings.extend(new_strings);
    nms::suppress_duplicates(strings, |a, b| {
        a.iou(b) > MIN_DUPLICATE_IOU && a.intersection_over_smaller(b) > MIN_DUPLICATE_OVERLAP
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const IMAGE_SIZE: Size = Size::new(3840, 2160);
    const INPUT_SIZE: Size = Size::new(448, 256);
    const WINDOW: BoundingBox = BoundingBox::new(1000.0, 0.0, 2250.0, 2160.0);

    fn make_planner() -> RoiPlanner {
        RoiPlanner::new(IMAGE_SIZE, INPUT_SIZE)
    }

    fn make_string(centre_x: f32, centre_y: f32, width: f32, height: f32) -> Detection {
        let bbox = BoundingBox::from_centre_size(Point2::new(centre_x, centre_y), Vector2::new(width, height));
        Detection { class: 0, score: 0.5, bbox }
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn window_contains_all_strings_of_a_tower_at_any_position(x in 30f32..3300.0, is_horizontal_row: bool) {
            let strings = [0.0_f32, 1.0, 2.0].map(|index| {
                if is_horizontal_row {
                    make_string(x.min(2500.0) + 500.0 * index, 900.0, 40.0, 300.0)
                } else {
                    make_string(x + 250.0 * index, 300.0 + 750.0 * index, 40.0, 300.0)
                }
            });
            let window = make_planner().select_window(&strings).unwrap();
            for string in strings {
                prop_assert!(window.intersection_over_smaller(&string.bbox) > 0.99, "{window:?}");
            }
            prop_assert!(IMAGE_SIZE.to_bbox().intersection_over_smaller(&window) > 0.98);
        }
    }

    #[test]
    fn low_score_or_partial_window_detection_does_not_reduce_string_score_or_length() {
        let full_frame_string = make_string(1500.0, 500.0, 60.0, 320.0);
        let merge_with_height = |height| {
            let window_string = Detection { score: 0.1, ..make_string(1500.0, 500.0, 30.0, height) };
            make_planner().merge_window_detections(vec![full_frame_string], WINDOW, vec![window_string])
        };
        assert_eq!(merge_with_height(100.0), [full_frame_string]);
        assert_eq!(merge_with_height(300.0), [make_string(1500.0, 500.0, 30.0, 300.0)]);
    }

    #[test]
    fn thin_string_is_background_only_beside_a_much_longer_string_with_higher_score() {
        let is_foreground_beside = |score, height| {
            let thick_string = Detection { score, ..make_string(2000.0, 1000.0, 200.0, height) };
            make_planner().has_thin_foreground_string(&[make_string(500.0, 500.0, 40.0, 300.0), thick_string])
        };
        assert!(!is_foreground_beside(0.8, 1500.0));
        assert!(is_foreground_beside(0.8, 1000.0));
        assert!(is_foreground_beside(0.3, 1500.0));
    }

    #[test]
    fn no_window_is_selected_for_thick_strings_or_small_images() {
        assert_eq!(make_planner().select_window(&[make_string(2000.0, 1000.0, 200.0, 1200.0)]), None);
        let small_image_planner = RoiPlanner::new(Size::new(1280, 720), INPUT_SIZE);
        assert_eq!(small_image_planner.select_window(&[make_string(600.0, 300.0, 12.0, 90.0)]), None);
    }

    #[test]
    fn window_detections_replace_loose_boxes_and_add_new_strings_but_not_fragments() {
        let loose = make_string(1500.0, 500.0, 60.0, 320.0);
        let thick = make_string(1900.0, 1400.0, 200.0, 1200.0);
        let tight = make_string(1500.0, 500.0, 30.0, 300.0);
        let new = make_string(1300.0, 1500.0, 25.0, 250.0);
        let fragment = make_string(1900.0, 1000.0, 180.0, 300.0);
        let truncated = make_string(1010.0, 1000.0, 20.0, 250.0);
        assert_eq!(
            make_planner().merge_window_detections(vec![loose, thick], WINDOW, vec![tight, new, fragment, truncated]),
            [thick, tight, new]
        );
    }
}
