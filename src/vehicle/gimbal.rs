//! The gimbal's orientation over time, from GIMBAL_DEVICE_ATTITUDE_STATUS, MOUNT_ORIENTATION or MOUNT_STATUS.

use std::ops::Range;

use mavlink::dialects::ardupilotmega::{GIMBAL_DEVICE_ATTITUDE_STATUS_DATA, GimbalDeviceFlags, MavMessage};
use nalgebra::{Quaternion, UnitQuaternion};

use super::time_series::TimeSeries;
use super::time_sync::BootTime;
use crate::types::SampleBracket;

/// After this long without a message from the active source, any other source replaces it.
const SOURCE_TIMEOUT_S: f64 = 3.0;
const VALID_QUATERNION_NORM: Range<f64> = 0.5..2.0;

#[derive(Default)]
pub struct GimbalState {
    /// With the arrival time of its last message.
    active_source: Option<(GimbalSource, BootTime)>,
    samples: TimeSeries<GimbalSample>,
}

/// Only the source that sorts first is used, so that two gimbals, or two message types about one, are never mixed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct GimbalSource {
    message_type: GimbalMessageType,
    device_id: u8,
    component_id: u8,
}

/// In order of preference, which is newest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum GimbalMessageType {
    DeviceAttitudeStatus,
    MountOrientation,
    MountStatus,
}

/// A rotation, by the frame of its yaw. Roll and pitch are always relative to the horizon.
#[derive(Clone, Copy)]
enum GimbalSample {
    /// The yaw is relative to north.
    EarthFrame(UnitQuaternion<f64>),
    /// The yaw is relative to the aircraft's heading.
    VehicleFrame(UnitQuaternion<f64>),
}

impl GimbalState {
    pub fn is_detected(&self) -> bool {
        self.active_source.is_some()
    }

    /// Returns whether `message` is a gimbal message from the active source.
    #[expect(deprecated, reason = "gimbals in the field still send MOUNT_ORIENTATION and MOUNT_STATUS")]
    pub fn handle_message(&mut self, arrival_time: BootTime, component_id: u8, message: &MavMessage) -> bool {
        let create_source = |message_type, device_id| GimbalSource { message_type, device_id, component_id };
        let (source, sample) = match message {
            MavMessage::GIMBAL_DEVICE_ATTITUDE_STATUS(status) => {
                let source = create_source(GimbalMessageType::DeviceAttitudeStatus, status.gimbal_device_id);
                (source, GimbalSample::from_attitude_status(status))
            }
            MavMessage::MOUNT_ORIENTATION(mount) => {
                let source = create_source(GimbalMessageType::MountOrientation, 0);
                (source, GimbalSample::from_euler_deg([mount.roll, mount.pitch, mount.yaw]))
            }
            MavMessage::MOUNT_STATUS(mount) => {
                let source = create_source(GimbalMessageType::MountStatus, 0);
                let roll_pitch_yaw_cdeg = [mount.pointing_b, mount.pointing_a, mount.pointing_c];
                (source, GimbalSample::from_euler_deg(roll_pitch_yaw_cdeg.map(|angle| angle as f32 / 100.0)))
            }
            _ => return false,
        };
        if let Some((active_source, last_arrival_time)) = self.active_source
            && active_source < source
            && arrival_time.0 - last_arrival_time.0 < SOURCE_TIMEOUT_S
        {
            return false;
        }
        self.active_source = Some((source, arrival_time));
        if let Some(sample) = sample {
            self.samples.push(arrival_time, sample);
        }
        true
    }

    /// The samples around `time`, as rotations from gimbal axes to north, east, down. `heading_rad` is the aircraft's.
    pub fn find_rotation_bracket(
        &self,
        time: BootTime,
        heading_rad: f64,
    ) -> Option<SampleBracket<UnitQuaternion<f64>>> {
        let bracket = self.samples.find_bracket(time)?;
        Some(bracket.map(|sample| match sample {
            GimbalSample::EarthFrame(rotation) => rotation,
            GimbalSample::VehicleFrame(rotation) => create_yaw_rotation(heading_rad) * rotation,
        }))
    }
}

impl GimbalSample {
    /// Returns `None` if the quaternion is invalid or the flags name both frames.
    fn from_attitude_status(status: &GIMBAL_DEVICE_ATTITUDE_STATUS_DATA) -> Option<Self> {
        let [w, x, y, z] = status.q.map(f64::from);
        let quaternion = Quaternion::new(w, x, y, z);
        if !VALID_QUATERNION_NORM.contains(&quaternion.norm()) {
            return None;
        }
        let rotation = UnitQuaternion::from_quaternion(quaternion);

        let is_vehicle_frame = status.flags.contains(GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME);
        let is_earth_frame = status.flags.contains(GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME);
        let is_yaw_locked = status.flags.contains(GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_LOCK);
        match (is_vehicle_frame, is_earth_frame) {
            (true, true) => None,
            // `delta_yaw` is an extension field, which reads as zero if the sender does not set it.
            (true, false) if status.delta_yaw.is_normal() => {
                Some(Self::EarthFrame(create_yaw_rotation(status.delta_yaw.into()) * rotation))
            }
            (false, true) => Some(Self::EarthFrame(rotation)),
            // The yaw lock decides only if no frame flag is set: ArduPilot sets it together with the vehicle frame.
            (false, false) if is_yaw_locked => Some(Self::EarthFrame(rotation)),
            _ => Some(Self::VehicleFrame(rotation)),
        }
    }

    /// Returns `None` if an angle is not finite.
    fn from_euler_deg(roll_pitch_yaw_deg: [f32; 3]) -> Option<Self> {
        if !roll_pitch_yaw_deg.iter().all(|angle| angle.is_finite()) {
            return None;
        }
        let [roll, pitch, yaw] = roll_pitch_yaw_deg.map(|angle| f64::from(angle).to_radians());
        Some(Self::VehicleFrame(UnitQuaternion::from_euler_angles(roll, pitch, yaw)))
    }
}

fn create_yaw_rotation(yaw_rad: f64) -> UnitQuaternion<f64> {
    UnitQuaternion::from_euler_angles(0.0, 0.0, yaw_rad)
}
