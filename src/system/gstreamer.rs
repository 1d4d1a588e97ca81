//! GStreamer initialisation, pipeline parsing and bus errors.

use anyhow::{Context, Result, anyhow};
use gstreamer as gst;
use gstreamer::prelude::*;

/// Initialises GStreamer if necessary, and builds a pipeline from `description`, which is in `gst-launch` syntax.
pub fn parse_pipeline(description: &str) -> Result<gst::Pipeline> {
    gst::init().context("cannot initialise GStreamer")?;
    // jpegdec, the default JPEG decoder, shifts the rows of some 4:2:2 images, so avdec_mjpeg is ranked above it.
    // NVIDIA's decoders still rank higher.
    if let Some(decoder) = gst::ElementFactory::find("avdec_mjpeg") {
        decoder.set_rank(gst::Rank::PRIMARY + 1);
    }
    // The errors omit `description`, which may contain a camera's password.
    let element = gst::parse::launch_full(description, None, gst::ParseFlags::FATAL_ERRORS).map_err(|error| {
        anyhow!("{error}; check the pipeline, and that the GStreamer plugins are installed (`make setup`)")
    })?;
    element.downcast().ok().context("the GStreamer description is a single element, expected a pipeline")
}

/// Returns the oldest error on the bus of `pipeline` without blocking. Discards the other messages before it.
pub fn pop_bus_error(pipeline: &gst::Pipeline) -> Option<anyhow::Error> {
    let message = pipeline.bus()?.pop_filtered(&[gst::MessageType::Error])?;
    let gst::MessageView::Error(error_message) = message.view() else { return None };
    Some(anyhow!("{}", error_message.error().message().trim_end_matches('.')))
}
