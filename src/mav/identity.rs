//! The MAVLink identity of this process, on the aircraft or on the ground.

use mavlink::MavlinkVersion;
use mavlink::dialects::ardupilotmega::{
    HEARTBEAT_DATA, MavAutopilot, MavComponent, MavMessage, MavModeFlag, MavState, MavType,
};

/// The sender of outbound frames.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub system_id: u8,
    pub component_id: u8,
    /// The component type that the heartbeat declares.
    pub mav_type: MavType,
    /// The protocol version to send, which on the aircraft is the one that the autopilot uses.
    pub version: MavlinkVersion,
}

impl Identity {
    pub const AUTOPILOT_COMPONENT_ID: u8 = MavComponent::MAV_COMP_ID_AUTOPILOT1 as u8;
    /// `MAV_COMP_ID_ONBOARD_COMPUTER`.
    pub const ONBOARD_COMPONENT_ID: u8 = 191;
    /// The identity of `pylonwatch ground`. It has neither the system id nor the type of a ground control station
    /// (GCS), so that the autopilot's link-loss failsafe still triggers when the pilot's GCS fails.
    pub const GROUND: Self =
        Self { system_id: 250, component_id: 25, mav_type: MavType::MAV_TYPE_LOG, version: MavlinkVersion::V2 };

    /// The identity of the onboard computer, which shares the autopilot's `system_id`.
    pub fn onboard(system_id: u8, version: MavlinkVersion) -> Self {
        Self {
            system_id,
            component_id: Self::ONBOARD_COMPONENT_ID,
            mav_type: MavType::MAV_TYPE_ONBOARD_CONTROLLER,
            version,
        }
    }

    pub fn build_heartbeat(&self) -> MavMessage {
        MavMessage::HEARTBEAT(HEARTBEAT_DATA {
            mavtype: self.mav_type,
            autopilot: MavAutopilot::MAV_AUTOPILOT_INVALID,
            system_status: MavState::MAV_STATE_ACTIVE,
            base_mode: MavModeFlag::empty(),
            ..Default::default()
        })
    }
}
