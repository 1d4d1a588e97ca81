//! Camera motion between consecutive frames, for motion compensation in the trackers.

use nalgebra::{Matrix2, Matrix3, Point2, Vector2, Vector3};
use serde::{Deserialize, Serialize};

/// The minimum ratio of a point's depth in the current frame to its depth in the previous frame.
const MIN_DEPTH_RATIO: f32 = 0.1;

/// A 2D affine transform from a pixel of the previous frame to the same scene point in the current frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Affine {
    pub linear: Matrix2<f32>,
    #[serde(rename = "shift")]
    pub translation: Vector2<f32>,
}

impl Affine {
    pub fn from_translation(x: f32, y: f32) -> Self {
        Self { linear: Matrix2::identity(), translation: Vector2::new(x, y) }
    }

    pub fn transform_point(&self, point: Point2<f32>) -> Point2<f32> {
        self.linear * point + self.translation
    }

    /// The geometric mean of the scale factors of the two axes.
    pub fn scale(&self) -> f32 {
        self.linear.determinant().abs().sqrt()
    }
}

/// The motion between two consecutive frames, by the source of the estimate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum CameraMotion {
    /// Measured by image registration.
    #[serde(rename = "Known")]
    FromImage(Affine),
    /// Computed from the camera poses of the two frames.
    #[serde(rename = "Flown")]
    FromPose(EgoMotion),
    /// The camera may have moved, but the motion could not be measured.
    Unknown,
    /// The frame shows a different scene.
    #[serde(rename = "Cut")]
    SceneCut,
}

/// The rotation, zoom and translation of the camera between two frames, in homogeneous pixel coordinates.
/// The displacement of a pixel due to translation depends on its depth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EgoMotion {
    /// The homography of points at infinity, which only rotation and zoom displace.
    #[serde(rename = "turn")]
    pub rotation_homography: Matrix3<f32>,
    /// Multiplied by a point's inverse depth (1/m) and added to its homogeneous pixel coordinates.
    #[serde(rename = "travel")]
    pub translation: Vector3<f32>,
    pub focal_px: f32,
    /// The standard deviation of the rotation error between the two poses.
    #[serde(rename = "turn_sigma_rad")]
    pub rotation_sigma_rad: f32,
    /// The standard deviation of the translation error between the two poses.
    #[serde(rename = "travel_sigma_m")]
    pub translation_sigma_m: f32,
    /// The length of a typical insulator string.
    #[serde(rename = "string_m")]
    pub string_length_m: f32,
}

impl EgoMotion {
    /// Linearizes the motion at `pixel`, for a point at `inverse_depth` (1/m).
    /// Returns `None` if the point moves behind the camera or nearly so.
    pub fn local_affine(&self, pixel: Point2<f32>, inverse_depth: f32) -> Option<Affine> {
        let homography = &self.rotation_homography;
        let homogeneous = homography * pixel.to_homogeneous() + self.translation * inverse_depth;
        let depth_ratio = homogeneous.z;
        if depth_ratio.is_nan() || depth_ratio <= MIN_DEPTH_RATIO {
            return None;
        }
        let projected = homogeneous.xy() / depth_ratio;
        let jacobian =
            (homography.fixed_view::<2, 2>(0, 0) - projected * homography.fixed_view::<1, 2>(2, 0)) / depth_ratio;
        Some(Affine { linear: jacobian, translation: projected - jacobian * pixel.coords })
    }

    /// The displacement of `pixel` per unit of inverse depth (1/m).
    pub fn compute_parallax(&self, pixel: Point2<f32>) -> Vector2<f32> {
        self.translation.xy() - pixel.coords * self.translation.z
    }
}
