//! The frame type that every source produces.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::{BufferPool, image_file};
use crate::types::{Image, MonotonicTime};

/// An image with its source and timestamps.
pub struct Frame<I = Arc<Image>> {
    pub image: I,
    /// The file's path, or the camera's address without credentials.
    pub source_name: Arc<str>,
    /// Zero-based frame number within the file or camera.
    pub index: u64,
    pub captured_at: MonotonicTime,
    /// When the frame left the decoder.
    pub decoded_at: Instant,
    /// The image file, if the frame is a still image and not a video frame.
    pub still_path: Option<PathBuf>,
    /// The video file, if the frame is from one.
    pub video_path: Option<Arc<Path>>,
}

/// A frame whose `image` is `None` if it has yet to be decoded from `still_path`, which any thread can do.
pub type LazyFrame = Frame<Option<Arc<Image>>>;

impl Frame {
    /// `None` for a camera.
    pub fn get_file_path(&self) -> Option<&Path> {
        self.still_path.as_deref().or(self.video_path.as_deref())
    }
}

impl LazyFrame {
    /// Decodes `still_path` into a buffer from `buffer_pool`, unless the frame already has an image.
    pub fn decode(self, buffer_pool: &Arc<BufferPool>) -> Result<Frame> {
        let Self { image, source_name, index, captured_at, decoded_at, still_path, video_path } = self;
        let image = match image {
            Some(image) => image,
            None => {
                let path = still_path.as_deref().expect("only still images are decoded lazily");
                Arc::new(image_file::read_still_pooled(path, buffer_pool)?)
            }
        };
        Ok(Frame { image, source_name, index, captured_at, decoded_at, still_path, video_path })
    }
}

/// `next` blocks until a frame is available. An error ends one file only: the next file's frames may follow it.
pub type FrameIterator = Box<dyn Iterator<Item = Result<LazyFrame>> + Send>;
