//! Builds a tower's lattice, fittings and conductors, and occluding foliage, from short capsules.

use nalgebra::Vector3;

use super::capsule::Capsule;
use crate::sim::noise::NoiseGenerator;
use crate::sim::world::disc_model::Colour;
use crate::sim::world::tower::{LINK_LENGTH_M, SPAN_M};
use crate::sim::world::{InsulatorString, Tower};

/// Longer members are subdivided, so that depth sorting is accurate and they follow the lens distortion.
const MAX_CAPSULE_LENGTH_M: f64 = 0.6;
/// The height of the tower's peak above its highest arm.
const PEAK_HEIGHT_M: f64 = 3.5;
/// The vertical distance between the lower and upper chords of an arm, at the tower's body.
const ARM_ROOT_HEIGHT_M: f64 = 1.2;
/// The along-line and lateral signs of each leg's offset from the tower's axis, in order around the tower.
const LEG_SIGNS: [[f64; 2]; 4] = [[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]];
const CONDUCTOR_SAG_M: f64 = 4.0;
const CONDUCTOR_DIAMETER_M: f64 = 0.028;
const CONDUCTOR_SEGMENT_LENGTH_M: u32 = 3;
const JUMPER_SEGMENT_COUNT: u32 = 8;
const FOLIAGE_COLOUR: Colour = Colour::new(0.16, 0.3, 0.12);

struct LatticeBuilder<'a> {
    tower: &'a Tower,
    /// The height of the lowest arm, below which the body widens.
    waist_height_m: f64,
    top_height_m: f64,
    capsules: Vec<Capsule>,
    noise: &'a mut NoiseGenerator,
}

pub fn build_tower_capsules(tower: &Tower, noise: &mut NoiseGenerator) -> Vec<Capsule> {
    let brace_diameter_m = noise.sample_uniform(0.045, 0.08);
    let arm_heights_m = tower.arm_tips.iter().map(|arm_tip| -arm_tip.z);
    let mut builder = LatticeBuilder {
        tower,
        waist_height_m: arm_heights_m.clone().fold(f64::MAX, f64::min),
        top_height_m: arm_heights_m.fold(0.0, f64::max) + PEAK_HEIGHT_M,
        capsules: Vec::new(),
        noise,
    };
    builder.add_body(brace_diameter_m);
    for &arm_tip in &tower.arm_tips {
        builder.add_arm(arm_tip, brace_diameter_m);
    }
    for string in &tower.strings {
        builder.add_fittings(string);
    }
    builder.capsules
}

/// Returns capsules that cover `string`, one for each disc.
pub fn build_foliage(string: &InsulatorString) -> impl Iterator<Item = Capsule> {
    (0..string.disc_count).map(|disc_index| Capsule {
        endpoints: [disc_index, disc_index + 1].map(|index| string.interpolate_position(index as f64)),
        diameter_m: 1.0 + 0.1 * (disc_index % 3) as f64,
        colour: FOLIAGE_COLOUR,
    })
}

impl LatticeBuilder<'_> {
    /// Adds a straight steel member of random brightness.
    fn add_member(&mut self, start: Vector3<f64>, end: Vector3<f64>, diameter_m: f64) {
        let brightness = self.noise.sample_uniform(0.7, 1.25) as f32;
        let colour = Colour::new(1.0, 1.0, 1.02) * self.tower.design.steel_albedo * brightness;
        let capsule_count = ((end - start).norm() / MAX_CAPSULE_LENGTH_M).ceil();
        for capsule_index in 0..capsule_count as u32 {
            let endpoints =
                [capsule_index, capsule_index + 1].map(|index| start.lerp(&end, f64::from(index) / capsule_count));
            self.capsules.push(Capsule { endpoints, diameter_m, colour });
        }
    }

    fn compute_half_width_m(&self, height_m: f64) -> f64 {
        let body_half_width_m = 0.8 + 0.09 * (self.waist_height_m - height_m).max(0.0);
        let peak_half_width_m = 0.25 * (self.top_height_m - height_m) + 0.05;
        body_half_width_m.min(peak_half_width_m)
    }

    /// Returns the point at `height_m` on a leg. `leg_index` wraps around.
    fn compute_leg_point(&self, height_m: f64, leg_index: usize) -> Vector3<f64> {
        let [along_sign, lateral_sign] = LEG_SIGNS[leg_index % LEG_SIGNS.len()];
        let diagonal = self.tower.line_direction * along_sign + self.tower.lateral_direction() * lateral_sign;
        self.tower.position + diagonal * self.compute_half_width_m(height_m) - Vector3::z() * height_m
    }

    /// Adds the four legs and their cross-bracing, one panel at a time from the ground up.
    fn add_body(&mut self, brace_diameter_m: f64) {
        let mut panel_bottom_m = 0.0;
        while panel_bottom_m < self.top_height_m {
            let panel_height_m = 1.8 * self.compute_half_width_m(panel_bottom_m).max(0.5);
            let panel_top_m = (panel_bottom_m + panel_height_m).min(self.top_height_m);
            for leg_index in 0..LEG_SIGNS.len() {
                let bottom = self.compute_leg_point(panel_bottom_m, leg_index);
                let top = self.compute_leg_point(panel_top_m, leg_index);
                let next_bottom = self.compute_leg_point(panel_bottom_m, leg_index + 1);
                let next_top = self.compute_leg_point(panel_top_m, leg_index + 1);
                self.add_member(bottom, top, 2.0 * brace_diameter_m);
                self.add_member(bottom, next_top, brace_diameter_m);
                self.add_member(next_bottom, top, brace_diameter_m);
            }
            panel_bottom_m = panel_top_m;
        }
    }

    /// Adds four chords from the body to `arm_tip`, with zigzag bracing between adjacent chords.
    fn add_arm(&mut self, arm_tip: Vector3<f64>, brace_diameter_m: f64) {
        let is_right_side = (arm_tip - self.tower.position).dot(&self.tower.lateral_direction()) > 0.0;
        let leg_index = if is_right_side { 0 } else { 2 };
        let lower_height_m = -arm_tip.z;
        let upper_height_m = lower_height_m + ARM_ROOT_HEIGHT_M;
        let roots = [
            self.compute_leg_point(lower_height_m, leg_index),
            self.compute_leg_point(lower_height_m, leg_index + 1),
            self.compute_leg_point(upper_height_m, leg_index + 1),
            self.compute_leg_point(upper_height_m, leg_index),
        ];
        for (root_index, root) in roots.iter().enumerate() {
            self.add_member(*root, arm_tip, 1.3 * brace_diameter_m);
            let next_root = roots[(root_index + 1) % roots.len()];
            for (start_fraction, end_fraction) in [(0.0, 0.25), (0.5, 0.25), (0.5, 0.72)] {
                let start = root.lerp(&arm_tip, start_fraction);
                let end = next_root.lerp(&arm_tip, end_fraction);
                self.add_member(start, end, 0.8 * brace_diameter_m);
            }
        }
    }

    /// Adds the hardware at both ends of `string`. Links and clamps resemble caps without their shells, so they are
    /// hard negatives for a detector.
    fn add_fittings(&mut self, string: &InsulatorString) {
        let clamp_position = string.end() + string.direction * LINK_LENGTH_M;
        self.add_links(string.start - string.direction * LINK_LENGTH_M, string.start);
        self.add_links(string.end(), clamp_position);
        if self.tower.design.is_tension {
            let along_line_component = string.direction.dot(&self.tower.line_direction);
            self.add_conductor(clamp_position, along_line_component.signum());
            self.add_jumper(clamp_position, along_line_component);
        } else {
            self.add_conductor(clamp_position, -1.0);
            self.add_conductor(clamp_position, 1.0);
        }
    }

    /// Adds a chain of three links.
    fn add_links(&mut self, start: Vector3<f64>, end: Vector3<f64>) {
        for link_index in [0.0, 1.0, 2.0] {
            let diameter_m = self.noise.sample_uniform(0.025, 0.075);
            self.add_member(start.lerp(&end, link_index / 3.0), start.lerp(&end, (link_index + 0.8) / 3.0), diameter_m);
        }
    }

    /// Adds a clamp, a parabolic conductor up to mid-span and its Stockbridge damper. `direction_sign` is 1 along the
    /// line's direction and -1 against it.
    fn add_conductor(&mut self, clamp_position: Vector3<f64>, direction_sign: f64) {
        let direction = self.tower.line_direction * direction_sign;
        let compute_point = |distance_m: f64| {
            let sag = Vector3::z() * 4.0 * CONDUCTOR_SAG_M * distance_m / SPAN_M * (1.0 - distance_m / SPAN_M);
            clamp_position + direction * distance_m + sag
        };
        self.add_member(clamp_position, compute_point(0.18), 0.075);

        for segment_index in 0..SPAN_M as u32 / 2 / CONDUCTOR_SEGMENT_LENGTH_M {
            let [start, end] = [segment_index, segment_index + 1]
                .map(|index| compute_point(f64::from(index * CONDUCTOR_SEGMENT_LENGTH_M)));
            self.add_member(start, end, CONDUCTOR_DIAMETER_M);
        }

        let damper_distance_m = self.noise.sample_uniform(0.9, 1.6);
        let compute_damper_point = |offset_m: f64| compute_point(damper_distance_m + offset_m) + Vector3::z() * 0.09;
        // The damper's cable, then the weight at each of its ends.
        self.add_member(compute_damper_point(-0.2), compute_damper_point(0.2), 0.015);
        self.add_member(compute_damper_point(-0.22), compute_damper_point(-0.12), 0.06);
        self.add_member(compute_damper_point(0.12), compute_damper_point(0.22), 0.06);
    }

    /// Adds half of the jumper loop of a tension tower: a quarter ellipse from the clamp to below the arm.
    /// `along_line_component` is the component of the string's direction along the line.
    fn add_jumper(&mut self, clamp_position: Vector3<f64>, along_line_component: f64) {
        let assembly_length_m = 2.0 * LINK_LENGTH_M + self.tower.design.string_length_m;
        let arm_to_clamp = self.tower.line_direction * along_line_component * assembly_length_m;
        let compute_point = |index: u32| {
            let fraction = f64::from(index) / f64::from(JUMPER_SEGMENT_COUNT);
            clamp_position - arm_to_clamp * fraction + Vector3::z() * 1.6 * (fraction * (2.0 - fraction)).sqrt()
        };
        for segment_index in 0..JUMPER_SEGMENT_COUNT {
            self.add_member(compute_point(segment_index), compute_point(segment_index + 1), CONDUCTOR_DIAMETER_M);
        }
    }
}
