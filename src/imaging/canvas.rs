//! An RGBA copy of an image region, on which labelled boxes are drawn before it is encoded.

use std::convert::Infallible;

use anyhow::Result;
use embedded_graphics::mono_font::{MonoTextStyleBuilder, iso_8859_1::FONT_10X20};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::{DrawTarget, Drawable, OriginDimensions, Pixel, Point, Primitive, RgbColor};
use embedded_graphics::primitives::{PrimitiveStyleBuilder, Rectangle, StrokeAlignment};
use embedded_graphics::text::{Baseline, Text};
use image::{Rgba, RgbaImage};
use jpeg_encoder::{ColorType, Encoder};
use nalgebra::Vector2;

use super::resize::{Filter, Resampler};
use crate::types::{BoundingBox, Image, Size};

/// A large image is resized in horizontal strips of this height, which keeps the resampler's buffers small.
pub const STRIP_ROWS: u32 = 128;
/// The side of a crop around a box, as a multiple of the box's longer side.
const CROP_SIDE_RATIO: f32 = 3.0;
const MIN_STROKE_WIDTH_PX: u32 = 2;
/// An outline is one pixel wider for each multiple of this in the canvas width.
const CANVAS_WIDTH_PER_STROKE_PX: u32 = 640;
/// The font is magnified by the number of multiples of this in the canvas width.
const CANVAS_WIDTH_PER_FONT_SCALE: i32 = 1280;
/// Optimised Huffman tables need a second encoding pass, so they are used only below this RGBA size. The standard
/// tables would be a third of a thumbnail's file size.
const MAX_OPTIMISED_HUFFMAN_BYTES: usize = 1 << 16;

/// The colour of a box outline and of its label's background.
#[derive(Clone, Copy)]
pub struct Colour(Rgb888);

impl Colour {
    /// For defects and false positives.
    pub const RED: Self = Self(Rgb888::new(255, 70, 50));
    /// For all other boxes.
    pub const CYAN: Self = Self(Rgb888::new(0, 210, 255));
}

pub struct Canvas {
    pub image: RgbaImage,
    /// The region of the source image that the canvas shows, in source pixels.
    pub region: BoundingBox,
}

impl Canvas {
    /// Resizes `region` of `source` to `size`.
    pub fn new(resampler: &mut Resampler, source: &Image, region: BoundingBox, size: Size) -> Result<Self> {
        let mut rgba = Vec::with_capacity(size.pixel_count() * 4);
        for first_row in (0..size.height).step_by(STRIP_ROWS as usize) {
            let (strip_region, strip_size) = compute_strip(region, size, first_row);
            rgba.extend(resampler.crop_resize_rgba(source, strip_region, strip_size, Filter::Antialiased)?);
        }
        let image = RgbaImage::from_raw(size.width, size.height, rgba).expect("the strips add up to `size`");
        Ok(Self { image, region })
    }

    /// Crops a square around `bbox`, clipped to `source`. The square's side is at least `min_side_px` source pixels,
    /// and the crop is downscaled if it is longer than `max_side_px`.
    pub fn crop_around(
        resampler: &mut Resampler,
        source: &Image,
        bbox: BoundingBox,
        [min_side_px, max_side_px]: [u32; 2],
    ) -> Result<Self> {
        let square = BoundingBox::from_centre_size(bbox.centre(), compute_crop_size(bbox, min_side_px));
        let [left, top, right, bottom] = square.to_ltrb().map(f32::round);
        let region = BoundingBox::new(left, top, right, bottom).intersection(&source.size().to_bbox());
        Self::new(resampler, source, region, compute_downscaled_size(region, max_side_px))
    }

    /// Outlines `bbox`, which is in source pixels, and writes `label` above it.
    pub fn draw_box(&mut self, bbox: BoundingBox, Colour(colour): Colour, label: &str) {
        let top_left = self.to_canvas_point(bbox.left, bbox.top);
        let bottom_right = self.to_canvas_point(bbox.right, bbox.bottom);
        let stroke_width = (self.image.width() / CANVAS_WIDTH_PER_STROKE_PX).max(MIN_STROKE_WIDTH_PX);
        let style = PrimitiveStyleBuilder::new()
            .stroke_color(colour)
            .stroke_width(stroke_width)
            .stroke_alignment(StrokeAlignment::Outside)
            .build();
        let mut target = ScaledDrawTarget { image: &mut self.image, scale: 1 };
        let Ok(()) = Rectangle::with_corners(top_left, bottom_right).into_styled(style).draw(&mut target);
        self.draw_label(label, top_left - Point::new_equal(stroke_width as i32), colour);
    }

    pub fn encode_jpeg(&self, quality: u8) -> Result<Vec<u8>> {
        let width = self.image.width().try_into()?;
        let height = self.image.height().try_into()?;
        let mut jpeg = Vec::new();
        let mut encoder = Encoder::new(&mut jpeg, quality);
        encoder.set_optimized_huffman_tables(self.image.len() < MAX_OPTIMISED_HUFFMAN_BYTES);
        encoder.encode(&self.image, width, height, ColorType::Rgba)?;
        Ok(jpeg)
    }

    fn to_canvas_point(&self, source_x: f32, source_y: f32) -> Point {
        let scale = self.image.width() as f32 / self.region.width();
        let x = (source_x - self.region.left) * scale;
        let y = (source_y - self.region.top) * scale;
        Point::new(x.round() as i32, y.round() as i32)
    }

    /// `bottom_left` is in canvas pixels. The label is moved if it would cross the left, top or right border.
    fn draw_label(&mut self, label: &str, bottom_left: Point, background: Rgb888) {
        let canvas_width = self.image.width() as i32;
        let scale = (canvas_width / CANVAS_WIDTH_PER_FONT_SCALE).max(1);
        // The remaining coordinates are in font pixels.
        let label_width = label.chars().count() as i32 * FONT_10X20.character_size.width as i32;
        let label_height = FONT_10X20.character_size.height as i32;
        let max_left = canvas_width / scale - label_width;
        let left = (bottom_left.x / scale).min(max_left).max(0);
        let top = (bottom_left.y / scale - label_height).max(0);
        let style = MonoTextStyleBuilder::new()
            .font(&FONT_10X20)
            .text_color(Rgb888::BLACK)
            .background_color(background)
            .build();
        let mut target = ScaledDrawTarget { image: &mut self.image, scale };
        let Ok(_) = Text::with_baseline(label, Point::new(left, top), style, Baseline::Top).draw(&mut target);
    }
}

/// Returns the size of a square crop that shows `bbox` with its surroundings.
pub fn compute_crop_size(bbox: BoundingBox, min_side_px: u32) -> Vector2<f32> {
    Vector2::repeat((CROP_SIDE_RATIO * bbox.size().max()).max(min_side_px as f32))
}

/// Returns the size of `region`, reduced if necessary so that its longer side is at most `max_side_px`.
pub fn compute_downscaled_size(region: BoundingBox, max_side_px: u32) -> Size {
    let scale = (max_side_px as f32 / region.size().max()).min(1.0);
    let size = (region.size() * scale).map(|side| (side.round() as u32).max(1));
    Size::new(size.x, size.y)
}

/// For `region` resized to `size`, returns the source region and the output size of the strip that starts at output
/// row `first_row`.
pub fn compute_strip(region: BoundingBox, size: Size, first_row: u32) -> (BoundingBox, Size) {
    let to_source_y = |row: u32| (region.top + region.height() * row as f32 / size.height as f32).min(region.bottom);
    let row_count = STRIP_ROWS.min(size.height - first_row);
    let strip_region =
        BoundingBox { top: to_source_y(first_row), bottom: to_source_y(first_row + row_count), ..region };
    (strip_region, Size::new(size.width, row_count))
}

/// Draws each pixel as a square of `scale` by `scale` image pixels, because the bitmap font has only one size.
struct ScaledDrawTarget<'a> {
    image: &'a mut RgbaImage,
    scale: i32,
}

impl OriginDimensions for ScaledDrawTarget<'_> {
    fn size(&self) -> embedded_graphics::geometry::Size {
        self.image.dimensions().into()
    }
}

impl DrawTarget for ScaledDrawTarget<'_> {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        for Pixel(point, colour) in pixels {
            let top_left = point * self.scale;
            for y in top_left.y..top_left.y + self.scale {
                for x in top_left.x..top_left.x + self.scale {
                    // A negative coordinate wraps to a large one, which is also out of bounds.
                    if let Some(pixel) = self.image.get_pixel_mut_checked(x as u32, y as u32) {
                        *pixel = Rgba([colour.r(), colour.g(), colour.b(), u8::MAX]);
                    }
                }
            }
        }
        Ok(())
    }
}
