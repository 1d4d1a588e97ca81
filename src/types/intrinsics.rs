//! Camera intrinsics with lens distortion, and the unprojection of a pixel to a ray.

use nalgebra::{Point2, Vector2, Vector3};
use serde::{Deserialize, Serialize};

use super::{Size, Zoom};

/// A calibration applies while its focal length is within this fraction of the one that the camera reports.
const FOCAL_LENGTH_TOLERANCE: f64 = 0.05;
const UNDISTORTION_ITERATIONS: usize = 12;
// The distortion polynomial can diverge outside the image area that it was fitted to. These two bound the result.
const MIN_RADIAL_FACTOR: f64 = 0.2;
const MAX_UNDISTORTED_RADIUS: f64 = 20.0;

/// OpenCV's camera model. Lengths are divided by the image width, so the values apply at any resolution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CameraIntrinsics {
    /// fx and fy.
    #[serde(rename = "focal_widths")]
    pub focal_length_normalized: Vector2<f64>,
    /// From the image centre to the principal point.
    #[serde(rename = "axis_widths")]
    pub principal_point_offset: Vector2<f64>,
    /// k1, k2, p1, p2, k3, k4, k5 and k6.
    pub distortion: [f64; 8],
}

impl CameraIntrinsics {
    /// A camera with square pixels, a centred principal point and no distortion.
    pub fn pinhole(focal_length_normalized: f64) -> Self {
        Self {
            focal_length_normalized: Vector2::repeat(focal_length_normalized),
            principal_point_offset: Vector2::zeros(),
            distortion: [0.0; 8],
        }
    }

    /// Returns the focal length divided by the image width.
    pub fn fov_to_focal_length(horizontal_fov_deg: f64) -> f64 {
        0.5 / (horizontal_fov_deg.to_radians() / 2.0).tan()
    }

    /// The intrinsics of a frame captured at `zoom`. A calibration is valid only at the zoom at which it was made,
    /// so a different reported focal length replaces `configured` with a pinhole model.
    pub fn for_zoom(configured: Option<Self>, zoom: Zoom) -> Option<Self> {
        match zoom {
            Zoom::NotReported => configured,
            Zoom::FocalLength(reported_focal_length) => {
                let matching_calibration = configured.filter(|intrinsics| {
                    (intrinsics.focal_length_normalized.x / reported_focal_length - 1.0).abs() < FOCAL_LENGTH_TOLERANCE
                });
                Some(matching_calibration.unwrap_or(Self::pinhole(reported_focal_length)))
            }
            Zoom::Unknown => None,
        }
    }

    /// The ray through `pixel` in camera axes (forward, right, down), scaled so that its forward component is 1.
    pub fn unproject(&self, pixel: Point2<f32>, image_size: Size) -> Vector3<f64> {
        let centre_offset = (pixel - image_size.to_bbox().centre()).cast() / f64::from(image_size.width);
        let distorted = (centre_offset - self.principal_point_offset).component_div(&self.focal_length_normalized);
        let undistorted = self.undistort(distorted);
        Vector3::new(1.0, undistorted.x, undistorted.y)
    }

    /// Inverts the distortion model by fixed-point iteration, in normalized image coordinates.
    fn undistort(&self, distorted: Vector2<f64>) -> Vector2<f64> {
        let [k1, k2, p1, p2, k3, k4, k5, k6] = self.distortion;
        let mut estimate = distorted;
        for _ in 0..UNDISTORTION_ITERATIONS {
            let r2 = estimate.norm_squared();
            let two_xy = 2.0 * estimate.x * estimate.y;
            let radial_factor = (1.0 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1.0 + r2 * (k4 + r2 * (k5 + r2 * k6)));
            let tangential_offset = Vector2::new(
                p1 * two_xy + p2 * (r2 + 2.0 * estimate.x.powi(2)),
                p1 * (r2 + 2.0 * estimate.y.powi(2)) + p2 * two_xy,
            );
            let unbounded = (distorted - tangential_offset) / radial_factor.max(MIN_RADIAL_FACTOR);
            estimate = unbounded.cap_magnitude(MAX_UNDISTORTED_RADIUS);
        }
        estimate
    }
}
