//! Readers of input files.

mod camera_clock;
pub mod dji_srt;
mod dms;
#[cfg(feature = "vision")]
pub mod exif;
#[cfg(feature = "vision")]
mod exif_time;
pub mod mbtiles;
#[cfg(feature = "vision")]
pub mod opencv_calibration;
pub mod text;
pub mod tlog;
pub mod towers;
#[cfg(feature = "vision")]
pub mod yolo_dataset;
