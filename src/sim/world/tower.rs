//! A double-circuit tower: three arms on each side, and the insulator strings that they carry.

use nalgebra::Vector3;

use super::InsulatorString;
use super::disc_model::DiscModel;
use crate::sim::noise::NoiseGenerator;

/// The distance between consecutive towers of a line.
pub const SPAN_M: f64 = 150.0;
/// The distance from the tower's axis to the tip of a middle arm.
pub const ARM_LENGTH_M: f64 = 4.0;
/// The length of the shackles and links between an arm and its string.
pub const LINK_LENGTH_M: f64 = 0.35;
const PHASES_PER_CIRCUIT: usize = 3;
/// A defect excludes its own disc and both neighbours from having another.
const DISCS_PER_DEFECT: usize = 3;

/// The parameters of a tower that do not depend on its position.
#[derive(Clone, Copy)]
pub struct TowerDesign {
    pub disc_model: DiscModel,
    pub string_length_m: f64,
    /// The vertical distance between arms.
    pub phase_spacing_m: f64,
    /// How much longer the middle arms are than the upper and lower ones.
    pub middle_arm_extension_m: f64,
    /// Whether each arm has a tension string in both directions along the line, instead of one suspension string.
    pub is_tension: bool,
    /// Whether the strings are mounted in parallel pairs.
    pub has_double_strings: bool,
    pub steel_albedo: f32,
}

#[derive(Clone)]
pub struct Tower {
    pub name: String,
    pub design: TowerDesign,
    /// The centre of the base.
    pub position: Vector3<f64>,
    /// A horizontal unit vector.
    pub line_direction: Vector3<f64>,
    /// The left side and then the right, each from the lowest arm to the highest.
    pub arm_tips: Vec<Vector3<f64>>,
    /// In the order of `arm_tips`.
    pub strings: Vec<InsulatorString>,
}

impl TowerDesign {
    /// Samples a design with single suspension strings.
    pub fn sample_suspension(noise: &mut NoiseGenerator) -> Self {
        let string_length_m = noise.sample_uniform(1.1, 3.2);
        Self {
            disc_model: DiscModel::sample(noise),
            string_length_m,
            phase_spacing_m: string_length_m + noise.sample_uniform(1.6, 2.4),
            middle_arm_extension_m: noise.sample_uniform(-0.8, 1.5).max(0.0),
            is_tension: false,
            has_double_strings: false,
            steel_albedo: noise.sample_uniform(0.25, 0.8) as f32,
        }
    }
}

impl Tower {
    /// Samples a tower of `design` that has no defects.
    pub fn sample(
        name: String,
        design: TowerDesign,
        position: Vector3<f64>,
        line_direction: Vector3<f64>,
        noise: &mut NoiseGenerator,
    ) -> Self {
        let mut tower = Self { name, design, position, line_direction, arm_tips: Vec::new(), strings: Vec::new() };
        tower.add_arms(noise.sample_uniform(18.0, 30.0));
        tower.add_strings(noise);
        tower
    }

    /// Returns the horizontal unit vector that points to the right of the line.
    pub fn lateral_direction(&self) -> Vector3<f64> {
        Vector3::z().cross(&self.line_direction)
    }

    pub fn string_centroid(&self) -> Vector3<f64> {
        self.strings.iter().map(InsulatorString::midpoint).sum::<Vector3<f64>>() / self.strings.len() as f64
    }

    /// Adds up to `max_count` defects, which must be 3 at most. Those after the first are often on the same string,
    /// or at the same disc of the adjacent phase, where they are hardest to distinguish from the first.
    pub fn add_defects(&mut self, max_count: usize, towards_camera: Vector3<f64>, noise: &mut NoiseGenerator) {
        let first_index = noise.sample_index(self.strings.len());
        let is_top_phase = first_index % PHASES_PER_CIRCUIT == PHASES_PER_CIRCUIT - 1;
        let adjacent_index = if is_top_phase { first_index - 1 } else { first_index + 1 };
        for defect_index in 0..max_count {
            let random_index = noise.sample_index(self.strings.len());
            let string_index = match defect_index {
                0 => first_index,
                _ => noise.choose(&[first_index, adjacent_index, random_index]),
            };
            let string = &self.strings[string_index];
            if (string.defects.len() + 1) * DISCS_PER_DEFECT > string.disc_count {
                continue;
            }
            let defect = match self.strings[first_index].defects.first() {
                Some(&first_defect) if string_index == adjacent_index && string.defects.is_empty() => first_defect,
                _ => string.sample_defect(towards_camera, noise),
            };
            self.strings[string_index].defects.push(defect);
        }
    }

    fn add_arms(&mut self, middle_arm_height_m: f64) {
        let lateral_direction = self.lateral_direction();
        for side in [-1.0, 1.0] {
            for level in [-1.0_f64, 0.0, 1.0] {
                let length_m = ARM_LENGTH_M - self.design.middle_arm_extension_m * level.abs();
                let height_m = middle_arm_height_m + level * self.design.phase_spacing_m;
                self.arm_tips.push(self.position + lateral_direction * side * length_m - Vector3::z() * height_m);
            }
        }
    }

    fn add_strings(&mut self, noise: &mut NoiseGenerator) {
        let design = self.design;
        let sag = Vector3::z() * noise.sample_uniform(0.05, 0.4);
        let nominal_directions = if design.is_tension {
            vec![sag + self.line_direction, sag - self.line_direction]
        } else {
            vec![Vector3::z()]
        };
        let pair_axis = if design.is_tension { self.lateral_direction() } else { self.line_direction };
        let pair_offsets_m: &[f64] = if design.has_double_strings { &[-0.22, 0.22] } else { &[0.0] };
        for arm_tip in &self.arm_tips {
            for nominal_direction in &nominal_directions {
                let direction = (nominal_direction + Vector3::from_fn(|_, _| noise.sample_normal(0.02))).normalize();
                for &offset_m in pair_offsets_m {
                    let start = arm_tip + direction * LINK_LENGTH_M + pair_axis * offset_m;
                    let string = InsulatorString::new(design.disc_model, start, direction, design.string_length_m);
                    self.strings.push(string);
                }
            }
        }
    }
}
