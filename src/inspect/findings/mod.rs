//! Confirms defects, merges duplicates and decides when to alert.
//!
//! Data flows one way, and [`aggregator`] moves it:
//!
//! ```text
//! defect tracker ───┬─▶ defect states ─┬─▶ submap builder ─▶ submap
//! string tracklets ─┘                  │                       ▼
//!                                      └─────────────────▶ finding registry ─▶ actions
//! ```

pub mod aggregator;
pub mod defect_state;
pub mod defect_states;
mod defect_track;
pub mod defect_tracker;
pub mod detection_history;
mod duplicates;
pub mod finding_table;
mod keyframe;
pub mod offset_history;
mod photo_batch;
mod registry;
mod repeated_finding;
pub mod same_defect;
mod string_anchor;
