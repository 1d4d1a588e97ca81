//! The renderer's RGBA pixel buffer, with alpha compositing and post-processing.

use anyhow::Result;
use nalgebra::Vector2;

use crate::config::Degradation;
use crate::imaging::{Filter, Resampler};
use crate::sim::world::disc_model::Colour;
use crate::types::{Image, Size};

/// `Degradation::Dark` divides every channel by this.
const DARKNESS_DIVISOR: u8 = 8;
/// `Degradation::Blurred` downsamples to this width and upsamples again.
const BLURRED_WIDTH_PX: u32 = 280;

pub struct Framebuffer {
    pub size: Size,
    pub rgba: Vec<u8>,
}

/// What one primitive contributes to one pixel.
#[derive(Default)]
pub struct Fragment {
    /// The colour multiplied by `opacity`.
    pub premultiplied_colour: Colour,
    pub opacity: f32,
}

impl Framebuffer {
    /// Simulates dusk for `Dark` and defocus for `Blurred`. The other degradations are part of the scene's geometry.
    pub fn apply_degradation(mut self, degradation: Option<Degradation>) -> Result<Self> {
        match degradation {
            Some(Degradation::Dark) => {
                for channel in &mut self.rgba {
                    *channel /= DARKNESS_DIVISOR;
                }
                Ok(self)
            }
            Some(Degradation::Blurred) => {
                let full_size = self.size;
                self.resize(scale_to_width(full_size, BLURRED_WIDTH_PX))?.resize(full_size)
            }
            Some(Degradation::Hidden | Degradation::Distant) | None => Ok(self),
        }
    }

    /// Composites a fragment over each pixel between the corners `min` and `max`, clipped to the image.
    /// `shade_pixel` receives the coordinates of the pixel's centre.
    pub fn blend_region(
        &mut self,
        min: Vector2<f64>,
        max: Vector2<f64>,
        shade_pixel: impl Fn(Vector2<f64>) -> Fragment,
    ) {
        let clip_range = |min: f64, max: f64, length: u32| min as usize..(max.ceil() as usize).min(length as usize);
        for y in clip_range(min.y, max.y, self.size.height) {
            let row = &mut self.rgba.as_chunks_mut::<4>().0[y * self.size.width as usize..];
            for x in clip_range(min.x, max.x, self.size.width) {
                let fragment = shade_pixel(Vector2::new(x as f64 + 0.5, y as f64 + 0.5));
                if fragment.opacity > 0.0 {
                    for (channel, source) in row[x].iter_mut().zip(&fragment.premultiplied_colour) {
                        *channel = (f32::from(*channel) * (1.0 - fragment.opacity) + source * 255.0 + 0.5) as u8;
                    }
                }
            }
        }
    }

    fn resize(self, size: Size) -> Result<Self> {
        let image = Image::from_rgba(self.size, self.rgba);
        let mut resampler = Resampler::default();
        let rgba = resampler.crop_resize_rgba(&image, image.size().to_bbox(), size, Filter::Antialiased)?;
        Ok(Self { size, rgba: rgba.to_vec() })
    }
}

/// Returns the size that is `width` wide and has the aspect ratio of `size`.
pub fn scale_to_width(size: Size, width: u32) -> Size {
    Size::new(width, (width * size.height / size.width).max(1))
}
