//! Image operations: resizing, drawing, JPEG encoding, frame health and motion estimation by phase correlation.

mod canvas;
pub mod context_image;
mod frame_difference;
mod frame_health;
#[cfg(test)]
mod frame_health_tests;
mod global_motion;
mod phase_correlation;
mod resize;

pub use canvas::{Canvas, Colour, compute_crop_size};
pub use frame_health::{FrameHealth, FrameHealthMonitor, FrameStats};
pub use global_motion::GlobalMotionEstimator;
pub use phase_correlation::{Spectrum, SpectrumExtractor};
pub use resize::{Filter, Resampler};
