//! The ground-truth camera trajectory of one flight along the line.

use std::f64::consts::{PI, TAU};

use nalgebra::Vector3;

use super::manoeuvre::{Manoeuvre, NominalPose};
use super::{Camera, Tower};
use crate::config::{FlightKind, Simulate};
use crate::sim::noise::NoiseGenerator;
use crate::types::Size;

/// The horizontal field of view on the camera's data sheet.
pub const NOMINAL_FOV_DEG: f64 = 70.0;
/// The standard deviation of the true focal length, as a fraction of the nominal one.
const FOCAL_LENGTH_RELATIVE_SIGMA: f64 = 0.015;
const TRANSIT_SPEED_M_PER_S: f64 = 14.0;
/// The flight starts this far before the first tower, and ends this far past the last.
const APPROACH_DISTANCE_M: f64 = 60.0;

pub struct Flight {
    pub duration_s: f64,
    kind: FlightKind,
    /// In chronological order. The aircraft flies in a straight line from each to the next.
    manoeuvres: Vec<Manoeuvre>,
    oscillation_phases_rad: [f64; 3],
    image_size: Size,
    focal_px: f64,
}

impl Flight {
    /// Samples a flight with one manoeuvre for each of `towers`. `side` is 1 on the line's right and -1 on its left.
    pub fn sample(scenario: &Simulate, towers: &[Tower], side: f64, noise: &mut NoiseGenerator) -> Self {
        let [width, height] = scenario.size;
        let image_size = Size::new(width, height);
        let nominal_focal_px = Camera::compute_focal_length_px(image_size, NOMINAL_FOV_DEG);

        let mut manoeuvres: Vec<_> =
            towers.iter().map(|tower| Manoeuvre::sample(scenario, tower, side, nominal_focal_px, noise)).collect();
        manoeuvres.push(manoeuvres[manoeuvres.len() - 1].to_waypoint(APPROACH_DISTANCE_M));
        manoeuvres.insert(0, manoeuvres[0].to_waypoint(-APPROACH_DISTANCE_M));
        assign_start_times(&mut manoeuvres);

        Self {
            duration_s: manoeuvres[manoeuvres.len() - 1].start_s,
            kind: scenario.flight,
            manoeuvres,
            oscillation_phases_rad: std::array::from_fn(|_| noise.sample_uniform(0.0, TAU)),
            image_size,
            focal_px: nominal_focal_px * (1.0 + noise.sample_normal(FOCAL_LENGTH_RELATIVE_SIGMA)),
        }
    }

    /// Returns the capture time of each frame, in seconds from the start of the flight.
    pub fn frame_times(&self, frame_interval_s: f64) -> impl ExactSizeIterator<Item = f64> + use<> {
        let frame_count = (self.duration_s / frame_interval_s) as u32;
        (0..frame_count).map(move |frame_index| f64::from(frame_index) * frame_interval_s)
    }

    pub fn compute_camera(&self, time_s: f64) -> Camera {
        let pose = self.compute_nominal_pose(time_s);
        let oscillation = self.compute_oscillation(time_s);
        // In an orbit the pilot pans the camera back and forth.
        let bearing_amplitude_rad = if self.kind == FlightKind::Orbit { 0.1 } else { 0.02 };
        Camera {
            ned: (pose.position + oscillation * 0.1).into(),
            bearing_rad: pose.bearing_rad + oscillation.z * bearing_amplitude_rad,
            elevation_rad: pose.elevation_rad + oscillation.x * 0.005,
            roll_rad: oscillation.y * 0.003,
            focal_px: self.focal_px,
            size: self.image_size,
        }
    }

    fn compute_nominal_pose(&self, time_s: f64) -> NominalPose {
        let started_count = self.manoeuvres.partition_point(|manoeuvre| manoeuvre.start_s <= time_s);
        let index = started_count.clamp(1, self.manoeuvres.len() - 1) - 1;
        let manoeuvre = &self.manoeuvres[index];
        if (manoeuvre.start_s..manoeuvre.end_s()).contains(&time_s) {
            manoeuvre.interpolate_pose((time_s - manoeuvre.start_s) / manoeuvre.duration_s)
        } else {
            self.compute_transit_pose(manoeuvre, &self.manoeuvres[index + 1], time_s)
        }
    }

    /// Interpolates between the last pose of `previous` and the first pose of `next`.
    fn compute_transit_pose(&self, previous: &Manoeuvre, next: &Manoeuvre, time_s: f64) -> NominalPose {
        let departure = previous.interpolate_pose(1.0);
        let arrival = next.interpolate_pose(0.0);
        let elapsed_s = time_s - previous.end_s();
        let time_fraction = (elapsed_s / (next.start_s - previous.end_s())).clamp(0.0, 1.0);
        // The smoothstep term makes the aircraft accelerate and then decelerate.
        let progress = 0.3 * time_fraction + 0.7 * time_fraction * time_fraction * (3.0 - 2.0 * time_fraction);
        let bearing_change_rad = (arrival.bearing_rad - departure.bearing_rad + PI).rem_euclid(TAU) - PI;
        let elevation_change_rad = arrival.elevation_rad - departure.elevation_rad;
        // Between hovers the camera tilts down, so that the transit gives a hover no triangulation baseline.
        let time_from_nearest_end_s = elapsed_s.min(next.start_s - time_s).max(0.0);
        let down_tilt_rad = if self.kind == FlightKind::Hover { (time_from_nearest_end_s * 1.5).min(1.3) } else { 0.0 };
        NominalPose {
            position: departure.position.lerp(&arrival.position, progress),
            bearing_rad: departure.bearing_rad + bearing_change_rad * progress,
            elevation_rad: departure.elevation_rad + elevation_change_rad * progress - down_tilt_rad,
        }
    }

    /// Returns a value from -1 to 1 for each axis: the sum of two sinusoids whose frequencies are in the golden
    /// ratio, so that it does not repeat within a flight.
    fn compute_oscillation(&self, time_s: f64) -> Vector3<f64> {
        Vector3::from_fn(|axis, _| {
            let phase_rad = time_s * (0.7 + 0.3 * axis as f64) + self.oscillation_phases_rad[axis];
            0.7 * phase_rad.sin() + 0.3 * (phase_rad * 1.618).sin()
        })
    }
}

/// Starts each manoeuvre when the transit from the previous one ends.
fn assign_start_times(manoeuvres: &mut [Manoeuvre]) {
    for index in 1..manoeuvres.len() {
        let previous = manoeuvres[index - 1];
        let next = &mut manoeuvres[index];
        let transit_distance_m = (next.interpolate_pose(0.0).position - previous.interpolate_pose(1.0).position).norm();
        next.start_s = previous.end_s() + transit_distance_m / TRANSIT_SPEED_M_PER_S;
    }
}
