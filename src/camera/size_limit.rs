//! The size limit for decoded images, which bounds the memory that one frame can use.

use anyhow::{Result, ensure};

use crate::types::Size;

/// More than any camera that a drone can carry.
const MAX_MEGAPIXELS: usize = 200;

pub fn check_size_limit(size: Size) -> Result<()> {
    ensure!(
        size.pixel_count() <= MAX_MEGAPIXELS * 1_000_000,
        "image size {}x{} exceeds the limit of {MAX_MEGAPIXELS} megapixels",
        size.width,
        size.height
    );
    Ok(())
}
