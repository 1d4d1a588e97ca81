//! A position estimate in a local north-east-down (NED) frame, and its conversion to geodetic coordinates.

use nalgebra::{Matrix3, Vector3};

use crate::types::{GeoPoint, LocalizationMethod, Position, PositionEstimate};

/// The 95% quantile of the standard normal distribution.
const NORMAL_QUANTILE_95: f64 = 1.645;

#[derive(Clone, Copy)]
pub struct LocalEstimate {
    /// Metres north, east and down from the local origin.
    pub point: Vector3<f64>,
    /// In square metres, without `receiver_covariance`.
    pub covariance: Matrix3<f64>,
    /// The GNSS receiver's error. It shifts all rays equally, so no fit can observe it.
    pub receiver_covariance: Matrix3<f64>,
}

impl LocalEstimate {
    /// The error radius includes `receiver_covariance`.
    pub fn to_position(self, local_origin: GeoPoint, method: LocalizationMethod) -> Position {
        Position {
            point: local_origin.offset_by_ned(self.point),
            method,
            error_m: compute_radius_95(self.covariance + self.receiver_covariance) as f32,
        }
    }

    /// The covariance excludes `receiver_covariance`.
    pub fn to_position_estimate(self, local_origin: GeoPoint) -> PositionEstimate {
        PositionEstimate { point: local_origin.offset_by_ned(self.point), covariance: self.covariance }
    }
}

/// The radius of the sphere that contains 95% of a Gaussian error with this `covariance`.
///
/// The squared error is approximated by a scaled chi-squared distribution with the same mean and variance
/// (Satterthwaite), whose quantile comes from the Wilson-Hilferty cube-root transformation.
fn compute_radius_95(covariance: Matrix3<f64>) -> f64 {
    let cube_root_variance = 2.0 * covariance.norm_squared() / (9.0 * covariance.trace().powi(2));
    let cube_root_quantile = 1.0 - cube_root_variance + NORMAL_QUANTILE_95 * cube_root_variance.sqrt();
    (covariance.trace() * cube_root_quantile.powi(3)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn radius_95_matches_chi_quantiles_in_one_two_and_three_dimensions() {
        for (variances, expected) in [([1.0, 0.0, 0.0], 1.960), ([1.0, 1.0, 0.0], 2.448), ([1.0, 1.0, 1.0], 2.795)] {
            let radius = compute_radius_95(Matrix3::from_diagonal(&variances.into()));
            assert!((radius / expected - 1.0).abs() < 0.015, "radius is {radius}, expected {expected}");
        }
    }
}
