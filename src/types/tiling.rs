//! Tile layout for sliced inference: crops an image so that a string has the thickness that the network was trained on.

use std::ops::RangeInclusive;

use nalgebra::Vector2;
use serde::{Deserialize, Serialize};

use super::string_thickness::estimate_thickness_px_with_aspect;
use super::{BoundingBox, Size};

// A scale is the number of network input pixels per image pixel.

/// Upscaling beyond this adds no detail that a network can use.
const MAX_SCALE: f32 = 3.0;
/// To save a tile, the scale may be reduced to this fraction of the nominal scale.
const MIN_SCALE_FRACTION: f32 = 0.8;
/// Running the full-frame model again on a tile is useful only above this multiple of the full-frame scale.
const MIN_SCALE_GAIN: f32 = 1.25;
/// The `string_aspect` of a model whose metadata has none.
const DEFAULT_STRING_ASPECT: f32 = 4.0;
/// A box whose short side exceeds this multiple of the estimated thickness may contain a short, wide insulator
/// instead of a slanted string.
const MIN_WIDE_BOX_RATIO: f32 = 1.5;
/// The side of a coarse tile divided by the longer side of its string's box.
const COARSE_TILE_SIDE_RATIO: f32 = 1.25;
/// An image without strings is searched in tiles that span this fraction of its longer side.
const IMAGE_TILE_FRACTION: f32 = 0.45;

/// One crop for the defect detector. Coordinates are image pixels.
#[derive(Clone, Copy, Debug)]
pub struct Tile {
    /// The region that is resized to the network input.
    pub window: BoundingBox,
    /// The tile reports only defects whose centre is in this region. Outside it, the window may truncate the defect,
    /// and a neighbouring tile contains more of it.
    pub valid_region: BoundingBox,
    /// The tile covers a complete box or image at a reduced scale. It can contain large defects, but may not resolve
    /// small ones.
    pub is_coarse: bool,
}

/// The properties of a defect detector that determine its tile layout.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tiling {
    #[serde(rename = "input")]
    pub input_size: Size,
    /// The thickness of the strings in the training data, in network input pixels.
    #[serde(rename = "trained_thickness")]
    pub trained_thickness_px: f32,
    /// Whether the same network has already searched the full frame for defects.
    #[serde(rename = "is_second_look")]
    pub reuses_full_frame_model: bool,
    /// The assumed length of a slanted string divided by its thickness, which its box does not determine. A model
    /// whose metadata has this value was also trained on coarse tiles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub string_aspect: Option<f32>,
}

impl Tiling {
    /// Bounds the inference time of one image.
    pub const MAX_TILES: usize = 128;
    pub const STRING_ASPECT_RANGE: RangeInclusive<f32> = 1.0..=16.0;

    /// The tiles that cover `string_box` at the trained thickness, then one coarse tile if the box may contain a
    /// short, wide insulator.
    pub fn tile_string(self, string_box: BoundingBox, image_size: Size) -> impl Iterator<Item = Tile> {
        let thickness_px = self.estimate_thickness(string_box);
        let region = string_box.padded(thickness_px / 4.0).intersection(&image_size.to_bbox());
        let nominal_scale = (self.trained_thickness_px / thickness_px).min(MAX_SCALE);

        // These sizes are in network input pixels.
        let input_size = self.input_size.to_bbox().size();
        let overlap = (thickness_px * nominal_scale).min(input_size.min() / 2.0);
        let region_size = region.size() * nominal_scale;
        let tile_counts =
            [0, 1].map(|axis| count_tiles(region_size[axis] * MIN_SCALE_FRACTION, input_size[axis], overlap));
        let [x_coverage, y_coverage] =
            [0, 1].map(|axis| (tile_counts[axis] * (input_size[axis] - overlap) + overlap) / region_size[axis]);
        let scale = nominal_scale * x_coverage.min(y_coverage).min(1.0);

        let needs_fine_tiles = self.adds_detail(nominal_scale, image_size);
        let is_single_tile = tile_counts == [1.0; 2];
        let coarse_tile = if is_single_tile { None } else { self.build_coarse_tile(string_box, region, image_size) };
        Tile::distribute_evenly(region, input_size / scale, tile_counts.map(|count| count as usize), overlap / scale)
            .filter(move |_| needs_fine_tiles)
            .chain(coarse_tile)
    }

    /// The tiles for a still image in which no string was detected: the full image, then a grid over it. Empty for a
    /// model whose full-frame pass has already searched for defects.
    pub fn tile_image(self, image_size: Size) -> Vec<Tile> {
        if self.reuses_full_frame_model {
            return Vec::new();
        }
        let region = image_size.to_bbox();
        let input_size = self.input_size.to_bbox().size();
        let full_window_size = input_size * region.size().component_div(&input_size).max();
        let full_window = BoundingBox::from_centre_size(region.centre(), full_window_size);
        let mut tiles = vec![Tile { window: full_window, valid_region: region, is_coarse: true }];
        let grid_window_size = full_window_size * IMAGE_TILE_FRACTION;
        if grid_window_size.x >= input_size.x {
            let grid = Tile::generate_grid(region, grid_window_size, grid_window_size.min() / 3.0);
            tiles.extend(grid.map(|tile| Tile { is_coarse: true, ..tile }));
        }
        tiles
    }

    /// One tile that contains all of `string_box`, if the box may contain a short, wide insulator and the model was
    /// trained on coarse tiles.
    fn build_coarse_tile(self, string_box: BoundingBox, valid_region: BoundingBox, image_size: Size) -> Option<Tile> {
        let input_size = self.input_size.to_bbox().size();
        let scale = input_size.min() / (COARSE_TILE_SIDE_RATIO * string_box.size().max());
        let is_wide_box = string_box.size().min() > MIN_WIDE_BOX_RATIO * self.estimate_thickness(string_box);
        let is_needed = self.string_aspect.is_some() && is_wide_box && self.adds_detail(scale, image_size);
        let window = BoundingBox::from_centre_size(string_box.centre(), input_size / scale);
        is_needed.then_some(Tile { window, valid_region, is_coarse: true })
    }

    /// Whether a tile at `scale` can reveal defects that the full-frame pass could not.
    fn adds_detail(self, scale: f32, image_size: Size) -> bool {
        let full_frame_scale = self.input_size.to_bbox().size().component_div(&image_size.to_bbox().size()).min();
        !self.reuses_full_frame_model || scale > MIN_SCALE_GAIN * full_frame_scale
    }

    /// The most likely thickness in image pixels, by the model's own aspect. Coverage uses
    /// [`estimate_thickness_px`](super::estimate_thickness_px) instead, which is biased low relative to the default.
    fn estimate_thickness(self, string_box: BoundingBox) -> f32 {
        estimate_thickness_px_with_aspect(string_box, self.string_aspect.unwrap_or(DEFAULT_STRING_ASPECT))
    }
}

impl Tile {
    /// Covers `region` with windows of `window_size`. Neighbours overlap by at least `overlap` pixels or half the
    /// shorter window side, whichever is less.
    pub fn generate_grid(region: BoundingBox, window_size: Vector2<f32>, overlap: f32) -> impl Iterator<Item = Self> {
        let overlap = overlap.min(window_size.min() / 2.0);
        let tile_counts = [0, 1].map(|axis| count_tiles(region.size()[axis], window_size[axis], overlap) as usize);
        Self::distribute_evenly(region, window_size, tile_counts, overlap)
    }

    /// Yields the tiles in row-major order.
    fn distribute_evenly(
        region: BoundingBox,
        window_size: Vector2<f32>,
        [column_count, row_count]: [usize; 2],
        overlap: f32,
    ) -> impl Iterator<Item = Self> {
        let columns = compute_axis_spans(region.left, region.right, window_size.x, column_count, overlap);
        let rows = compute_axis_spans(region.top, region.bottom, window_size.y, row_count, overlap);
        rows.flat_map(move |row| {
            columns.clone().map(move |column| Self {
                window: BoundingBox::new(column.window_start, row.window_start, column.window_end, row.window_end),
                valid_region: BoundingBox::new(column.valid_start, row.valid_start, column.valid_end, row.valid_end),
                is_coarse: false,
            })
        })
    }
}

/// The extent of a tile's window and valid region along one axis.
#[derive(Clone, Copy)]
struct AxisSpan {
    window_start: f32,
    window_end: f32,
    valid_start: f32,
    valid_end: f32,
}

/// The number of windows, at least 1, that cover `length` when neighbours overlap by `overlap`.
fn count_tiles(length: f32, window_length: f32, overlap: f32) -> f32 {
    ((length - overlap) / (window_length - overlap)).ceil().max(1.0)
}

/// Spaces `count` windows evenly from `start` to `end`. A single window is centred.
fn compute_axis_spans(
    start: f32,
    end: f32,
    window_length: f32,
    count: usize,
    overlap: f32,
) -> impl Iterator<Item = AxisSpan> + Clone {
    let excess_length = end - start - window_length;
    let first_start = if count == 1 { start + excess_length / 2.0 } else { start };
    let stride = if count == 1 { 0.0 } else { excess_length / (count - 1) as f32 };
    // Valid regions overlap slightly. Otherwise two tiles could each estimate the centre of a defect on their common
    // border to be in the other's region.
    let inset = (window_length - stride) / 2.0 - overlap / 8.0;
    (0..count).map(move |index| {
        let window_start = first_start + stride * index as f32;
        let window_end = window_start + window_length;
        AxisSpan {
            window_start,
            window_end,
            valid_start: if index == 0 { start } else { window_start + inset },
            valid_end: if index + 1 == count { end } else { window_end - inset },
        }
    })
}

#[cfg(test)]
mod tests {
    use nalgebra::Point2;
    use proptest::prelude::*;

    use super::*;

    const IMAGE_SIZE: Size = Size::new(4000, 3000);

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn valid_regions_cover_the_string_at_about_the_trained_scale(
            (left, top) in (0f32..1000.0, 0f32..1000.0),
            (width, height) in (35f32..3000.0, 35f32..2000.0),
            (x_fraction, y_fraction) in (0f32..1.0, 0f32..1.0),
            input_size in prop::sample::select(vec![Size::new(320, 320), Size::new(640, 384)]),
            string_aspect in prop::option::of(4f32..8.0),
        ) {
            let string_box = BoundingBox::new(left, top, left + width, top + height);
            let point = Point2::new(left + x_fraction * width, top + y_fraction * height);
            let tiling = Tiling { input_size, trained_thickness_px: 36.0, reuses_full_frame_model: false, string_aspect };
            let tiles: Vec<_> = tiling.tile_string(string_box, IMAGE_SIZE).filter(|tile| !tile.is_coarse).collect();
            prop_assert!(tiles.iter().any(|tile| tile.valid_region.contains(point)));
            for tile in tiles {
                prop_assert!(tile.window.intersection_over_smaller(&tile.valid_region) > 0.999);
                let input_thickness = tiling.estimate_thickness(string_box) * input_size.width as f32 / tile.window.width();
                prop_assert!((36.0 * MIN_SCALE_FRACTION - 0.1..36.1).contains(&input_thickness), "{input_thickness}");
            }
        }

        #[test]
        fn at_most_ten_image_tiles_cover_every_point(
            (width, height) in (16u32..9000, 16u32..9000),
            (x_fraction, y_fraction) in (0f32..1.0, 0f32..1.0),
        ) {
            let tiles = TILING.tile_image(Size::new(width, height));
            let point = Point2::new(x_fraction * width as f32, y_fraction * height as f32);
            let covering_count = tiles.iter().filter(|tile| tile.valid_region.contains(point)).count();
            prop_assert!(covering_count >= tiles.len().min(2));
            prop_assert!((1..=10).contains(&tiles.len()));
        }
    }

    const TILING: Tiling = Tiling {
        input_size: Size::new(320, 320),
        trained_thickness_px: 128.0,
        reuses_full_frame_model: false,
        string_aspect: Some(6.0),
    };

    #[test]
    fn wide_box_gets_one_coarse_tile_that_contains_it() {
        let get_coarse_windows = |tiling: Tiling, string_box: BoundingBox| -> Vec<BoundingBox> {
            tiling.tile_string(string_box, IMAGE_SIZE).filter(|tile| tile.is_coarse).map(|tile| tile.window).collect()
        };
        let wide_box = BoundingBox::new(1000.0, 1000.0, 1600.0, 1800.0);
        assert_eq!(get_coarse_windows(TILING, wide_box), [BoundingBox::new(800.0, 900.0, 1800.0, 1900.0)]);
        assert_eq!(get_coarse_windows(TILING, BoundingBox::new(1000.0, 1000.0, 1100.0, 1800.0)), []);
        assert_eq!(get_coarse_windows(Tiling { string_aspect: None, ..TILING }, wide_box), []);
    }
}
