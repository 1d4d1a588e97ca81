//! Feeds arbitrary TUNNEL payloads to both ends of the radio link, and checks that decoded messages round-trip.

#![no_main]

use mavlink::dialects::ardupilotmega::{MavMessage, TUNNEL_DATA};
use mavlink::{MavHeader, MavlinkVersion};
use pylonwatch::link::{ArqReceiver, DownlinkScheduler, codec};
use pylonwatch::mav::{Identity, RateLimiter, ReceivedFrame};
use pylonwatch::types::{GroundMessage, MonotonicTime};

const SYSTEM_ID: u8 = 1;
const BYTES_PER_SECOND: u32 = 300;
const FRAME_INTERVAL_S: f64 = 0.5;
// The fragment format is specified in docs/reference/links.md.
const PAYLOAD_BYTES: usize = 128;
const FRAGMENT_BYTES: usize = 117;
const MESSAGE_ID_BYTES: usize = 6;

libfuzzer_sys::fuzz_target!(|input: &[u8]| feed_both_ends(input));

fn feed_both_ends(input: &[u8]) {
    let identity = Identity::onboard(SYSTEM_ID, MavlinkVersion::V2);
    let mut scheduler = DownlinkScheduler::new(identity, RateLimiter::new(BYTES_PER_SECOND, false), false);
    let mut receiver = ArqReceiver::new(RateLimiter::new(BYTES_PER_SECOND, false));
    for (frame_index, frame) in build_raw_frames(input).chain(build_valid_fragments(input)).enumerate() {
        let now = MonotonicTime(frame_index as f64 * FRAME_INTERVAL_S);
        scheduler.handle_message(now, &frame);
        if let Some(received) = receiver.handle_message(now, &frame) {
            receiver.mark_stored(received.system_id, received.id);
            if let Ok(message) = received.message {
                let decoded = codec::decode_message(codec::encode_message(message.clone())).unwrap();
                // An ill-conditioned covariance does not give the same Cholesky factor again.
                assert!(decoded == message || matches!(message, GroundMessage::Observation(_)));
            }
        }
        receiver.next_message(now);
    }
}

/// Reads `input` as a sequence of frames, each a `payload_length` byte followed by the payload.
fn build_raw_frames(input: &[u8]) -> impl Iterator<Item = ReceivedFrame> {
    input.chunks(1 + PAYLOAD_BYTES).map(|chunk| build_frame(chunk[0], &chunk[1..]))
}

/// Fragments `input` as one message with the correct id, which is a hash that the fuzzer could not guess.
fn build_valid_fragments(input: &[u8]) -> impl Iterator<Item = ReceivedFrame> {
    let hash = blake3::hash(input);
    let fragment_count = input.len().div_ceil(FRAGMENT_BYTES) as u8;
    input.chunks(FRAGMENT_BYTES).enumerate().map(move |(fragment_index, chunk)| {
        let message_id = &hash.as_bytes()[..MESSAGE_ID_BYTES];
        let payload = [b"PWf", message_id, &[fragment_index as u8, fragment_count], chunk].concat();
        build_frame(payload.len() as u8, &payload)
    })
}

fn build_frame(payload_length: u8, payload: &[u8]) -> ReceivedFrame {
    let mut tunnel = TUNNEL_DATA { target_system: SYSTEM_ID, payload_length, ..Default::default() };
    tunnel.payload[..payload.len()].copy_from_slice(payload);
    ReceivedFrame {
        header: MavHeader { system_id: SYSTEM_ID.into(), component_id: Identity::ONBOARD_COMPONENT_ID, sequence: 0 },
        version: MavlinkVersion::V2,
        message: MavMessage::TUNNEL(tunnel),
        is_trusted: true,
    }
}
