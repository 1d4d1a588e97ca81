//! Computes the camera motion between consecutive frames from their poses, for camera motion compensation.

use nalgebra::{Matrix3, Point2, UnitQuaternion, Vector3};

use crate::inspect::geolocation::error_model::compute_gnss_drift_fraction;
use crate::inspect::{Observation, SurveyConfig};
use crate::types::{CameraIntrinsics, CameraMotion, EgoMotion, GnssFix, MonotonicTime};

/// An orientation with a larger interpolation error is not used. This corresponds to telemetry at about 2 Hz, below
/// which camera swings are undersampled.
const MAX_JITTER_DEG: f32 = 2.0;
/// The motion measured in the images may be that of any depth from this to infinity. If it fits no such depth, the
/// poses are not synchronised with the frames.
const MIN_SCENE_DEPTH_M: f32 = 8.0;
/// The allowed difference between the measured motion and the poses' motion, in addition to parallax.
const MOTION_TOLERANCE_RAD: f32 = 0.015;
/// The standard deviation of the attitude change between consecutive frames.
const ATTITUDE_SIGMA_RAD: f32 = 0.0015;
/// The standard deviation of a pose's time relative to its frame.
const TIMING_SIGMA_S: f64 = 0.012;

#[derive(Default)]
pub struct EgoMotionEstimator {
    /// `None` if the previous frame had no usable orientation or intrinsics.
    previous_state: Option<CameraState>,
}

impl EgoMotionEstimator {
    /// Returns the motion since the previous frame: from the poses if they are usable and consistent with the images,
    /// otherwise `frame.motion`.
    pub fn estimate_motion(&mut self, frame: &Observation, survey_config: &SurveyConfig) -> CameraMotion {
        let previous_state = self.previous_state;
        self.previous_state = CameraState::from_frame(frame, survey_config);
        let (Some(previous), Some(current)) = (previous_state, self.previous_state) else { return frame.motion };

        let image_centre = frame.size.to_bbox().centre();
        match compute_ego_motion(&previous, &current, survey_config.string_length_m) {
            Some(ego_motion) if is_consistent_with_images(&ego_motion, frame.motion, image_centre) => {
                CameraMotion::FromPose(ego_motion)
            }
            _ => frame.motion,
        }
    }
}

/// The camera's pose and intrinsics at one frame.
#[derive(Clone, Copy)]
struct CameraState {
    time: MonotonicTime,
    fix: Option<GnssFix>,
    ned_from_camera: UnitQuaternion<f64>,
    jitter_sigma_deg: f32,
    /// The intrinsic matrix, from camera axes (forward, right, down) to homogeneous pixel coordinates.
    pixel_from_camera: Matrix3<f64>,
}

impl CameraState {
    fn from_frame(frame: &Observation, survey_config: &SurveyConfig) -> Option<Self> {
        let orientation =
            frame.pose.orientation.filter(|orientation| orientation.jitter_sigma_deg <= MAX_JITTER_DEG)?;
        let intrinsics = CameraIntrinsics::for_zoom(survey_config.intrinsics, frame.pose.zoom)?;
        let width_px = f64::from(frame.size.width);
        let focal_px = intrinsics.focal_length_normalized * width_px;
        let principal_point =
            frame.size.to_bbox().centre().cast::<f64>() + intrinsics.principal_point_offset * width_px;
        #[rustfmt::skip]
        let pixel_from_camera = Matrix3::new(
            principal_point.x, focal_px.x, 0.0,
            principal_point.y, 0.0,        focal_px.y,
            1.0,               0.0,        0.0,
        );
        Some(Self {
            time: frame.time,
            fix: frame.pose.fix,
            ned_from_camera: orientation.ned_from_camera,
            jitter_sigma_deg: orientation.jitter_sigma_deg,
            pixel_from_camera,
        })
    }
}

/// Returns `None` if the previous intrinsic matrix is singular.
fn compute_ego_motion(previous: &CameraState, current: &CameraState, string_length_m: f64) -> Option<EgoMotion> {
    let elapsed_s = (current.time - previous.time).max(TIMING_SIGMA_S);

    let current_from_previous = (current.ned_from_camera.inverse() * previous.ned_from_camera).to_rotation_matrix();
    let homography = current.pixel_from_camera * current_from_previous * previous.pixel_from_camera.try_inverse()?;
    let angular_rate_rad_per_s = current.ned_from_camera.angle_to(&previous.ned_from_camera) / elapsed_s;
    let rotation_sigma_rad = ATTITUDE_SIGMA_RAD
        .hypot((angular_rate_rad_per_s * TIMING_SIGMA_S) as f32)
        .hypot(current.jitter_sigma_deg.to_radians() / 2.0);

    let ned_to_previous = match (current.fix, previous.fix) {
        (Some(current_fix), Some(previous_fix)) => current_fix.point.ned_to(&previous_fix.point),
        _ => Vector3::zeros(),
    };
    let translation = current.pixel_from_camera * current.ned_from_camera.inverse_transform_vector(&ned_to_previous);
    let speed_m_per_s = ned_to_previous.norm() / elapsed_s;
    let gnss_drift_sigma_m =
        current.fix.map_or(0.0, |fix| f64::from(fix.horizontal_sigma_m) * compute_gnss_drift_fraction(elapsed_s));

    Some(EgoMotion {
        rotation_homography: homography.cast(),
        translation: translation.cast(),
        focal_px: current.pixel_from_camera.m12 as f32,
        rotation_sigma_rad,
        translation_sigma_m: gnss_drift_sigma_m.hypot(speed_m_per_s * TIMING_SIGMA_S) as f32,
        string_length_m: string_length_m as f32,
    })
}

/// Returns false after a scene cut, or if `image_motion` and `ego_motion` disagree at `image_centre`.
fn is_consistent_with_images(ego_motion: &EgoMotion, image_motion: CameraMotion, image_centre: Point2<f32>) -> bool {
    let measured = match image_motion {
        CameraMotion::FromImage(affine) => affine,
        CameraMotion::SceneCut => return false,
        CameraMotion::FromPose(_) | CameraMotion::Unknown => return true,
    };
    let Some(expected_at_infinity) = ego_motion.local_affine(image_centre, 0.0) else { return false };
    let difference = measured.transform_point(image_centre) - expected_at_infinity.transform_point(image_centre);
    let max_parallax_px = ego_motion.compute_parallax(image_centre).norm() / MIN_SCENE_DEPTH_M;
    let exceeds_tolerance = difference.norm() > max_parallax_px + ego_motion.focal_px * MOTION_TOLERANCE_RAD;
    !exceeds_tolerance
}
