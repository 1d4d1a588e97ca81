//! Estimates positions from camera rays, and calibrates the camera from the same geometry.

mod bundle_adjustment;
pub mod calibration;
pub mod error_model;
mod gauss_newton;
pub mod geolocator;
pub mod local_estimate;
pub mod multi_view;
mod ray;
pub mod ray_bundle;
pub mod single_ray;
pub mod triangulate;
