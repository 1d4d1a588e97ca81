//! Operating system services: atomic files, file ownership, GStreamer, logging and systemd.

pub mod atomic_file;
pub mod file_owner;
#[cfg(feature = "vision")]
pub mod gstreamer;
pub mod limited_read;
pub mod logging;
pub mod systemd;
