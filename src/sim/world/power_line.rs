//! Samples the towers, defects and flights of a scenario, and answers visibility queries about them.

use std::f64::consts::TAU;

use nalgebra::Vector3;

use super::tower::{SPAN_M, TowerDesign};
use super::{Camera, Defect, Flight, InsulatorString, Tower};
use crate::config::{Degradation, Simulate};
use crate::sim::noise::NoiseGenerator;
use crate::types::{self, BoundingBox, GeoPoint};

/// The base of the first tower.
pub const WORLD_ORIGIN: GeoPoint =
    GeoPoint { latitude_deg: 47.0, longitude_deg: 8.0, altitude_msl_m: Some(500.0), height_above_home_m: Some(0.0) };
const PARALLEL_LINE_OFFSET_M: f64 = 40.0;
/// The standard deviation of a listed tower position, on each horizontal axis.
const TOWER_LIST_SIGMA_M: f64 = 2.0;
const LEFT_SIDE: f64 = -1.0;
const RIGHT_SIDE: f64 = 1.0;

pub struct World {
    /// The `inspected_tower_count` towers of the inspected line, then those of the parallel line, if any.
    pub towers: Vec<Tower>,
    pub inspected_tower_count: usize,
    /// The utility's records of `towers`, with position errors.
    pub tower_list: Vec<types::Tower>,
    /// The first flight, then that of `--second-visit`, then that of `--second-inspection`.
    pub flights: Vec<Flight>,
    pub degradation: Option<Degradation>,
}

impl World {
    pub fn sample(scenario: &Simulate, noise: &mut NoiseGenerator) -> Self {
        let noise = &mut noise.fork();
        let (east, north) = noise.sample_uniform(0.0, TAU).sin_cos();
        let line_direction = Vector3::new(north, east, 0.0);
        let right_direction = Vector3::new(-east, north, 0.0);

        let mut sample_line = |line_name: &str, right_offset_m: f64| -> Vec<Tower> {
            let sample_tower = |index: u32| {
                let position = line_direction * f64::from(index) * SPAN_M + right_direction * right_offset_m;
                let design = TowerDesign::sample_suspension(noise);
                Tower::sample(format!("{line_name}-{}", index + 1), design, position, line_direction, noise)
            };
            (0..scenario.line_length.unwrap_or(1)).map(sample_tower).collect()
        };
        let mut towers = sample_line("L1", 0.0);
        let parallel_towers =
            if scenario.parallel_line { sample_line("L2", PARALLEL_LINE_OFFSET_M) } else { Vec::new() };

        for tower in &mut towers {
            // A degradation tests whether a defective tower is wrongly passed, so every tower needs a defect.
            let defect_count = if scenario.hindrance.is_some() { 1 } else { noise.choose(&[0, 0, 1, 2, 2, 3]) };
            tower.add_defects(defect_count, -right_direction, noise);
        }

        let mut flights = vec![Flight::sample(scenario, &towers, LEFT_SIDE, noise)];
        for _ in 0..u32::from(scenario.second_visit) + u32::from(scenario.second_inspection) {
            let side = noise.choose(&[LEFT_SIDE, RIGHT_SIDE]);
            flights.push(Flight::sample(scenario, &towers, side, noise));
        }

        let inspected_tower_count = towers.len();
        towers.extend(parallel_towers);
        let tower_list = towers.iter().map(|tower| sample_tower_list_entry(tower, noise)).collect();
        Self { towers, inspected_tower_count, tower_list, flights, degradation: scenario.hindrance }
    }

    pub fn strings(&self) -> impl Iterator<Item = &InsulatorString> {
        self.towers.iter().flat_map(|tower| &tower.strings)
    }

    /// Returns each defect with its tower and string. A defect index is an index into this sequence.
    pub fn defects(&self) -> impl Iterator<Item = (&Tower, &InsulatorString, &Defect)> {
        let strings = self.towers.iter().flat_map(|tower| tower.strings.iter().map(move |string| (tower, string)));
        strings.flat_map(|(tower, string)| string.defects.iter().map(move |defect| (tower, string, defect)))
    }

    /// Returns the index and box of each defect in the image whose string is at least `min_thickness_px` thick.
    pub fn project_defect_bboxes(
        &self,
        camera: &Camera,
        min_thickness_px: f64,
    ) -> impl Iterator<Item = (usize, BoundingBox)> {
        self.defects()
            .enumerate()
            .filter(move |(_, (_, string, _))| string.project_thickness_px(camera) >= min_thickness_px)
            .filter_map(|(defect_index, (_, string, defect))| {
                let bbox = string.project_defect_bbox(defect, camera)?;
                Some((defect_index, camera.clip_visible_bbox(bbox)?))
            })
    }

    /// Whether foliage covers `string`.
    pub fn is_occluded(&self, string: &InsulatorString) -> bool {
        self.degradation == Some(Degradation::Hidden) && !string.defects.is_empty()
    }

    /// Returns the distance to the nearest string whose bounding box contains the image centre.
    pub fn measure_range_m(&self, camera: &Camera) -> Option<f64> {
        let image_centre = camera.size.to_bbox().centre();
        self.strings()
            .filter(|string| string.project_bbox(camera).is_some_and(|bbox| bbox.contains(image_centre)))
            .map(|string| (string.midpoint() - camera.position()).norm())
            .min_by(f64::total_cmp)
    }
}

fn sample_tower_list_entry(tower: &Tower, noise: &mut NoiseGenerator) -> types::Tower {
    let north_error_m = noise.sample_normal(TOWER_LIST_SIGMA_M);
    let east_error_m = noise.sample_normal(TOWER_LIST_SIGMA_M);
    let position = WORLD_ORIGIN.offset_by_ned(tower.position + Vector3::new(north_error_m, east_error_m, 0.0));
    types::Tower { string_count: Some(tower.strings.len() as u32), ..types::Tower::new(tower.name.clone(), position) }
}
