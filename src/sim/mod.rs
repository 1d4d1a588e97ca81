//! The simulator: a power line and flights along it, with known ground truth.
//!
//! Each flight samples its own sensor errors, which the inspection under test does not receive. Every result is
//! a function of the seed, so reordering random draws changes the published figures.

mod autopilot;
mod camera_config;
mod detector;
mod detector_errors;
mod evaluation;
mod ground_truth_matcher;
mod headless;
mod noise;
mod summary;
// Only the renderer reads the appearance fields.
#[cfg_attr(not(feature = "vision"), expect(dead_code))]
mod world;

#[cfg(feature = "vision")]
mod live_playback;
#[cfg(feature = "vision")]
mod render;
#[cfg(feature = "vision")]
mod rendered_flight;
#[cfg(feature = "vision")]
mod training_set;

pub use headless::run_flight;
#[cfg(feature = "vision")]
pub use live_playback::stream_flight;
#[cfg(feature = "vision")]
pub use rendered_flight::RenderedFlight;
pub use summary::EvaluationSummary;
#[cfg(feature = "vision")]
pub use training_set::TrainingSet;
