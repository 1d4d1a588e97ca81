//! Splits messages into MAVLink TUNNEL frames and reassembles them, and encodes acknowledgements.
//! `docs/reference/links.md` specifies the format.

use std::collections::VecDeque;

use mavlink::dialects::ardupilotmega::{MavMessage, MavTunnelPayloadType, TUNNEL_DATA};
use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::mav::Identity;
use crate::types::ProtocolVersion;

/// Any application may use this payload type, so each payload starts with a magic prefix.
const PAYLOAD_TYPE: MavTunnelPayloadType = MavTunnelPayloadType::MAV_TUNNEL_PAYLOAD_TYPE_UNKNOWN;
const FRAGMENT_MAGIC: &[u8] = b"PWf";
const ACK_MAGIC: &[u8] = b"PWa";
/// As a target system or target component.
const BROADCAST_ID: u8 = 0;
const PAYLOAD_BYTES: usize = 128;
/// The message bytes in one fragment.
const FRAGMENT_BYTES: usize = PAYLOAD_BYTES - FRAGMENT_MAGIC.len() - size_of::<FragmentHeader>();
/// One less than the bits of a fragment mask, so that no set of fragments equals `SelectiveAck::STORED`.
const MAX_FRAGMENTS: u8 = 31;
const MAX_PARTIAL_MESSAGES: usize = 64;
pub const MAX_MESSAGE_BYTES: usize = MAX_FRAGMENTS as usize * FRAGMENT_BYTES;
/// One more entry of each frame has the protocol version.
pub const MAX_ACKS_PER_FRAME: usize = (PAYLOAD_BYTES - ACK_MAGIC.len()) / size_of::<SelectiveAck>() - 1;
/// The id of the entry whose `fragment_mask` is the station's protocol version. A drone of version 0 ignores it, like
/// any id that it has not sent.
const VERSION_ENTRY_ID: MessageId = *b"PWvers";

/// The first bytes of a message's BLAKE3 hash. Because it depends only on the content, a transfer resumes after either
/// end restarts, and an acknowledgement stays valid however late it arrives.
pub type MessageId = [u8; 6];

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct FragmentHeader {
    id: MessageId,
    fragment_index: u8,
    fragment_count: u8,
}

/// Which fragments of one message the receiver has.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct SelectiveAck {
    pub id: MessageId,
    /// Bit `i` is set if fragment `i` was received.
    pub fragment_mask: U32,
}

impl SelectiveAck {
    /// The `fragment_mask` of a message that is complete and committed to the receiver's store.
    pub const STORED: u32 = u32::MAX;

    pub fn new(id: MessageId, fragment_mask: u32) -> Self {
        Self { id, fragment_mask: fragment_mask.into() }
    }
}

/// Returns the message's id and its frames, or `None` if it exceeds `MAX_MESSAGE_BYTES`.
///
/// The frames are broadcast, because an autopilot forwards an addressed frame only along a route that it has learnt.
pub fn fragment_message(message: &[u8]) -> Option<(MessageId, Vec<MavMessage>)> {
    let chunks = message.chunks(FRAGMENT_BYTES);
    if chunks.len() > usize::from(MAX_FRAGMENTS) {
        return None;
    }
    let fragment_count = chunks.len() as u8;
    let id = compute_message_id(message);
    let frames = (0..fragment_count).zip(chunks).map(|(fragment_index, chunk)| {
        let header = FragmentHeader { id, fragment_index, fragment_count };
        build_tunnel_frame(BROADCAST_ID, BROADCAST_ID, &[FRAGMENT_MAGIC, header.as_bytes(), chunk])
    });
    Some((id, frames.collect()))
}

/// Builds a frame for the drone with `system_id`. `acks` must have at most `MAX_ACKS_PER_FRAME` entries.
pub fn build_ack_frame(system_id: u8, acks: &[SelectiveAck]) -> MavMessage {
    let version_entry = SelectiveAck::new(VERSION_ENTRY_ID, ProtocolVersion::CURRENT.0);
    build_tunnel_frame(
        system_id,
        Identity::ONBOARD_COMPONENT_ID,
        &[ACK_MAGIC, acks.as_bytes(), version_entry.as_bytes()],
    )
}

/// Returns `None` if `frame` is not an acknowledgement frame.
pub fn parse_acks(frame: &TUNNEL_DATA) -> Option<&[SelectiveAck]> {
    <[SelectiveAck]>::ref_from_bytes(extract_payload(frame, ACK_MAGIC)?).ok()
}

/// The protocol version of the station that sent `acks` in one frame.
pub fn find_protocol_version(acks: &[SelectiveAck]) -> ProtocolVersion {
    let version_entry = acks.iter().find(|ack| ack.id == VERSION_ENTRY_ID);
    version_entry.map_or(ProtocolVersion::UNSTATED, |entry| ProtocolVersion(entry.fragment_mask.get()))
}

fn compute_message_id(message: &[u8]) -> MessageId {
    *blake3::hash(message).as_bytes().first_chunk().expect("a BLAKE3 hash is longer than a message id")
}

fn build_tunnel_frame(target_system: u8, target_component: u8, payload_parts: &[&[u8]]) -> MavMessage {
    let bytes = payload_parts.concat();
    let mut payload = [0; PAYLOAD_BYTES];
    payload[..bytes.len()].copy_from_slice(&bytes);
    MavMessage::TUNNEL(TUNNEL_DATA {
        payload_type: PAYLOAD_TYPE,
        target_system,
        target_component,
        payload_length: bytes.len() as u8,
        payload,
    })
}

/// Returns the payload after `magic`, or `None` if the frame has another type or prefix, or an invalid length.
fn extract_payload<'a>(frame: &'a TUNNEL_DATA, magic: &[u8]) -> Option<&'a [u8]> {
    if frame.payload_type != PAYLOAD_TYPE {
        return None;
    }
    frame.payload.get(..usize::from(frame.payload_length))?.strip_prefix(magic)
}

/// Reassembles fragments that arrive in any order. Beyond `MAX_PARTIAL_MESSAGES` incomplete messages, the least
/// recently updated one is evicted.
#[derive(Default)]
pub struct Reassembler {
    /// Most recently updated first.
    partial_messages: VecDeque<PartialMessage>,
}

struct PartialMessage {
    id: MessageId,
    /// By fragment index.
    fragments: Vec<Option<Vec<u8>>>,
}

#[derive(Debug, PartialEq)]
pub enum ReassemblyResult {
    Partial(SelectiveAck),
    Complete(MessageId, Vec<u8>),
}

impl Reassembler {
    /// Returns `None` if `frame` is not a valid fragment.
    pub fn push_fragment(&mut self, frame: &TUNNEL_DATA) -> Option<ReassemblyResult> {
        let payload = extract_payload(frame, FRAGMENT_MAGIC)?;
        let (header, bytes) = FragmentHeader::read_from_prefix(payload).ok()?;
        if header.fragment_index >= header.fragment_count || header.fragment_count > MAX_FRAGMENTS {
            return None;
        }
        let mut message = self.take_or_create_message(header.id, header.fragment_count.into());
        message.fragments[usize::from(header.fragment_index)] = Some(bytes.to_vec());
        if message.fragments.iter().all(Option::is_some) {
            return Some(message.assemble());
        }
        let ack = message.build_ack();
        self.partial_messages.push_front(message);
        self.partial_messages.truncate(MAX_PARTIAL_MESSAGES);
        Some(ReassemblyResult::Partial(ack))
    }

    fn take_or_create_message(&mut self, id: MessageId, fragment_count: usize) -> PartialMessage {
        let is_match = |message: &PartialMessage| message.id == id && message.fragments.len() == fragment_count;
        match self.partial_messages.iter().position(is_match) {
            Some(index) => self.partial_messages.remove(index).expect("the index is in range"),
            None => PartialMessage { id, fragments: vec![None; fragment_count] },
        }
    }
}

impl PartialMessage {
    fn build_ack(&self) -> SelectiveAck {
        let mut fragment_mask = 0;
        for (index, fragment) in self.fragments.iter().enumerate() {
            fragment_mask |= u32::from(fragment.is_some()) << index;
        }
        SelectiveAck::new(self.id, fragment_mask)
    }

    /// Concatenates the fragments. If the hash does not match, an empty mask makes the sender retransmit all of them.
    fn assemble(self) -> ReassemblyResult {
        let bytes: Vec<u8> = self.fragments.into_iter().flatten().flatten().collect();
        if compute_message_id(&bytes) == self.id {
            ReassemblyResult::Complete(self.id, bytes)
        } else {
            ReassemblyResult::Partial(SelectiveAck::new(self.id, 0))
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Fragments `message`, and serializes and parses each frame: MAVLink 2 truncates trailing zero bytes.
    fn round_trip_fragments(message: &[u8]) -> Vec<TUNNEL_DATA> {
        let round_trip_frame = |frame: MavMessage| {
            let mut bytes = Vec::new();
            mavlink::write_v2_msg(&mut bytes, Default::default(), &frame).unwrap();
            match mavlink::MavlinkReader::new(&bytes[..]).read_any_message().unwrap().1 {
                MavMessage::TUNNEL(frame) => frame,
                other => panic!("expected TUNNEL, got {other:?}"),
            }
        };
        let (_, frames) = fragment_message(message).unwrap();
        frames.into_iter().map(round_trip_frame).collect()
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn message_with_trailing_zeros_is_reassembled_in_any_order(
            mut message in prop::collection::vec(any::<u8>(), 1..3300),
            zero_count in 0..300usize,
            rotation in 0..20usize,
        ) {
            message.resize(message.len() + zero_count, 0);
            let mut frames = round_trip_fragments(&message);
            let first_index = rotation % frames.len();
            frames.rotate_left(first_index);
            let mut reassembler = Reassembler::default();
            let mut last_result = None;
            for frame in &frames {
                last_result = reassembler.push_fragment(frame);
            }
            prop_assert_eq!(last_result, Some(ReassemblyResult::Complete(compute_message_id(&message), message)));
        }
    }

    #[test]
    fn payload_length_beyond_the_payload_is_rejected() {
        let frame = round_trip_fragments(&[7; FRAGMENT_BYTES]).remove(0);
        assert!(Reassembler::default().push_fragment(&frame).is_some());
        for payload_length in 129..=255 {
            assert_eq!(Reassembler::default().push_fragment(&TUNNEL_DATA { payload_length, ..frame.clone() }), None);
        }
    }

    #[test]
    fn corrupt_message_is_discarded_and_acknowledged_with_empty_mask() {
        let mut corrupt_frame = round_trip_fragments(b"report").remove(0);
        corrupt_frame.payload[FRAGMENT_MAGIC.len() + size_of::<FragmentHeader>()] ^= 1;
        let expected_ack = SelectiveAck::new(compute_message_id(b"report"), 0);
        assert_eq!(Reassembler::default().push_fragment(&corrupt_frame), Some(ReassemblyResult::Partial(expected_ack)));
    }

    #[test]
    fn number_of_partial_messages_is_bounded() {
        let mut reassembler = Reassembler::default();
        for number in 0..1000u32 {
            reassembler.push_fragment(&round_trip_fragments(&number.to_le_bytes().repeat(50))[0]);
        }
        assert_eq!(reassembler.partial_messages.len(), MAX_PARTIAL_MESSAGES);
    }

    #[test]
    fn message_size_limit_is_3627_bytes() {
        assert!(fragment_message(&[0; 3627]).is_some());
        assert!(fragment_message(&[0; 3628]).is_none());
    }
}
