//! The aircraft's path at one tower: a pass, an orbit or a hover.

use std::f64::consts::TAU;

use nalgebra::Vector3;

use super::Tower;
use super::tower::ARM_LENGTH_M;
use crate::config::{Degradation, FlightKind, Simulate};
use crate::sim::noise::NoiseGenerator;

const HOVER_DURATION_S: f64 = 10.0;
/// The pilot stays near enough for the discs on the tower's far side to be this wide, if the framing allows it.
const MIN_DISC_DIAMETER_PX: f64 = 21.0;
/// Bounds on the horizontal distance to the nearest strings. Framing every string overrides the maximum.
const MIN_STANDOFF_M: f64 = 10.0;
const MAX_STANDOFF_M: f64 = 22.0;
/// Added to the distance under `Degradation::Distant`.
const DISTANT_EXTRA_STANDOFF_M: f64 = 42.0;

#[derive(Clone, Copy)]
pub struct Manoeuvre {
    /// From the start of the flight. Zero until the flight schedules its manoeuvres.
    pub start_s: f64,
    pub duration_s: f64,
    kind: FlightKind,
    /// The point that the camera faces. In a pass, it does so at the midpoint.
    target: Vector3<f64>,
    line_direction: Vector3<f64>,
    /// The camera's initial bearing.
    bearing_rad: f64,
    /// The horizontal distance to `target`; in a pass, at the closest approach.
    distance_m: f64,
    height_above_target_m: f64,
}

/// The camera pose on the planned path, before oscillation is added.
pub struct NominalPose {
    pub position: Vector3<f64>,
    pub bearing_rad: f64,
    pub elevation_rad: f64,
}

impl Manoeuvre {
    /// Samples a manoeuvre 10 to about 30 m from the strings. `side` is 1 on the line's right and -1 on its left.
    pub fn sample(scenario: &Simulate, tower: &Tower, side: f64, focal_px: f64, noise: &mut NoiseGenerator) -> Self {
        let design = &tower.design;
        let [_, image_height_px] = scenario.size;
        let height_above_target_m = noise.sample_uniform(0.0, 4.0);

        // Like a skilled pilot: far enough to frame every string, and near enough to resolve the discs.
        let half_height_m = design.phase_spacing_m + design.string_length_m / 2.0 + 0.3 + height_above_target_m / 4.0;
        let framing_standoff_m = half_height_m * focal_px / (0.47 * f64::from(image_height_px));
        let resolving_standoff_m = design.disc_model.diameter_m * focal_px / MIN_DISC_DIAMETER_PX - 2.0 * ARM_LENGTH_M;
        let min_standoff_m = framing_standoff_m.max(MIN_STANDOFF_M);
        let max_standoff_m = resolving_standoff_m.min(MAX_STANDOFF_M).max(min_standoff_m);
        let distance_m = ARM_LENGTH_M + noise.sample_uniform(min_standoff_m, max_standoff_m);
        let extra_standoff_m =
            if scenario.hindrance == Some(Degradation::Distant) { DISTANT_EXTRA_STANDOFF_M } else { 0.0 };

        let speed_m_per_s = noise.sample_uniform(2.5, 5.0);
        let duration_s = match scenario.flight {
            FlightKind::Pass => 2.0 * distance_m / speed_m_per_s,
            FlightKind::Orbit => TAU * distance_m / speed_m_per_s,
            FlightKind::Hover => HOVER_DURATION_S,
        };

        let towards_line = tower.lateral_direction() * -side;
        let bearing_offset_rad = match scenario.flight {
            FlightKind::Pass => 0.0,
            FlightKind::Orbit | FlightKind::Hover => noise.choose(&[-1.0, 1.0]) * noise.sample_uniform(0.25, 0.8),
        };

        // A rangefinder measures along the optical axis, so the pilot centres a defective string.
        let target = match tower.strings.iter().find(|string| !string.defects.is_empty()) {
            Some(defective_string) if scenario.rangefinder => defective_string.midpoint(),
            _ => tower.string_centroid(),
        };
        Self {
            start_s: 0.0,
            duration_s,
            kind: scenario.flight,
            target,
            line_direction: tower.line_direction,
            bearing_rad: towards_line.y.atan2(towards_line.x) + bearing_offset_rad,
            distance_m: distance_m + extra_standoff_m,
            height_above_target_m,
        }
    }

    /// Returns a hover of zero duration, `offset_m` along the line from this manoeuvre.
    pub fn to_waypoint(self, offset_m: f64) -> Self {
        Self { kind: FlightKind::Hover, duration_s: 0.0, target: self.target + self.line_direction * offset_m, ..self }
    }

    pub fn end_s(&self) -> f64 {
        self.start_s + self.duration_s
    }

    /// `progress` is 0 at the start of the manoeuvre and 1 at its end.
    pub fn interpolate_pose(&self, progress: f64) -> NominalPose {
        let (along_line_m, orbit_angle_rad) = match self.kind {
            FlightKind::Pass => ((2.0 * progress - 1.0) * self.distance_m, 0.0),
            FlightKind::Orbit => (0.0, progress * TAU),
            FlightKind::Hover => (0.0, 0.0),
        };
        let bearing_rad = self.bearing_rad + orbit_angle_rad;
        let (east, north) = bearing_rad.sin_cos();
        let offset_from_target =
            Vector3::new(-north * self.distance_m, -east * self.distance_m, -self.height_above_target_m);
        NominalPose {
            position: self.target + offset_from_target + self.line_direction * along_line_m,
            bearing_rad,
            elevation_rad: -self.height_above_target_m.atan2(self.distance_m),
        }
    }
}
