//! Sets the path of a GStreamer pipeline's file source or file sink.

use std::path::Path;

use anyhow::{Context, Result};
use gstreamer::{self as gst, prelude::*};

/// The name that a pipeline description must give to its `filesrc` or `filesink`.
pub const FILE_ELEMENT_NAME: &str = "file";

/// Sets `path` as a property, so that it is never parsed as pipeline syntax.
pub fn set_file_location(pipeline: &gst::Pipeline, path: &Path) -> Result<()> {
    let file_element = pipeline.by_name(FILE_ELEMENT_NAME).expect("the description names the file element");
    file_element.set_property("location", path.to_str().context("the path is not valid UTF-8")?);
    Ok(())
}
