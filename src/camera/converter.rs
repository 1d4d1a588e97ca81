//! Inserts the pixel format converter between a GStreamer decoder and the application sink.

use anyhow::{Context, Result};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSink;

use super::sample::SUPPORTED_FORMATS;

/// The name of the `nvvidconv` element, which exists only if the decoder outputs to NVIDIA (NVMM) memory.
pub const NVIDIA_CONVERTER_NAME: &str = "pylonwatch_nvidia";

/// Links `decoder_pad` to `sink` through a converter that suits the decoder's memory type. With `auto_rotate`, the
/// converter also applies the stream's orientation tag.
pub fn link_converter(decoder_pad: &gst::Pad, sink: &AppSink, auto_rotate: bool) -> Result<()> {
    let sink_pad = sink.static_pad("sink").expect("an appsink has a sink pad");
    // Only the first video stream is used: drones append preview streams after the camera's.
    if sink_pad.is_linked() {
        return Ok(());
    }
    let caps = decoder_pad.current_caps().unwrap_or_else(|| decoder_pad.query_caps(None));
    let is_nvidia_memory = caps.features(0).is_some_and(|features| features.contains("memory:NVMM"));
    let description = build_converter_description(is_nvidia_memory, auto_rotate);
    let converter = gst::parse::bin_from_description(&description, true)?;
    let pipeline = sink
        .parent()
        .and_downcast::<gst::Bin>()
        .context("cannot link the converter: the pipeline has been destroyed")?;
    pipeline.add(&converter)?;
    converter.link(sink)?;
    converter.sync_state_with_parent()?;
    decoder_pad.link(&converter.static_pad("sink").expect("the bin has a ghost pad for its unlinked sink pad"))?;
    Ok(())
}

/// Neither converter scales, and both pass a frame through unchanged if its format is already supported.
fn build_converter_description(is_nvidia_memory: bool, auto_rotate: bool) -> String {
    let rotation = if auto_rotate { "videoconvert ! videoflip video-direction=auto ! " } else { "" };
    let software_converter =
        format!("{rotation}videoconvert ! capsfilter caps=\"video/x-raw,format={SUPPORTED_FORMATS}\"");
    // nvvidconv cannot output RGB, and without `interpolation-method` it resamples by nearest neighbour.
    let nvidia_converter = format!(
        "nvvidconv name={NVIDIA_CONVERTER_NAME} interpolation-method=1 ! capsfilter caps=video/x-raw,format=NV12"
    );
    match (is_nvidia_memory, auto_rotate) {
        (true, false) => nvidia_converter,
        (true, true) => format!("{nvidia_converter} ! {software_converter}"),
        (false, _) => software_converter,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvidia_converter_interpolates_and_outputs_nv12() {
        let description = build_converter_description(true, false);
        assert!(description.starts_with("nvvidconv"));
        assert!(description.contains("interpolation-method=1"));
        assert!(description.ends_with("format=NV12"));
        assert!(!description.contains("RGB"));
    }
}
