//! The geometry of an insulator string and of its defects.

use nalgebra::Vector3;
use serde::Serialize;

use super::Camera;
use super::disc_model::{DiscModel, Material};
use crate::sim::noise::NoiseGenerator;
use crate::types::BoundingBox;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DefectClass {
    Broken,
    Flashover,
    Missing,
}

#[derive(Clone)]
pub struct InsulatorString {
    pub disc_model: DiscModel,
    /// The end that is attached to the tower.
    pub start: Vector3<f64>,
    /// The unit vector from `start` towards the conductor.
    pub direction: Vector3<f64>,
    pub disc_count: usize,
    pub defects: Vec<Defect>,
}

#[derive(Clone, Copy)]
pub struct Defect {
    pub class: DefectClass,
    pub disc_index: usize,
    /// The unit vector from the string's axis towards a break or a flashover mark.
    pub outward_direction: Vector3<f64>,
    /// From 0 for the smallest damaged area to 1 for the largest.
    pub relative_size: f64,
}

struct Cylinder {
    endpoints: [Vector3<f64>; 2],
    diameter_m: f64,
}

impl DefectClass {
    /// Toughened glass shatters completely and leaves only its cap and pin, so it is never `Broken`.
    fn list_for_material(material: Material) -> &'static [Self] {
        match material {
            Material::Glass | Material::Composite => &[Self::Missing],
            Material::Porcelain => &[Self::Broken, Self::Flashover, Self::Missing],
        }
    }
}

impl InsulatorString {
    pub fn new(disc_model: DiscModel, start: Vector3<f64>, direction: Vector3<f64>, length_m: f64) -> Self {
        let disc_count = (length_m / disc_model.pitch_m).round() as usize;
        Self { disc_model, start, direction, disc_count, defects: Vec::new() }
    }

    /// Returns the point on the axis that is `disc_offset` disc pitches from `start`.
    pub fn interpolate_position(&self, disc_offset: f64) -> Vector3<f64> {
        self.start + self.direction * disc_offset * self.disc_model.pitch_m
    }

    pub fn end(&self) -> Vector3<f64> {
        self.interpolate_position(self.disc_count as f64)
    }

    pub fn midpoint(&self) -> Vector3<f64> {
        self.interpolate_position(self.disc_count as f64 / 2.0)
    }

    /// Samples a defect that faces approximately `towards_camera`. Its disc is not at either end of the string, and
    /// neither has nor adjoins another defect.
    pub fn sample_defect(&self, towards_camera: Vector3<f64>, noise: &mut NoiseGenerator) -> Defect {
        let is_eligible = |index: &usize| self.defects.iter().all(|defect| defect.disc_index.abs_diff(*index) > 1);
        let eligible_indices: Vec<_> = (1..self.disc_count - 1).filter(is_eligible).collect();
        let radial = towards_camera - self.direction * towards_camera.dot(&self.direction);
        let (sine, cosine) = noise.sample_uniform(-0.9, 0.9).sin_cos();
        Defect {
            class: noise.choose(DefectClass::list_for_material(self.disc_model.material)),
            disc_index: noise.choose(&eligible_indices),
            outward_direction: (radial * cosine + self.direction.cross(&radial) * sine).normalize(),
            relative_size: noise.sample_uniform(0.0, 1.0),
        }
    }

    pub fn compute_defect_position(&self, defect: &Defect) -> Vector3<f64> {
        let [start, end] = self.compute_defect_cylinder(defect).endpoints;
        (start + end) / 2.0
    }

    /// Returns the disc diameter in pixels at the string's midpoint, or 0 if `camera` cannot project that point.
    pub fn project_thickness_px(&self, camera: &Camera) -> f64 {
        camera.project_point(self.midpoint()).map_or(0.0, |midpoint| midpoint.px_per_m * self.disc_model.diameter_m)
    }

    pub fn project_bbox(&self, camera: &Camera) -> Option<BoundingBox> {
        camera.project_cylinder_bbox([self.interpolate_position(0.3), self.end()], self.disc_model.diameter_m)
    }

    pub fn project_defect_bbox(&self, defect: &Defect, camera: &Camera) -> Option<BoundingBox> {
        let cylinder = self.compute_defect_cylinder(defect);
        camera.project_cylinder_bbox(cylinder.endpoints, cylinder.diameter_m)
    }

    /// Returns the volume that `defect` occupies: for a missing disc, the gap between its neighbours; otherwise, a
    /// part of one shell.
    fn compute_defect_cylinder(&self, defect: &Defect) -> Cylinder {
        let disc_diameter_m = self.disc_model.diameter_m;
        let compute_axis_point = |disc_offset: f64| self.interpolate_position(defect.disc_index as f64 + disc_offset);
        match defect.class {
            DefectClass::Missing => Cylinder {
                endpoints: [compute_axis_point(0.05), compute_axis_point(1.45)],
                diameter_m: 0.9 * disc_diameter_m,
            },
            DefectClass::Broken | DefectClass::Flashover => {
                let radial_offset = defect.outward_direction * disc_diameter_m * 0.27;
                Cylinder {
                    endpoints: [compute_axis_point(0.5) + radial_offset, compute_axis_point(0.98) + radial_offset],
                    diameter_m: disc_diameter_m * (0.42 + 0.25 * defect.relative_size),
                }
            }
        }
    }
}
