//! A decoded image buffer, with its size, pixel format and plane layout.

use serde::{Deserialize, Serialize};

use super::BoundingBox;

/// Image dimensions in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub fn pixel_count(&self) -> usize {
        self.width as usize * self.height as usize
    }

    pub fn transposed(&self) -> Self {
        Self::new(self.height, self.width)
    }

    pub fn to_bbox(&self) -> BoundingBox {
        BoundingBox::new(0.0, 0.0, self.width as f32, self.height as f32)
    }
}

/// The ITU-R standard that defines the YUV to RGB conversion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColourMatrix {
    Bt601,
    Bt709,
    Bt2020,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct YuvColour {
    pub matrix: ColourMatrix,
    /// Whether luma spans 0 to 255, instead of the limited range 16 to 235.
    pub full_range: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PixelFormat {
    /// Y, U and V planes; U and V may be subsampled.
    Planar(YuvColour),
    /// A Y plane and a subsampled plane of interleaved U, V pairs.
    Nv12(YuvColour),
    Rgb,
    Rgba,
}

/// The memory layout of one plane of an [`Image`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Plane {
    /// The index of the plane's first byte in [`Image::bytes`].
    pub offset: usize,
    /// Bytes from one row to the next, padding included.
    pub stride: usize,
    pub size: Size,
}

/// A full-resolution image in the decoder's pixel format. Consumers convert only the regions that they use.
pub struct Image {
    pub format: PixelFormat,
    /// A format with fewer than three planes uses only the first entries.
    pub planes: [Plane; 3],
    pub bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
}

impl Image {
    pub fn from_rgb(size: Size, pixels: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self::from_packed(PixelFormat::Rgb, 3, size, pixels)
    }

    pub fn from_rgba(size: Size, pixels: Vec<u8>) -> Self {
        Self::from_packed(PixelFormat::Rgba, 4, size, pixels)
    }

    fn from_packed(
        format: PixelFormat,
        channel_count: usize,
        size: Size,
        pixels: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Self {
        let plane = Plane { offset: 0, stride: size.width as usize * channel_count, size };
        Self { format, planes: [plane; 3], bytes: Box::new(pixels) }
    }

    pub fn size(&self) -> Size {
        self.planes[0].size
    }

    /// The bytes from the start of plane `index` to the end of the buffer.
    pub fn plane_bytes(&self, index: usize) -> &[u8] {
        &(*self.bytes).as_ref()[self.planes[index].offset..]
    }
}
