//! Encodes a full frame as a JPEG with one box outlined. The output is rendered strip by strip as the encoder reads
//! it, so it is never in memory all at once.

use std::cell::RefCell;

use anyhow::Result;
use jpeg_encoder::{Encoder, ImageBuffer, JpegColorType, rgb_to_ycbcr};

use super::canvas::{Canvas, Colour, STRIP_ROWS, compute_downscaled_size, compute_strip};
use super::resize::Resampler;
use crate::types::{BoundingBox, Image, Size};

const JPEG_QUALITY: u8 = 85;

/// Outlines `defect_bbox`, and downscales `image` if it is longer than `max_side_px`.
pub fn encode_context_image(
    resampler: &mut Resampler,
    image: &Image,
    defect_bbox: BoundingBox,
    max_side_px: u16,
) -> Result<Vec<u8>> {
    let image_bounds = image.size().to_bbox();
    let size = compute_downscaled_size(image_bounds, max_side_px.into());
    // The encoder reads through a shared reference.
    let resampler = RefCell::new(resampler);
    let render_strip = |first_row| {
        let (strip_region, strip_size) = compute_strip(image_bounds, size, first_row);
        let mut canvas = Canvas::new(&mut resampler.borrow_mut(), image, strip_region, strip_size)?;
        canvas.draw_box(defect_bbox, Colour::RED, "");
        Ok(canvas)
    };
    let first_strip = Strip { first_row: 0, canvas: render_strip(0) };
    let buffer = StripBuffer { size, render_strip: &render_strip, current_strip: RefCell::new(first_strip) };

    let mut jpeg = Vec::new();
    Encoder::new(&mut jpeg, JPEG_QUALITY).encode_image(&buffer)?;
    // Returns the error of any strip that failed to render.
    buffer.current_strip.into_inner().canvas?;
    Ok(jpeg)
}

struct Strip {
    first_row: u32,
    canvas: Result<Canvas>,
}

/// Supplies rows to the JPEG encoder, rendering each strip when its first row is requested.
struct StripBuffer<'a> {
    size: Size,
    /// Takes the strip's first row.
    render_strip: &'a dyn Fn(u32) -> Result<Canvas>,
    /// `fill_buffers` cannot return an error, so a failed strip stays here until encoding ends.
    current_strip: RefCell<Strip>,
}

impl ImageBuffer for &StripBuffer<'_> {
    fn get_jpeg_color_type(&self) -> JpegColorType {
        JpegColorType::Ycbcr
    }

    fn width(&self) -> u16 {
        self.size.width as u16
    }

    fn height(&self) -> u16 {
        self.size.height as u16
    }

    fn fill_buffers(&self, row: u16, planes: &mut [Vec<u8>; 4]) {
        let row = u32::from(row);
        let first_row = row - row % STRIP_ROWS;
        let mut strip = self.current_strip.borrow_mut();
        if strip.first_row != first_row && strip.canvas.is_ok() {
            *strip = Strip { first_row, canvas: (self.render_strip)(first_row) };
        }
        let [y_plane, cb_plane, cr_plane, _] = planes;
        for column in 0..self.size.width {
            let [red, green, blue, _] = match &strip.canvas {
                Ok(canvas) => canvas.image[(column, row - first_row)].0,
                Err(_) => [0; 4],
            };
            let (y, cb, cr) = rgb_to_ycbcr(red, green, blue);
            y_plane.push(y);
            cb_plane.push(cb);
            cr_plane.push(cr);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strip_encoding_matches_encoding_of_a_single_canvas() {
        let size = Size::new(900, 700);
        let defect_bbox = BoundingBox::new(300.0, 150.0, 600.0, 450.0);
        let gradient: Vec<u8> = (0..size.height)
            .flat_map(|y| (0..size.width).flat_map(move |x| [(x / 4) as u8, (y / 3) as u8, 90]))
            .collect();
        let source = Image::from_rgb(size, gradient);
        let mut resampler = Resampler::default();
        let decode_jpeg = |jpeg: Vec<u8>| image::load_from_memory(&jpeg).unwrap().into_rgb8();

        let mut canvas = Canvas::new(&mut resampler, &source, size.to_bbox(), Size::new(600, 467)).unwrap();
        canvas.draw_box(defect_bbox, Colour::RED, "");
        let expected = decode_jpeg(canvas.encode_jpeg(JPEG_QUALITY).unwrap());
        let actual = decode_jpeg(encode_context_image(&mut resampler, &source, defect_bbox, 600).unwrap());

        assert_eq!(actual.dimensions(), (600, 467));
        assert!(expected.iter().zip(actual.iter()).all(|(a, b)| a.abs_diff(*b) <= 4));
    }
}
