//! Selects the aircraft's autopilot among the MAVLink systems on the link, and routes its system's messages to it.

use mavlink::MavHeader;
use mavlink::dialects::ardupilotmega::{MavAutopilot, MavComponent, MavMessage, MavType};
use nalgebra::UnitQuaternion;

use super::address::ComponentAddress;
use super::autopilot::AutopilotState;
use crate::config::{Camera, Config};
use crate::types::{CameraPose, MonotonicTime};

/// After this long without a message from the autopilot, the next autopilot heartbeat is taken to be from the same
/// aircraft, which may have a new system id.
const AUTOPILOT_TIMEOUT_S: f64 = 10.0;
const AUTOPILOT_COMPONENT_ID: u8 = MavComponent::MAV_COMP_ID_AUTOPILOT1 as u8;

/// The telemetry of the aircraft that carries the camera.
pub struct VehicleState {
    camera_config: Camera,
    /// From camera axes to the axes of the gimbal, or of the airframe if there is no gimbal.
    mount_rotation: UnitQuaternion<f64>,
    required_system_id: Option<u8>,
    /// `None` until the first autopilot heartbeat.
    autopilot: Option<AutopilotState>,
}

impl VehicleState {
    pub fn new(config: &Config) -> Self {
        let [roll, pitch, yaw] = config.camera.mount_roll_pitch_yaw_deg.map(f64::to_radians);
        Self {
            camera_config: config.camera.clone(),
            mount_rotation: UnitQuaternion::from_euler_angles(roll, pitch, yaw),
            required_system_id: config.mavlink.system_id,
            autopilot: None,
        }
    }

    /// The autopilot's system id and component id, once its heartbeat has been received.
    pub fn autopilot_ids(&self) -> Option<(u8, u8)> {
        let address = self.autopilot.as_ref()?.address();
        Some((address.system_id, address.component_id))
    }

    pub fn handle_message(&mut self, now: MonotonicTime, header: &MavHeader, message: &MavMessage) {
        // System id 0 is the broadcast address, and 255 is the ground station's.
        let Ok(system_id @ 1..=254) = u8::try_from(header.system_id) else { return };
        let sender = ComponentAddress { system_id, component_id: header.component_id };
        if is_autopilot_heartbeat(message) && self.may_select_autopilot(now, sender) {
            self.autopilot = Some(AutopilotState::new(sender, now));
        }
        if let Some(autopilot) = &mut self.autopilot
            && autopilot.address().system_id == system_id
        {
            autopilot.handle_message(now, sender, message, &self.camera_config);
        }
    }

    /// The next message to send to the autopilot: a TIMESYNC request, or a rate request for a stream that is too slow.
    /// Call this a few times per second.
    pub fn next_request(&mut self, now: MonotonicTime) -> Option<MavMessage> {
        self.autopilot.as_mut()?.next_request(now, &self.camera_config)
    }

    /// The recent rate of `message_id`. Only the messages that a pose needs are measured; any other gives 0.
    pub fn message_rate_hz(&self, now: MonotonicTime, message_id: u32) -> f64 {
        self.autopilot.as_ref().map_or(0.0, |autopilot| autopilot.measure_rate_hz(now, message_id))
    }

    /// The time since the last message from the autopilot.
    pub fn last_message_age_s(&self, now: MonotonicTime) -> Option<f64> {
        self.autopilot.as_ref().map(|autopilot| now - autopilot.last_received_at())
    }

    /// Whether a gimbal is configured or has been detected.
    pub fn has_gimbal(&self) -> bool {
        self.camera_config.has_gimbal || self.autopilot.as_ref().is_some_and(AutopilotState::is_gimbal_detected)
    }

    /// The parts of the pose for which there is no telemetry near `captured_at` are left at their defaults.
    pub fn interpolate_pose(&self, captured_at: MonotonicTime) -> CameraPose {
        let Some(autopilot) = &self.autopilot else { return CameraPose::default() };
        autopilot.interpolate_pose(captured_at, &self.camera_config, self.mount_rotation, self.has_gimbal())
    }

    fn may_select_autopilot(&self, now: MonotonicTime, sender: ComponentAddress) -> bool {
        sender.component_id == AUTOPILOT_COMPONENT_ID
            && self.required_system_id.is_none_or(|required_id| required_id == sender.system_id)
            && self.last_message_age_s(now).is_none_or(|age_s| age_s > AUTOPILOT_TIMEOUT_S)
    }
}

fn is_autopilot_heartbeat(message: &MavMessage) -> bool {
    let MavMessage::HEARTBEAT(heartbeat) = message else { return false };
    heartbeat.autopilot != MavAutopilot::MAV_AUTOPILOT_INVALID
        && !matches!(
            heartbeat.mavtype,
            MavType::MAV_TYPE_GCS
                | MavType::MAV_TYPE_ANTENNA_TRACKER
                | MavType::MAV_TYPE_CAMERA
                | MavType::MAV_TYPE_GIMBAL
                | MavType::MAV_TYPE_ONBOARD_CONTROLLER
        )
}
