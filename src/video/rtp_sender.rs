//! Streams an H.264 MP4 file over RTP in real time, to simulate a camera.

use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use gstreamer::{self as gst, prelude::*};

use super::file_location::{FILE_ELEMENT_NAME, set_file_location};
use crate::system::gstreamer::{parse_pipeline, pop_bus_error};

/// Paces the packets, because a key frame sent in one burst would overflow the receiver's socket buffer.
const MAX_BITS_PER_SECOND: u64 = 100_000_000;
const PREROLL_TIMEOUT: gst::ClockTime = gst::ClockTime::from_seconds(10);

pub struct RtpSender {
    pipeline: gst::Pipeline,
}

impl RtpSender {
    /// Opens `path` and buffers its first frame, so that [`Self::play`] sends that frame immediately.
    pub fn preroll(path: &Path, destination: SocketAddr) -> Result<Self> {
        let host = destination.ip();
        let port = destination.port();
        let pipeline = parse_pipeline(&format!(
            "filesrc name={FILE_ELEMENT_NAME} ! qtdemux ! h264parse ! rtph264pay config-interval=-1 \
             ! udpsink host={host} port={port} max-bitrate={MAX_BITS_PER_SECOND}"
        ))?;
        let sender = Self { pipeline };
        set_file_location(&sender.pipeline, path)?;
        let preroll_result = sender.pause_and_wait();
        // An error on the bus names the cause, so it takes precedence.
        sender.check_bus_error()?;
        preroll_result?;
        Ok(sender)
    }

    pub fn play(&self) -> Result<()> {
        self.pipeline.set_state(gst::State::Playing)?;
        Ok(())
    }

    pub fn check_bus_error(&self) -> Result<()> {
        match pop_bus_error(&self.pipeline) {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    fn pause_and_wait(&self) -> Result<()> {
        self.pipeline.set_state(gst::State::Paused)?;
        let (state_change_result, _, _) = self.pipeline.state(PREROLL_TIMEOUT);
        state_change_result?;
        Ok(())
    }
}

impl Drop for RtpSender {
    fn drop(&mut self) {
        self.pipeline.set_state(gst::State::Null).ok();
    }
}
