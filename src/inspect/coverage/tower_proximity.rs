//! Detects when the aircraft departs from a tower.

use std::collections::BTreeMap;

use crate::types::{GeoPoint, Tower, TowerId};

/// The approach radius as a multiple of `max_range_m`. A flight that enters it is assumed to inspect the tower.
const APPROACH_RANGE_FACTOR: f64 = 2.5;
/// The minimum change in distance that counts as a departure or a return.
const HYSTERESIS_M: f64 = 20.0;

/// The towers that were recently the nearest one to the aircraft.
#[derive(Default)]
pub struct TowerProximity {
    states_by_tower_id: BTreeMap<TowerId, ProximityState>,
}

struct ProximityState {
    tower: Tower,
    has_departed: bool,
    /// The maximum distance since the departure if `has_departed`, otherwise the minimum since the arrival.
    extreme_distance_m: f64,
}

impl TowerProximity {
    /// Returns the towers from which the aircraft departs by moving to `aircraft_position`, sorted by id.
    pub fn update(&mut self, aircraft_position: &GeoPoint, towers: &[Tower], max_range_m: f64) -> Vec<Tower> {
        let approach_radius_m = APPROACH_RANGE_FACTOR * max_range_m;
        self.add_nearest_tower(aircraft_position, towers, max_range_m);

        let mut departed_towers = Vec::new();
        self.states_by_tower_id.retain(|_, state| {
            let distance_m = state.tower.horizontal_distance_m(aircraft_position);
            let had_departed = state.has_departed;
            state.update(distance_m, max_range_m, approach_radius_m);
            if state.has_departed && !had_departed {
                departed_towers.push(state.tower.clone());
            }
            !state.has_departed || distance_m <= approach_radius_m + HYSTERESIS_M
        });
        departed_towers
    }

    /// Clears the state, and returns the towers from which the aircraft had not departed.
    pub fn drain_active_towers(&mut self) -> Vec<Tower> {
        let states = std::mem::take(&mut self.states_by_tower_id);
        states.into_values().filter(|state| !state.has_departed).map(|state| state.tower).collect()
    }

    /// The towers that the aircraft has approached and not departed from.
    pub fn iter_active_towers(&self) -> impl Iterator<Item = &Tower> {
        self.states_by_tower_id.values().filter(|state| !state.has_departed).map(|state| &state.tower)
    }

    fn add_nearest_tower(&mut self, aircraft_position: &GeoPoint, towers: &[Tower], max_range_m: f64) {
        if let Some((tower, distance_m)) = find_approached_tower(aircraft_position, towers, max_range_m) {
            let create_state =
                || ProximityState { tower: tower.clone(), has_departed: false, extreme_distance_m: distance_m };
            self.states_by_tower_id.entry(tower.id()).or_insert_with(create_state);
        }
    }
}

/// The nearest of `towers` and its distance in metres, if it is within the approach radius of `aircraft_position`.
pub fn find_approached_tower<'a>(
    aircraft_position: &GeoPoint,
    towers: &'a [Tower],
    max_range_m: f64,
) -> Option<(&'a Tower, f64)> {
    towers
        .iter()
        .map(|tower| (tower, tower.horizontal_distance_m(aircraft_position)))
        .min_by(|(_, a), (_, b)| a.total_cmp(b))
        .filter(|(_, distance_m)| *distance_m <= APPROACH_RANGE_FACTOR * max_range_m)
}

impl ProximityState {
    /// Toggles `has_departed` when `distance_m` shows a departure or a return.
    fn update(&mut self, distance_m: f64, max_range_m: f64, approach_radius_m: f64) {
        self.extreme_distance_m = if self.has_departed {
            self.extreme_distance_m.max(distance_m)
        } else {
            self.extreme_distance_m.min(distance_m)
        };
        let has_reversed = (distance_m - self.extreme_distance_m).abs() > HYSTERESIS_M;
        let should_toggle = if self.has_departed {
            (has_reversed && distance_m <= approach_radius_m) || distance_m < max_range_m
        } else {
            let is_in_range = distance_m < max_range_m + HYSTERESIS_M / 2.0;
            has_reversed && !is_in_range
        };
        if should_toggle {
            self.has_departed = !self.has_departed;
            self.extreme_distance_m = distance_m;
        }
    }
}
