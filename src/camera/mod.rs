//! Timestamped frames from image files, video files and live cameras.

mod converter;
mod file_source;
mod frame;
mod gst_pipeline;
mod image_file;
mod live;
mod live_handle;
mod media_files;
mod pool;
mod sample;
mod size_limit;
mod source;
mod source_description;
mod source_id;
mod stream_faults;
mod teardown;
mod timeline;
mod video_reader;

pub use file_source::FileSource;
pub use frame::{Frame, FrameIterator, LazyFrame};
pub use image_file::read_still;
pub use live::LiveCamera;
pub use live_handle::LiveHandle;
pub use pool::BufferPool;
pub use source::{Source, Stream};
pub use source_id::compute_source_id;
