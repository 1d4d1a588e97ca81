//! A ray from the camera to an observed object, with its uncertainty.

use nalgebra::{Matrix3, UnitQuaternion, Vector3};

use super::error_model::{LEVER_ARM_SIGMA_M, TILT_SIGMA_RAD};
use super::local_estimate::LocalEstimate;
use crate::types::MonotonicTime;

#[derive(Clone, Copy, Debug)]
pub struct Ray {
    /// The capture time of the frame.
    pub time: MonotonicTime,
    /// The camera position, in metres north, east and down (NED) from a fixed local origin.
    pub origin: Vector3<f64>,
    /// The GNSS receiver's standard deviation on each axis.
    pub origin_sigma_m: Vector3<f64>,
    pub ned_from_camera: UnitQuaternion<f64>,
    /// The direction in camera axes (forward, right, down), scaled so that the forward component is 1.
    pub camera_vector: Vector3<f64>,
    /// The heading bias, which all rays have in common.
    pub heading_sigma_rad: f64,
    /// The angular noise, which is independent for each ray.
    pub noise_sigma_rad: f64,
}

impl Ray {
    /// The unit vector along the ray, in NED.
    pub fn direction(&self) -> Vector3<f64> {
        (self.ned_from_camera * self.camera_vector).normalize()
    }

    /// The same ray from `origin + offset`.
    pub fn translate(&self, offset: Vector3<f64>) -> Self {
        Self { origin: self.origin + offset, ..*self }
    }

    /// The distance from `origin` to the projection of `point` onto the ray. It is negative behind the camera.
    pub fn compute_range_m(&self, point: Vector3<f64>) -> f64 {
        (point - self.origin).dot(&self.direction())
    }

    pub fn compute_perpendicular_distance_m(&self, point: Vector3<f64>) -> f64 {
        (point - self.origin).cross(&self.direction()).norm()
    }

    /// The matrix that removes a vector's component along the ray.
    pub fn compute_perpendicular_projection(&self) -> Matrix3<f64> {
        let direction = self.direction();
        Matrix3::identity() - direction * direction.transpose()
    }

    /// The covariance of `origin`: the GNSS error and the lever arm.
    pub fn compute_origin_covariance(&self) -> Matrix3<f64> {
        Matrix3::from_diagonal(&self.origin_sigma_m.map(|sigma| sigma.powi(2) + LEVER_ARM_SIGMA_M.powi(2)))
    }

    /// The point on the ray at an independently measured `range_m`.
    pub fn estimate_point_at_range(&self, range_m: f64, range_sigma_m: f64) -> LocalEstimate {
        let direction = self.direction();
        let range_error = direction * range_sigma_m;
        let heading_error = Vector3::z().cross(&direction) * range_m * self.heading_sigma_rad;
        let angle_variance = TILT_SIGMA_RAD.powi(2) + self.noise_sigma_rad.powi(2);
        let covariance = range_error * range_error.transpose()
            + heading_error * heading_error.transpose()
            + self.compute_perpendicular_projection() * range_m.powi(2) * angle_variance;
        LocalEstimate {
            point: self.origin + direction * range_m,
            covariance,
            receiver_covariance: self.compute_origin_covariance(),
        }
    }
}
