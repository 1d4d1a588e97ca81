//! Turns detections and camera poses into findings and observation records.
//!
//! The module has no I/O, async or clock reads, so the same input gives the same actions. The entry point is
//! [`InspectionEngine`].

mod coverage;
mod engine;
mod findings;
mod frame_plan;
mod frame_stamp;
mod geolocation;
mod interface;
mod mapping;
#[cfg(test)]
mod tests;
mod tile_scheduler;
mod tracking;

pub use coverage::string_count::{StringCount, TowerLandmarks, count_strings, locate_landmark};
pub use engine::InspectionEngine;
pub use findings::same_defect::is_same_defect;
pub use frame_plan::FramePlan;
pub use geolocation::calibration::{Calibration, CalibrationResult, ParameterEstimate};
pub use interface::{Action, Alert, DetectorInfo, Event, InspectionConfig, Observation, Surroundings, SurveyConfig};
pub use tracking::string_tracker::{Track, Tracker};
