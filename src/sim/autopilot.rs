//! Generates the MAVLink telemetry of an autopilot with a gimbal, including drift, bias, latency and message loss.

use std::f32::consts::FRAC_PI_2;

use mavlink::MavHeader;
use mavlink::dialects::ardupilotmega::*;
use nalgebra::{UnitQuaternion, Vector3};

use super::noise::NoiseGenerator;
use super::world::{Flight, WORLD_ORIGIN, World};
use crate::config::{Gnss, Simulate};
use crate::types::MonotonicTime;

pub const MAVLINK_HEADER: MavHeader = MavHeader { system_id: 1, component_id: 1, sequence: 0 };
/// The start time of every simulated flight: 2027-06-01 12:00 UTC.
pub const START_UNIX_S: f64 = 1_811_851_200.0;
/// Telemetry starts this long before the first frame, and ends this long after the last.
pub const TELEMETRY_MARGIN_S: f64 = 2.0;
const INITIAL_UPTIME_S: f64 = 300.0;

/// The simulation step, and the interval of ATTITUDE.
const TICK_INTERVAL_S: f64 = 0.05;
/// The interval of the position, gimbal and rangefinder messages.
const POSE_INTERVAL_TICKS: u32 = 2;
/// The interval of HEARTBEAT, SYSTEM_TIME and GPS_RAW_INT.
const STATUS_INTERVAL_TICKS: u32 = 10;
const MESSAGE_LOSS_PROBABILITY: f64 = 0.05;

/// The standard deviation of the camera's delay from its configured value.
const DELAY_SIGMA_S: f64 = 0.02;
/// The standard deviation, on each axis, of the camera's offset from the position that the autopilot reports.
const LEVER_ARM_SIGMA_M: f64 = 0.1;
/// An autopilot fuses GNSS with inertial sensors, so its position error is low-pass filtered.
const FILTER_TIME_CONSTANT_S: f64 = 3.0;
const ROLL_PITCH_BIAS_SIGMA_DEG: f64 = 1.0;
const ATTITUDE_NOISE_SIGMA_DEG: f64 = 0.1;
const ATTITUDE_NOISE_CORRELATION_TIME_S: f64 = 1.0;
const RANGEFINDER_SIGMA_M: f64 = 0.1;
/// The camera's yaw relative to the aircraft's nose.
const GIMBAL_YAW_RAD: f32 = FRAC_PI_2;

pub struct Autopilot {
    /// The time by which frame timestamps are late.
    pub delay_error_s: f64,
    noise: NoiseGenerator,
    has_rangefinder: bool,
    is_rtk: bool,
    /// ArduPilot reports gimbal yaw relative to the nose; some PX4 gimbals report it relative to north.
    is_ardupilot: bool,
    drift_sigma_m: f64,
    drift_correlation_time_s: f64,
    /// The GNSS receiver's position error, in the NED frame.
    receiver_drift_m: Vector3<f64>,
    filtered_drift_m: Vector3<f64>,
    lever_arm_m: Vector3<f64>,
    /// Roll, pitch and yaw.
    attitude_bias_rad: Vector3<f64>,
    attitude_noise_rad: Vector3<f64>,
}

pub struct TelemetryMessage {
    /// Relative to the flight's first frame, so negative during the initial margin.
    pub arrival_time: MonotonicTime,
    pub message: MavMessage,
}

/// The state that the autopilot reports at one tick, including its errors, in MAVLink's units.
struct StateEstimate {
    time_boot_ms: u32,
    latitude_deg_e7: i32,
    longitude_deg_e7: i32,
    altitude_msl_mm: i32,
    height_above_home_mm: i32,
    velocity_cm_per_s: Vector3<i16>,
    /// Roll, pitch, and yaw from north.
    camera_attitude_rad: [f32; 3],
}

impl Autopilot {
    pub fn new(scenario: &Simulate, noise: &mut NoiseGenerator) -> Self {
        let mut noise = noise.fork();
        let is_rtk = scenario.gnss == Gnss::Rtk;
        let drift_sigma_m = if is_rtk { 0.03 } else { 1.5 };
        let yaw_bias_sigma_deg = if is_rtk { 1.0 } else { 3.0 };
        let bias_sigmas_deg = Vector3::new(ROLL_PITCH_BIAS_SIGMA_DEG, ROLL_PITCH_BIAS_SIGMA_DEG, yaw_bias_sigma_deg);
        let initial_drift_m = Vector3::from_fn(|_, _| noise.sample_normal(drift_sigma_m));
        Self {
            delay_error_s: noise.sample_normal(DELAY_SIGMA_S),
            has_rangefinder: scenario.rangefinder,
            is_rtk,
            is_ardupilot: noise.sample_bernoulli(0.5),
            drift_sigma_m,
            drift_correlation_time_s: noise.sample_uniform(60.0, 240.0),
            receiver_drift_m: initial_drift_m,
            filtered_drift_m: initial_drift_m,
            attitude_bias_rad: bias_sigmas_deg.map(|sigma_deg| noise.sample_normal(sigma_deg).to_radians()),
            lever_arm_m: Vector3::from_fn(|_, _| noise.sample_normal(LEVER_ARM_SIGMA_M)),
            attitude_noise_rad: Vector3::zeros(),
            noise,
        }
    }

    /// Returns the messages of `flight` that are not lost, in order of arrival.
    pub fn generate_telemetry(&mut self, world: &World, flight: &Flight) -> Vec<TelemetryMessage> {
        let tick_count = ((flight.duration_s + 2.0 * TELEMETRY_MARGIN_S) / TICK_INTERVAL_S) as u32;
        let mut telemetry = Vec::new();
        for tick in 0..tick_count {
            let time_s = f64::from(tick) * TICK_INTERVAL_S - TELEMETRY_MARGIN_S;
            let latency_s = self.noise.sample_uniform(0.003, 0.02);
            let arrival_time = MonotonicTime(time_s + latency_s);
            self.step_errors();
            let estimate = self.estimate_state(flight, time_s);

            let mut messages = vec![estimate.build_attitude()];
            if tick.is_multiple_of(STATUS_INTERVAL_TICKS) {
                messages.push(self.build_heartbeat());
                messages.push(estimate.build_system_time(time_s));
                messages.push(estimate.build_gps_raw(self.is_rtk));
            }
            if tick.is_multiple_of(POSE_INTERVAL_TICKS) {
                messages.push(estimate.build_gimbal_status(self.is_ardupilot));
                messages.push(estimate.build_global_position());
                if self.has_rangefinder {
                    let true_range_m = world.measure_range_m(&flight.compute_camera(time_s));
                    messages.push(self.sample_distance_sensor(true_range_m));
                }
            }
            for message in messages {
                if !self.noise.sample_bernoulli(MESSAGE_LOSS_PROBABILITY) {
                    telemetry.push(TelemetryMessage { arrival_time, message });
                }
            }
        }
        telemetry
    }

    /// Advances the position drift and the attitude noise by one tick.
    fn step_errors(&mut self) {
        self.receiver_drift_m = self.receiver_drift_m.map(|drift_m| {
            self.noise.step_gauss_markov(drift_m, self.drift_sigma_m, self.drift_correlation_time_s, TICK_INTERVAL_S)
        });
        self.filtered_drift_m =
            self.filtered_drift_m.lerp(&self.receiver_drift_m, TICK_INTERVAL_S / FILTER_TIME_CONSTANT_S);
        let sigma_rad = ATTITUDE_NOISE_SIGMA_DEG.to_radians();
        self.attitude_noise_rad = self.attitude_noise_rad.map(|noise_rad| {
            self.noise.step_gauss_markov(noise_rad, sigma_rad, ATTITUDE_NOISE_CORRELATION_TIME_S, TICK_INTERVAL_S)
        });
    }

    fn estimate_state(&self, flight: &Flight, time_s: f64) -> StateEstimate {
        let camera = flight.compute_camera(time_s);
        let next_camera = flight.compute_camera(time_s + TICK_INTERVAL_S);
        let velocity_m_per_s = (next_camera.position() - camera.position()) / TICK_INTERVAL_S;
        let ned_lever_arm_m = UnitQuaternion::from_euler_angles(0.0, 0.0, camera.bearing_rad) * self.lever_arm_m;
        let position = WORLD_ORIGIN.offset_by_ned(camera.position() + ned_lever_arm_m + self.filtered_drift_m);
        let true_attitude_rad = Vector3::new(camera.roll_rad, camera.elevation_rad, camera.bearing_rad);
        let attitude_rad = true_attitude_rad + self.attitude_bias_rad + self.attitude_noise_rad;
        let to_degrees_e7 = |degrees: f64| (degrees * 1e7).round() as i32;
        let to_millimetres = |metres: Option<f32>| (metres.unwrap_or_default() * 1e3) as i32;
        StateEstimate {
            time_boot_ms: ((INITIAL_UPTIME_S + time_s) * 1e3).round() as u32,
            latitude_deg_e7: to_degrees_e7(position.latitude_deg),
            longitude_deg_e7: to_degrees_e7(position.longitude_deg),
            altitude_msl_mm: to_millimetres(position.altitude_msl_m),
            height_above_home_mm: to_millimetres(position.height_above_home_m),
            velocity_cm_per_s: velocity_m_per_s.map(|component| (component * 100.0) as i16),
            camera_attitude_rad: attitude_rad.cast::<f32>().into(),
        }
    }

    fn build_heartbeat(&self) -> MavMessage {
        let autopilot =
            if self.is_ardupilot { MavAutopilot::MAV_AUTOPILOT_ARDUPILOTMEGA } else { MavAutopilot::MAV_AUTOPILOT_PX4 };
        MavMessage::HEARTBEAT(HEARTBEAT_DATA {
            mavtype: MavType::MAV_TYPE_QUADROTOR,
            autopilot,
            base_mode: MavModeFlag::MAV_MODE_FLAG_SAFETY_ARMED,
            system_status: MavState::MAV_STATE_ACTIVE,
            mavlink_version: 3,
            ..Default::default()
        })
    }

    /// Reports 0, which is below `min_distance`, if `true_range_m` is `None`. The fields are in centimetres.
    fn sample_distance_sensor(&mut self, true_range_m: Option<f64>) -> MavMessage {
        let current_distance = match true_range_m {
            Some(range_m) => ((range_m + self.noise.sample_normal(RANGEFINDER_SIGMA_M)) * 100.0) as u16,
            None => 0,
        };
        MavMessage::DISTANCE_SENSOR(DISTANCE_SENSOR_DATA {
            min_distance: 100,
            max_distance: 20_000,
            current_distance,
            ..Default::default()
        })
    }
}

impl StateEstimate {
    fn airframe_yaw_rad(&self) -> f32 {
        let [_, _, camera_yaw_rad] = self.camera_attitude_rad;
        camera_yaw_rad - GIMBAL_YAW_RAD
    }

    /// The airframe has a constant roll and pitch, which the stabilized camera does not follow.
    fn build_attitude(&self) -> MavMessage {
        MavMessage::ATTITUDE(ATTITUDE_DATA {
            time_boot_ms: self.time_boot_ms,
            roll: 0.05,
            pitch: -0.1,
            yaw: self.airframe_yaw_rad(),
            ..Default::default()
        })
    }

    fn build_system_time(&self, time_s: f64) -> MavMessage {
        let time_unix_usec = ((START_UNIX_S + time_s) * 1e6) as u64;
        MavMessage::SYSTEM_TIME(SYSTEM_TIME_DATA { time_unix_usec, time_boot_ms: self.time_boot_ms })
    }

    fn build_gps_raw(&self, is_rtk: bool) -> MavMessage {
        // The RTK aircraft takes its heading from two antennas. The field is in centidegrees, and 0 means unavailable.
        let heading_deg = self.airframe_yaw_rad().to_degrees().rem_euclid(360.0);
        let yaw = if is_rtk { 1 + (heading_deg * 100.0) as u16 } else { 0 };
        MavMessage::GPS_RAW_INT(GPS_RAW_INT_DATA {
            fix_type: if is_rtk { GpsFixType::GPS_FIX_TYPE_RTK_FIXED } else { GpsFixType::GPS_FIX_TYPE_3D_FIX },
            lat: self.latitude_deg_e7,
            lon: self.longitude_deg_e7,
            alt: self.altitude_msl_mm,
            satellites_visible: 18,
            yaw,
            ..Default::default()
        })
    }

    fn build_gimbal_status(&self, is_yaw_in_vehicle_frame: bool) -> MavMessage {
        let [roll_rad, pitch_rad, earth_yaw_rad] = self.camera_attitude_rad;
        let yaw_rad = if is_yaw_in_vehicle_frame { GIMBAL_YAW_RAD } else { earth_yaw_rad };
        let flags = if is_yaw_in_vehicle_frame {
            GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
                | GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_LOCK
        } else {
            GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME
        };
        let rotation = UnitQuaternion::from_euler_angles(roll_rad, pitch_rad, yaw_rad);
        MavMessage::GIMBAL_DEVICE_ATTITUDE_STATUS(GIMBAL_DEVICE_ATTITUDE_STATUS_DATA {
            time_boot_ms: self.time_boot_ms,
            flags,
            q: [rotation.w, rotation.i, rotation.j, rotation.k],
            ..Default::default()
        })
    }

    fn build_global_position(&self) -> MavMessage {
        const UNKNOWN_HEADING: u16 = u16::MAX;
        MavMessage::GLOBAL_POSITION_INT(GLOBAL_POSITION_INT_DATA {
            time_boot_ms: self.time_boot_ms,
            lat: self.latitude_deg_e7,
            lon: self.longitude_deg_e7,
            alt: self.altitude_msl_mm,
            relative_alt: self.height_above_home_mm,
            vx: self.velocity_cm_per_s.x,
            vy: self.velocity_cm_per_s.y,
            vz: self.velocity_cm_per_s.z,
            hdg: UNKNOWN_HEADING,
        })
    }
}

/// Returns the header of the message at `message_index` in a stream. The sequence number wraps at 256.
#[cfg(feature = "vision")]
pub fn build_mavlink_header(message_index: usize) -> MavHeader {
    MavHeader { sequence: message_index as u8, ..MAVLINK_HEADER }
}
