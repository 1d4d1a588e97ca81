//! Iterates over every frame of a list of image and video files, on one timeline that starts at zero.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use anyhow::{Result, anyhow};

use super::video_reader::VideoReader;
use super::{BufferPool, Frame, LazyFrame, image_file};
use crate::types::MonotonicTime;

/// Time on the timeline from the last frame of one file to the first frame of the next.
const FILE_GAP_S: f64 = 0.5;

pub struct FileSource {
    unopened_files: std::vec::IntoIter<PathBuf>,
    file_count: usize,
    current_video: Option<VideoReader>,
    /// The capture time that the first frame of the next file gets.
    next_start_time: MonotonicTime,
    buffer_pool: Arc<BufferPool>,
    progress_counter: Arc<AtomicU32>,
}

impl FileSource {
    /// The value of the progress counter once all files have been read.
    pub const PROGRESS_STEPS: u32 = 10_000;

    pub fn new(files: Vec<PathBuf>) -> Self {
        Self {
            file_count: files.len(),
            unopened_files: files.into_iter(),
            current_video: None,
            next_start_time: MonotonicTime(0.0),
            buffer_pool: Arc::default(),
            progress_counter: Arc::default(),
        }
    }

    /// Every file without the extension of a still image is opened as a video.
    pub fn is_video(path: &Path) -> bool {
        !image_file::is_still(path)
    }

    /// Returns a shared counter that goes from 0 to [`Self::PROGRESS_STEPS`] as the files are read.
    pub fn progress_counter(&self) -> Arc<AtomicU32> {
        self.progress_counter.clone()
    }

    /// Returns `None` after the last file.
    fn read_next_frame(&mut self) -> Result<Option<LazyFrame>> {
        loop {
            if let Some(frame) = self.read_video_frame()? {
                return Ok(Some(frame));
            }
            let Some(path) = self.unopened_files.next() else { return Ok(None) };
            let source_name: Arc<str> = path.to_string_lossy().into();
            let start_time = self.next_start_time;
            if image_file::is_still(&path) {
                self.next_start_time = start_time + FILE_GAP_S;
                return Ok(Some(Frame {
                    image: None,
                    source_name,
                    index: 0,
                    captured_at: start_time,
                    decoded_at: Instant::now(),
                    still_path: Some(path),
                    video_path: None,
                }));
            }
            let video = VideoReader::open(path, source_name.clone(), start_time)
                .map_err(|error| format_read_error(&source_name, &error))?;
            self.current_video = Some(video);
        }
    }

    /// Reads the next frame of `current_video`, if one is open. Closes the video at its end or on an error.
    fn read_video_frame(&mut self) -> Result<Option<LazyFrame>> {
        let Some(mut video) = self.current_video.take() else { return Ok(None) };
        let frame =
            video.read_next_frame(&self.buffer_pool).map_err(|error| format_read_error(&video.source_name, &error))?;
        if let Some(frame) = &frame {
            self.next_start_time = frame.captured_at + FILE_GAP_S;
            self.current_video = Some(video);
        }
        Ok(frame)
    }

    fn update_progress(&self) {
        let opened_file_count = self.file_count - self.unopened_files.len();
        let unread_fraction = self.current_video.as_ref().map_or(0.0, VideoReader::compute_unread_fraction);
        let read_fraction = (opened_file_count as f64 - unread_fraction) / self.file_count as f64;
        self.progress_counter.store((read_fraction * f64::from(Self::PROGRESS_STEPS)) as u32, Relaxed);
    }
}

impl Iterator for FileSource {
    type Item = Result<LazyFrame>;

    fn next(&mut self) -> Option<Self::Item> {
        let frame = self.read_next_frame().transpose();
        self.update_progress();
        frame
    }
}

fn format_read_error(source_name: &str, error: &anyhow::Error) -> anyhow::Error {
    anyhow!("cannot read {source_name}: {error:#}; give a complete video or a JPEG, PNG, TIFF, BMP or WebP image")
}
