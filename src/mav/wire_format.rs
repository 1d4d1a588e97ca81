//! The limits and frame sizes of the MAVLink 1 and MAVLink 2 wire formats.

use mavlink::dialects::ardupilotmega::MavMessage;
use mavlink::{MavlinkVersion, Message};

const MAX_PAYLOAD_BYTES: usize = 255;
/// Header and checksum.
const V1_OVERHEAD_BYTES: usize = 8;
/// Header and checksum.
const V2_OVERHEAD_BYTES: usize = 12;
const SIGNATURE_BYTES: usize = 13;

/// Whether the message id does not fit in the single byte that MAVLink 1 has for it.
pub fn requires_v2(message: &MavMessage) -> bool {
    message.message_id() > u32::from(u8::MAX)
}

/// The size of the frame for `message`, in the longer of the protocol versions that could carry it.
pub fn compute_max_frame_bytes(message: &MavMessage, is_signed: bool) -> usize {
    let mut payload = [0; MAX_PAYLOAD_BYTES];
    let v2_bytes = V2_OVERHEAD_BYTES + message.ser(MavlinkVersion::V2, &mut payload);
    if is_signed {
        return v2_bytes + SIGNATURE_BYTES;
    }
    if requires_v2(message) {
        return v2_bytes;
    }
    // A MAVLink 1 frame can be the longer one, because only MAVLink 2 truncates a payload's trailing zeros.
    let v1_bytes = V1_OVERHEAD_BYTES + message.ser(MavlinkVersion::V1, &mut payload);
    v2_bytes.max(v1_bytes)
}
