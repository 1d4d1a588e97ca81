//! Traces and shades parallel rays through the surfaces of one disc.

use nalgebra::{Matrix3, Vector3};

use super::cone::Cone;
use super::framebuffer::Fragment;
use super::lighting::Lighting;
use super::value_noise::sample_value_noise;
use crate::sim::world::disc_model::{Colour, DiscModel, Material};
use crate::sim::world::{Defect, DefectClass};

/// A ray ends once its accumulated opacity exceeds this.
const EARLY_TERMINATION_OPACITY: f32 = 0.97;
const NOISE_PERIOD: i32 = 256;
const SPECULAR_EXPONENT: i32 = 24;
/// The unglazed porcelain along the edge of a break.
const FRACTURE_COLOUR: Colour = Colour::new(0.92, 0.9, 0.84);
/// The burnt glaze at the centre of a flashover mark.
const FLASHOVER_COLOUR: Colour = Colour::new(0.8, 0.78, 0.72);

/// Works in the disc's local frame, in metres: x points towards its defect, and z along the string.
pub struct DiscTracer<'a> {
    pub disc_model: &'a DiscModel,
    pub defect: Option<&'a Defect>,
    pub cones: Vec<Cone>,
    pub ned_from_local: Matrix3<f64>,
    pub ray_direction: Vector3<f64>,
    pub lighting: &'a Lighting,
    /// Shifts the texture noise, so that adjacent discs differ in their dirt and streaks.
    pub noise_offset: f32,
}

/// The appearance of one surface at one point. `colour` is not premultiplied.
struct SurfaceSample {
    colour: Colour,
    opacity: f32,
}

impl DiscTracer<'_> {
    /// Composites, front to back, the surfaces that the ray through `origin` crosses.
    pub fn trace_ray(&self, origin: Vector3<f64>) -> Fragment {
        let radial_direction = self.ray_direction.xy();
        let distance_to_axis_m = origin.xy().perp(&radial_direction).abs() / radial_direction.norm().max(1e-9);
        let mut hits = Vec::new();
        for cone in self.cones.iter().filter(|cone| cone.max_radius_m() >= distance_to_axis_m) {
            hits.extend(cone.intersect_ray(origin, self.ray_direction).map(|distance_m| (distance_m, cone)));
        }
        hits.sort_by(|(left_distance_m, _), (right_distance_m, _)| left_distance_m.total_cmp(right_distance_m));

        let mut fragment = Fragment::default();
        for (distance_m, cone) in hits {
            let surface = self.shade_point(origin + self.ray_direction * distance_m, cone);
            let weight = (1.0 - fragment.opacity) * surface.opacity;
            fragment.premultiplied_colour += surface.colour * weight;
            fragment.opacity += weight;
            if fragment.opacity > EARLY_TERMINATION_OPACITY {
                break;
            }
        }
        fragment
    }

    fn shade_point(&self, point: Vector3<f64>, cone: &Cone) -> SurfaceSample {
        let disc_model = self.disc_model;
        let local_normal = (point.xy().normalize() * cone.delta.y).push(-cone.delta.x).normalize();
        let incidence_cosine = local_normal.dot(&self.ray_direction);
        // Surfaces are two-sided, so the normal is flipped towards the camera.
        let ned_normal = self.ned_from_local * local_normal * -incidence_cosine.signum();
        // The point in shell radii.
        let uvw = (point / (disc_model.diameter_m / 2.0)).cast::<f32>();
        let dirt_factor = 0.85 + 0.3 * self.sample_texture_noise(uvw, 2.5);
        let irradiance = self.lighting.compute_irradiance(ned_normal) * dirt_factor;
        if !cone.is_shell {
            let albedo = match disc_model.material {
                Material::Composite => disc_model.shell_colour * 0.8,
                Material::Glass | Material::Porcelain => disc_model.cap_colour,
            };
            return SurfaceSample { colour: albedo * irradiance, opacity: 1.0 };
        }
        let Some(albedo) = self.compute_shell_albedo(uvw) else {
            return SurfaceSample { colour: disc_model.shell_colour, opacity: 0.0 };
        };
        let diffuse_colour = albedo * self.compute_shell_irradiance(uvw, irradiance);
        self.add_shell_reflections(diffuse_colour, ned_normal, incidence_cosine)
    }

    /// Returns the albedo at `uvw`, in shell radii, or `None` where the shell has broken off.
    fn compute_shell_albedo(&self, uvw: Vector3<f32>) -> Option<Colour> {
        let intact_albedo = self.disc_model.shell_colour;
        let Some(defect) = self.defect else { return Some(intact_albedo) };
        let relative_size = defect.relative_size as f32;
        // The result is below 1 inside the damaged area, whose edge the noise makes irregular.
        let compute_relative_distance = |centre_x: f32, radius: f32| {
            (uvw.x - centre_x).hypot(uvw.y) / radius + 0.5 * (self.sample_texture_noise(uvw, 5.0) - 0.5)
        };
        match defect.class {
            DefectClass::Broken => match compute_relative_distance(1.05, 0.45 + 0.35 * relative_size) {
                ..1.0 => None,
                1.0..1.25 => Some(FRACTURE_COLOUR),
                _ => Some(intact_albedo),
            },
            DefectClass::Flashover => match compute_relative_distance(0.66, 0.3 + 0.25 * relative_size) {
                ..0.75 => Some(FLASHOVER_COLOUR * (0.6 + 0.5 * self.sample_texture_noise(uvw, 11.0))),
                0.75..1.1 => Some(intact_albedo * 0.4),
                _ => Some(intact_albedo),
            },
            DefectClass::Missing => Some(intact_albedo),
        }
    }

    /// Adds transmitted light to `surface_irradiance`: glass admits it from all sides, and its ribs focus it into
    /// streaks.
    fn compute_shell_irradiance(&self, uvw: Vector3<f32>, surface_irradiance: f32) -> f32 {
        if self.disc_model.material != Material::Glass {
            return surface_irradiance;
        }
        let radius = uvw.x.hypot(uvw.y);
        let streak =
            sample_value_noise(9.0 * radius + self.noise_offset, 1.5 * uvw.x + 2.0 * uvw.y, NOISE_PERIOD) - 0.5;
        let mean_irradiance = 0.5 * surface_irradiance + 0.5 * self.lighting.ambient_intensity;
        mean_irradiance * (1.0 + self.disc_model.streak_intensity * streak)
    }

    /// Adds the Fresnel reflection of the sky or the ground, and the sun's Phong highlight.
    fn add_shell_reflections(
        &self,
        diffuse_colour: Colour,
        ned_normal: Vector3<f64>,
        incidence_cosine: f64,
    ) -> SurfaceSample {
        let lighting = self.lighting;
        let incident = self.ned_from_local * self.ray_direction;
        let reflected = incident - ned_normal * 2.0 * incident.dot(&ned_normal);
        let sun_cosine = reflected.dot(&lighting.sun_direction).max(0.0);
        let specular = lighting.sun_intensity * sun_cosine.powi(SPECULAR_EXPONENT) as f32;
        let fresnel = (1.0 - incidence_cosine.abs() as f32).powi(3);
        let gloss = match self.disc_model.material {
            Material::Glass => 1.0,
            Material::Porcelain => 0.7,
            Material::Composite => 0.15,
        };
        let reflects_sky = reflected.z < 0.0;
        let environment_colour = lighting.sky_colour * if reflects_sky { 1.1 } else { 0.3 };
        let reflectance = gloss * (0.06 + 0.45 * fresnel);
        let colour = diffuse_colour.lerp(&environment_colour, reflectance).add_scalar(1.5 * gloss * specular);
        SurfaceSample {
            colour: colour.map(|channel| channel.min(1.0)),
            opacity: (self.disc_model.opacity + 0.4 * fresnel + specular).min(1.0),
        }
    }

    /// Returns noise from 0 to 1 at `uvw`, in shell radii. `frequency` is in noise cells per shell radius.
    fn sample_texture_noise(&self, uvw: Vector3<f32>, frequency: f32) -> f32 {
        sample_value_noise(uvw.x * frequency + self.noise_offset, uvw.y * frequency + uvw.z * frequency, NOISE_PERIOD)
    }
}
