//! Reads the frames of one video file, upright and with monotonic timestamps.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::gst_pipeline::{DecodedImage, GstPipeline, PullResult};
use super::timeline::Timeline;
use super::{BufferPool, Frame, LazyFrame};
use crate::types::MonotonicTime;

/// An audio or subtitle track may continue this long after the last video frame.
const END_TOLERANCE_S: f64 = 2.0;
const DECODER_STALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct VideoReader {
    pipeline: GstPipeline,
    path: Arc<Path>,
    /// False until the first frame has shown whether the file must be reopened with rotation.
    is_rotation_checked: bool,
    pub source_name: Arc<str>,
    /// The capture time of the first frame.
    start_time: MonotonicTime,
    timeline: Timeline,
    /// The duration that GStreamer reports after the first frame, if any.
    duration_s: Option<f64>,
    frame_count: u64,
}

impl VideoReader {
    pub fn open(path: PathBuf, source_name: Arc<str>, start_time: MonotonicTime) -> Result<Self> {
        Ok(Self {
            pipeline: start_pipeline(&path, false)?,
            path: path.into(),
            is_rotation_checked: false,
            source_name,
            start_time,
            timeline: Timeline::default(),
            duration_s: None,
            frame_count: 0,
        })
    }

    /// Returns `None` at the end of a complete file, and an error at the end of a truncated one.
    pub fn read_next_frame(&mut self, buffer_pool: &Arc<BufferPool>) -> Result<Option<LazyFrame>> {
        let Some(decoded) = self.pull_upright_image(buffer_pool)? else {
            self.check_not_truncated()?;
            return Ok(None);
        };
        let index = self.frame_count;
        if index == 0 {
            self.duration_s = self.pipeline.query_duration_s();
        }
        self.frame_count += 1;
        let elapsed_s = self.timeline.advance(decoded.timestamp_s);
        Ok(Some(Frame {
            image: Some(Arc::new(decoded.image)),
            source_name: self.source_name.clone(),
            index,
            captured_at: self.start_time + elapsed_s,
            decoded_at: Instant::now(),
            still_path: None,
            video_path: Some(self.path.clone()),
        }))
    }

    /// Returns 1 if the duration is unknown.
    pub fn compute_unread_fraction(&self) -> f64 {
        let read_fraction = self.duration_s.map_or(0.0, |duration_s| self.timeline.elapsed_s / duration_s);
        1.0 - read_fraction
    }

    /// Returns `None` at the end of the stream. Restarts the pipeline with rotation if the first frame is tagged as
    /// rotated.
    fn pull_upright_image(&mut self, buffer_pool: &Arc<BufferPool>) -> Result<Option<DecodedImage>> {
        let started_at = Instant::now();
        loop {
            match self.pipeline.pull_image(buffer_pool)? {
                PullResult::Image(decoded) => {
                    let is_first_image = !std::mem::replace(&mut self.is_rotation_checked, true);
                    if !(is_first_image && self.pipeline.is_rotated()) {
                        return Ok(Some(decoded));
                    }
                    self.pipeline = start_pipeline(&self.path, true)?;
                }
                PullResult::Timeout => ensure!(
                    started_at.elapsed() < DECODER_STALL_TIMEOUT,
                    "decoder timeout: no frame for {} s",
                    DECODER_STALL_TIMEOUT.as_secs()
                ),
                PullResult::EndOfStream => return Ok(None),
            }
        }
    }

    /// Demuxers end a truncated file without an error, which would be mistaken for a power line without defects.
    fn check_not_truncated(&self) -> Result<()> {
        ensure!(self.frame_count > 0, "the file contains no video frames");
        let Some(duration_s) = self.duration_s else { return Ok(()) };
        if self.frame_count == 1 || !self.pipeline.has_container_duration() {
            return Ok(());
        }
        let Timeline { elapsed_s, max_step_s, first_pts_s, .. } = self.timeline;
        let max_expected_duration_s = first_pts_s + elapsed_s + 2.0 * max_step_s + END_TOLERANCE_S;
        if max_expected_duration_s < duration_s {
            bail!("truncated video: the frames end after {elapsed_s:.1} s, expected {duration_s:.1} s");
        }
        Ok(())
    }
}

fn start_pipeline(path: &Path, auto_rotate: bool) -> Result<GstPipeline> {
    let pipeline = GstPipeline::from_file(path, auto_rotate)?;
    pipeline.play()?;
    Ok(pipeline)
}
