//! Measures how one video frame differs from another.
//!
//! The size of a pixel difference does not tell motion from compression: at a low bit rate, the key frames of a frozen
//! image differ by more than the frames of a slow drift. Motion is therefore recognised by its correlation with the
//! image gradient, as in the Lucas-Kanade method, in each tile of a grid.

use std::ops::Range;

use crate::types::{BoundingBox, Size};

/// A frame is binned until its longer side has less than twice this many samples.
const TARGET_SIDE_SAMPLES: usize = 320;
const TILE_COLUMN_COUNT: usize = 8;
const TILE_ROW_COUNT: usize = 6;
/// A clock or another small overlay changes fewer tiles than this.
const MIN_MOVED_TILE_COUNT: usize = 6;
const MIN_MOVED_FRACTION_OF_TEXTURED_TILES: f64 = 0.3;
/// The least variance of the central differences of a textured tile, in squared levels.
const MIN_GRADIENT_VARIANCE: f64 = 8.0;
/// In samples. It is 0.3 pixels of a 1080p frame.
const MIN_SHIFT: f64 = 0.05;
/// A shift must explain this fraction of the variance of a tile's difference.
const MIN_EXPLAINED_FRACTION: f64 = 0.3;
/// A tile has other content if the variance of its difference exceeds both this many squared levels and
/// `MIN_REPLACED_VARIANCE_RATIO` times its own variance.
const MIN_REPLACED_VARIANCE: f64 = 25.0;
const MIN_REPLACED_VARIANCE_RATIO: f64 = 0.4;
/// The least change of level where the edge of an object has moved.
const MIN_EDGE_CHANGE: u8 = 24;
/// The changes that a moving object causes span this fraction of its width and of its height.
const MIN_CHANGED_SPAN_FRACTION: f32 = 0.8;
/// In samples. An overlay could cover an object whose sides are both shorter.
const MIN_OBJECT_LENGTH: f32 = 24.0;
/// In samples.
const OBJECT_MARGIN: f32 = 2.0;

/// The binned green channel of a frame.
pub struct FrameSamples {
    width: usize,
    height: usize,
    levels: Vec<u8>,
}

#[derive(PartialEq)]
enum TileChange {
    Untextured,
    Stationary,
    Moved,
}

impl FrameSamples {
    pub fn from_rgba(rgba: &[u8], size: Size) -> Self {
        let [frame_width, frame_height] = [size.width as usize, size.height as usize];
        let bin_side = (frame_width.max(frame_height) / TARGET_SIDE_SAMPLES).max(1);
        let [width, height] = [frame_width / bin_side, frame_height / bin_side];
        let mut levels = Vec::with_capacity(width * height);
        let mut column_sums = vec![0_u32; frame_width];
        for rows in rgba.as_chunks::<4>().0.chunks_exact(frame_width * bin_side) {
            column_sums.fill(0);
            for row in rows.chunks_exact(frame_width) {
                for (sum, [_, green, ..]) in column_sums.iter_mut().zip(row) {
                    *sum += u32::from(*green);
                }
            }
            let compute_mean = |bin: &[u32]| (bin.iter().sum::<u32>() / bin_side.pow(2) as u32) as u8;
            levels.extend(column_sums.chunks_exact(bin_side).map(compute_mean));
        }
        Self { width, height, levels }
    }

    /// The methods that compare two frames require this.
    pub fn has_same_size(&self, other: &Self) -> bool {
        (self.width, self.height) == (other.width, other.height)
    }

    /// The fraction of the samples that differ at all.
    pub fn compute_changed_fraction(&self, other: &Self) -> f32 {
        let changed_count = self.levels.iter().zip(&other.levels).filter(|(level, other)| level != other).count();
        changed_count as f32 / self.levels.len().max(1) as f32
    }

    /// Whether more of the image has moved or been replaced than an overlay can cover.
    pub fn has_scene_moved(&self, reference: &Self) -> bool {
        // The outermost samples have no central difference.
        let split_side = |length: usize, count: usize, index: usize| {
            let interior_length = length.saturating_sub(2);
            1 + interior_length * index / count..1 + interior_length * (index + 1) / count
        };
        let tile_count = TILE_COLUMN_COUNT * TILE_ROW_COUNT;
        let mut moved_count = 0;
        let mut textured_count = 0;
        for index in 0..tile_count {
            let columns = split_side(self.width, TILE_COLUMN_COUNT, index % TILE_COLUMN_COUNT);
            let rows = split_side(self.height, TILE_ROW_COUNT, index / TILE_COLUMN_COUNT);
            let change = self.classify_tile(reference, columns, rows);
            moved_count += usize::from(change == TileChange::Moved);
            textured_count += usize::from(change != TileChange::Untextured);
            let max_textured_count = textured_count + (tile_count - 1 - index);
            if moved_count >= MIN_MOVED_TILE_COUNT
                && moved_count as f64 >= MIN_MOVED_FRACTION_OF_TEXTURED_TILES * max_textured_count as f64
            {
                return true;
            }
        }
        false
    }

    /// Whether the image has changed from end to end of `bbox`, which is in a frame of `frame_size`.
    pub fn has_object_moved(&self, reference: &Self, bbox: BoundingBox, frame_size: Size) -> bool {
        let scale = self.width as f32 / frame_size.width as f32;
        let [left, top, right, bottom] = bbox.to_ltrb().map(|coordinate| coordinate * scale);
        if (right - left).max(bottom - top) < MIN_OBJECT_LENGTH {
            return false;
        }
        let to_indices = |start: f32, end: f32, length: usize| {
            (start - OBJECT_MARGIN) as usize..((end + OBJECT_MARGIN) as usize).min(length)
        };
        let mut min_corner = [usize::MAX; 2];
        let mut max_corner = [0; 2];
        for y in to_indices(top, bottom, self.height) {
            for x in to_indices(left, right, self.width) {
                let index = y * self.width + x;
                if self.levels[index].abs_diff(reference.levels[index]) >= MIN_EDGE_CHANGE {
                    min_corner = [min_corner[0].min(x), min_corner[1].min(y)];
                    max_corner = [max_corner[0].max(x + 1), max_corner[1].max(y + 1)];
                }
            }
        }
        [right - left, bottom - top].into_iter().enumerate().all(|(axis, side)| {
            max_corner[axis].saturating_sub(min_corner[axis]) as f32 > MIN_CHANGED_SPAN_FRACTION * side
        })
    }

    fn classify_tile(&self, reference: &Self, columns: Range<usize>, rows: Range<usize>) -> TileChange {
        if columns.is_empty() || rows.is_empty() {
            return TileChange::Untextured;
        }
        let sample_count = (columns.len() * rows.len()) as f64;
        // A row of a tile has fewer than 80 samples, so its sums fit in an `i32`.
        let mut sums = [0_i64; 11];
        for row in rows {
            let start = row * self.width + columns.start;
            let get_row = |start: usize| &reference.levels[start..][..columns.len()];
            let [centre, left, right, above, below] =
                [start, start - 1, start + 1, start - self.width, start + self.width].map(get_row);
            let current = &self.levels[start..][..columns.len()];
            let mut row_sums = [0_i32; 11];
            for index in 0..columns.len() {
                let level = i32::from(centre[index]);
                let x = i32::from(right[index]) - i32::from(left[index]);
                let y = i32::from(below[index]) - i32::from(above[index]);
                let t = i32::from(current[index]) - level;
                let terms = [level, x, y, t, level * level, x * x, y * y, t * t, x * y, x * t, y * t];
                row_sums = std::array::from_fn(|term| row_sums[term] + terms[term]);
            }
            sums = std::array::from_fn(|term| sums[term] + i64::from(row_sums[term]));
        }
        // `x` and `y` are twice the gradient, and `t` is the difference. Central moments ignore a change of brightness.
        let [level, x, y, t, level_squared, xx, yy, tt, xy, xt, yt] = sums.map(|sum| sum as f64 / sample_count);
        let [xx, yy, tt, xy, xt, yt] = [xx - x * x, yy - y * y, tt - t * t, xy - x * y, xt - x * t, yt - y * t];
        if tt > MIN_REPLACED_VARIANCE.max(MIN_REPLACED_VARIANCE_RATIO * (level_squared - level * level)) {
            return TileChange::Moved;
        }
        if xx + yy < MIN_GRADIENT_VARIANCE {
            return TileChange::Untextured;
        }
        // Regularised, because a straight edge does not determine the shift along it.
        let regularisation = 0.01 * (xx + yy);
        let [xx, yy] = [xx + regularisation, yy + regularisation];
        let half_shift = [yy * xt - xy * yt, xx * yt - xy * xt].map(|numerator| numerator / (xx * yy - xy * xy));
        let explained_variance = half_shift[0] * xt + half_shift[1] * yt;
        let is_shifted =
            2.0 * half_shift[0].hypot(half_shift[1]) >= MIN_SHIFT && explained_variance >= MIN_EXPLAINED_FRACTION * tt;
        if is_shifted { TileChange::Moved } else { TileChange::Stationary }
    }
}
