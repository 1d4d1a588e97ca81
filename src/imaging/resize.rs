//! Crops and resizes an image in its own pixel format, then converts only the result to RGBA.

use anyhow::Result;
use fast_image_resize::images::{TypedCroppedImage, TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x2, U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use yuv::{YuvBiPlanarImage, YuvConversionMode, YuvPlanarImage, YuvRange, YuvStandardMatrix};

use crate::types::{BoundingBox, ColourMatrix, Image, PixelFormat, Size, YuvColour};

#[derive(Clone, Copy, Debug)]
pub enum Filter {
    /// Interpolates the four nearest pixels, as in YOLO training. Reads only a few of a large frame's rows.
    Bilinear,
    /// Convolves all the source pixels that an output pixel covers with a bilinear kernel.
    Antialiased,
}

/// Reuses its buffers, so that nothing of an image's size is allocated for each frame.
#[derive(Clone, Default)]
pub struct Resampler {
    resizer: Resizer,
    /// The resized planes, before conversion to RGBA.
    planes: [Vec<u8>; 3],
    rgba: Vec<u8>,
}

impl Resampler {
    /// Resizes `region`, which must be inside `image`, to `size`. The alpha channel of the result is undefined.
    pub fn crop_resize_rgba(
        &mut self,
        image: &Image,
        region: BoundingBox,
        size: Size,
        filter: Filter,
    ) -> Result<&[u8]> {
        let Self { resizer, planes, rgba } = self;
        let mut resizer = PlaneResizer { resizer, image, region, size, filter };
        rgba.resize(size.pixel_count() * 4, 0);
        // Subsampled chroma planes are also resized to `size`, which gives YUV 4:4:4.
        match image.format {
            PixelFormat::Rgba => resizer.resize_plane::<U8x4>(0, rgba)?,
            PixelFormat::Rgb => {
                let [rgb, _, _] = planes;
                resizer.resize_plane::<U8x3>(0, rgb)?;
                convert_rgb_to_rgba(rgb, rgba);
            }
            PixelFormat::Planar(encoding) => {
                for (plane_index, plane) in planes.iter_mut().enumerate() {
                    resizer.resize_plane::<U8>(plane_index, plane)?;
                }
                convert_yuv444_to_rgba(planes, size, encoding, rgba)?;
            }
            PixelFormat::Nv12(encoding) => {
                let [y_plane, uv_plane, _] = planes;
                resizer.resize_plane::<U8>(0, y_plane)?;
                resizer.resize_plane::<U8x2>(1, uv_plane)?;
                convert_nv24_to_rgba(y_plane, uv_plane, size, encoding, rgba)?;
            }
        }
        Ok(rgba)
    }
}

/// Applies the same crop and resize to each plane of one image.
struct PlaneResizer<'a> {
    resizer: &'a mut Resizer,
    image: &'a Image,
    region: BoundingBox,
    size: Size,
    filter: Filter,
}

impl PlaneResizer<'_> {
    /// `P` is the plane's pixel type. Sets the length of `output` to fit the result.
    fn resize_plane<P: PixelTrait>(&mut self, plane_index: usize, output: &mut Vec<u8>) -> Result<()> {
        let plane = self.image.planes[plane_index];
        // The resizer has no stride parameter, so the row padding is treated as pixels and cropped off.
        let padded_width = (plane.stride / P::size()) as u32;
        let plane_bytes = self.image.plane_bytes(plane_index);
        let padded_source = TypedImageRef::<P>::from_buffer(padded_width, plane.size.height, plane_bytes)?;
        let source = TypedCroppedImage::from_ref(&padded_source, 0, 0, plane.size.width, plane.size.height)?;
        output.resize(self.size.pixel_count() * P::size(), 0);
        let mut destination = TypedImage::<P>::from_buffer(self.size.width, self.size.height, output)?;

        let image_size = self.image.size();
        let x_subsampling = f64::from(image_size.width.div_ceil(plane.size.width));
        let y_subsampling = f64::from(image_size.height.div_ceil(plane.size.height));
        let [left, top, right, bottom] = self.region.to_ltrb().map(f64::from);
        let algorithm = match self.filter {
            Filter::Bilinear => ResizeAlg::Interpolation(FilterType::Bilinear),
            Filter::Antialiased => ResizeAlg::Convolution(FilterType::Bilinear),
        };
        let options = ResizeOptions::new().resize_alg(algorithm).use_alpha(false).crop(
            left / x_subsampling,
            top / y_subsampling,
            (right - left) / x_subsampling,
            (bottom - top) / y_subsampling,
        );
        Ok(self.resizer.resize_typed(&source, &mut destination, &options)?)
    }
}

fn convert_rgb_to_rgba(rgb: &[u8], rgba: &mut [u8]) {
    for (rgba_pixel, &[red, green, blue]) in rgba.as_chunks_mut().0.iter_mut().zip(rgb.as_chunks().0) {
        *rgba_pixel = [red, green, blue, u8::MAX];
    }
}

fn convert_yuv444_to_rgba(planes: &[Vec<u8>; 3], size: Size, encoding: YuvColour, rgba: &mut [u8]) -> Result<()> {
    let [y_plane, u_plane, v_plane] = planes;
    let Size { width, height } = size;
    let image =
        YuvPlanarImage { y_plane, y_stride: width, u_plane, u_stride: width, v_plane, v_stride: width, width, height };
    Ok(yuv::yuv444_to_rgba(&image, rgba, width * 4, to_yuv_range(encoding), to_yuv_matrix(encoding))?)
}

/// NV24 is YUV 4:4:4 with U and V interleaved in one plane.
fn convert_nv24_to_rgba(
    y_plane: &[u8],
    uv_plane: &[u8],
    size: Size,
    encoding: YuvColour,
    rgba: &mut [u8],
) -> Result<()> {
    let Size { width, height } = size;
    let image = YuvBiPlanarImage { y_plane, y_stride: width, uv_plane, uv_stride: width * 2, width, height };
    let range = to_yuv_range(encoding);
    let matrix = to_yuv_matrix(encoding);
    Ok(yuv::yuv_nv24_to_rgba(&image, rgba, width * 4, range, matrix, YuvConversionMode::Balanced)?)
}

fn to_yuv_range(encoding: YuvColour) -> YuvRange {
    if encoding.full_range { YuvRange::Full } else { YuvRange::Limited }
}

fn to_yuv_matrix(encoding: YuvColour) -> YuvStandardMatrix {
    match encoding.matrix {
        ColourMatrix::Bt601 => YuvStandardMatrix::Bt601,
        ColourMatrix::Bt709 => YuvStandardMatrix::Bt709,
        ColourMatrix::Bt2020 => YuvStandardMatrix::Bt2020,
    }
}
