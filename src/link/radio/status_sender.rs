//! Sends the daemon's status to the ground station periodically, without retransmission, and runs link tests.

use mavlink::dialects::ardupilotmega::MavMessage;
use prost::Message;

use super::fragmentation::{self, MessageId, SelectiveAck};
use crate::link::codec;
use crate::types::{Fault, GroundMessage, MonotonicTime, Status};

/// Short enough that the web UI does not mark the drone as stale when two consecutive messages are lost.
const STATUS_INTERVAL_S: f64 = 4.0;
/// Replaces `STATUS_INTERVAL_S` when the faults have changed, and during a link test.
const MIN_STATUS_INTERVAL_S: f64 = 1.0;
const LINK_TEST_TIMEOUT_S: f64 = 10.0;

#[derive(Default)]
pub struct StatusSender {
    last_sent: Option<SentStatus>,
    link_test: LinkTest,
}

struct SentStatus {
    faults: Vec<Fault>,
    sent_at: MonotonicTime,
}

/// Status messages have `is_test` set until the ground station acknowledges one of them, or until `deadline`.
#[derive(Default)]
struct LinkTest {
    deadline: MonotonicTime,
    sent_ids: Vec<MessageId>,
    is_acknowledged: bool,
}

impl StatusSender {
    pub fn is_due(&self, now: MonotonicTime, status: &Status) -> bool {
        let Some(last_sent) = &self.last_sent else { return true };
        let is_urgent = last_sent.faults != status.faults || self.is_link_test_running(now);
        let interval_s = if is_urgent { MIN_STATUS_INTERVAL_S } else { STATUS_INTERVAL_S };
        now - last_sent.sent_at >= interval_s
    }

    /// Encodes `status`, which fits into one fragment, and records it as sent.
    pub fn build_frame(&mut self, now: MonotonicTime, status: Status) -> Option<MavMessage> {
        self.last_sent = Some(SentStatus { faults: status.faults.clone(), sent_at: now });
        let is_test = self.is_link_test_running(now);
        let bytes = codec::encode_message(GroundMessage::Status(Status { is_test, ..status })).encode_to_vec();
        let (id, mut frames) = fragmentation::fragment_message(&bytes)?;
        if is_test {
            self.link_test.sent_ids.push(id);
        }
        frames.pop()
    }

    /// Makes the next status due at once.
    pub fn reset_interval(&mut self) {
        self.last_sent = None;
    }

    pub fn start_link_test(&mut self, now: MonotonicTime) {
        self.link_test = LinkTest { deadline: now + LINK_TEST_TIMEOUT_S, ..LinkTest::default() };
    }

    pub fn handle_acks(&mut self, acks: &[SelectiveAck]) {
        if acks.iter().any(|ack| self.link_test.sent_ids.contains(&ack.id)) {
            self.link_test.is_acknowledged = true;
        }
    }

    pub fn is_link_test_acknowledged(&self) -> bool {
        self.link_test.is_acknowledged
    }

    fn is_link_test_running(&self, now: MonotonicTime) -> bool {
        now < self.link_test.deadline && !self.link_test.is_acknowledged
    }
}
