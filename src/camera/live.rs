//! Captures the newest frame of a live camera, and reconnects whenever the camera is absent, fails or stalls.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{Receiver, Sender};
use tracing::{info, warn};

use super::gst_pipeline::{DecodedImage, GstPipeline, PullResult};
use super::teardown::TeardownThreads;
use super::{BufferPool, Frame, LazyFrame, LiveHandle, Stream};
use crate::config;
use crate::types::{Clock, Image, MonotonicTime};

/// Allows for connecting and then waiting for a key frame.
const FIRST_FRAME_TIMEOUT_S: f64 = 10.0;
/// The retry delay grows by this much with each consecutive failure.
const RETRY_DELAY_STEP: Duration = Duration::from_millis(100);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(1);
const TEARDOWN_TIMEOUT: Duration = Duration::from_secs(1);
/// With more consecutive failures than this while a teardown is blocked, the camera is reported as hung.
const MAX_CONSECUTIVE_FAILURES: u32 = 30;
/// After the first of a series of failures, only one in this many is logged.
const FAILURES_PER_WARNING: u32 = 60;
/// A timestamp that makes a frame older than this is from another clock, and is ignored.
const MAX_FRAME_AGE_S: f64 = 2.0;

/// A blocking iterator over the camera's frames. It skips those that a newer frame has replaced.
pub struct LiveCamera {
    frame_receiver: Receiver<LazyFrame>,
}

impl LiveCamera {
    /// Spawns the capture thread. Fails only for a pipeline that can never work, such as one with an unknown element.
    pub fn start(
        stream: Stream,
        camera_config: &config::Camera,
        clock: Clock,
        handle: Arc<LiveHandle>,
    ) -> Result<Self> {
        GstPipeline::from_stream(&stream, camera_config).with_context(|| format!("cannot use the source {stream}"))?;
        let (frame_sender, frame_receiver) = crossbeam_channel::bounded(1);
        let worker = CaptureWorker {
            source_name: stream.to_string().into(),
            stream,
            config: camera_config.clone(),
            clock,
            handle,
            frame_sender,
            stale_frame_receiver: frame_receiver.clone(),
            buffer_pool: Arc::default(),
            frame_count: 0,
            last_captured_at: MonotonicTime(f64::NEG_INFINITY),
        };
        thread::Builder::new().name("camera".into()).spawn(move || worker.run_reconnect_loop())?;
        Ok(Self { frame_receiver })
    }
}

impl Iterator for LiveCamera {
    type Item = Result<LazyFrame>;

    fn next(&mut self) -> Option<Self::Item> {
        self.frame_receiver.recv().ok().map(Ok)
    }
}

struct CaptureWorker {
    stream: Stream,
    source_name: Arc<str>,
    config: config::Camera,
    clock: Clock,
    handle: Arc<LiveHandle>,
    /// A channel with a capacity of one frame.
    frame_sender: Sender<LazyFrame>,
    /// A receiver of the same channel, which removes an unconsumed frame before the next one is sent.
    stale_frame_receiver: Receiver<LazyFrame>,
    buffer_pool: Arc<BufferPool>,
    /// Counts across reconnections.
    frame_count: u64,
    last_captured_at: MonotonicTime,
}

impl CaptureWorker {
    fn run_reconnect_loop(mut self) {
        let mut teardowns = TeardownThreads::default();
        let mut consecutive_failures = 0u32;
        while !self.handle.is_stopped() {
            let previous_frame_count = self.frame_count;
            let capacity_check = teardowns.reap_and_check_capacity();
            // A pipeline that cannot be stopped may be what prevents the device from opening again.
            let is_device_blocked = teardowns.has_blocked_teardown() && consecutive_failures > MAX_CONSECUTIVE_FAILURES;
            self.handle.set_hung(capacity_check.is_err() || is_device_blocked);

            let result = capacity_check.and_then(|()| self.run_pipeline(&mut teardowns));
            let Err(error) = result else { return };
            *self.handle.lock_fault() = Some(format!("{error:#}"));
            if self.frame_count > previous_frame_count {
                consecutive_failures = 0;
            }
            consecutive_failures = consecutive_failures.saturating_add(1);
            if consecutive_failures == 1 || consecutive_failures.is_multiple_of(FAILURES_PER_WARNING) {
                warn!("the camera {} is down and will be retried: {error:#}", self.source_name);
            }
            thread::sleep(RETRY_DELAY_STEP.saturating_mul(consecutive_failures).min(MAX_RETRY_DELAY));
        }
    }

    /// Builds a pipeline, captures from it and tears it down. Returns `Ok` only after [`LiveHandle::stop`].
    fn run_pipeline(&mut self, teardowns: &mut TeardownThreads) -> Result<()> {
        let pipeline = GstPipeline::from_stream(&self.stream, &self.config)?;
        let result = self.capture_frames(&pipeline);
        teardowns.drop_with_timeout(pipeline, TEARDOWN_TIMEOUT);
        result
    }

    /// A pipeline error, the end of the stream and a frame timeout are all returned as errors.
    fn capture_frames(&mut self, pipeline: &GstPipeline) -> Result<()> {
        pipeline.play()?;
        let mut timeout_s = FIRST_FRAME_TIMEOUT_S.max(self.config.stall_timeout_s);
        let mut waiting_since = self.clock.now();
        let mut previous_size = None;
        while !self.handle.is_stopped() {
            let DecodedImage { image, timestamp_s } = match pipeline.pull_image(&self.buffer_pool)? {
                PullResult::Image(decoded) => decoded,
                PullResult::EndOfStream => bail!("the stream has ended"),
                PullResult::Timeout => {
                    ensure!(self.clock.now() < waiting_since + timeout_s, "timeout: no frame for {timeout_s} s");
                    continue;
                }
            };
            let now = self.clock.now();
            let size = image.size();
            if previous_size != Some(size) {
                previous_size = Some(size);
                info!("the camera {} is up at {}x{}", self.source_name, size.width, size.height);
                *self.handle.lock_fault() = None;
            }
            waiting_since = now;
            timeout_s = self.config.stall_timeout_s;

            let age_s = compute_frame_age_s(pipeline, timestamp_s);
            let captured_at_s = now.0 - age_s - self.config.delay_s.unwrap_or(0.0);
            // Capture times never decrease.
            self.last_captured_at = MonotonicTime(captured_at_s.max(self.last_captured_at.0));
            self.publish_frame(image, self.last_captured_at);
        }
        Ok(())
    }

    /// Sends `image` as the newest frame, replacing a frame that has not been consumed.
    fn publish_frame(&mut self, image: Image, captured_at: MonotonicTime) {
        let frame = Frame {
            image: Some(Arc::new(image)),
            source_name: self.source_name.clone(),
            index: self.frame_count,
            captured_at,
            decoded_at: Instant::now(),
            still_path: None,
            video_path: None,
        };
        self.frame_count += 1;
        self.handle.record_received_frame();
        if self.stale_frame_receiver.try_recv().is_ok() {
            self.handle.record_dropped_frame();
        }
        self.frame_sender.send(frame).expect("stale_frame_receiver keeps the channel open");
    }
}

/// The time that a frame has spent in `pipeline`, or 0 if its timestamp is missing or implausible.
fn compute_frame_age_s(pipeline: &GstPipeline, timestamp_s: Option<f64>) -> f64 {
    let (Some(running_time_s), Some(timestamp_s)) = (pipeline.running_time_s(), timestamp_s) else { return 0.0 };
    let age_s = running_time_s - timestamp_s;
    if (0.0..MAX_FRAME_AGE_S).contains(&age_s) { age_s } else { 0.0 }
}
