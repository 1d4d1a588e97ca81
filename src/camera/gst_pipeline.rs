//! A GStreamer pipeline that decodes a video file or a live stream to images.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use gstreamer::{self as gst, prelude::*};
use gstreamer_app::AppSink;
use gstreamer_video::{VideoColorimetry, VideoMeta};

use super::converter::{NVIDIA_CONVERTER_NAME, link_converter};
use super::sample::image_from_sample;
use super::source_description::{BACKLOG_QUEUE_NAME, SOURCE_NAME, build_source_description};
use super::stream_faults::{fail_on_overrun, fail_on_ssrc_change};
use super::{BufferPool, Stream};
use crate::config;
use crate::system::gstreamer::{parse_pipeline, pop_bus_error};
use crate::types::Image;

const DECODER_NAME: &str = "pylonwatch_decoder";
const SINK_NAME: &str = "pylonwatch_sink";
const PULL_TIMEOUT: gst::ClockTime = gst::ClockTime::from_mseconds(50);
/// The backlog before the decoder may exceed `camera.stall_timeout_s` by this much.
const BACKLOG_MARGIN_S: f64 = 0.5;

pub struct DecodedImage {
    pub image: Image,
    /// For a file, the presentation timestamp. For a live stream, the time since the pipeline started.
    pub timestamp_s: Option<f64>,
}

pub enum PullResult {
    Image(DecodedImage),
    Timeout,
    EndOfStream,
}

pub struct GstPipeline {
    pipeline: gst::Pipeline,
    sink: AppSink,
    is_file: bool,
}

impl GstPipeline {
    /// Builds a pipeline that yields every frame of the file, as fast as the frames are pulled.
    ///
    /// `auto_rotate` applies the video's orientation tag. It is optional because it copies every frame, even of a
    /// video that is already upright.
    pub fn from_file(path: &Path, auto_rotate: bool) -> Result<Self> {
        let pipeline = Self::build(&format!("filesrc name={SOURCE_NAME}"), true, auto_rotate)?;
        let location = path.to_str().context("the path is not valid UTF-8; rename the file")?;
        pipeline.get_source_element().set_property("location", location);
        Ok(pipeline)
    }

    /// Builds a pipeline that drops frames that are not pulled in time. It drops them after the decoder, where that
    /// corrupts no other frame.
    pub fn from_stream(stream: &Stream, camera_config: &config::Camera) -> Result<Self> {
        let live = Self::build(&build_source_description(stream, camera_config), false, false)?;
        // Addresses are set as properties, so that they are never parsed as pipeline syntax.
        match stream {
            Stream::V4l2(device) => live.get_source_element().set_property("device", device),
            Stream::Rtsp(url) => live.get_source_element().set_property("location", url),
            Stream::Rtp { host, .. } => {
                let udp_source = live.get_source_element();
                udp_source.set_property("address", host);
                fail_on_ssrc_change(&udp_source);
            }
            Stream::Csi(_) | Stream::Pipeline(_) => {}
        }
        if let Some(backlog_queue) = live.pipeline.by_name(BACKLOG_QUEUE_NAME) {
            fail_on_overrun(&backlog_queue, camera_config.stall_timeout_s + BACKLOG_MARGIN_S);
        }
        Ok(live)
    }

    fn build(source_description: &str, is_file: bool, auto_rotate: bool) -> Result<Self> {
        let is_live = !is_file;
        // decodebin selects the decoder by the stream's caps and the decoders' ranks, so NVIDIA's is used if present.
        let pipeline = parse_pipeline(&format!(
            "{source_description} ! decodebin name={DECODER_NAME} expose-all-streams=false caps=video/x-raw(ANY) \
             appsink name={SINK_NAME} sync=false enable-last-sample=false max-buffers=1 drop={is_live}"
        ))?;
        let sink: AppSink = pipeline.by_name(SINK_NAME).and_downcast().expect("the description names the sink");
        accept_padded_frames(&sink);
        pipeline.connect_deep_element_added(|_, _, element| configure_decoder(element));

        // The decoder has no output pad until it has identified the stream.
        let decoder = pipeline.by_name(DECODER_NAME).expect("the description names the decoder");
        let weak_sink = sink.downgrade();
        decoder.connect_pad_added(move |decoder, decoder_pad| {
            if let Some(sink) = weak_sink.upgrade()
                && let Err(error) = link_converter(decoder_pad, &sink, auto_rotate)
            {
                gst::element_error!(decoder, gst::CoreError::Negotiation, ("{error:#}"));
            }
        });
        Ok(Self { pipeline, sink, is_file })
    }

    fn get_source_element(&self) -> gst::Element {
        self.pipeline.by_name(SOURCE_NAME).expect("the description names the source")
    }

    pub fn play(&self) -> Result<()> {
        let pause_result = self.set_state(gst::State::Paused)?;
        let is_live_source = pause_result == gst::StateChangeSuccess::NoPreroll;
        // A user's `gst:` pipeline that reads a file substitutes for a camera, so it must play in real time.
        self.sink.set_property("sync", !self.is_file && !is_live_source);
        self.set_state(gst::State::Playing)?;
        Ok(())
    }

    /// On failure, returns the error on the bus if there is one, because only that names the cause.
    fn set_state(&self, state: gst::State) -> Result<gst::StateChangeSuccess> {
        self.pipeline.set_state(state).map_err(|_| {
            pop_bus_error(&self.pipeline).unwrap_or_else(|| anyhow!("cannot set the pipeline to the {state:?} state"))
        })
    }

    /// Waits up to `PULL_TIMEOUT` for the next image.
    pub fn pull_image(&self, buffer_pool: &Arc<BufferPool>) -> Result<PullResult> {
        let sample = self.sink.try_pull_sample(PULL_TIMEOUT);
        // Polling the bus on every call also discards its other messages, which would accumulate.
        if let Some(error) = pop_bus_error(&self.pipeline) {
            return Err(error);
        }
        let Some(sample) = sample else {
            return Ok(if self.sink.is_eos() { PullResult::EndOfStream } else { PullResult::Timeout });
        };
        let nvidia_converter = self.pipeline.by_name(NVIDIA_CONVERTER_NAME);
        let upstream_colorimetry = nvidia_converter.as_ref().and_then(read_input_colorimetry);
        let allow_zero_copy = self.is_file && nvidia_converter.is_none() && !uses_device_memory(&sample);
        let image = image_from_sample(&sample, upstream_colorimetry, buffer_pool, allow_zero_copy)?;
        Ok(PullResult::Image(DecodedImage { image, timestamp_s: self.read_timestamp_s(&sample) }))
    }

    fn read_timestamp_s(&self, sample: &gst::Sample) -> Option<f64> {
        let segment = sample.segment()?.downcast_ref::<gst::ClockTime>()?;
        let pts = sample.buffer()?.pts();
        let timestamp = if self.is_file { pts } else { segment.to_running_time(pts) };
        timestamp.map(gst::ClockTime::seconds_f64)
    }

    /// The current time on the clock of a live stream's [`DecodedImage::timestamp_s`].
    pub fn running_time_s(&self) -> Option<f64> {
        self.pipeline.current_running_time().map(gst::ClockTime::seconds_f64)
    }

    pub fn query_duration_s(&self) -> Option<f64> {
        self.pipeline.query_duration::<gst::ClockTime>().map(gst::ClockTime::seconds_f64)
    }

    /// Whether the container stores its duration. For other files, GStreamer estimates it from the bit rate.
    pub fn has_container_duration(&self) -> bool {
        ["qtdemux", "matroskademux"].iter().any(|demuxer| {
            let elements = self.pipeline.iterate_recurse().into_iter().flatten();
            elements.filter_map(|element| element.factory()).any(|factory| factory.name() == *demuxer)
        })
    }

    /// Whether the stream so far has an orientation tag that rotates or flips its frames.
    pub fn is_rotated(&self) -> bool {
        let sink_pad = self.sink.static_pad("sink").expect("an appsink has a sink pad");
        let mut tag_events = (0..).map_while(|index| sink_pad.sticky_event::<gst::event::Tag>(index));
        tag_events.any(|event| {
            event.tag().get::<gst::tags::ImageOrientation>().is_some_and(|orientation| orientation.get() != "rotate-0")
        })
    }
}

/// Stopping the pipeline can block indefinitely if the camera's driver has hung.
impl Drop for GstPipeline {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}

/// Sets the performance properties of NVIDIA's and libav's decoders. Other elements do not have them.
fn configure_decoder(element: &gst::Element) {
    if element.has_property("enable-max-performance") {
        element.set_property_from_str("enable-max-performance", "true");
    }
    // A frame that libav still references is copied in either mode, but into a reused buffer only in this one.
    if element.has_property("direct-rendering") {
        element.set_property("direct-rendering", false);
    }
}

/// Advertises `VideoMeta` (row stride) support, so that a decoder passes its own buffer and not a packed copy.
fn accept_padded_frames(sink: &AppSink) {
    let sink_pad = sink.static_pad("sink").expect("an appsink has a sink pad");
    let probe_type = gst::PadProbeType::QUERY_DOWNSTREAM | gst::PadProbeType::PUSH;
    sink_pad.add_probe(probe_type, |_, probe_info| match probe_info.query_mut().map(|query| query.view_mut()) {
        Some(gst::QueryViewMut::Allocation(allocation)) => {
            allocation.add_allocation_meta::<VideoMeta>(None);
            gst::PadProbeReturn::Handled
        }
        _ => gst::PadProbeReturn::Ok,
    });
}

/// Whether `sample` is outside system memory, which means that its producer has only a few buffers.
fn uses_device_memory(sample: &gst::Sample) -> bool {
    sample.buffer().is_some_and(|buffer| buffer.iter_memories().any(|memory| !memory.is_type("SystemMemory")))
}

fn read_input_colorimetry(element: &gst::Element) -> Option<VideoColorimetry> {
    let caps = element.static_pad("sink")?.current_caps()?;
    let colorimetry = caps.structure(0)?.get::<&str>("colorimetry").ok()?;
    colorimetry.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v4l2_source_requests_configured_mode_in_every_format() {
        let camera_config = config::Camera { size: Some([1280, 720]), frame_rate: Some(15), ..Default::default() };
        let pipeline = GstPipeline::from_stream(&Stream::V4l2("/dev/a ! b".into()), &camera_config).unwrap();
        let source = pipeline.get_source_element();
        assert_eq!(source.property::<String>("device"), "/dev/a ! b");

        let caps_filter = source.static_pad("src").unwrap().peer().unwrap().parent().unwrap();
        let caps = caps_filter.property::<gst::Caps>("caps");
        assert_eq!(caps.size(), 3);
        assert!(caps.iter().all(|structure| structure.get::<i32>("width") == Ok(1280)));
    }
}
