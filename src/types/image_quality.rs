//! Measures the blur, brightness and contrast of the image region of an insulator string.

use serde::{Deserialize, Serialize};

use super::{BoundingBox, Image, PixelFormat, estimate_thickness_px};

/// Samples across the thickness of a string. At this spacing a disc is about eight samples long at any distance.
const SAMPLES_PER_THICKNESS: f32 = 16.0;
/// The approximate maximum number of samples in a box. A larger box is sampled at a wider spacing.
const MAX_SAMPLES: f32 = 4096.0;
/// The step of the coarse finite difference. The fine one has a step of 1 sample.
const COARSE_STEP_SAMPLES: usize = 4;
/// The quantile of the absolute differences that represents the strongest edges.
const EDGE_QUANTILE: f32 = 0.98;
const BRIGHTNESS_QUANTILE: f32 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageQuality {
    /// The width of the strongest edges in samples: 1 if sharp, and up to 4.
    pub blur: f32,
    /// The 90th percentile of the luma, from 0 to 255.
    pub brightness: u8,
    /// The luma difference across the strongest edges, from 0 to 255.
    pub contrast: u8,
}

impl ImageQuality {
    /// Returns `None` if `string_box` is too small to sample.
    pub fn measure(string_box: BoundingBox, image: &Image) -> Option<Self> {
        let grid = LumaGrid::sample(string_box, image)?;
        let horizontal_fine = grid.measure_horizontal_difference(1);
        let horizontal_coarse = grid.measure_horizontal_difference(COARSE_STEP_SAMPLES);
        let vertical_fine = grid.measure_vertical_difference(1);
        let vertical_coarse = grid.measure_vertical_difference(COARSE_STEP_SAMPLES);

        let compute_edge_width = |fine: u8, coarse: u8| f32::from(coarse) / f32::from(fine.max(1));
        let horizontal_blur = compute_edge_width(horizontal_fine, horizontal_coarse);
        let vertical_blur = compute_edge_width(vertical_fine, vertical_coarse);
        Some(Self {
            // Motion blur affects only one direction, so the larger value is reported.
            blur: horizontal_blur.max(vertical_blur).max(1.0),
            brightness: compute_quantile(grid.samples.iter().copied(), BRIGHTNESS_QUANTILE),
            contrast: horizontal_coarse.max(vertical_coarse),
        })
    }
}

/// Luma samples on a regular grid, in row-major order.
struct LumaGrid {
    samples: Vec<u8>,
    column_count: usize,
}

impl LumaGrid {
    /// Returns `None` if the grid is too small for the coarse finite difference.
    fn sample(string_box: BoundingBox, image: &Image) -> Option<Self> {
        let nominal_spacing_px = estimate_thickness_px(string_box) / SAMPLES_PER_THICKNESS;
        let min_spacing_px = (string_box.area() / MAX_SAMPLES).sqrt();
        let spacing_px = nominal_spacing_px.max(min_spacing_px).max(1.0);
        let region = string_box.padded(2.0 * spacing_px).intersection(&image.size().to_bbox());
        let column_count = (region.width() / spacing_px) as usize;
        let row_count = (region.height() / spacing_px) as usize;
        if column_count.min(row_count) <= COARSE_STEP_SAMPLES {
            return None;
        }

        // RGB formats have no luma plane, so the green channel approximates it.
        let (bytes_per_pixel, channel_index) = match image.format {
            PixelFormat::Planar(_) | PixelFormat::Nv12(_) => (1, 0),
            PixelFormat::Rgb => (3, 1),
            PixelFormat::Rgba => (4, 1),
        };
        let bytes = image.plane_bytes(0);
        let stride = image.planes[0].stride;
        let mut samples = Vec::with_capacity(column_count * row_count);
        for row in 0..row_count {
            let y = (region.top + row as f32 * spacing_px) as usize;
            let x_coordinates = (0..column_count).map(|column| (region.left + column as f32 * spacing_px) as usize);
            samples.extend(x_coordinates.map(|x| bytes[y * stride + x * bytes_per_pixel + channel_index]));
        }
        Some(Self { samples, column_count })
    }

    /// The `EDGE_QUANTILE` of the absolute differences between samples that are `step` columns apart.
    fn measure_horizontal_difference(&self, step: usize) -> u8 {
        let pairs = self.samples.chunks(self.column_count).flat_map(|row| row.iter().zip(&row[step..]));
        compute_quantile(pairs.map(|(a, b)| a.abs_diff(*b)), EDGE_QUANTILE)
    }

    /// The `EDGE_QUANTILE` of the absolute differences between samples that are `step` rows apart.
    fn measure_vertical_difference(&self, step: usize) -> u8 {
        let pairs = self.samples.iter().zip(&self.samples[step * self.column_count..]);
        compute_quantile(pairs.map(|(a, b)| a.abs_diff(*b)), EDGE_QUANTILE)
    }
}

/// The smallest value that is greater than or equal to at least `fraction` of `values`.
fn compute_quantile(values: impl Iterator<Item = u8>, fraction: f32) -> u8 {
    let mut histogram = [0u32; 256];
    for value in values {
        histogram[usize::from(value)] += 1;
    }
    let required_count = histogram.iter().sum::<u32>() as f32 * fraction;
    let mut cumulative_count = 0;
    for value in 0..=u8::MAX {
        cumulative_count += histogram[usize::from(value)];
        if cumulative_count as f32 >= required_count {
            return value;
        }
    }
    u8::MAX
}
