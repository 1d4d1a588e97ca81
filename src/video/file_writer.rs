//! Encodes RGBA frames to an H.264 MP4 file.

use std::path::Path;

use anyhow::{Result, anyhow};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSrc;

use super::file_location::{FILE_ELEMENT_NAME, set_file_location};
use crate::system::gstreamer::{parse_pipeline, pop_bus_error};
use crate::types::Size;

/// Frames per second declared to the encoder. The actual timing comes from each frame's timestamp.
const NOMINAL_FRAME_RATE: u64 = 30;

pub struct VideoWriter {
    pipeline: gst::Pipeline,
    source: AppSrc,
}

impl VideoWriter {
    /// `width` and `height` must be even.
    pub fn create(path: &Path, Size { width, height }: Size) -> Result<Self> {
        // x264 encodes in software, because a Jetson Orin Nano has no hardware encoder.
        let pipeline = parse_pipeline(&format!(
            "appsrc name=source format=time block=true max-bytes=1 \
             caps=video/x-raw,format=RGBx,width={width},height={height},framerate={NOMINAL_FRAME_RATE}/1 \
             ! videoconvert ! video/x-raw,format=I420 \
             ! x264enc speed-preset=superfast pass=qual quantizer=23 bitrate=50000 key-int-max=30 \
             ! mp4mux ! filesink name={FILE_ELEMENT_NAME}"
        ))?;
        set_file_location(&pipeline, path)?;
        let source = pipeline.by_name("source").and_downcast().expect("the description names the source");
        let writer = Self { pipeline, source };
        writer.check_result(writer.pipeline.set_state(gst::State::Playing))?;
        Ok(writer)
    }

    /// `timestamp_s` is the frame's time from the start of the video.
    pub fn write_frame(&self, rgba: Vec<u8>, timestamp_s: f64) -> Result<()> {
        let mut buffer = gst::Buffer::from_mut_slice(rgba);
        buffer.make_mut().set_pts(gst::ClockTime::from_seconds_f64(timestamp_s));
        // Without a duration, the last frame would lie beyond the end of the video.
        buffer.make_mut().set_duration(gst::ClockTime::SECOND / NOMINAL_FRAME_RATE);
        self.check_result(self.source.push_buffer(buffer))
    }

    /// Flushes the encoder and writes the MP4 index, without which the file cannot be played.
    pub fn finish(self) -> Result<()> {
        // `check_result` could discard the end-of-stream message from the bus. A failure is posted there too.
        self.source.end_of_stream().ok();
        let bus = self.pipeline.bus().expect("every pipeline has a bus");
        let final_message =
            bus.timed_pop_filtered(gst::ClockTime::NONE, &[gst::MessageType::Eos, gst::MessageType::Error]);
        match final_message.as_ref().map(|message| message.view()) {
            Some(gst::MessageView::Error(message)) => Err(message.error().into()),
            _ => Ok(()),
        }
    }

    /// Prefers an error on the bus, which names the cause, to the error in `result`, which does not.
    fn check_result<T, E: std::fmt::Display>(&self, result: Result<T, E>) -> Result<()> {
        if let Some(bus_error) = pop_bus_error(&self.pipeline) {
            return Err(bus_error);
        }
        result.map_err(|error| anyhow!("{error}"))?;
        Ok(())
    }
}

impl Drop for VideoWriter {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}
