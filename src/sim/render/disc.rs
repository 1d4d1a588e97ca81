//! Draws one disc of a string by supersampled ray tracing.
//!
//! A disc is small relative to its range, so its rays are treated as parallel (weak perspective).

use nalgebra::{Matrix2, Matrix3, Matrix3x2, Vector2, Vector3};

use super::cone::build_cones;
use super::disc_tracer::DiscTracer;
use super::framebuffer::{Fragment, Framebuffer};
use super::lighting::Lighting;
use crate::sim::world::camera::OBLIQUE_DIRECTION;
use crate::sim::world::{Camera, DefectClass, InsulatorString};

/// A disc with a smaller diameter than this gets four samples per pixel instead of two.
const SMALL_DISC_DIAMETER_PX: f64 = 56.0;
/// Sample offsets from the pixel's centre.
const SMALL_DISC_SAMPLE_OFFSETS: &[[f64; 2]] = &[[-0.12, -0.37], [0.37, -0.12], [0.12, 0.37], [-0.37, 0.12]];
const LARGE_DISC_SAMPLE_OFFSETS: &[[f64; 2]] = &[[-0.25, -0.25], [0.25, 0.25]];

/// Draws nothing if the disc is outside the image.
pub fn draw_disc(
    string: &InsulatorString,
    disc_index: usize,
    camera: &Camera,
    lighting: &Lighting,
    framebuffer: &mut Framebuffer,
) {
    let disc_model = &string.disc_model;
    let origin = string.interpolate_position(disc_index as f64);
    let Some(projected_origin) = camera.project_point(origin) else { return };
    let bounding_endpoints = [origin, string.interpolate_position(disc_index as f64 + 1.25)];
    let Some(bbox) = camera.project_cylinder_bbox(bounding_endpoints, 1.1 * disc_model.diameter_m) else { return };
    let bbox = bbox.padded(1.0);
    if bbox.intersection(&framebuffer.size.to_bbox()).area() == 0.0 {
        return;
    }

    // In the disc's local frame, x points towards its defect, if it has one, and z along the string.
    let defect = string.defects.iter().find(|defect| defect.disc_index == disc_index);
    let reference_direction = defect.map_or(OBLIQUE_DIRECTION, |defect| defect.outward_direction);
    let y_axis = string.direction.cross(&reference_direction).normalize();
    let ned_from_local = Matrix3::from_columns(&[y_axis.cross(&string.direction), y_axis, string.direction]);

    let ray_direction = (origin - camera.position()).normalize();
    let view_plane_axes = compute_view_plane_axes(camera, ray_direction);
    let Some(plane_from_pixel) = compute_plane_from_pixel(camera, origin, projected_origin.pixel, view_plane_axes)
    else {
        return;
    };
    let local_from_pixel = ned_from_local.transpose() * Matrix3x2::from_columns(&view_plane_axes) * plane_from_pixel;

    let is_missing = defect.is_some_and(|defect| defect.class == DefectClass::Missing);
    let tracer = DiscTracer {
        disc_model,
        defect,
        cones: build_cones(disc_model, !is_missing),
        ned_from_local,
        ray_direction: ned_from_local.tr_mul(&ray_direction),
        lighting,
        noise_offset: (origin.sum() * 1e3 % 200.0) as f32,
    };
    let is_small = disc_model.diameter_m * projected_origin.px_per_m < SMALL_DISC_DIAMETER_PX;
    let sample_offsets = if is_small { SMALL_DISC_SAMPLE_OFFSETS } else { LARGE_DISC_SAMPLE_OFFSETS };
    let sample_count = sample_offsets.len() as f32;
    let [left, top, right, bottom] = bbox.to_ltrb().map(f64::from);
    framebuffer.blend_region(Vector2::new(left, top), Vector2::new(right, bottom), |pixel| {
        let mut sum = Fragment::default();
        for &offset in sample_offsets {
            let sample = tracer.trace_ray(local_from_pixel * (pixel + Vector2::from(offset) - projected_origin.pixel));
            sum.premultiplied_colour += sample.premultiplied_colour;
            sum.opacity += sample.opacity;
        }
        Fragment { premultiplied_colour: sum.premultiplied_colour / sample_count, opacity: sum.opacity / sample_count }
    });
}

/// Returns an orthonormal basis of the plane that is perpendicular to `ray_direction`.
fn compute_view_plane_axes(camera: &Camera, ray_direction: Vector3<f64>) -> [Vector3<f64>; 2] {
    let [_, camera_down, _] = camera.axes();
    let first_axis = ray_direction.cross(&camera_down).normalize();
    [first_axis, ray_direction.cross(&first_axis)]
}

/// Returns the matrix that maps a pixel offset from `origin_pixel` to metres from `origin` along `view_plane_axes`:
/// the inverse of the projection's Jacobian, from finite differences of 0.01 m.
fn compute_plane_from_pixel(
    camera: &Camera,
    origin: Vector3<f64>,
    origin_pixel: Vector2<f64>,
    view_plane_axes: [Vector3<f64>; 2],
) -> Option<Matrix2<f64>> {
    let [first_column, second_column] = view_plane_axes.map(|axis| {
        let displaced = camera.project_point(origin + axis * 0.01)?;
        Some((displaced.pixel - origin_pixel) * 100.0)
    });
    Matrix2::from_columns(&[first_column?, second_column?]).try_inverse()
}
