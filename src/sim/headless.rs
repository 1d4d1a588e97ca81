//! Runs a flight without rendering: simulated MAVLink and simulated detections go through the production `vehicle`
//! and `inspect` modules.

use std::collections::VecDeque;

use jiff::SignedDuration;
use uuid::Uuid;

use super::autopilot::{Autopilot, MAVLINK_HEADER};
use super::camera_config::format_camera_config;
use super::detector::{SimulatedDetector, build_detector_info};
use super::evaluation::FlightEvaluation;
use super::ground_truth_matcher::GroundTruthMatcher;
use super::noise::NoiseGenerator;
use super::world::World;
use crate::config::{Config, OptionalInput, Simulate};
use crate::inspect::{FramePlan, InspectionConfig, InspectionEngine, Observation, SurveyConfig};
use crate::types::{InspectionHistory, MonotonicTime};
use crate::vehicle::VehicleState;

const DEFAULT_FRAME_RATE: u32 = 15;
/// When a frame is analysed, telemetry up to this long after its capture has arrived.
const ANALYSIS_LATENCY_S: f64 = 0.2;
/// With `--second-visit`, each flight cannot see this fraction of the defects, which tests whether a neighbouring
/// defect is wrongly re-identified as one of them.
const OCCLUDED_DEFECT_FRACTION: f64 = 0.2;
/// The time from the first inspection to that of `--second-inspection`.
const INSPECTION_INTERVAL: SignedDuration = SignedDuration::from_hours(182 * 24);

/// Inspects the world that `seed` generates, and compares the result with the ground truth. `on_frame_plan` receives
/// the plan of each frame.
pub fn run_flight(scenario: &Simulate, seed: u64, mut on_frame_plan: impl FnMut(&FramePlan)) -> FlightEvaluation {
    let noise = &mut NoiseGenerator::new(seed);
    let world = World::sample(scenario, noise);
    let config = build_config(scenario);
    let frame_interval_s = 1.0 / f64::from(scenario.frame_rate.unwrap_or(DEFAULT_FRAME_RATE));
    let occluded_defect_fraction = if scenario.second_visit { OCCLUDED_DEFECT_FRACTION } else { 0.0 };
    let has_tower_list = !scenario.without.contains(&OptionalInput::TowerList);
    let towers = if has_tower_list { world.tower_list.clone() } else { Vec::new() };
    let mut matcher = GroundTruthMatcher::new(&world, frame_interval_s);

    for (flight_index, flight) in world.flights.iter().enumerate() {
        let is_second_inspection = scenario.second_inspection && flight_index + 1 == world.flights.len();
        let clock_offset = if is_second_inspection { INSPECTION_INTERVAL } else { SignedDuration::ZERO };
        let mut autopilot = Autopilot::new(scenario, noise);
        let mut detector = SimulatedDetector::new(&world, occluded_defect_fraction, noise);
        let mut vehicle = VehicleState::new(&config);
        // As after a battery swap, only the history that the store would hold carries over between flights.
        let mut engine = InspectionEngine::new(InspectionConfig {
            detector_info: build_detector_info(),
            survey_config: SurveyConfig::new(&config, None),
            towers: towers.clone(),
            history: if is_second_inspection { InspectionHistory::default() } else { matcher.history.clone() },
            seed: Uuid::from_u64_pair(seed, flight_index as u64),
            inspection: None,
            last_finding_number: matcher.history.findings.len() as u32,
        });
        matcher.begin_flight(flight, &detector.is_defect_visible, usize::from(is_second_inspection));
        let mut telemetry = VecDeque::from(autopilot.generate_telemetry(&world, flight));

        for (frame_index, time_s) in flight.frame_times(frame_interval_s).enumerate() {
            let analysis_time_s = time_s + ANALYSIS_LATENCY_S;
            while let Some(received) = telemetry.pop_front_if(|next| next.arrival_time.0 < analysis_time_s) {
                vehicle.handle_message(received.arrival_time, &MAVLINK_HEADER, &received.message);
            }
            let camera = flight.compute_camera(time_s);
            let timestamp = MonotonicTime(time_s + autopilot.delay_error_s);
            let detections = detector.detect_frame(&camera, frame_interval_s);
            let mut pose = vehicle.interpolate_pose(timestamp);
            pose.utc = pose.utc.map(|utc| utc + clock_offset);
            let plan = engine.begin_frame(Observation {
                source: "simulated".into(),
                index: frame_index as u64,
                time: timestamp,
                size: camera.size,
                detections: detections.strings.clone(),
                image_qualities: detections.image_qualities.clone(),
                motion: detections.motion,
                pose,
                is_still: false,
                source_id: None,
                directory_tower: None,
                is_blank: false,
            });
            on_frame_plan(&plan);
            let defect_detections = detections.find_defects_in_tiles(&plan.tiles);
            matcher.record_actions(&engine.complete_frame(&plan, &defect_detections));
        }
        matcher.record_actions(&engine.flush());
    }
    matcher.into_evaluation(seed, towers)
}

fn build_config(scenario: &Simulate) -> Config {
    toml::from_str(&format_camera_config(scenario)).expect("the generated camera configuration is valid")
}

#[cfg(test)]
mod tests {
    use nalgebra::UnitQuaternion;

    use super::*;
    use crate::config::{FlightKind, Gnss};
    use crate::inspect::Calibration;

    /// Accumulates `frames`, each with the pose from `delay_frame_count` frames later, pitched down by
    /// `pitch_offset_deg`.
    fn build_calibration(
        scenario: &Simulate,
        frames: &[Observation],
        delay_frame_count: usize,
        pitch_offset_deg: f64,
    ) -> Calibration {
        let survey_config = SurveyConfig::new(&build_config(scenario), None);
        let mut engine = InspectionEngine::new(InspectionConfig {
            detector_info: build_detector_info(),
            survey_config,
            towers: Vec::new(),
            history: Default::default(),
            seed: Uuid::nil(),
            inspection: None,
            last_finding_number: 0,
        });
        let mut calibration = Calibration::new(survey_config);
        for (frame, later_frame) in frames.iter().zip(&frames[delay_frame_count..]) {
            let mut pose = later_frame.pose;
            if let Some(orientation) = &mut pose.orientation {
                orientation.ned_from_camera *=
                    UnitQuaternion::from_euler_angles(0.0, -pitch_offset_deg.to_radians(), 0.0);
            }
            calibration.add_frame(&engine.begin_frame(Observation { pose, ..frame.clone() }));
        }
        calibration
    }

    /// Repeats the random draws of `run_flight` up to the first autopilot.
    fn compute_true_delay_s(scenario: &Simulate, seed: u64) -> f64 {
        let noise = &mut NoiseGenerator::new(seed);
        World::sample(scenario, noise);
        Autopilot::new(scenario, noise).delay_error_s
    }

    #[test]
    fn calibration_recovers_true_delay_and_injected_delay_and_pitch_offsets() {
        let mut delay_residuals_s = Vec::new();
        for (seed, gnss) in (0..6).zip([Gnss::Ordinary, Gnss::Rtk].into_iter().cycle()) {
            let scenario = Simulate { flight: FlightKind::Orbit, gnss, ..Simulate::default() };
            let mut frames = Vec::new();
            run_flight(&scenario, seed, |plan| frames.push(plan.frame.clone()));

            let baseline = build_calibration(&scenario, &frames, 0, 0.0).solve().unwrap();
            // Three frames last 0.2 s at `DEFAULT_FRAME_RATE`.
            let perturbed = build_calibration(&scenario, &frames, 3, 4.0).solve().unwrap();

            let delay_change_s = perturbed.delay_s.value - baseline.delay_s.value;
            assert!((delay_change_s - 0.2).abs() < 0.03, "{:?}", perturbed.delay_s);
            assert!(perturbed.delay_s.sigma < 0.03, "{:?}", perturbed.delay_s);

            let baseline_pitch = baseline.mount_roll_pitch_yaw_deg[1];
            let perturbed_pitch = perturbed.mount_roll_pitch_yaw_deg[1];
            let pitch_change_deg = perturbed_pitch.value - baseline_pitch.value;
            assert!(
                (pitch_change_deg - 4.0).abs() < 2.5 * perturbed_pitch.sigma,
                "{baseline_pitch:?} {perturbed_pitch:?}"
            );
            assert!(perturbed_pitch.sigma < 1.5, "{perturbed_pitch:?}");

            delay_residuals_s.push(baseline.delay_s.value - compute_true_delay_s(&scenario, seed));
        }
        assert!(delay_residuals_s.iter().all(|residual_s| residual_s.abs() < 0.03), "{delay_residuals_s:?}");
    }
}
