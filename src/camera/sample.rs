//! Converts GStreamer samples to images that can be kept indefinitely without stalling their source.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use gstreamer as gst;
use gstreamer_video::{VideoColorMatrix, VideoColorRange, VideoColorimetry, VideoFormat, VideoInfo, VideoMeta};

use super::BufferPool;
use super::size_limit::check_size_limit;
use crate::types::{ColourMatrix, Image, PixelFormat, Plane, Size, YuvColour};

/// The pixel formats that need no conversion, as a GStreamer caps list.
pub const SUPPORTED_FORMATS: &str = "{I420,NV12,Y42B,Y444,RGBA,RGBx}";

/// With `allow_zero_copy`, the image references the decoder's own buffer. Otherwise the pixels are copied into
/// `buffer_pool`, because cameras and hardware decoders have as few as four buffers and stall while those are held.
///
/// `upstream_colorimetry` overrides the sample's. It is read from the input of a converter that discards it.
pub fn image_from_sample(
    sample: &gst::Sample,
    upstream_colorimetry: Option<VideoColorimetry>,
    buffer_pool: &Arc<BufferPool>,
    allow_zero_copy: bool,
) -> Result<Image> {
    let video_info = VideoInfo::from_caps(sample.caps().context("the decoded sample has no caps")?)?;
    check_size_limit(Size::new(video_info.width(), video_info.height()))?;
    let colour = to_yuv_colour(upstream_colorimetry.unwrap_or(video_info.colorimetry()));
    let format = match video_info.format() {
        VideoFormat::I420 | VideoFormat::Y42b | VideoFormat::Y444 => PixelFormat::Planar(colour),
        VideoFormat::Nv12 => PixelFormat::Nv12(colour),
        VideoFormat::Rgba | VideoFormat::Rgbx => PixelFormat::Rgba,
        other => bail!("unsupported pixel format {other}, expected one of {SUPPORTED_FORMATS}"),
    };

    let buffer = sample.buffer_owned().context("the decoded sample has no buffer")?;
    let planes = read_plane_layout(&buffer, &video_info)?;
    // Consumers read full rows, but a buffer may end without the padding of its last row.
    let required_length =
        planes.iter().map(|plane| plane.offset + plane.stride * plane.size.height as usize).max().unwrap_or(0);
    let mapped_buffer =
        buffer.into_mapped_buffer_readable().ok().context("cannot map the decoded sample's buffer for reading")?;
    let bytes: Box<dyn AsRef<[u8]> + Send + Sync> = if allow_zero_copy && mapped_buffer.len() >= required_length {
        Box::new(mapped_buffer)
    } else {
        Box::new(buffer_pool.acquire_copy(&mapped_buffer, required_length))
    };
    Ok(Image { format, planes, bytes })
}

/// Uses the buffer's `VideoMeta` if it has one, and otherwise the default layout in `video_info`.
fn read_plane_layout(buffer: &gst::Buffer, video_info: &VideoInfo) -> Result<[Plane; 3]> {
    let video_meta = buffer.meta::<VideoMeta>();
    let (offsets, strides) = match &video_meta {
        Some(video_meta) => (video_meta.offset(), video_meta.stride()),
        None => (video_info.offset(), video_info.stride()),
    };
    let mut planes = [Plane::default(); 3];
    for (index, plane) in planes.iter_mut().enumerate().take(offsets.len()) {
        let size = Size::new(video_info.comp_width(index as u8), video_info.comp_height(index as u8));
        *plane = Plane { offset: offsets[index], stride: strides[index].try_into()?, size };
    }
    Ok(planes)
}

fn to_yuv_colour(colorimetry: VideoColorimetry) -> YuvColour {
    let matrix = match colorimetry.matrix() {
        VideoColorMatrix::Bt709 | VideoColorMatrix::Smpte240m => ColourMatrix::Bt709,
        VideoColorMatrix::Bt2020 => ColourMatrix::Bt2020,
        _ => ColourMatrix::Bt601,
    };
    YuvColour { matrix, full_range: colorimetry.range() == VideoColorRange::Range0_255 }
}

#[cfg(test)]
mod tests {
    use gstreamer::prelude::*;

    use super::*;

    #[test]
    fn copied_images_release_source_buffers_and_reuse_pooled_buffers() {
        gst::init().unwrap();
        let video_info = VideoInfo::builder(VideoFormat::Nv12, 64, 48).build().unwrap();
        let caps = video_info.to_caps().unwrap();
        // A camera with exactly four buffers.
        let camera_pool = gst::BufferPool::new();
        let mut pool_config = camera_pool.config();
        pool_config.set_params(Some(&caps), video_info.size() as u32, 4, 4);
        camera_pool.set_config(pool_config).unwrap();
        camera_pool.set_active(true).unwrap();

        let buffer_pool = Arc::<BufferPool>::default();
        let non_blocking = gst::BufferPoolAcquireParams::with_flags(gst::BufferPoolAcquireFlags::DONTWAIT);
        let capture_image = |fill_value: u8| {
            let mut buffer = camera_pool.acquire_buffer(Some(&non_blocking)).expect("the camera has no free buffer");
            buffer.get_mut().unwrap().map_writable().unwrap().fill(fill_value);
            let sample = gst::Sample::builder().buffer(&buffer).caps(&caps).build();
            image_from_sample(&sample, None, &buffer_pool, false).unwrap()
        };
        let images: Vec<_> = (0..12).map(capture_image).collect();
        assert!(images.iter().zip(0..).all(|(image, fill_value)| image.plane_bytes(1)[0] == fill_value));

        drop(images);
        for fill_value in 0..100 {
            drop(capture_image(fill_value));
        }
        assert_eq!(buffer_pool.free_buffer_count(), 12, "buffers are reused");
    }
}
