//! Measures the translation between two frames by phase correlation of their thumbnails.
//!
//! Every pixel contributes, so a row of identical insulator strings does not make the result ambiguous, as it does
//! for matching boxes.

use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x4;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use rustfft::algorithm::Radix4;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftDirection};

use crate::types::{Affine, Size};

const THUMBNAIL_WIDTH: usize = 128;
const THUMBNAIL_HEIGHT: usize = 64;
/// The window function tapers only this border of the thumbnail, because after a fast pan two frames overlap only
/// near their edges.
const TAPER_WIDTH_PX: f32 = 8.0;

/// The 2D Fourier transform of a frame's greyscale thumbnail, in column-major order.
pub struct Spectrum(Vec<Complex32>);

/// The highest value of a correlation surface.
pub(super) struct CorrelationPeak {
    /// From the previous frame to the current one, in image pixels.
    pub translation: Affine,
    /// The peak's height, in standard deviations of the surface.
    pub height_sigmas: f32,
}

/// Holds the FFT plans and the thumbnail buffer.
pub struct SpectrumExtractor {
    resizer: Resizer,
    thumbnail: TypedImage<'static, U8x4>,
    row_fft: Radix4<f32>,
    column_fft: Radix4<f32>,
}

impl Default for SpectrumExtractor {
    fn default() -> Self {
        // `FftPlanner` would compile every algorithm for every instruction set, to transform only these two sizes.
        Self {
            resizer: Resizer::new(),
            thumbnail: TypedImage::new(THUMBNAIL_WIDTH as u32, THUMBNAIL_HEIGHT as u32),
            row_fft: Radix4::new(THUMBNAIL_WIDTH, FftDirection::Forward),
            column_fft: Radix4::new(THUMBNAIL_HEIGHT, FftDirection::Forward),
        }
    }
}

impl SpectrumExtractor {
    /// `rgba` is a frame of `size`, which may already be downscaled.
    pub fn compute_spectrum(&mut self, rgba: &[u8], size: Size) -> Spectrum {
        let image = TypedImageRef::<U8x4>::from_buffer(size.width, size.height, rgba).expect("`rgba` matches `size`");
        // The same view type as in `Resampler`, since each type instantiates about 600 KB of resize kernels.
        let source = TypedCroppedImage::from_ref(&image, 0, 0, size.width, size.height).expect("the crop is the image");
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Box)).use_alpha(false);
        self.resizer.resize_typed(&source, &mut self.thumbnail, &options).expect("only a crop can be invalid");
        let to_grey =
            |[red, green, blue, _]: [u8; 4]| (f32::from(red) + 2.0 * f32::from(green) + f32::from(blue)) / 4.0;
        let levels: Vec<_> = self.thumbnail.pixels().iter().map(|pixel| to_grey(pixel.0)).collect();
        let mean = levels.iter().sum::<f32>() / levels.len() as f32;

        let windowed_levels = levels.iter().enumerate().map(|(index, level)| {
            let x_weight = compute_window_weight(index % THUMBNAIL_WIDTH, THUMBNAIL_WIDTH);
            let y_weight = compute_window_weight(index / THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT);
            Complex32::from((level - mean) * x_weight * y_weight)
        });
        Spectrum(compute_fft_2d(windowed_levels.collect(), &self.row_fft, &self.column_fft))
    }

    /// `image_size` is the size of both frames, in the pixels in which the translation is returned.
    pub(super) fn correlate_spectra(
        &self,
        previous: &Spectrum,
        current: &Spectrum,
        image_size: Size,
    ) -> CorrelationPeak {
        let cross_power_spectrum = previous.0.iter().zip(&current.0).map(|(previous, current)| {
            let product = previous * current.conj();
            // Adding 1 avoids a division by zero.
            product / (product.norm_sqr().sqrt() + 1.0)
        });
        // Conjugating `current` instead of `previous` lets the forward FFT serve as the inverse.
        let surface = compute_fft_2d(cross_power_spectrum.collect(), &self.column_fft, &self.row_fft);
        find_peak(&surface, image_size)
    }
}

/// A trapezoidal window: 1, except for a linear taper at both ends of an axis of `length` pixels.
fn compute_window_weight(index: usize, length: usize) -> f32 {
    let border_distance = index.min(length - 1 - index) as f32 + 0.5;
    (border_distance / TAPER_WIDTH_PX).min(1.0)
}

/// `surface` is row-major and periodic, and only its real part is used.
fn find_peak(surface: &[Complex32], image_size: Size) -> CorrelationPeak {
    let get_height = |x: usize, y: usize| surface[y % THUMBNAIL_HEIGHT * THUMBNAIL_WIDTH + x % THUMBNAIL_WIDTH].re;
    let peak_index = (0..surface.len()).max_by(|&a, &b| surface[a].re.total_cmp(&surface[b].re)).unwrap_or(0);
    let (x, y) = (peak_index % THUMBNAIL_WIDTH, peak_index / THUMBNAIL_WIDTH);
    let peak_height = get_height(x, y);

    let row_heights = [get_height(x + THUMBNAIL_WIDTH - 1, y), peak_height, get_height(x + 1, y)];
    let column_heights = [get_height(x, y + THUMBNAIL_HEIGHT - 1), peak_height, get_height(x, y + 1)];
    let translation = Affine::from_translation(
        compute_subpixel_shift(x, THUMBNAIL_WIDTH, row_heights) * image_size.width as f32,
        compute_subpixel_shift(y, THUMBNAIL_HEIGHT, column_heights) * image_size.height as f32,
    );
    let sigma = (surface.iter().map(|value| value.re * value.re).sum::<f32>() / surface.len() as f32).sqrt();
    CorrelationPeak { translation, height_sigmas: peak_height / sigma.max(f32::MIN_POSITIVE) }
}

/// Returns the shift along an axis of `length` pixels, as a fraction of it from -0.5 to 0.5. A fractional shift spreads
/// the peak over adjacent pixels, so this is the centroid of the heights before, at and after `peak_index`.
fn compute_subpixel_shift(peak_index: usize, length: usize, [before, peak, after]: [f32; 3]) -> f32 {
    let (before, after) = (before.max(0.0), after.max(0.0));
    let centroid = peak_index as f32 + (after - before) / (before + after + peak);
    let fraction = centroid / length as f32;
    fraction - fraction.round()
}

/// Applies `first_fft` to each line of `values`, transposes, and applies `second_fft`. The result stays transposed.
fn compute_fft_2d(mut values: Vec<Complex32>, first_fft: &dyn Fft<f32>, second_fft: &dyn Fft<f32>) -> Vec<Complex32> {
    first_fft.process(&mut values);
    let mut transposed = vec![Complex32::ZERO; values.len()];
    transpose::transpose(&values, &mut transposed, first_fft.len(), second_fft.len());
    second_fft.process(&mut transposed);
    transposed
}
