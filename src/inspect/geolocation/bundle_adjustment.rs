//! Fits corrections to the camera's delay, mounting and focal length to string tracks, by robust Gauss-Newton.
//!
//! The strings' positions, the compass bias and the GNSS drift are fitted too, so that whatever the flight leaves
//! unobservable appears in the standard deviations.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use nalgebra::{DMatrix, DVector, Dyn, SVector, UnitQuaternion, Vector2, Vector3};

use super::error_model::compute_gnss_drift_fraction;
use super::gauss_newton::{NormalEquations, RobustLoss, Solution};
use super::ray::Ray;
use super::triangulate::triangulate_linear;
use crate::types::{CameraOrientation, GeoPoint, GnssFix, MonotonicTime};

/// The fit uses the time window of this length that has the most track samples.
const WINDOW_S: f64 = 60.0;
const MIN_TRACK_DURATION_S: f64 = 3.0;
/// The direction to a string must change by more than this along its track.
const MIN_PARALLAX_RAD: f64 = 0.3;
/// A string's initial position must be further than this along each of its rays.
const MIN_RANGE_M: f64 = 3.0;
const MAX_TRACKS: usize = 24;

/// The GNSS drift is piecewise linear between knots at this interval.
const KNOT_INTERVAL_S: f64 = 2.0;
const KNOT_COUNT: usize = (WINDOW_S / KNOT_INTERVAL_S) as usize + 2;
/// The angular noise of a box's centre and the attitude, inflated because consecutive samples are correlated.
const NOISE_SIGMA_RAD: f64 = 0.3f64.to_radians();
const DELAY_PRIOR_SIGMA_S: f64 = 0.3;
const MOUNT_PRIOR_SIGMA_RAD: f64 = 5f64.to_radians();
const FOCAL_CHANGE_PRIOR_SIGMA: f64 = 0.1;
/// Keeps the information matrix positive definite in the parameters that have no prior.
const MIN_PRIOR_INFORMATION: f64 = 1e-8;
/// Depths are clamped to this, so that the projection stays finite.
const MIN_DEPTH_M: f64 = 0.5;

const ITERATION_COUNT: i32 = 25;
/// The scale of the robust loss, in standard deviations, after annealing.
const FINAL_LOSS_SCALE: f64 = 2.0;
/// Added to that scale and halved at each iteration. With a wrong delay, every sample is an outlier at first.
const INITIAL_EXTRA_LOSS_SCALE: f64 = 40.0;
const MAX_MEDIAN_RESIDUAL_SIGMAS: f64 = 3.0;

// The indices of the parameters on which every residual depends.
const DELAY_INDEX: usize = 0;
/// Roll, pitch and yaw.
const MOUNT_INDICES: [usize; 3] = [1, 2, 3];
const FOCAL_CHANGE_INDEX: usize = 4;
const HEADING_BIAS_INDEX: usize = 5;
const SHARED_PARAMETER_COUNT: usize = 6;

/// One residual depends on the shared parameters, its string's position, and the drift at the previous and next knots.
const RESIDUAL_PARAMETER_COUNT: usize = SHARED_PARAMETER_COUNT + 3 * 3;

/// The reported camera pose at one frame.
#[derive(Clone, Copy)]
pub struct PoseSample {
    pub time: MonotonicTime,
    pub fix: GnssFix,
    pub orientation: CameraOrientation,
}

/// One observation of a string's centre.
pub struct TrackSample {
    pub time: MonotonicTime,
    /// The direction in camera axes (forward, right, down), scaled so that the forward component is 1.
    pub camera_vector: Vector3<f64>,
}

/// The fitted corrections, relative to the configuration with which the poses were recorded.
pub struct CameraCorrections {
    pub delay_s: f64,
    pub delay_sigma_s: f64,
    /// Multiplies the configured mounting rotation on the right.
    pub mount_rotation: UnitQuaternion<f64>,
    /// For roll, pitch and yaw.
    pub mount_sigmas_rad: [f64; 3],
    /// The relative change of the focal length.
    pub focal_change: f64,
    pub focal_change_sigma: f64,
}

pub struct BundleAdjustment<'a> {
    trajectory: Trajectory<'a>,
    /// The first pose of the time window.
    start_pose: PoseSample,
    tracks: Vec<&'a [TrackSample]>,
    /// The shared parameters, then the position of each string, then the GNSS drift at each knot. Positions and drifts
    /// are in metres north, east and down.
    parameters: DVector<f64>,
}

impl<'a> BundleAdjustment<'a> {
    /// Selects the time window and the tracks, and initialises each string's position by linear triangulation.
    ///
    /// There must be at least two `poses`, including one at the time of each sample. All are sorted by time.
    pub fn new(poses: &'a [PoseSample], tracks: impl Iterator<Item = &'a [TrackSample]>) -> Result<Self> {
        let long_tracks: Vec<_> = tracks.filter(|samples| has_min_duration(samples)).collect();
        let start_time = find_best_window_start(&long_tracks).with_context(|| {
            format!("no string was tracked for at least {MIN_TRACK_DURATION_S} s with a camera pose; orbit a tower")
        })?;
        let start_pose = poses[poses.partition_point(|pose| pose.time < start_time)];
        let trajectory = Trajectory { poses, local_origin: start_pose.fix.point };

        let mut triangulated_tracks: Vec<_> = clip_to_window(&long_tracks, start_pose.time)
            .filter_map(|samples| Some((samples, trajectory.triangulate_track(samples)?)))
            .collect();
        ensure!(
            !triangulated_tracks.is_empty(),
            "no string track can be triangulated: expected over {:.0} degrees of parallax at a range over \
             {MIN_RANGE_M} m; orbit a tower",
            MIN_PARALLAX_RAD.to_degrees()
        );
        triangulated_tracks.sort_by_key(|(samples, _)| Reverse(samples.len()));
        triangulated_tracks.truncate(MAX_TRACKS);

        let mut parameters = DVector::zeros(SHARED_PARAMETER_COUNT + 3 * triangulated_tracks.len() + 3 * KNOT_COUNT);
        for (track_index, (_, position)) in triangulated_tracks.iter().enumerate() {
            parameters.fixed_rows_mut::<3>(get_position_index(track_index)).copy_from(position);
        }
        let tracks = triangulated_tracks.into_iter().map(|(samples, _)| samples).collect();
        Ok(Self { trajectory, start_pose, tracks, parameters })
    }

    pub fn track_count(&self) -> usize {
        self.tracks.len()
    }

    pub fn optimise(mut self) -> Result<CameraCorrections> {
        let mut solution = self.run_iteration(0)?;
        for iteration in 1..ITERATION_COUNT {
            solution = self.run_iteration(iteration)?;
        }
        let median_residual_sigmas = solution.median_squared_residual.sqrt();
        let is_good_fit = median_residual_sigmas < MAX_MEDIAN_RESIDUAL_SIGMAS;
        ensure!(
            is_good_fit,
            "the median reprojection error is {median_residual_sigmas:.1} standard deviations, expected less than \
             {MAX_MEDIAN_RESIDUAL_SIGMAS}; check that telemetry and video belong together"
        );

        let get_sigma = |index: usize| solution.covariance[(index, index)].sqrt();
        Ok(CameraCorrections {
            delay_s: self.parameters[DELAY_INDEX],
            delay_sigma_s: get_sigma(DELAY_INDEX),
            mount_rotation: compute_mount_correction(self.parameters.as_slice()),
            mount_sigmas_rad: MOUNT_INDICES.map(get_sigma),
            focal_change: self.parameters[FOCAL_CHANGE_INDEX],
            focal_change_sigma: get_sigma(FOCAL_CHANGE_INDEX),
        })
    }

    fn run_iteration(&mut self, iteration: i32) -> Result<Solution<Dyn>> {
        let scale = FINAL_LOSS_SCALE + INITIAL_EXTRA_LOSS_SCALE * 0.5f64.powi(iteration);
        let solution = self.solve_linearised(RobustLoss::GemanMcClure { scale }).with_context(|| {
            format!("the fit is singular at iteration {iteration}; check that telemetry and video belong together")
        })?;
        self.parameters -= &solution.step;
        Ok(solution)
    }

    fn solve_linearised(&self, loss: RobustLoss) -> Option<Solution<Dyn>> {
        let sample_count = self.tracks.iter().map(|samples| samples.len()).sum();
        let mut equations = NormalEquations::new(&self.parameters, self.build_prior_information(), sample_count);
        for (track_index, &samples) in self.tracks.iter().enumerate() {
            for sample in samples {
                let fractional_knot = (sample.time - self.start_pose.time) / KNOT_INTERVAL_S;
                let indices = self.list_parameter_indices(track_index, fractional_knot as usize);
                equations.add_residual(indices, loss, |values| {
                    Some(self.compute_residual(sample, fractional_knot.fract(), values))
                })?;
            }
        }
        equations.solve()
    }

    /// The parameters that a sample of the track between `knot_index` and the next knot depends on.
    fn list_parameter_indices(&self, track_index: usize, knot_index: usize) -> [usize; RESIDUAL_PARAMETER_COUNT] {
        let position_index = get_position_index(track_index);
        let drift_index = self.get_drift_index(knot_index);
        std::array::from_fn(|index| match index.checked_sub(SHARED_PARAMETER_COUNT) {
            None => index,
            Some(offset @ 0..3) => position_index + offset,
            Some(offset) => drift_index + offset - 3,
        })
    }

    /// The reprojection error in standard deviations.
    ///
    /// `values` is ordered as in [`Self::list_parameter_indices`]. `knot_fraction` runs from 0 at the previous knot to
    /// 1 at the next.
    fn compute_residual(
        &self,
        sample: &TrackSample,
        knot_fraction: f64,
        values: &SVector<f64, RESIDUAL_PARAMETER_COUNT>,
    ) -> Vector2<f64> {
        let [string_position, previous_drift, next_drift] =
            [0, 3, 6].map(|offset| values.fixed_rows::<3>(SHARED_PARAMETER_COUNT + offset).into_owned());
        let drift = previous_drift.lerp(&next_drift, knot_fraction);

        let exposure_time = MonotonicTime(sample.time.0 - values[DELAY_INDEX]);
        let (camera_position, reported_rotation) = self.trajectory.interpolate_pose(exposure_time);
        let heading_correction = UnitQuaternion::from_scaled_axis(Vector3::z() * values[HEADING_BIAS_INDEX]);
        let ned_from_camera = heading_correction * reported_rotation * compute_mount_correction(values.as_slice());

        let string_in_camera = ned_from_camera.inverse_transform_vector(&(string_position - camera_position - drift));
        let projected =
            string_in_camera.yz() / string_in_camera.x.max(MIN_DEPTH_M) * (1.0 + values[FOCAL_CHANGE_INDEX]);
        (projected - sample.camera_vector.yz()) / NOISE_SIGMA_RAD
    }

    fn build_prior_information(&self) -> DMatrix<f64> {
        let parameter_count = self.parameters.len();
        let mut information = DMatrix::identity(parameter_count, parameter_count) * MIN_PRIOR_INFORMATION;

        let mut set_prior_sigma = |index: usize, sigma: f64| information[(index, index)] = sigma.powi(-2);
        set_prior_sigma(DELAY_INDEX, DELAY_PRIOR_SIGMA_S);
        for index in MOUNT_INDICES {
            set_prior_sigma(index, MOUNT_PRIOR_SIGMA_RAD);
        }
        set_prior_sigma(FOCAL_CHANGE_INDEX, FOCAL_CHANGE_PRIOR_SIGMA);
        set_prior_sigma(HEADING_BIAS_INDEX, f64::from(self.start_pose.orientation.heading_sigma_deg).to_radians());

        // The drift is a random walk from zero: a constant GNSS error would only shift the strings' positions.
        let gnss_sigma_m = f64::from(self.start_pose.fix.horizontal_sigma_m.max(0.01));
        let increment_information = (gnss_sigma_m * compute_gnss_drift_fraction(KNOT_INTERVAL_S)).powi(-2);
        for index in self.get_drift_index(0)..parameter_count {
            information[(index, index)] += increment_information;
            if index >= self.get_drift_index(1) {
                // The same axis at the previous knot.
                let previous_index = index - 3;
                information[(previous_index, previous_index)] += increment_information;
                information[(index, previous_index)] = -increment_information;
                information[(previous_index, index)] = -increment_information;
            }
        }
        information
    }

    /// The index of the first of a knot's three parameters.
    fn get_drift_index(&self, knot_index: usize) -> usize {
        SHARED_PARAMETER_COUNT + 3 * self.tracks.len() + 3 * knot_index
    }
}

/// The index of the first of a string's three parameters.
fn get_position_index(track_index: usize) -> usize {
    SHARED_PARAMETER_COUNT + 3 * track_index
}

/// `parameters` must start with the shared parameters.
fn compute_mount_correction(parameters: &[f64]) -> UnitQuaternion<f64> {
    let [roll, pitch, yaw] = MOUNT_INDICES.map(|index| parameters[index]);
    UnitQuaternion::from_euler_angles(roll, pitch, yaw)
}

fn has_min_duration(samples: &[TrackSample]) -> bool {
    samples.last().is_some_and(|last| last.time - samples[0].time >= MIN_TRACK_DURATION_S)
}

/// Of the windows that start with a track, finds the one with the most samples. No track may be empty.
fn find_best_window_start(tracks: &[&[TrackSample]]) -> Option<MonotonicTime> {
    let count_samples = |&start_time: &MonotonicTime| clip_to_window(tracks, start_time).map(<[_]>::len).sum::<usize>();
    tracks.iter().map(|samples| samples[0].time).max_by_key(count_samples)
}

/// The part of each track in the window from `start_time`, if that part lasts at least [`MIN_TRACK_DURATION_S`].
fn clip_to_window<'a>(
    tracks: &[&'a [TrackSample]],
    start_time: MonotonicTime,
) -> impl Iterator<Item = &'a [TrackSample]> {
    let clipped_tracks = tracks.iter().map(move |&samples| {
        let start_index = samples.partition_point(|sample| sample.time < start_time);
        let end_index = samples.partition_point(|sample| sample.time < start_time + WINDOW_S);
        &samples[start_index..end_index]
    });
    clipped_tracks.filter(|samples| has_min_duration(samples))
}

/// The reported camera poses as a continuous function of time.
struct Trajectory<'a> {
    /// At least two, sorted by time.
    poses: &'a [PoseSample],
    local_origin: GeoPoint,
}

impl Trajectory<'_> {
    /// The position in metres north, east and down from `local_origin`, and the rotation from camera axes to those
    /// axes. Extrapolates beyond the first and last poses.
    fn interpolate_pose(&self, time: MonotonicTime) -> (Vector3<f64>, UnitQuaternion<f64>) {
        let index = self.poses.partition_point(|pose| pose.time <= time).clamp(1, self.poses.len() - 1);
        let before = &self.poses[index - 1];
        let after = &self.poses[index];
        let fraction = (time - before.time) / (after.time - before.time).max(1e-3);

        let position_before = self.local_origin.ned_to(&before.fix.point);
        let position_after = self.local_origin.ned_to(&after.fix.point);
        let rotation_before = before.orientation.ned_from_camera;
        let rotation_change = rotation_before.inverse() * after.orientation.ned_from_camera;
        (position_before.lerp(&position_after, fraction), rotation_before * rotation_change.powf(fraction))
    }

    /// Returns `None` if the track has too little parallax, or its rays intersect behind or close to the camera.
    fn triangulate_track(&self, samples: &[TrackSample]) -> Option<Vector3<f64>> {
        let rays: Vec<_> = samples.iter().map(|sample| self.compute_ray(sample)).collect();
        let position = triangulate_linear(&rays)?;
        let has_parallax = rays.iter().any(|ray| ray.direction().angle(&rays[0].direction()) > MIN_PARALLAX_RAD);
        let is_in_front = rays.iter().all(|ray| ray.compute_range_m(position) > MIN_RANGE_M);
        (has_parallax && is_in_front).then_some(position)
    }

    /// The standard deviations are zero, as linear triangulation does not use them.
    fn compute_ray(&self, sample: &TrackSample) -> Ray {
        let (origin, ned_from_camera) = self.interpolate_pose(sample.time);
        Ray {
            time: sample.time,
            origin,
            origin_sigma_m: Vector3::zeros(),
            ned_from_camera,
            camera_vector: sample.camera_vector,
            heading_sigma_rad: 0.0,
            noise_sigma_rad: 0.0,
        }
    }
}
