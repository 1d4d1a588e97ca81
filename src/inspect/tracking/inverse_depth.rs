//! A scalar Kalman filter that estimates a tracked box's inverse depth from its parallax.
//!
//! On a fast pass a string moves several times its width between frames, in proportion to its inverse depth.

use nalgebra::{Point2, Vector2};

use crate::types::{Affine, BoundingBox, EgoMotion};

/// The standard deviation of the initial estimate, as a fraction of that estimate.
const INITIAL_RELATIVE_SIGMA: f32 = 0.45;
/// The lower bound on that fraction, because the centre of a box that the image border cuts does not follow the model.
const MIN_RELATIVE_SIGMA: f32 = 0.04;
/// In 1/m: a depth of 500 m.
const MIN_INVERSE_DEPTH: f32 = 0.002;
/// In 1/m: a depth of 2 m.
const MAX_INVERSE_DEPTH: f32 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct InverseDepthFilter {
    /// In 1/m.
    inverse_depth: f32,
    /// The variance of `inverse_depth`.
    variance: f32,
    /// The centre of the last observed box, propagated to the current frame.
    predicted_centre: Point2<f32>,
    /// The derivative of `predicted_centre` with respect to `inverse_depth`.
    jacobian: Vector2<f32>,
    /// The variance of `predicted_centre` that pose errors cause, in square pixels.
    noise_variance: f32,
}

/// The image motion near one pixel between two frames.
pub struct LocalMotion {
    pub affine: Affine,
    /// The variances in x and y that the errors of `affine` add to a position, in square pixels.
    pub added_variances: Vector2<f32>,
}

impl InverseDepthFilter {
    /// Initialises the depth from the diagonal of `bbox`. `object_size_m` is the typical length of the object in it.
    pub fn from_box_size(bbox: BoundingBox, object_size_m: f32, ego_motion: &EgoMotion) -> Self {
        let inverse_depth = (bbox.size().norm() / (ego_motion.focal_px * object_size_m)).min(MAX_INVERSE_DEPTH);
        Self {
            inverse_depth,
            variance: (INITIAL_RELATIVE_SIGMA * inverse_depth).powi(2),
            predicted_centre: bbox.centre(),
            jacobian: Vector2::zeros(),
            noise_variance: 0.0,
        }
    }

    /// Advances by one frame and returns the motion near `pixel`, or `None` if `pixel` moves behind the camera.
    pub fn predict(&mut self, ego_motion: &EgoMotion, pixel: Point2<f32>) -> Option<LocalMotion> {
        let affine = ego_motion.local_affine(pixel, self.inverse_depth)?;
        let previous_jacobian = self.jacobian;
        self.jacobian += ego_motion.compute_parallax(self.predicted_centre);
        self.predicted_centre = affine.transform_point(self.predicted_centre);
        let depth_ratio = (1.0 + ego_motion.translation.z * self.inverse_depth).clamp(0.5, 2.0);
        self.inverse_depth /= depth_ratio;

        let pose_sigma_rad = ego_motion.rotation_sigma_rad.hypot(ego_motion.translation_sigma_m * self.inverse_depth);
        let pose_variance = (ego_motion.focal_px * pose_sigma_rad).powi(2);
        self.noise_variance += pose_variance;

        let squared_jacobian_increase = self
            .jacobian
            .zip_map(&previous_jacobian, |current, previous| (current * current - previous * previous).max(0.0));
        let added_variances = (squared_jacobian_increase * self.variance).add_scalar(pose_variance);
        Some(LocalMotion { affine, added_variances })
    }

    /// Corrects the depth with the centre of an observed box, whose errors in x and y are `centre_sigmas_px`.
    pub fn update(&mut self, observed_centre: Point2<f32>, centre_sigmas_px: Vector2<f32>) {
        let innovation = observed_centre - self.predicted_centre;
        let variance_from_depth = self.jacobian.norm_squared() * self.variance;
        let parallax_direction = self.jacobian.try_normalize(f32::EPSILON).unwrap_or_default();
        let measurement_sigma_px = 1.0 + centre_sigmas_px.component_mul(&parallax_direction).norm();
        let innovation_variance = variance_from_depth + self.noise_variance + measurement_sigma_px.powi(2);
        let depth_fraction = variance_from_depth / innovation_variance;

        let correction = self.jacobian.dot(&innovation) * self.variance / innovation_variance;
        self.inverse_depth = (self.inverse_depth + correction).clamp(MIN_INVERSE_DEPTH, MAX_INVERSE_DEPTH);
        let min_variance = (MIN_RELATIVE_SIGMA * self.inverse_depth).powi(2);
        self.variance = (self.variance * (1.0 - depth_fraction)).max(min_variance);

        self.predicted_centre = observed_centre;
        self.jacobian = Vector2::zeros();
        self.noise_variance = 0.0;
    }

    /// Copies the estimate of `other` if that has the smaller relative variance.
    pub fn copy_depth_if_more_precise(&mut self, other: &Self) {
        if other.relative_variance() < self.relative_variance() {
            self.inverse_depth = other.inverse_depth;
            self.variance = other.variance;
        }
    }

    fn relative_variance(&self) -> f32 {
        self.variance / self.inverse_depth.powi(2)
    }
}
