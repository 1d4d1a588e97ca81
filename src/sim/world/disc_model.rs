//! The dimensions and appearance of one type of insulator disc.

use nalgebra::Vector3;

use crate::sim::noise::NoiseGenerator;

/// Red, green and blue, from 0 to 1.
pub type Colour = Vector3<f32>;

#[derive(Clone, Copy, PartialEq)]
pub enum Material {
    Glass,
    Porcelain,
    Composite,
}

/// The repeating element of a string: a shell with its cap and pin or, if composite, two sheds on a core rod.
#[derive(Clone, Copy)]
pub struct DiscModel {
    pub material: Material,
    pub diameter_m: f64,
    /// The distance between consecutive discs.
    pub pitch_m: f64,
    /// From 0 for a flat shell to 1 for a deep, bell-shaped one.
    pub shell_depth: f64,
    pub shell_colour: Colour,
    /// The opacity of each shell surface that a ray crosses.
    pub opacity: f32,
    /// The contrast of the streaks that the ribs of a glass shell cause.
    pub streak_intensity: f32,
    pub cap_colour: Colour,
}

impl Material {
    /// Returns the typical RGB colours of a shell.
    fn shell_palette(self) -> &'static [[f32; 3]] {
        match self {
            Self::Glass => &[
                [0.35, 0.68, 0.6],
                [0.55, 0.78, 0.72],
                [0.2, 0.5, 0.42],
                [0.45, 0.68, 0.76],
                [0.68, 0.78, 0.76],
                [0.42, 0.52, 0.5],
            ],
            Self::Porcelain => &[[0.33, 0.17, 0.12], [0.22, 0.13, 0.12], [0.85, 0.85, 0.82], [0.58, 0.62, 0.66]],
            Self::Composite => &[[0.62, 0.22, 0.18], [0.5, 0.26, 0.26], [0.58, 0.61, 0.65]],
        }
    }
}

impl DiscModel {
    pub fn sample(noise: &mut NoiseGenerator) -> Self {
        use Material::{Composite, Glass, Porcelain};
        let material = noise.choose(&[Glass, Glass, Glass, Porcelain, Composite]);
        let (diameter_m, pitch_m) = match material {
            Composite => (noise.sample_uniform(0.19, 0.24), noise.sample_uniform(0.1, 0.13)),
            Glass | Porcelain => (noise.sample_uniform(0.245, 0.3), noise.sample_uniform(0.127, 0.16)),
        };
        let rust_tint = Colour::new(0.1, 0.0, -0.07) * noise.sample_uniform(-1.0, 1.0).max(0.0) as f32;
        let shell_depth = noise.sample_uniform(0.0, 1.0);
        let palette_colour = Colour::from(noise.choose(material.shell_palette()));
        Self {
            material,
            diameter_m,
            pitch_m,
            shell_depth,
            shell_colour: palette_colour.map(|channel| channel + noise.sample_normal(0.025) as f32),
            opacity: if material == Glass { noise.sample_uniform(0.22, 0.65) as f32 } else { 1.0 },
            streak_intensity: noise.sample_uniform(0.2, 1.4) as f32,
            cap_colour: Colour::repeat(noise.sample_uniform(0.2, 0.75) as f32) + rust_tint,
        }
    }
}
