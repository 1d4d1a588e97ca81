//! Rasterizes a capsule: a line segment with a thickness and rounded ends.

use nalgebra::{Vector2, Vector3};

use super::framebuffer::{Fragment, Framebuffer};
use super::lighting::Lighting;
use crate::sim::world::Camera;
use crate::sim::world::disc_model::Colour;

pub struct Capsule {
    pub endpoints: [Vector3<f64>; 2],
    pub diameter_m: f64,
    pub colour: Colour,
}

impl Capsule {
    pub fn midpoint(&self) -> Vector3<f64> {
        (self.endpoints[0] + self.endpoints[1]) / 2.0
    }

    /// Draws nothing if `camera` cannot project both endpoints.
    pub fn draw(&self, camera: &Camera, lighting: &Lighting, framebuffer: &mut Framebuffer) {
        let Some(start) = camera.project_point(self.endpoints[0]) else { return };
        let Some(end) = camera.project_point(self.endpoints[1]) else { return };
        let radius_px = self.diameter_m * start.px_per_m / 2.0;
        let axis = end.pixel - start.pixel;
        // Angle iron has a lit upper flange and a shaded lower one.
        let upper_colour = self.colour * lighting.compute_irradiance(Vector3::new(0.6, 0.0, -0.8));
        let lower_colour = self.colour * lighting.compute_irradiance(Vector3::new(0.6, 0.0, 0.3));

        let margin = Vector2::repeat(radius_px + 1.0);
        let min = start.pixel.inf(&end.pixel) - margin;
        let max = start.pixel.sup(&end.pixel) + margin;
        framebuffer.blend_region(min, max, |pixel| {
            let from_start = pixel - start.pixel;
            let axis_fraction = (from_start.dot(&axis) / axis.norm_squared().max(1e-9)).clamp(0.0, 1.0);
            let from_axis = from_start - axis * axis_fraction;
            // Antialiasing: the opacity approximates the fraction of the pixel that the capsule covers.
            let opacity = (radius_px + 0.5 - from_axis.norm()).clamp(0.0, (2.0 * radius_px).min(1.0)) as f32;
            let lower_weight = (from_axis.y + 0.5 * from_axis.x + 0.5).clamp(0.0, 1.0) as f32;
            Fragment { premultiplied_colour: upper_colour.lerp(&lower_colour, lower_weight) * opacity, opacity }
        });
    }
}
