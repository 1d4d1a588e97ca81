//! Decodes still image files. They bypass GStreamer, whose pipelines take longer to start than an image to decode.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use super::BufferPool;
use super::size_limit::check_size_limit;
use crate::system::limited_read::read_limited;
use crate::types::{Image, Size};

const MAX_FILE_SIZE_MIB: u64 = 1024;

/// Whether `path` has the extension of a supported still image format.
pub fn is_still(path: &Path) -> bool {
    ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
}

/// Decodes an image file to RGB and applies its EXIF orientation.
pub fn read_still(path: &Path) -> Result<Image> {
    read_still_pooled(path, &Arc::default())
}

/// Like [`read_still`], but reuses buffers: the kernel takes half as long to map a new one as the decoder to fill it.
pub fn read_still_pooled(path: &Path, buffer_pool: &Arc<BufferPool>) -> Result<Image> {
    decode_image_file(path, buffer_pool).with_context(|| format!("cannot read the image {}", path.display()))
}

fn decode_image_file(path: &Path, buffer_pool: &Arc<BufferPool>) -> Result<Image> {
    let contents = read_limited(path, MAX_FILE_SIZE_MIB)?;
    let mut reader = ImageReader::new(Cursor::new(&contents)).with_guessed_format()?;
    if reader.format() == Some(ImageFormat::Jpeg) {
        ensure!(
            is_jpeg_complete(&contents),
            "truncated JPEG: no end-of-image marker in {} bytes; copy the file again",
            contents.len()
        );
    }
    reader.no_limits();
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let size = Size::new(width, height);
    ensure!(size.pixel_count() > 0, "image size is {width}x{height}, expected at least 1x1");
    check_size_limit(size)?;

    let orientation = decoder.orientation()?;
    if orientation == Orientation::NoTransforms && decoder.color_type() == ColorType::Rgb8 {
        let mut pixels = buffer_pool.acquire_copy(&[], decoder.total_bytes().try_into()?);
        decoder.read_image(&mut pixels.bytes)?;
        return Ok(Image::from_rgb(size, pixels));
    }
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(Image::from_rgb(Size::new(image.width(), image.height()), image.into_rgb8().into_raw()))
}

/// Whether an end-of-image marker follows the header segments. The decoder fills the missing part of a truncated
/// file with grey, which would be mistaken for an image without defects.
fn is_jpeg_complete(contents: &[u8]) -> bool {
    const MARKER_BYTES: usize = 2;
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE_MARKER: [u8; MARKER_BYTES] = [0xFF, 0xD9];

    // Skips the start-of-image marker and the header segments, in which a thumbnail has its own end-of-image marker.
    let mut remaining = &contents[MARKER_BYTES..];
    while let [0xFF, segment_type @ 0xC0..=0xFE, length_high, length_low, ..] = *remaining
        && segment_type != START_OF_SCAN
    {
        let segment_length = usize::from(u16::from_be_bytes([length_high, length_low]));
        remaining = remaining.get(MARKER_BYTES + segment_length..).unwrap_or_default();
    }
    remaining.windows(MARKER_BYTES).rev().any(|marker| marker == END_OF_IMAGE_MARKER)
}
