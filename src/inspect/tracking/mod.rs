//! Multi-object tracking of insulator strings, with camera motion compensation.

pub mod assignment;
pub mod ego_motion;
pub mod inverse_depth;
pub mod kalman;
pub mod string_tracker;
