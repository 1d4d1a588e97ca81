//! Draws the towers with the painter's algorithm: primitives are sorted by depth and drawn from far to near.

use nalgebra::Vector3;

use super::capsule::Capsule;
use super::disc::draw_disc;
use super::framebuffer::Framebuffer;
use super::lattice::{build_foliage, build_tower_capsules};
use super::lighting::Lighting;
use crate::sim::noise::NoiseGenerator;
use crate::sim::world::{Camera, InsulatorString, Tower};

/// Haze hides a tower beyond this distance.
const MAX_DRAW_DISTANCE_M: f64 = 260.0;
/// The depth offset between consecutive discs of a string, which only sets their drawing order.
const DISC_DEPTH_BIAS_M: f64 = 1e-4;

pub struct Scene {
    /// Each tower with its precomputed steelwork and foliage.
    towers: Vec<(Tower, Vec<Capsule>)>,
    pub lighting: Lighting,
}

enum Primitive<'a> {
    Capsule(&'a Capsule),
    Disc { string: &'a InsulatorString, disc_index: usize },
}

impl Scene {
    /// Samples the steelwork and the lighting. Foliage covers each string for which `is_occluded` returns true.
    pub fn sample(
        towers: &[Tower],
        is_occluded: impl Fn(&InsulatorString) -> bool,
        noise: &mut NoiseGenerator,
    ) -> Self {
        let build_geometry = |tower: &Tower| {
            let mut capsules = build_tower_capsules(tower, noise);
            capsules.extend(tower.strings.iter().filter(|string| is_occluded(string)).flat_map(build_foliage));
            (tower.clone(), capsules)
        };
        Self { towers: towers.iter().map(build_geometry).collect(), lighting: Lighting::sample(noise) }
    }

    pub fn draw_towers(&self, camera: &Camera, framebuffer: &mut Framebuffer) {
        let mut primitives = self.collect_primitives(camera);
        primitives.sort_by(|(left_depth_m, _), (right_depth_m, _)| right_depth_m.total_cmp(left_depth_m));
        for (_, primitive) in primitives {
            match primitive {
                Primitive::Capsule(capsule) => capsule.draw(camera, &self.lighting, framebuffer),
                Primitive::Disc { string, disc_index } => {
                    draw_disc(string, disc_index, camera, &self.lighting, framebuffer);
                }
            }
        }
    }

    /// Returns the primitives of the towers within `MAX_DRAW_DISTANCE_M`, each with its depth in metres.
    fn collect_primitives(&self, camera: &Camera) -> Vec<(f64, Primitive<'_>)> {
        let compute_range_m = |position: Vector3<f64>| (position - camera.position()).norm();
        let near_towers = self.towers.iter().filter(|(tower, _)| compute_range_m(tower.position) < MAX_DRAW_DISTANCE_M);
        let mut primitives = Vec::new();
        for (tower, capsules) in near_towers {
            for capsule in capsules {
                let depth_m = compute_range_m(capsule.midpoint()) - capsule.diameter_m;
                primitives.push((depth_m, Primitive::Capsule(capsule)));
            }
            for string in &tower.strings {
                // Nested shells occlude each other in their order along the string, whatever their own ranges.
                let order_sign = string.direction.dot(&(camera.position() - string.midpoint())).signum();
                let string_range_m = compute_range_m(string.midpoint());
                for disc_index in 0..string.disc_count {
                    let depth_m = string_range_m - order_sign * disc_index as f64 * DISC_DEPTH_BIAS_M;
                    primitives.push((depth_m, Primitive::Disc { string, disc_index }));
                }
            }
        }
        primitives
    }
}
