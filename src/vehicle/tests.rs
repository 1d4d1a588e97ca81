//! Tests of [`VehicleState`] against a simulated autopilot.

use std::ops::Range;

use mavlink::dialects::ardupilotmega::*;
use mavlink::{MavHeader, MessageData};
use nalgebra::{UnitQuaternion, Vector3};
use proptest::prelude::*;

use super::VehicleState;
use crate::config::Config;
use crate::types::{CameraIntrinsics, CameraPose, GeoPoint, MonotonicTime, Zoom};

const AUTOPILOT_HEADER: MavHeader = MavHeader { system_id: 7, component_id: 1, sequence: 0 };
/// The autopilot's boot time at local time zero.
const UPTIME_S: f64 = 100.0;
const FIX_3D: GpsFixType = GpsFixType::GPS_FIX_TYPE_3D_FIX;
const YAW_LOCK: GimbalDeviceFlags = GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_LOCK;
const VEHICLE_FRAME: GimbalDeviceFlags = GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME;
const EARTH_FRAME: GimbalDeviceFlags = GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME;

/// A [`VehicleState`] that has received the autopilot's heartbeat. Every `time_s` is a local time.
struct Fixture {
    vehicle: VehicleState,
    uptime_s: f64,
    link_delay_s: f64,
}

impl Fixture {
    fn new() -> Self {
        Self::with_config(&Config::default())
    }

    fn with_config(config: &Config) -> Self {
        let mut fixture = Self { vehicle: VehicleState::new(config), uptime_s: UPTIME_S, link_delay_s: 0.0 };
        let heartbeat = HEARTBEAT_DATA {
            mavtype: MavType::MAV_TYPE_QUADROTOR,
            autopilot: MavAutopilot::MAV_AUTOPILOT_PX4,
            ..Default::default()
        };
        fixture.send_message(0.0, MavMessage::HEARTBEAT(heartbeat));
        fixture
    }

    fn send_message(&mut self, time_s: f64, message: MavMessage) {
        self.vehicle.handle_message(MonotonicTime(time_s + self.link_delay_s), &AUTOPILOT_HEADER, &message);
    }

    fn to_boot_time_ms(&self, time_s: f64) -> u32 {
        ((time_s + self.uptime_s) * 1e3).round() as u32
    }

    fn send_attitude(&mut self, time_s: f64, roll_deg: f32, yaw_deg: f32) {
        let attitude = ATTITUDE_DATA {
            time_boot_ms: self.to_boot_time_ms(time_s),
            roll: roll_deg.to_radians(),
            yaw: yaw_deg.to_radians(),
            ..Default::default()
        };
        self.send_message(time_s, MavMessage::ATTITUDE(attitude));
    }

    /// The aircraft flies north at 10 m/s, at an altitude of 602 m, 3 m below home.
    fn send_position(&mut self, time_s: f64, fix_type: GpsFixType, latitude_e7: i32, longitude_e7: i32) {
        let receiver_report = GPS_RAW_INT_DATA { fix_type, alt: 600_000, ..Default::default() };
        self.send_message(time_s, MavMessage::GPS_RAW_INT(receiver_report));
        let position = GLOBAL_POSITION_INT_DATA {
            time_boot_ms: self.to_boot_time_ms(time_s),
            lat: latitude_e7,
            lon: longitude_e7,
            alt: 602_000,
            relative_alt: -3_000,
            vx: 1000,
            ..Default::default()
        };
        self.send_message(time_s, MavMessage::GLOBAL_POSITION_INT(position));
    }

    fn send_gimbal_attitude(&mut self, time_s: f64, flags: GimbalDeviceFlags, pitch_deg: f64, yaw_deg: f64) {
        let rotation =
            UnitQuaternion::from_euler_angles(0.0, pitch_deg.to_radians(), yaw_deg.to_radians()).cast::<f32>();
        let status = GIMBAL_DEVICE_ATTITUDE_STATUS_DATA {
            q: [rotation.w, rotation.i, rotation.j, rotation.k],
            flags,
            ..Default::default()
        };
        self.send_message(time_s, MavMessage::GIMBAL_DEVICE_ATTITUDE_STATUS(status));
    }

    /// Sends ATTITUDE at `rate_hz` throughout `interval_s`, and returns the number of rate requests for it.
    fn stream_attitude(&mut self, interval_s: Range<u32>, rate_hz: u32) -> usize {
        let mut request_count = 0;
        for tick in interval_s.start * rate_hz..interval_s.end * rate_hz {
            let time_s = f64::from(tick) / f64::from(rate_hz);
            self.send_attitude(time_s, 0.0, 0.0);
            let request = self.vehicle.next_request(MonotonicTime(time_s));
            if request.is_some_and(|request| is_rate_request(&request, ATTITUDE_DATA::ID)) {
                request_count += 1;
            }
        }
        request_count
    }

    fn get_pose(&self, time_s: f64) -> CameraPose {
        self.vehicle.interpolate_pose(MonotonicTime(time_s))
    }

    /// The direction of the optical axis, rounded to a tenth of a degree.
    fn get_bearing_and_elevation_deg(&self, time_s: f64) -> Option<(f64, f64)> {
        let axis = self.get_pose(time_s).orientation?.ned_from_camera * Vector3::x();
        let to_rounded_deg = |angle_rad: f64| (angle_rad.to_degrees() * 10.0).round() / 10.0;
        Some((to_rounded_deg(axis.y.atan2(axis.x)).rem_euclid(360.0), to_rounded_deg(-axis.z.asin())))
    }

    fn get_position(&self, time_s: f64) -> Option<GeoPoint> {
        Some(self.get_pose(time_s).fix?.point)
    }

    fn get_jitter_sigma_deg(&self, time_s: f64) -> f32 {
        self.get_pose(time_s).orientation.unwrap().jitter_sigma_deg
    }
}

fn is_rate_request(message: &MavMessage, message_id: u32) -> bool {
    matches!(message, MavMessage::COMMAND_LONG(command) if command.param1 == message_id as f32)
}

#[test]
fn clock_offset_changes_only_on_the_autopilots_reply_to_a_pending_timesync() {
    let mut fixture = Fixture { link_delay_s: 0.1, ..Fixture::new() };
    fixture.send_attitude(1.0, 0.0, 0.0);
    fixture.send_attitude(2.0, 0.0, 100.0);
    let uncorrected = Some((40.0, 0.0));
    assert_eq!(fixture.get_bearing_and_elevation_deg(1.5), uncorrected);

    let Some(MavMessage::TIMESYNC(request)) = fixture.vehicle.next_request(MonotonicTime(3.0)) else {
        panic!("expected a TIMESYNC request")
    };
    let create_reply =
        |ts1| MavMessage::TIMESYNC(TIMESYNC_DATA { tc1: ((UPTIME_S + 3.1) * 1e9) as i64, ts1, ..Default::default() });
    let other_component = MavHeader { component_id: 190, ..AUTOPILOT_HEADER };
    let other_system = MavHeader { system_id: 8, ..AUTOPILOT_HEADER };
    fixture.vehicle.handle_message(MonotonicTime(3.2), &other_component, &create_reply(request.ts1));
    fixture.vehicle.handle_message(MonotonicTime(3.2), &other_system, &create_reply(request.ts1));
    fixture.send_message(3.1, create_reply(request.ts1 + 1));
    assert_eq!(fixture.get_bearing_and_elevation_deg(1.5), uncorrected);

    fixture.send_message(3.1, create_reply(request.ts1));
    assert_eq!(fixture.get_bearing_and_elevation_deg(1.5), Some((50.0, 0.0)));
}

#[test]
fn slow_stream_is_requested_again_and_increases_jitter_sigma() {
    let mut fixture = Fixture::new();
    assert_eq!(fixture.stream_attitude(0..20, 20), 1);
    let full_rate_sigma_deg = fixture.get_jitter_sigma_deg(19.51);
    assert_eq!(fixture.stream_attitude(20..24, 4), 1);
    assert!(fixture.get_jitter_sigma_deg(23.51) > 4.0 * full_rate_sigma_deg);
    assert_eq!(fixture.stream_attitude(24..60, 20), 0);
}

#[test]
fn reboot_clears_samples_and_repeats_rate_requests() {
    let mut fixture = Fixture::new();
    fixture.stream_attitude(0..20, 20);
    fixture.send_position(19.9, FIX_3D, 1, 1);
    assert!(fixture.get_position(20.0).is_some());

    // The autopilot boots again at local time 18 s.
    fixture.uptime_s = -18.0;
    assert_eq!(fixture.stream_attitude(20..21, 20), 1);
    assert_eq!(fixture.get_position(20.0), None);
    assert_eq!(fixture.get_bearing_and_elevation_deg(20.5), Some((0.0, 0.0)));
}

#[test]
fn gimbal_flags_select_the_yaw_frame_and_vehicle_roll_has_no_effect() {
    let cases = [
        (GimbalDeviceFlags::empty(), Some(120.0)),
        (VEHICLE_FRAME, Some(120.0)),
        (VEHICLE_FRAME | YAW_LOCK, Some(120.0)),
        (YAW_LOCK, Some(30.0)),
        (EARTH_FRAME, Some(30.0)),
        (EARTH_FRAME | YAW_LOCK, Some(30.0)),
        (EARTH_FRAME | VEHICLE_FRAME, None),
    ];
    for (flags, expected_bearing_deg) in cases {
        for roll_deg in [0.0, 25.0] {
            let mut fixture = Fixture::new();
            fixture.send_attitude(1.0, roll_deg, 90.0);
            fixture.send_gimbal_attitude(1.0, flags, -20.0, 30.0);
            let expected = expected_bearing_deg.map(|bearing_deg| (bearing_deg, -20.0));
            assert_eq!(fixture.get_bearing_and_elevation_deg(1.0), expected, "flags={flags:?}");
        }
    }
}

#[test]
fn mount_status_is_used_until_gimbal_device_attitude_status_arrives() {
    let mut fixture = Fixture::new();
    let mount_status = MavMessage::MOUNT_STATUS(MOUNT_STATUS_DATA {
        pointing_a: -4500,
        pointing_b: 500,
        pointing_c: 1000,
        ..Default::default()
    });
    fixture.send_attitude(1.0, 0.0, 90.0);
    fixture.send_message(1.0, mount_status.clone());
    assert_eq!(fixture.get_bearing_and_elevation_deg(1.0), Some((100.0, -45.0)));

    fixture.send_gimbal_attitude(1.1, EARTH_FRAME, -10.0, 5.0);
    fixture.send_message(1.2, mount_status);
    assert_eq!(fixture.get_bearing_and_elevation_deg(1.2), Some((5.0, -10.0)));

    fixture.send_attitude(5.0, 0.0, 90.0);
    assert_eq!(fixture.get_bearing_and_elevation_deg(5.0), None, "the gimbal's samples have expired");
}

#[test]
fn position_requires_a_recent_valid_fix() {
    let mut fixture = Fixture::new();
    fixture.send_position(1.0, GpsFixType::GPS_FIX_TYPE_NO_FIX, 500_000_000, 80_000_000);
    fixture.send_position(1.1, FIX_3D, 0, 0);
    assert_eq!(fixture.get_position(1.1), None);

    fixture.send_position(2.0, FIX_3D, 500_000_000, 80_000_000);
    let extrapolated = fixture.get_position(2.5).unwrap();
    let northward_distance_m = (extrapolated.latitude_deg - 50.0) * 111_320.0;
    assert!((northward_distance_m - 5.0).abs() < 0.01);
    assert_eq!(extrapolated.altitude_msl_m, Some(602.0));
    assert_eq!(extrapolated.height_above_home_m, Some(-3.0));
    assert_eq!(fixture.get_position(4.0), None);
}

#[test]
fn another_aircraft_on_the_link_is_ignored() {
    let mut fixture = Fixture::new();
    let other_system = MavHeader { system_id: 8, ..AUTOPILOT_HEADER };
    let heartbeat = HEARTBEAT_DATA { autopilot: MavAutopilot::MAV_AUTOPILOT_PX4, ..Default::default() };
    fixture.send_attitude(1.0, 0.0, 90.0);
    fixture.vehicle.handle_message(MonotonicTime(1.0), &other_system, &MavMessage::HEARTBEAT(heartbeat));
    fixture.vehicle.handle_message(MonotonicTime(1.0), &other_system, &MavMessage::ATTITUDE(ATTITUDE_DATA::default()));
    assert_eq!(fixture.vehicle.autopilot_ids(), Some((7, 1)));
    assert_eq!(fixture.get_bearing_and_elevation_deg(1.0), Some((90.0, 0.0)));
}

#[test]
fn antenna_tracker_is_not_selected_as_the_autopilot() {
    let mut vehicle = VehicleState::new(&Config::default());
    let heartbeat = HEARTBEAT_DATA {
        mavtype: MavType::MAV_TYPE_ANTENNA_TRACKER,
        autopilot: MavAutopilot::MAV_AUTOPILOT_ARDUPILOTMEGA,
        ..Default::default()
    };
    vehicle.handle_message(MonotonicTime(0.0), &AUTOPILOT_HEADER, &MavMessage::HEARTBEAT(heartbeat));
    assert_eq!(vehicle.autopilot_ids(), None);
}

#[test]
fn gimbal_rate_requests_stop_after_four_unanswered_attempts() {
    let mut fixture = Fixture::new();
    let requests: Vec<_> =
        (0..3000).filter_map(|tick| fixture.vehicle.next_request(MonotonicTime(f64::from(tick) / 5.0))).collect();
    let count_requests = |message_id| requests.iter().filter(|request| is_rate_request(request, message_id)).count();
    assert_eq!(count_requests(GIMBAL_DEVICE_ATTITUDE_STATUS_DATA::ID), 4);
    assert!(count_requests(GLOBAL_POSITION_INT_DATA::ID) > 20);
}

#[test]
fn zoom_gives_a_focal_length_only_with_a_steady_trusted_field_of_view() {
    let create_zoom_level =
        |percent| MavMessage::CAMERA_SETTINGS(CAMERA_SETTINGS_DATA { zoomLevel: percent, ..Default::default() });
    let create_fov = |hfov| MavMessage::CAMERA_FOV_STATUS(CAMERA_FOV_STATUS_DATA { hfov, ..Default::default() });
    let get_zoom = |has_zoom, messages: &[MavMessage]| {
        let mut config = Config::default();
        config.camera.has_zoom = has_zoom;
        let mut fixture = Fixture::with_config(&config);
        fixture.send_attitude(0.5, 0.0, 0.0);
        for (index, message) in messages.iter().enumerate() {
            fixture.send_message(0.8 + 0.4 * index as f64, message.clone());
        }
        fixture.get_pose(1.0).zoom
    };
    assert_eq!(get_zoom(false, &[create_fov(20.0)]), Zoom::NotReported);
    assert_eq!(get_zoom(false, &[create_zoom_level(40.0)]), Zoom::Unknown);
    assert_eq!(
        get_zoom(false, &[create_fov(20.0), create_zoom_level(40.0)]),
        Zoom::FocalLength(CameraIntrinsics::fov_to_focal_length(20.0))
    );
    assert_eq!(get_zoom(true, &[create_fov(f32::NAN)]), Zoom::Unknown);
    assert_eq!(get_zoom(true, &[create_fov(20.0), create_fov(30.0)]), Zoom::Unknown);
    assert_eq!(get_zoom(true, &[create_zoom_level(0.0)]), Zoom::NotReported);
}

#[test]
fn range_requires_a_recent_valid_measurement_from_the_configured_sensor() {
    // Returns the range 0.05 s and 0.5 s after the measurement.
    let get_ranges_m = |sensor_id, distance_cm, signal_quality| {
        let mut config = Config::default();
        config.camera.rangefinder_id = Some(2);
        let mut fixture = Fixture::with_config(&config);
        fixture.send_attitude(0.5, 0.0, 0.0);
        let measurement = DISTANCE_SENSOR_DATA {
            id: sensor_id,
            current_distance: distance_cm,
            min_distance: 50,
            max_distance: 5000,
            signal_quality,
            ..Default::default()
        };
        fixture.send_message(1.0, MavMessage::DISTANCE_SENSOR(measurement));
        [1.05, 1.5].map(|time_s| fixture.get_pose(time_s).range_m)
    };
    assert_eq!(get_ranges_m(2, 1850, 0), [Some(18.5), None]);
    assert_eq!(get_ranges_m(0, 1850, 0), [None; 2], "another sensor");
    assert_eq!(get_ranges_m(2, 5000, 0), [None; 2], "at max_distance");
    assert_eq!(get_ranges_m(2, 1850, 1), [None; 2], "invalid signal_quality");
}

proptest! {
    #![proptest_config(crate::proptest_config())]

    #[test]
    fn interpolation_takes_the_shorter_arc_in_yaw_and_across_the_antimeridian(
        yaw_deg in 0..360i32,
        yaw_change_deg in -170..170i32,
        longitude_offset_e7 in 1..2000i32,
        quarter_count in 0..=4i32,
    ) {
        let mut fixture = Fixture::new();
        fixture.send_attitude(1.0, 0.0, yaw_deg as f32);
        fixture.send_position(1.0, FIX_3D, 100_000_000, 1_800_000_000 - longitude_offset_e7);
        fixture.send_attitude(2.0, 0.0, (yaw_deg + yaw_change_deg) as f32);
        fixture.send_position(2.0, FIX_3D, 100_000_000, -1_800_000_000 + longitude_offset_e7);

        let fraction = f64::from(quarter_count) / 4.0;
        let (bearing_deg, _) = fixture.get_bearing_and_elevation_deg(1.0 + fraction).unwrap();
        let error_deg = bearing_deg - f64::from(yaw_deg) - f64::from(yaw_change_deg) * fraction;
        prop_assert!(error_deg.to_radians().cos() > 0.99999, "error_deg={error_deg}");
        prop_assert!(fixture.get_position(1.0 + fraction).unwrap().longitude_deg.abs() > 179.999);
    }
}
