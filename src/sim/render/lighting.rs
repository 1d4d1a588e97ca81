//! The illumination of a scene: a directional sun and hemispherical ambient light.

use nalgebra::Vector3;

use crate::sim::noise::NoiseGenerator;
use crate::sim::world::disc_model::Colour;

const CLEAR_SKY_COLOUR: Colour = Colour::new(0.5, 0.68, 0.92);
const HAZY_SKY_COLOUR: Colour = Colour::new(0.86, 0.88, 0.9);

#[derive(Clone, Copy)]
pub struct Lighting {
    /// The unit vector towards the sun, in the NED frame.
    pub sun_direction: Vector3<f64>,
    pub sun_intensity: f32,
    pub ambient_intensity: f32,
    pub sky_colour: Colour,
}

impl Lighting {
    pub fn sample(noise: &mut NoiseGenerator) -> Self {
        let sun_intensity = noise.sample_uniform(-0.3, 0.8).max(0.0) as f32;
        let haze_fraction = noise.sample_uniform(0.0, 1.0) as f32;
        let towards_sun =
            Vector3::new(noise.sample_normal(1.0), noise.sample_normal(1.0), -noise.sample_uniform(0.5, 2.0));
        Self {
            sun_direction: towards_sun.normalize(),
            sun_intensity,
            ambient_intensity: noise.sample_uniform(0.8, 1.2) as f32 - 0.4 * sun_intensity,
            sky_colour: CLEAR_SKY_COLOUR.lerp(&HAZY_SKY_COLOUR, haze_fraction),
        }
    }

    /// Returns the irradiance on a Lambertian surface. `normal` is in the NED frame.
    pub fn compute_irradiance(&self, normal: Vector3<f64>) -> f32 {
        let ambient = self.ambient_intensity * (0.68 - 0.32 * normal.z as f32);
        let direct = self.sun_intensity * normal.dot(&self.sun_direction).max(0.0) as f32;
        ambient + direct
    }
}
