//! The drone's end of the selective-repeat ARQ protocol: transmits a window of outbox messages, and retransmits each
//! fragment until it is acknowledged.

use mavlink::dialects::ardupilotmega::MavMessage;
use tracing::warn;

use super::fragmentation::{self, MAX_MESSAGE_BYTES, MessageId, SelectiveAck};
use crate::link::pilot::status_text_queue::GCS_TIMEOUT_S;
use crate::link::{StationVersion, codec};
use crate::types::{
    BatchRequest, DeliveryResult, DeliveryState, GroundMessage, Link, MonotonicTime, OutboxItem, OutboxKey,
    ProtocolVersion,
};

/// The number of messages in flight: enough to keep sending during the round trip of an acknowledgement.
const WINDOW_SIZE: usize = 8;
/// Short enough that a finding whose first transmission is lost still arrives within 2 s.
const INITIAL_RETRY_DELAY_S: f64 = 0.8;
const RETRY_BACKOFF_FACTOR: f64 = 1.3;
const MAX_RETRY_DELAY_S: f64 = 5.0;
/// Transmissions of one fragment to a station that sends acknowledgements, but none for this fragment.
const MAX_ATTEMPTS: u8 = 24;
/// Transmissions of one fragment while no acknowledgements arrive. Some ground control stations forward in one
/// direction only, so messages are sent even then.
const MAX_DISCONNECTED_ATTEMPTS: u8 = 2;
const MAX_DISCONNECTED_IMAGE_ATTEMPTS: u8 = 1;
/// The link counts as disconnected after this long without an acknowledgement. A station sends one at least every 2 s.
const ACK_TIMEOUT_S: f64 = 7.0;

pub struct ArqSender {
    /// In the outbox's send order.
    window: Vec<Transfer>,
    /// Results that have not been reported to the outbox.
    delivery_results: Vec<(OutboxKey, DeliveryResult)>,
    last_ack_at: Option<MonotonicTime>,
    station_version: StationVersion,
    /// When a station last stated a protocol version.
    last_version_at: Option<MonotonicTime>,
    has_sent_while_disconnected: bool,
    /// Whether the outbox may now return another batch than the one in `window`.
    is_batch_stale: bool,
    /// Whether a batch has been requested and not yet received.
    is_request_pending: bool,
}

/// One message in the window.
struct Transfer {
    key: OutboxKey,
    id: MessageId,
    is_image: bool,
    /// Bit `i` is set if the receiver has fragment `i`.
    acked_mask: u32,
    fragments: Vec<Fragment>,
}

struct Fragment {
    frame: MavMessage,
    attempt_count: u8,
    next_attempt_at: MonotonicTime,
}

impl ArqSender {
    pub fn new() -> Self {
        Self {
            window: Vec::new(),
            delivery_results: Vec::new(),
            last_ack_at: None,
            station_version: StationVersion::default(),
            last_version_at: None,
            has_sent_while_disconnected: false,
            is_batch_stale: true,
            is_request_pending: false,
        }
    }

    pub fn notify_outbox_changed(&mut self) {
        self.is_batch_stale = true;
    }

    /// Returns a request if the window needs to be refilled. The caller must then report `take_delivery_results` to the
    /// outbox, load the batch, and pass it to `handle_outbox_batch`, in that order.
    pub fn next_batch_request(&mut self, now: MonotonicTime) -> Option<BatchRequest> {
        if self.is_request_pending || !self.needs_batch() {
            return None;
        }
        self.is_batch_stale = false;
        self.is_request_pending = true;
        let max_state =
            if self.is_connected(now) { self.station_version.get_max_state() } else { DeliveryState::Pending };
        Some(BatchRequest { link: Link::Radio, max_state, limit: WINDOW_SIZE })
    }

    pub fn take_delivery_results(&mut self) -> Vec<(OutboxKey, DeliveryResult)> {
        std::mem::take(&mut self.delivery_results)
    }

    /// Replaces the window with `items`.
    pub fn handle_outbox_batch(&mut self, mut items: Vec<OutboxItem>) {
        self.is_request_pending = false;
        self.delivery_results.extend(self.station_version.withhold_unsupported(&mut items));
        let mut previous_window = std::mem::take(&mut self.window);
        for OutboxItem { key, message } in items {
            // A started transfer is finished before the entry's next version is sent. A record that keeps changing
            // would otherwise never be delivered.
            let is_in_progress = |transfer: &Transfer| transfer.key.is_same_entry(key) && transfer.is_started();
            if let Some(index) = previous_window.iter().position(is_in_progress) {
                self.window.push(previous_window.swap_remove(index));
                continue;
            }
            // Its transfer ended while the batch was being loaded.
            if self.delivery_results.iter().any(|(finished_key, _)| *finished_key == key) {
                continue;
            }
            match Transfer::new(key, message) {
                Some(transfer) => self.window.push(transfer),
                None => {
                    warn!(
                        "a message exceeds the radio's limit of {MAX_MESSAGE_BYTES} bytes and stays in its backlog; \
                         deliver it by network, or import the data directory on the ground"
                    );
                    self.delivery_results.push((key, DeliveryResult::Requeued(DeliveryState::Oversized)));
                }
            }
        }
    }

    pub fn handle_acks(&mut self, now: MonotonicTime, acks: &[SelectiveAck]) {
        if !self.is_connected(now) {
            // Unacknowledged and deferred entries can be sent again.
            self.is_batch_stale = true;
        }
        self.update_station_version(now, fragmentation::find_protocol_version(acks));
        self.last_ack_at = Some(now);
        self.has_sent_while_disconnected = false;
        for ack in acks {
            let Some(index) = self.window.iter().position(|transfer| transfer.id == ack.id) else { continue };
            match ack.fragment_mask.get() {
                SelectiveAck::STORED => {
                    let transfer = self.window.remove(index);
                    self.delivery_results.push((transfer.key, DeliveryResult::Delivered));
                }
                fragment_mask => self.window[index].set_acked_mask(fragment_mask),
            }
        }
    }

    /// Returns the next fragment that is due. `gcs_heartbeat_age_s` is the time since the last heartbeat of the
    /// pilot's ground control station (GCS), or `None` if there has been none.
    pub fn next_message(&mut self, now: MonotonicTime, gcs_heartbeat_age_s: Option<f64>) -> Option<MavMessage> {
        let is_connected = self.is_connected(now);
        // Without acknowledgements, the GCS heartbeat is the only evidence that the radio is in range.
        let link_silence_s = if is_connected { 0.0 } else { gcs_heartbeat_age_s.unwrap_or(0.0) };
        if link_silence_s > GCS_TIMEOUT_S {
            self.reset_attempt_counts();
            return None;
        }
        self.requeue_exhausted_transfers(now, is_connected, link_silence_s);

        let fragment = self.window.iter_mut().find_map(|transfer| transfer.find_due_fragment(now, is_connected))?;
        let retry_delay_s = INITIAL_RETRY_DELAY_S * RETRY_BACKOFF_FACTOR.powi(fragment.attempt_count.into());
        fragment.next_attempt_at = now + retry_delay_s.min(MAX_RETRY_DELAY_S);
        fragment.attempt_count += 1;
        if !is_connected {
            self.has_sent_while_disconnected = true;
        }
        Some(fragment.frame.clone())
    }

    pub fn is_connected(&self, now: MonotonicTime) -> bool {
        self.last_ack_at.is_some_and(|received_at| now - received_at < ACK_TIMEOUT_S)
    }

    /// Whether fragments were sent while disconnected, and no acknowledgement has arrived since.
    pub fn is_unacknowledged(&self) -> bool {
        self.has_sent_while_disconnected
    }

    /// Whether a shutdown may proceed. It waits for images only while a station acknowledges.
    pub fn is_drained(&self, now: MonotonicTime) -> bool {
        !self.is_request_pending
            && !self.needs_batch()
            && self.window.iter().all(|transfer| transfer.is_image && !self.is_connected(now))
    }

    /// While stations of two versions acknowledge, the one that states its version counts.
    fn update_station_version(&mut self, now: MonotonicTime, version: ProtocolVersion) {
        if version > ProtocolVersion::UNSTATED {
            self.last_version_at = Some(now);
        } else if self.last_version_at.is_some_and(|received_at| now - received_at < ACK_TIMEOUT_S) {
            return;
        }
        self.is_batch_stale |= self.station_version.update_version(version, "the ground station on the radio");
    }

    fn needs_batch(&self) -> bool {
        self.is_batch_stale || !self.delivery_results.is_empty()
    }

    /// Transmissions made while out of range do not count towards the attempt limit.
    fn reset_attempt_counts(&mut self) {
        for transfer in &mut self.window {
            for fragment in &mut transfer.fragments {
                fragment.attempt_count = 0;
            }
        }
    }

    /// Ends each transfer whose unacknowledged fragments have all reached the attempt limit, provided that the link
    /// was still up when their last retry delay expired.
    fn requeue_exhausted_transfers(&mut self, now: MonotonicTime, is_connected: bool, link_silence_s: f64) {
        let is_exhausted = |transfer: &mut Transfer| {
            let max_attempts = transfer.max_attempts(is_connected);
            transfer.unacked_fragments_mut().all(|fragment| {
                fragment.attempt_count >= max_attempts && now - fragment.next_attempt_at >= link_silence_s
            })
        };
        let state = if is_connected { DeliveryState::Deferred } else { DeliveryState::Unacknowledged };
        for transfer in self.window.extract_if(.., is_exhausted) {
            self.delivery_results.push((transfer.key, DeliveryResult::Requeued(state)));
        }
    }
}

impl Transfer {
    /// Returns `None` if `message` is too large to fragment.
    fn new(key: OutboxKey, message: GroundMessage) -> Option<Self> {
        let is_image = matches!(message, GroundMessage::EvidenceImage(..));
        let (id, frames) = fragmentation::fragment_message(&codec::encode_within_limit(message, MAX_MESSAGE_BYTES)?)?;
        let fragments = frames
            .into_iter()
            .map(|frame| Fragment { frame, attempt_count: 0, next_attempt_at: MonotonicTime::default() })
            .collect();
        Some(Self { key, id, is_image, acked_mask: 0, fragments })
    }

    fn is_started(&self) -> bool {
        self.fragments.iter().any(|fragment| fragment.attempt_count > 0)
    }

    fn max_attempts(&self, is_connected: bool) -> u8 {
        if is_connected {
            MAX_ATTEMPTS
        } else if self.is_image {
            MAX_DISCONNECTED_IMAGE_ATTEMPTS
        } else {
            MAX_DISCONNECTED_ATTEMPTS
        }
    }

    /// Of the fragments that may be sent now, returns the one with the fewest attempts.
    fn find_due_fragment(&mut self, now: MonotonicTime, is_connected: bool) -> Option<&mut Fragment> {
        let max_attempts = self.max_attempts(is_connected);
        self.unacked_fragments_mut()
            .filter(|fragment| fragment.attempt_count < max_attempts && now >= fragment.next_attempt_at)
            .min_by_key(|fragment| fragment.attempt_count)
    }

    /// Replaces the mask instead of accumulating it, because a station loses its fragments when it restarts.
    fn set_acked_mask(&mut self, fragment_mask: u32) {
        self.acked_mask = fragment_mask;
        // A complete message is acknowledged only with `SelectiveAck::STORED`, so a full mask is invalid.
        if self.unacked_fragments_mut().next().is_none() {
            self.acked_mask = 0;
        }
    }

    fn unacked_fragments_mut(&mut self) -> impl Iterator<Item = &mut Fragment> {
        let acked_mask = self.acked_mask;
        self.fragments
            .iter_mut()
            .enumerate()
            .filter(move |(index, _)| acked_mask & (1 << index) == 0)
            .map(|(_, fragment)| fragment)
    }
}
