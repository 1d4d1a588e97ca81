//! Triangulates a point and its covariance from the rays of one object, by robust Gauss-Newton.
//!
//! Averaging removes noise but not bias, so the biases are parameters of the fit, each with a Gaussian prior. The
//! observable part of a bias is corrected, and the unobservable part enters the covariance.

use nalgebra::{Const, Matrix3, SMatrix, SVector, UnitQuaternion, Vector2, Vector3};

use super::error_model::compute_gnss_drift_fraction;
use super::error_model::{FOCAL_RELATIVE_SIGMA, TILT_SIGMA_RAD};
use super::gauss_newton::{NormalEquations, RobustLoss, Solution};
use super::local_estimate::LocalEstimate;
use super::ray::Ray;
use crate::types::MonotonicTime;

const MIN_RAY_COUNT: usize = 3;
const MAX_ITERATIONS: usize = 20;
/// The fit has converged when the norm of a step is at most this.
const CONVERGENCE_TOLERANCE: f64 = 0.01;
/// The scale of the robust loss: a ray with a larger residual is down-weighted.
const OUTLIER_SIGMAS: f64 = 3.0;
/// The median of the chi-squared distribution with two degrees of freedom, which the squared residuals should follow.
const EXPECTED_MEDIAN_SQUARED_RESIDUAL: f64 = 1.39;
/// A fit that needs a bias of this many prior standard deviations is rejected.
const MAX_BIAS_SIGMAS: f64 = 4.0;
/// If the depth's standard deviation exceeds this fraction of the range, its error is far from Gaussian.
const MAX_DEPTH_RELATIVE_SIGMA: f64 = 0.15;
/// The point must be further than this in front of every camera.
const MIN_DEPTH_M: f64 = 0.5;
/// A constant rate models most of the GNSS drift. This fraction of it is treated as noise.
const UNMODELLED_DRIFT_FRACTION: f64 = 0.5;

const POINT_PARAMETER_COUNT: usize = 3;
const BIAS_PARAMETER_COUNT: usize = 7;
const PARAMETER_COUNT: usize = POINT_PARAMETER_COUNT + BIAS_PARAMETER_COUNT;

/// The point in metres, then the biases, each in units of its prior standard deviation: heading, pitch, roll, focal
/// length, and the GNSS drift rates north, east and down.
type ParameterVector = SVector<f64, PARAMETER_COUNT>;

/// `rays` must be sorted by time. Returns `None` if their baseline is too short or they do not intersect.
pub fn triangulate_rays(rays: &[Ray]) -> Option<LocalEstimate> {
    if rays.len() < MIN_RAY_COUNT {
        return None;
    }
    let problem = TriangulationProblem::new(rays);
    let mut parameters = ParameterVector::zeros();
    parameters.fixed_rows_mut::<POINT_PARAMETER_COUNT>(0).copy_from(&triangulate_linear(rays)?);

    for _ in 0..MAX_ITERATIONS {
        let solution = problem.solve_linearised(&parameters)?;
        parameters -= solution.step;
        if solution.step.norm() <= CONVERGENCE_TOLERANCE {
            return problem.build_estimate(&parameters, &solution);
        }
    }
    None
}

/// The point with the least sum of squared distances to `rays`. Returns `None` if they are parallel.
pub fn triangulate_linear(rays: &[Ray]) -> Option<Vector3<f64>> {
    let normal_matrix: Matrix3<f64> = rays.iter().map(Ray::compute_perpendicular_projection).sum();
    let right_hand_side: Vector3<f64> =
        rays.iter().map(|ray| ray.compute_perpendicular_projection() * ray.origin).sum();
    Some(normal_matrix.cholesky()?.solve(&right_hand_side))
}

/// Whether all `rays` pass one point in front of them, within their noise and the GNSS drift between them.
pub fn has_common_intersection(rays: &[Ray]) -> bool {
    const DISC_RADIUS_M: f64 = 0.13;
    // However poor the poses are, two defects must not be merged: a duplicate finding does less harm.
    const MAX_TOLERANCE_M: f64 = 0.5;
    // All rays from a hovering camera intersect near it, but no aircraft flies this close to a live line.
    const MIN_RANGE_M: f64 = 5.0;
    // Rays with a shorter baseline give no depth, and are compared at `HOVER_RANGE_M`.
    const MAX_HOVER_BASELINE_M: f64 = 0.5;
    const HOVER_RANGE_M: f64 = 25.0;

    let is_hovering = rays.iter().all(|ray| (ray.origin - rays[0].origin).norm() < MAX_HOVER_BASELINE_M);
    let point = if is_hovering {
        rays.iter().map(|ray| ray.origin + ray.direction() * HOVER_RANGE_M).sum::<Vector3<f64>>() / rays.len() as f64
    } else {
        let Some(point) = triangulate_linear(rays) else { return false };
        point
    };

    let start_s = rays.iter().map(|ray| ray.time.0).fold(f64::MAX, f64::min);
    let end_s = rays.iter().map(|ray| ray.time.0).fold(f64::MIN, f64::max);
    let drift_fraction = compute_gnss_drift_fraction(end_s - start_s);
    rays.iter().all(|ray| {
        let range_m = ray.compute_range_m(point);
        let noise_tolerance_m = 2.0 * range_m * ray.noise_sigma_rad;
        let drift_tolerance_m = 1.5 * drift_fraction * ray.origin_sigma_m.x;
        let tolerance_m = (DISC_RADIUS_M + noise_tolerance_m + drift_tolerance_m).min(MAX_TOLERANCE_M);
        range_m > MIN_RANGE_M && ray.compute_perpendicular_distance_m(point) < tolerance_m
    })
}

struct TriangulationProblem<'a> {
    rays: &'a [Ray],
    /// The GNSS drift is linear in time, and zero at this time.
    mid_time: MonotonicTime,
    duration_s: f64,
    /// The GNSS drift over `duration_s`, as a fraction of a ray's `origin_sigma_m`.
    drift_fraction: f64,
}

impl<'a> TriangulationProblem<'a> {
    /// `rays` must not be empty.
    fn new(rays: &'a [Ray]) -> Self {
        let start_time = rays[0].time;
        let duration_s = (rays[rays.len() - 1].time - start_time).max(1e-3);
        Self {
            rays,
            mid_time: start_time + duration_s / 2.0,
            duration_s,
            drift_fraction: compute_gnss_drift_fraction(duration_s),
        }
    }

    fn solve_linearised(&self, parameters: &ParameterVector) -> Option<Solution<Const<PARAMETER_COUNT>>> {
        // The point has no prior, and each bias has a standard normal one.
        let prior_diagonal = ParameterVector::from_fn(|index, _| if index < POINT_PARAMETER_COUNT { 0.0 } else { 1.0 });
        let mut equations = NormalEquations::new(parameters, SMatrix::from_diagonal(&prior_diagonal), self.rays.len());
        let all_indices: [usize; PARAMETER_COUNT] = std::array::from_fn(|index| index);
        let loss = RobustLoss::Cauchy { scale: OUTLIER_SIGMAS };
        for ray in self.rays {
            let sigma = self.compute_residual_sigma(ray, parameters.xyz());
            equations.add_residual(all_indices, loss, |values| Some(self.compute_residual(ray, values)? / sigma))?;
        }
        equations.solve()
    }

    /// The standard deviation of a ray's residual, in normalised image coordinates.
    fn compute_residual_sigma(&self, ray: &Ray, point: Vector3<f64>) -> f64 {
        let range_m = (point - ray.origin).norm();
        let drift_sigma_rad = UNMODELLED_DRIFT_FRACTION * self.drift_fraction * ray.origin_sigma_m.x / range_m;
        ray.noise_sigma_rad.hypot(drift_sigma_rad) * ray.camera_vector.norm_squared()
    }

    /// The reprojection error in normalised image coordinates, or `None` if the point is not in front of the camera.
    fn compute_residual(&self, ray: &Ray, parameters: &ParameterVector) -> Option<Vector2<f64>> {
        let [x, y, z, heading_bias, pitch_bias, roll_bias, focal_bias, drift_north, drift_east, drift_down] =
            (*parameters).into();
        let drift_m =
            Vector3::new(drift_north, drift_east, drift_down).component_mul(&ray.origin_sigma_m) * self.drift_fraction;
        let camera_position = ray.origin + drift_m * ((ray.time - self.mid_time) / self.duration_s);

        let heading_correction = UnitQuaternion::from_scaled_axis(Vector3::z() * heading_bias * ray.heading_sigma_rad);
        let tilt_correction =
            UnitQuaternion::from_scaled_axis(Vector3::new(roll_bias, pitch_bias, 0.0) * TILT_SIGMA_RAD);
        let ned_from_camera = heading_correction * ray.ned_from_camera * tilt_correction;

        let point_in_camera = ned_from_camera.inverse_transform_vector(&(Vector3::new(x, y, z) - camera_position));
        let projected = point_in_camera.yz() / point_in_camera.x * (1.0 + focal_bias * FOCAL_RELATIVE_SIGMA);
        (point_in_camera.x > MIN_DEPTH_M).then_some(projected - ray.camera_vector.yz())
    }

    /// Returns `None` if the residuals, a bias or the depth error of the converged fit are too large.
    fn build_estimate(
        &self,
        parameters: &ParameterVector,
        solution: &Solution<Const<PARAMETER_COUNT>>,
    ) -> Option<LocalEstimate> {
        let point = parameters.xyz();
        // Residuals that are larger than expected inflate the covariance.
        let variance_factor = (solution.median_squared_residual / EXPECTED_MEDIAN_SQUARED_RESIDUAL).max(1.0);
        let covariance = solution.covariance.fixed_view::<3, 3>(0, 0) * variance_factor;

        let line_of_sight = point - self.rays[self.rays.len() / 2].origin;
        let depth_sigma_m = (line_of_sight.dot(&(covariance * line_of_sight)) / line_of_sight.norm_squared()).sqrt();
        let largest_bias_sigmas = parameters.fixed_rows::<BIAS_PARAMETER_COUNT>(POINT_PARAMETER_COUNT).amax();
        let is_valid = variance_factor < OUTLIER_SIGMAS.powi(2)
            && largest_bias_sigmas < MAX_BIAS_SIGMAS
            && depth_sigma_m < MAX_DEPTH_RELATIVE_SIGMA * line_of_sight.norm();
        if !is_valid {
            return None;
        }
        let receiver_covariance =
            self.rays.iter().map(Ray::compute_origin_covariance).sum::<Matrix3<f64>>() / self.rays.len() as f64;
        Some(LocalEstimate { point, covariance, receiver_covariance })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Returns 21 exact rays from a flight northwards at 2 m/s, with the camera facing east.
    fn create_flyby_rays(target: Vector3<f64>, spacing_m: f64) -> Vec<Ray> {
        let ned_from_camera = UnitQuaternion::from_euler_angles(0.0, 0.0, 90f64.to_radians());
        let create_ray = |index: i32| {
            let origin = Vector3::x() * f64::from(index) * spacing_m;
            let target_in_camera = ned_from_camera.inverse_transform_vector(&(target - origin));
            Ray {
                time: MonotonicTime(origin.x / 2.0),
                origin,
                origin_sigma_m: Vector3::repeat(0.03),
                ned_from_camera,
                camera_vector: target_in_camera / target_in_camera.x,
                heading_sigma_rad: 0.02,
                noise_sigma_rad: 0.004,
            }
        };
        (-10..=10).map(create_ray).collect()
    }

    #[test]
    fn triangulation_fails_without_baseline_and_for_diverging_rays() {
        let target = Vector3::new(0.0, 20.0, 3.0);
        assert!(triangulate_rays(&create_flyby_rays(target, 0.001)).is_none());

        let diverging_rays: Vec<_> =
            create_flyby_rays(target, 1.0).into_iter().map(|ray| Ray { origin: -ray.origin, ..ray }).collect();
        assert!(triangulate_rays(&diverging_rays).is_none());
    }

    #[test]
    fn only_rays_of_one_defect_intersect_at_any_noise_level() {
        let target = Vector3::new(0.0, 20.0, 3.0);
        for (spacing_m, noise_sigma_rad) in [(0.3, 0.004), (0.3, 0.13), (0.0, 0.004), (0.0, 0.13)] {
            let has_intersection = |target_separation_m: f64| {
                let early_rays = create_flyby_rays(target, spacing_m);
                let late_rays = create_flyby_rays(target + Vector3::z() * target_separation_m, spacing_m);
                let rays: Vec<_> = early_rays[..9]
                    .iter()
                    .chain(&late_rays[12..])
                    .map(|ray| Ray { noise_sigma_rad, origin_sigma_m: Vector3::repeat(1.5), ..*ray })
                    .collect();
                has_common_intersection(&rays)
            };
            assert!(has_intersection(0.0), "spacing_m={spacing_m}, noise_sigma_rad={noise_sigma_rad}");
            assert!(!has_intersection(1.2), "spacing_m={spacing_m}, noise_sigma_rad={noise_sigma_rad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::proptest_config() })]

        #[test]
        fn outlier_rays_of_a_neighbouring_string_do_not_bias_the_point(
            (north, east, down) in (-5.0..5.0, 12.0..30.0, -5.0..5.0),
            first_outlier_index in 0..19usize,
        ) {
            let target = Vector3::new(north, east, down);
            let mut rays = create_flyby_rays(target, 1.0);
            let neighbour_rays = create_flyby_rays(target + Vector3::new(0.0, 0.0, 3.0), 1.0);
            let outlier_indices = first_outlier_index..first_outlier_index + 3;
            rays[outlier_indices.clone()].copy_from_slice(&neighbour_rays[outlier_indices]);

            let LocalEstimate { point, covariance, .. } = triangulate_rays(&rays).unwrap();
            prop_assert!((point - target).norm() < 0.15, "{point}");
            prop_assert!(covariance.trace().sqrt() > 0.02 * east, "the covariance must include the biases");
        }
    }
}
