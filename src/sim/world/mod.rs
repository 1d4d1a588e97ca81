//! The ground truth: a power line and the flights along it.
//!
//! Positions are in metres north, east and down (NED) of [`WORLD_ORIGIN`].

pub mod camera;
pub mod disc_model;
pub mod flight;
mod insulator;
mod manoeuvre;
mod occlusion;
mod power_line;
pub mod tower;

pub use camera::Camera;
pub use flight::Flight;
pub use insulator::{Defect, DefectClass, InsulatorString};
pub use occlusion::Occlusion;
pub use power_line::{WORLD_ORIGIN, World};
pub use tower::Tower;
