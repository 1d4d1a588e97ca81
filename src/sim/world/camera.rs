//! The ground-truth camera: a pinhole model with radial distortion.
//!
//! It shares no code with `CameraIntrinsics` or geolocation, so that an error in either cannot cancel out.

use std::f64::consts::FRAC_PI_4;

use nalgebra::{Point2, Vector2, Vector3};
use serde::Serialize;

use crate::types::{BoundingBox, Size};

/// The Brown-Conrady coefficients k1 and k2.
pub const RADIAL_DISTORTION: [f64; 2] = [-0.08, 0.02];
/// An arbitrary direction, whose cross product with an axis gives a vector perpendicular to that axis.
pub const OBLIQUE_DIRECTION: Vector3<f64> = Vector3::new(0.6, 0.8, 0.01);
const NEAR_PLANE_M: f64 = 1.0;
/// Points at this squared distance from the optical axis, in focal lengths, or beyond it are not projected.
const MAX_RADIUS_SQUARED: f64 = 2.0;

#[derive(Clone, Copy, Serialize)]
pub struct Camera {
    /// The position in metres north, east and down of the world origin.
    pub ned: [f64; 3],
    /// Clockwise from north.
    pub bearing_rad: f64,
    /// Positive above the horizon.
    pub elevation_rad: f64,
    /// Positive with the right side down.
    pub roll_rad: f64,
    pub focal_px: f64,
    /// The image size.
    pub size: Size,
}

pub struct ProjectedPoint {
    /// May be outside the image.
    pub pixel: Vector2<f64>,
    /// The image scale at the point's depth.
    pub px_per_m: f64,
}

impl Camera {
    pub fn compute_focal_length_px(image_size: Size, horizontal_fov_deg: f64) -> f64 {
        f64::from(image_size.width) / 2.0 / (horizontal_fov_deg.to_radians() / 2.0).tan()
    }

    pub fn position(&self) -> Vector3<f64> {
        self.ned.into()
    }

    /// Returns the camera's right, down and forward unit vectors in the NED frame.
    pub fn axes(&self) -> [Vector3<f64>; 3] {
        let (sin_bearing, cos_bearing) = self.bearing_rad.sin_cos();
        let (sin_elevation, cos_elevation) = self.elevation_rad.sin_cos();
        let (sin_roll, cos_roll) = self.roll_rad.sin_cos();
        let forward = Vector3::new(cos_bearing * cos_elevation, sin_bearing * cos_elevation, -sin_elevation);
        let unrolled_right = Vector3::new(-sin_bearing, cos_bearing, 0.0);
        let unrolled_down = forward.cross(&unrolled_right);
        let right = unrolled_right * cos_roll + unrolled_down * sin_roll;
        let down = unrolled_down * cos_roll - unrolled_right * sin_roll;
        [right, down, forward]
    }

    /// Returns `None` if `point` is behind the near plane or far outside the field of view.
    pub fn project_point(&self, point: Vector3<f64>) -> Option<ProjectedPoint> {
        let [right_m, down_m, depth_m] = self.axes().map(|axis| axis.dot(&(point - self.position())));
        let normalized = Vector2::new(right_m, down_m) / depth_m;
        let radius_squared = normalized.norm_squared();
        let is_projectable = depth_m > NEAR_PLANE_M && radius_squared < MAX_RADIUS_SQUARED;
        if !is_projectable {
            return None;
        }
        let principal_point = Vector2::new(self.size.width, self.size.height).cast() / 2.0;
        Some(ProjectedPoint {
            pixel: principal_point + normalized * compute_distortion_factor(radius_squared) * self.focal_px,
            px_per_m: self.focal_px / depth_m,
        })
    }

    /// Returns the bounding box of eight points on the rim of each end of a cylinder. It may extend outside the image.
    pub fn project_cylinder_bbox(&self, [start, end]: [Vector3<f64>; 2], diameter_m: f64) -> Option<BoundingBox> {
        let axis = (end - start).normalize();
        let radial = axis.cross(&OBLIQUE_DIRECTION).normalize() * diameter_m / 2.0;
        let mut min = Point2::from([f64::MAX; 2]);
        let mut max = Point2::from([f64::MIN; 2]);
        for octant in 0..8 {
            let (sine, cosine) = (f64::from(octant) * FRAC_PI_4).sin_cos();
            for rim_centre in [start, end] {
                let rim_point = rim_centre + radial * cosine + axis.cross(&radial) * sine;
                let pixel = Point2::from(self.project_point(rim_point)?.pixel);
                min = min.inf(&pixel);
                max = max.sup(&pixel);
            }
        }
        Some(BoundingBox::new(min.x as f32, min.y as f32, max.x as f32, max.y as f32))
    }

    /// Clips `bbox` to the image. Returns `None` if less than half of its area remains.
    pub fn clip_visible_bbox(&self, bbox: BoundingBox) -> Option<BoundingBox> {
        let clipped = bbox.intersection(&self.size.to_bbox());
        (clipped.area() >= bbox.area() / 2.0).then_some(clipped)
    }
}

/// Returns the ratio of distorted to undistorted radius. `radius_squared` is in squared focal lengths.
pub fn compute_distortion_factor(radius_squared: f64) -> f64 {
    let [k1, k2] = RADIAL_DISTORTION;
    1.0 + k1 * radius_squared + k2 * radius_squared * radius_squared
}
