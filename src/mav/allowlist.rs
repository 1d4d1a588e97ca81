//! The allowlist of outbound MAVLink messages: nothing that an autopilot acts on, except telemetry requests.

use mavlink::MavHeader;
use mavlink::dialects::ardupilotmega::{MavAutopilot, MavCmd, MavMessage, MavSeverity, MavTunnelPayloadType, MavType};

use super::Identity;

/// An autopilot treats traffic from this system id, or a heartbeat of type GCS, as proof that the pilot's ground
/// control station is connected, which would suppress its link-loss failsafe.
const GCS_SYSTEM_ID: u32 = 255;

pub fn is_allowed(header: &MavHeader, message: &MavMessage) -> bool {
    // Id 0 is the broadcast address, for both the system and the component.
    let is_system_allowed = (1..GCS_SYSTEM_ID).contains(&header.system_id);
    let is_component_allowed = header.component_id > Identity::AUTOPILOT_COMPONENT_ID;
    if !is_system_allowed || !is_component_allowed {
        return false;
    }
    match message {
        MavMessage::HEARTBEAT(heartbeat) => {
            matches!(heartbeat.mavtype, MavType::MAV_TYPE_ONBOARD_CONTROLLER | MavType::MAV_TYPE_LOG)
                && heartbeat.autopilot == MavAutopilot::MAV_AUTOPILOT_INVALID
        }
        // A lower value is more severe. Ground stations show anything more severe than a warning as an aircraft fault.
        MavMessage::STATUSTEXT(text) => text.severity as u8 >= MavSeverity::MAV_SEVERITY_WARNING as u8,
        // The other payload types belong to gimbals and ESCs, which act on them.
        MavMessage::TUNNEL(tunnel) => tunnel.payload_type == MavTunnelPayloadType::MAV_TUNNEL_PAYLOAD_TYPE_UNKNOWN,
        // Requests only (`tc1` is 0), because PX4 feeds any response into its own clock filter.
        MavMessage::TIMESYNC(timesync) => timesync.tc1 == 0,
        // `param2` is the interval. A negative one would disable the stream.
        MavMessage::COMMAND_LONG(command) => {
            command.command == MavCmd::MAV_CMD_SET_MESSAGE_INTERVAL && command.param2 > 0.0
        }
        // Both only inform a ground station: the defect count, and a marker on its map.
        MavMessage::NAMED_VALUE_FLOAT(_) | MavMessage::CAMERA_IMAGE_CAPTURED(_) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use mavlink::Message;
    use mavlink::dialects::ardupilotmega::*;

    use super::*;

    const ONBOARD_HEADER: MavHeader = MavHeader { system_id: 1, component_id: 191, sequence: 0 };

    fn make_heartbeat(mavtype: MavType) -> MavMessage {
        MavMessage::HEARTBEAT(HEARTBEAT_DATA {
            mavtype,
            autopilot: MavAutopilot::MAV_AUTOPILOT_INVALID,
            ..Default::default()
        })
    }

    fn is_command_allowed(command: MavCmd, param2: f32) -> bool {
        let message = MavMessage::COMMAND_LONG(COMMAND_LONG_DATA { command, param2, ..Default::default() });
        is_allowed(&ONBOARD_HEADER, &message)
    }

    #[test]
    fn only_seven_message_types_of_the_dialect_can_be_allowed() {
        let expected_names = [
            "HEARTBEAT",
            "STATUSTEXT",
            "TUNNEL",
            "TIMESYNC",
            "COMMAND_LONG",
            "NAMED_VALUE_FLOAT",
            "CAMERA_IMAGE_CAPTURED",
        ];
        let all_messages: Vec<_> = (0..70_000).filter_map(MavMessage::default_message_from_id).collect();
        assert!(all_messages.len() > 250);
        for message in all_messages.iter().filter(|message| is_allowed(&ONBOARD_HEADER, message)) {
            let name = message.message_name();
            assert!(expected_names.contains(&name), "{name}");
        }
    }

    #[test]
    fn only_set_message_interval_with_positive_interval_is_an_allowed_command() {
        assert!(is_command_allowed(MavCmd::MAV_CMD_SET_MESSAGE_INTERVAL, 1e5));
        assert!(!is_command_allowed(MavCmd::MAV_CMD_SET_MESSAGE_INTERVAL, -1.0));
        assert!(!is_command_allowed(MavCmd::MAV_CMD_COMPONENT_ARM_DISARM, 1.0));
        assert!(!is_command_allowed(MavCmd::MAV_CMD_NAV_RETURN_TO_LAUNCH, 1.0));
    }

    #[test]
    fn messages_that_impersonate_gcs_or_autopilot_are_rejected() {
        let onboard_heartbeat = make_heartbeat(MavType::MAV_TYPE_ONBOARD_CONTROLLER);
        assert!(is_allowed(&ONBOARD_HEADER, &onboard_heartbeat));
        assert!(!is_allowed(&ONBOARD_HEADER, &make_heartbeat(MavType::MAV_TYPE_GCS)));
        assert!(!is_allowed(&MavHeader { system_id: 255, ..ONBOARD_HEADER }, &onboard_heartbeat));
        assert!(!is_allowed(&MavHeader { component_id: 1, ..ONBOARD_HEADER }, &onboard_heartbeat));

        let timesync_response = TIMESYNC_DATA { tc1: 5, ..Default::default() };
        assert!(!is_allowed(&ONBOARD_HEADER, &MavMessage::TIMESYNC(timesync_response)));
        let error_text = STATUSTEXT_DATA { severity: MavSeverity::MAV_SEVERITY_ERROR, ..Default::default() };
        assert!(!is_allowed(&ONBOARD_HEADER, &MavMessage::STATUSTEXT(error_text)));
    }
}
