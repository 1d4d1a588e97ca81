//! A constant-velocity Kalman filter over a box's centre and size, with time in seconds rather than frames.
//!
//! While the camera motion comes from poses, the object is modelled as static instead: its centre moves only by the
//! parallax of its depth. Inaccurate boxes then cannot give it a velocity that carries it away during an occlusion.

use nalgebra::{Matrix2, Point2, Vector2};

use super::inverse_depth::{InverseDepthFilter, LocalMotion};
use crate::types::{BoundingBox, CameraMotion, EgoMotion, MonotonicTime};

// All noise is in units of the box's own size, so that near and far objects behave alike.
const MEASUREMENT_SIGMA: f32 = 0.05;
/// Process noise: the random walk of a value.
const JITTER_VARIANCE_PER_S: f32 = 0.075;
/// Process noise: the random walk of a velocity.
const VELOCITY_VARIANCE_PER_S: f32 = 1.0;
const INITIAL_VELOCITY_SIGMA: f32 = 2.0;
/// The standard deviation of the pan rate while the camera motion is unknown, in box sizes per second.
const UNKNOWN_PAN_SIGMA: f32 = 3.0;

/// The weight of a new sample in the exponential moving average `size_jitter_px`.
const SIZE_JITTER_SMOOTHING: f32 = 0.2;
/// A long thin string moves sideways as much as lengthways, so the noise scale of the centre on one axis is at least
/// this fraction of the box's size on the other.
const MIN_CROSS_AXIS_SCALE: f32 = 0.4;
/// The 95% quantile of the chi-squared distribution with four degrees of freedom.
const CHI_SQUARED_95_4_DOF: f32 = 9.49;

/// Process noise of a static object: the random walk of its centre, and of its height if it is upright.
const STATIC_VARIANCE_PER_S: f32 = 0.001;
/// A box with a higher ratio of height to width is upright: its height does not depend on the camera's bearing.
const MIN_UPRIGHT_ASPECT_RATIO: f32 = 2.5;
/// The standard deviation of a static box's length is at least this fraction of it.
const MIN_LENGTH_SIGMA: f32 = 0.07;
/// The standard deviation of a static box's short side, as a fraction of that side.
const THICKNESS_SIGMA: f32 = 0.35;
/// The standard deviation of a normal distribution divided by its mean absolute deviation.
const SIGMA_PER_MEAN_DEVIATION: f32 = 1.25;
/// The degrees of freedom of the Student's t distribution of a static box's errors. Steelwork hides parts of a
/// string, so large errors are frequent.
const ERROR_DEGREES_OF_FREEDOM: f32 = 4.0;

/// The transition from the previous frame to the current one.
#[derive(Clone, Copy, Debug)]
pub struct FrameStep {
    /// The capture time of the current frame.
    pub now: MonotonicTime,
    pub elapsed_s: f32,
    pub motion: CameraMotion,
}

#[derive(Clone, Debug)]
pub struct KalmanBoxFilter {
    /// Centre x, centre y, width and height. They are independent, so four 2-state filters replace one 8-state filter.
    axes: [AxisState; 4],
    /// Present only while the camera motion comes from poses.
    depth_filter: Option<InverseDepthFilter>,
    /// The moving average of the absolute difference between the observed and the predicted length of the box.
    pub size_jitter_px: f32,
}

#[derive(Clone, Copy, Debug)]
struct AxisState {
    /// In pixels.
    value: f32,
    /// In pixels per second.
    velocity: f32,
    covariance: Matrix2<f32>,
}

impl KalmanBoxFilter {
    pub fn new(bbox: BoundingBox) -> Self {
        let measurement = to_measurement(bbox);
        let noise_scales = compute_noise_scales(bbox);
        let axes = std::array::from_fn(|index| {
            let sigmas = Vector2::new(2.0 * MEASUREMENT_SIGMA, INITIAL_VELOCITY_SIGMA) * noise_scales[index];
            AxisState {
                value: measurement[index],
                velocity: 0.0,
                covariance: Matrix2::from_diagonal(&sigmas.component_mul(&sigmas)),
            }
        });
        Self { axes, depth_filter: None, size_jitter_px: MEASUREMENT_SIGMA * bbox.size().max() / 2.0 }
    }

    pub fn bbox(&self) -> BoundingBox {
        let [x, y, width, height] = self.axes.map(|axis| axis.value);
        BoundingBox::from_centre_size(Point2::new(x, y), Vector2::new(width.max(1.0), height.max(1.0)))
    }

    /// The prediction step, with camera motion compensation.
    ///
    /// `get_object_size_m` returns the typical length of the object, which initialises its depth. `same_depth_filter`
    /// is the filter of another box that is known to be at the same depth.
    pub fn predict(
        &mut self,
        step: FrameStep,
        get_object_size_m: fn(&EgoMotion) -> f32,
        same_depth_filter: Option<&Self>,
    ) {
        let noise_scales = compute_noise_scales(self.bbox());
        let local_motion = match step.motion {
            CameraMotion::FromPose(ego_motion) => {
                self.predict_depth(&ego_motion, get_object_size_m(&ego_motion), same_depth_filter)
            }
            CameraMotion::FromImage(affine) => {
                self.depth_filter = None;
                Some(LocalMotion { affine, added_variances: Vector2::zeros() })
            }
            CameraMotion::Unknown | CameraMotion::SceneCut => {
                self.depth_filter = None;
                None
            }
        };
        self.predict_axes(step.elapsed_s, noise_scales);
        match local_motion {
            Some(local_motion) => self.compensate_camera_motion(local_motion),
            None => self.add_unknown_pan_noise(step.elapsed_s, noise_scales),
        }
    }

    /// The measurement update step.
    pub fn update(&mut self, observed_bbox: BoundingBox) {
        let mut innovation_variances = self.compute_innovation_variances();
        if self.is_static() {
            self.inflate_outlier_variances(observed_bbox, &mut innovation_variances);
        }
        let [x_sigma_px, y_sigma_px, ..] = self.compute_measurement_sigmas();
        let length_error_px = (observed_bbox.size().max() - self.bbox().size().max()).abs();
        self.size_jitter_px += SIZE_JITTER_SMOOTHING * (length_error_px - self.size_jitter_px);

        if let Some(depth_filter) = &mut self.depth_filter {
            depth_filter.update(observed_bbox.centre(), Vector2::new(x_sigma_px, y_sigma_px));
        }
        let measurement = to_measurement(observed_bbox);
        for (index, axis) in self.axes.iter_mut().enumerate() {
            let gain = axis.covariance.column(0) / innovation_variances[index];
            let innovation = measurement[index] - axis.value;
            axis.value += gain.x * innovation;
            axis.velocity += gain.y * innovation;
            axis.covariance -= gain * gain.transpose() * innovation_variances[index];
        }
    }

    /// Holds the size of an unobserved box. Extrapolated, it would shrink to nothing or grow over its neighbours.
    pub fn zero_size_velocity(&mut self) {
        let [_, _, width, height] = &mut self.axes;
        width.velocity = 0.0;
        height.velocity = 0.0;
    }

    /// The squared Mahalanobis distance of `observed_bbox` from the prediction, scaled so that the 95% gate is at 1.
    pub fn compute_gating_distance(&self, observed_bbox: BoundingBox) -> f32 {
        let squared_errors = self.compute_squared_errors(observed_bbox, &self.compute_innovation_variances());
        squared_errors.iter().sum::<f32>() / CHI_SQUARED_95_4_DOF
    }

    /// Whether the object is modelled as static, because the camera motion comes from poses.
    pub fn is_static(&self) -> bool {
        self.depth_filter.is_some()
    }

    /// The negative log-likelihood of `observed_bbox`, relative to an exact match with an exact prediction.
    ///
    /// An occlusion changes a box's size and moves its centre along the string, but hardly across it. The error on
    /// that axis is therefore normal, and the others have heavy tails.
    pub fn compute_negative_log_likelihood(&self, observed_bbox: BoundingBox) -> f32 {
        let innovation_variances = self.compute_innovation_variances();
        let squared_errors = self.compute_squared_errors(observed_bbox, &innovation_variances);
        let cross_axis_index = self.bbox().size().imin();
        let compute_axis_term = |(index, sigma_px): (usize, f32)| {
            let error_term = if index == cross_axis_index {
                squared_errors[index]
            } else {
                (ERROR_DEGREES_OF_FREEDOM + 1.0) * (squared_errors[index] / ERROR_DEGREES_OF_FREEDOM).ln_1p()
            };
            (error_term + (innovation_variances[index] / sigma_px.powi(2)).ln()) / 2.0
        };
        self.compute_measurement_sigmas().into_iter().enumerate().map(compute_axis_term).sum()
    }

    /// The squared innovation on each axis, in units of `innovation_variances`.
    fn compute_squared_errors(&self, observed_bbox: BoundingBox, innovation_variances: &[f32; 4]) -> [f32; 4] {
        let measurement = to_measurement(observed_bbox);
        std::array::from_fn(|index| (measurement[index] - self.axes[index].value).powi(2) / innovation_variances[index])
    }

    /// Reduces the gain on each axis whose error is large, by the weight of Student's t distribution.
    fn inflate_outlier_variances(&self, observed_bbox: BoundingBox, innovation_variances: &mut [f32; 4]) {
        let squared_errors = self.compute_squared_errors(observed_bbox, innovation_variances);
        for (variance, squared_error) in innovation_variances.iter_mut().zip(squared_errors) {
            *variance *= ((ERROR_DEGREES_OF_FREEDOM + squared_error) / (ERROR_DEGREES_OF_FREEDOM + 1.0)).max(1.0);
        }
    }

    /// Advances the depth filter, creating it if necessary, and returns the image motion at the box's depth.
    fn predict_depth(
        &mut self,
        ego_motion: &EgoMotion,
        object_size_m: f32,
        same_depth_filter: Option<&Self>,
    ) -> Option<LocalMotion> {
        let bbox = self.bbox();
        let depth_filter =
            self.depth_filter.get_or_insert_with(|| InverseDepthFilter::from_box_size(bbox, object_size_m, ego_motion));
        if let Some(other_depth_filter) = same_depth_filter.and_then(|other| other.depth_filter) {
            depth_filter.copy_depth_if_more_precise(&other_depth_filter);
        }
        depth_filter.predict(ego_motion, bbox.centre())
    }

    fn predict_axes(&mut self, dt: f32, noise_scales: [f32; 4]) {
        let transition = Matrix2::new(1.0, dt, 0.0, 1.0);
        let velocity_noise = Matrix2::new(dt.powi(3) / 3.0, dt * dt / 2.0, dt * dt / 2.0, dt) * VELOCITY_VARIANCE_PER_S;
        let process_noise = velocity_noise + Matrix2::new(JITTER_VARIANCE_PER_S * dt, 0.0, 0.0, 0.0);
        let is_static = self.is_static();
        let is_upright = self.bbox().height() > MIN_UPRIGHT_ASPECT_RATIO * self.bbox().width();
        let is_axis_constant = [is_static, is_static, false, is_static && is_upright];
        for ((axis, scale), is_constant) in self.axes.iter_mut().zip(noise_scales).zip(is_axis_constant) {
            if is_constant {
                let variance = axis.covariance.m11 + STATIC_VARIANCE_PER_S * dt * scale * scale;
                // The velocity's variance is for the frames without a pose that may follow.
                axis.covariance = Matrix2::new(variance, 0.0, 0.0, (INITIAL_VELOCITY_SIGMA * scale).powi(2));
                axis.velocity = 0.0;
            } else {
                axis.value += axis.velocity * dt;
                axis.covariance = transition * axis.covariance * transition.transpose() + process_noise * scale * scale;
            }
        }
    }

    fn compensate_camera_motion(&mut self, LocalMotion { affine, added_variances }: LocalMotion) {
        let [x, y, width, height] = &mut self.axes;
        x.covariance.m11 += added_variances.x;
        y.covariance.m11 += added_variances.y;
        [x.value, y.value] = affine.transform_point(Point2::new(x.value, y.value)).into();
        [x.velocity, y.velocity] = (affine.linear * Vector2::new(x.velocity, y.velocity)).into();
        width.value *= affine.scale();
        height.value *= affine.scale();
    }

    fn add_unknown_pan_noise(&mut self, elapsed_s: f32, [x_scale, y_scale, ..]: [f32; 4]) {
        let [x, y, ..] = &mut self.axes;
        x.covariance.m11 += (UNKNOWN_PAN_SIGMA * x_scale * elapsed_s).powi(2);
        y.covariance.m11 += (UNKNOWN_PAN_SIGMA * y_scale * elapsed_s).powi(2);
    }

    fn compute_innovation_variances(&self) -> [f32; 4] {
        let sigmas_px = self.compute_measurement_sigmas();
        std::array::from_fn(|index| self.axes[index].covariance.m11 + sigmas_px[index].powi(2))
    }

    /// In pixels, for centre x, centre y, width and height. Those of a static box grow with its size jitter.
    fn compute_measurement_sigmas(&self) -> [f32; 4] {
        let bbox = self.bbox();
        if !self.is_static() {
            return compute_noise_scales(bbox).map(|scale| MEASUREMENT_SIGMA * scale);
        }
        let length_sigma_px =
            (MIN_LENGTH_SIGMA * bbox.size().max()).max(SIGMA_PER_MEAN_DEVIATION * self.size_jitter_px);
        let size_sigmas_px = bbox.size().map(|side| length_sigma_px.min(THICKNESS_SIGMA * side));
        // The centre is the mean of two independent edges, and the size is their difference.
        [size_sigmas_px.x / 2.0, size_sigmas_px.y / 2.0, size_sigmas_px.x, size_sigmas_px.y]
    }
}

fn to_measurement(bbox: BoundingBox) -> [f32; 4] {
    [bbox.centre().x, bbox.centre().y, bbox.width(), bbox.height()]
}

/// The unit of noise in pixels, for centre x, centre y, width and height.
fn compute_noise_scales(bbox: BoundingBox) -> [f32; 4] {
    let width = bbox.width().max(1.0);
    let height = bbox.height().max(1.0);
    [width.max(MIN_CROSS_AXIS_SCALE * height), height.max(MIN_CROSS_AXIS_SCALE * width), width, height]
}
