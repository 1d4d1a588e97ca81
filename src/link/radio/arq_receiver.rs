//! The ground station's end of the selective-repeat ARQ protocol: reassembles each drone's messages and acknowledges
//! their fragments.

use std::collections::{BTreeMap, VecDeque};

use anyhow::Result;
use mavlink::dialects::ardupilotmega::MavMessage;
use prost::Message;

use super::fragmentation::{self, MAX_ACKS_PER_FRAME, MessageId, Reassembler, ReassemblyResult, SelectiveAck};
use crate::link::codec::{self, wire};
use crate::mav::{Identity, RateLimiter, ReceivedFrame};
use crate::types::{GroundMessage, MonotonicTime};

/// Each drone gets an acknowledgement frame at least this often, so that it knows that the link is up.
const KEEPALIVE_INTERVAL_S: f64 = 2.0;
/// Keepalives stop after this long without a frame from the drone.
const PEER_TIMEOUT_S: f64 = 10.0;
/// The number of earlier acknowledgements that each frame repeats, in case they were lost.
const REDUNDANT_ACK_COUNT: usize = 2;

pub struct ArqReceiver {
    rate_limiter: RateLimiter,
    /// By MAVLink system id.
    peers: BTreeMap<u8, Peer>,
}

/// The state of one drone.
#[derive(Default)]
struct Peer {
    reassembler: Reassembler,
    /// One for each recent message, newest first.
    acks: VecDeque<SelectiveAck>,
    /// The number of updates to `acks` since the last frame was sent.
    unsent_ack_count: usize,
    last_received_at: MonotonicTime,
    last_ack_sent_at: Option<MonotonicTime>,
}

/// A reassembled message. It is not acknowledged until it is passed to [`ArqReceiver::mark_stored`].
pub struct ReceivedMessage {
    pub system_id: u8,
    pub id: MessageId,
    /// An error if the bytes are not a valid message.
    pub message: Result<GroundMessage>,
}

impl ArqReceiver {
    pub fn new(rate_limiter: RateLimiter) -> Self {
        Self { rate_limiter, peers: BTreeMap::new() }
    }

    /// Returns the message that `frame` completes, if any. Only trusted frames from an onboard computer are used.
    pub fn handle_message(&mut self, now: MonotonicTime, frame: &ReceivedFrame) -> Option<ReceivedMessage> {
        if !frame.is_trusted || frame.header.component_id != Identity::ONBOARD_COMPONENT_ID {
            return None;
        }
        let system_id = u8::try_from(frame.header.system_id).ok()?;
        let peer = self.peers.entry(system_id).or_default();
        peer.last_received_at = now;
        let MavMessage::TUNNEL(tunnel) = &frame.message else { return None };
        match peer.reassembler.push_fragment(tunnel)? {
            ReassemblyResult::Partial(ack) => {
                // A late duplicate of a fragment must not revoke the acknowledgement of a stored message.
                let stored_ack = SelectiveAck::new(ack.id, SelectiveAck::STORED);
                let is_stored = peer.acks.contains(&stored_ack);
                peer.enqueue_ack(if is_stored { stored_ack } else { ack });
                None
            }
            ReassemblyResult::Complete(id, bytes) => {
                Some(ReceivedMessage { system_id, id, message: parse_message(&bytes) })
            }
        }
    }

    /// Queues the final acknowledgement of a message, after which the drone removes it from its outbox.
    pub fn mark_stored(&mut self, system_id: u8, id: MessageId) {
        self.peers.entry(system_id).or_default().enqueue_ack(SelectiveAck::new(id, SelectiveAck::STORED));
    }

    /// Returns the frame to send now, if any: a heartbeat, or acknowledgements for the longest-waiting drone.
    pub fn next_message(&mut self, now: MonotonicTime) -> Option<MavMessage> {
        self.rate_limiter.next_message(now, &Identity::GROUND, |has_capacity| {
            if !has_capacity {
                return None;
            }
            let due_peers = self.peers.iter_mut().filter(|(_, peer)| peer.is_ack_due(now));
            // Non-negative floats have the same order as their bit patterns, and `None` sorts first.
            let (&system_id, peer) =
                due_peers.min_by_key(|(_, peer)| peer.last_ack_sent_at.map(|time| time.0.to_bits()))?;
            Some(fragmentation::build_ack_frame(system_id, peer.take_acks_to_send(now)))
        })
    }
}

impl Peer {
    fn enqueue_ack(&mut self, ack: SelectiveAck) {
        self.acks.retain(|earlier| earlier.id != ack.id);
        self.acks.push_front(ack);
        self.acks.truncate(MAX_ACKS_PER_FRAME);
        self.unsent_ack_count += 1;
    }

    fn is_ack_due(&self, now: MonotonicTime) -> bool {
        let is_connected = now - self.last_received_at < PEER_TIMEOUT_S;
        let is_keepalive_due = self.last_ack_sent_at.is_none_or(|sent_at| now - sent_at >= KEEPALIVE_INTERVAL_S);
        self.unsent_ack_count > 0 || (is_connected && is_keepalive_due)
    }

    /// Returns the unsent acknowledgements and up to `REDUNDANT_ACK_COUNT` earlier ones, and marks them as sent.
    fn take_acks_to_send(&mut self, now: MonotonicTime) -> &[SelectiveAck] {
        let ack_count = (self.unsent_ack_count + REDUNDANT_ACK_COUNT).min(self.acks.len());
        self.unsent_ack_count = 0;
        self.last_ack_sent_at = Some(now);
        &self.acks.make_contiguous()[..ack_count]
    }
}

fn parse_message(bytes: &[u8]) -> Result<GroundMessage> {
    codec::decode_message(wire::Parcel::decode(bytes)?)
}
