//! Sends the number of defects as a NAMED_VALUE_FLOAT, which Mission Planner shows as the field `MAV_DEFECTS`.

use mavlink::dialects::ardupilotmega::{MavMessage, NAMED_VALUE_FLOAT_DATA};

use crate::types::MonotonicTime;

const REPEAT_INTERVAL_S: f64 = 10.0;
/// Replaces `REPEAT_INTERVAL_S` when the count has changed.
const MIN_INTERVAL_S: f64 = 1.0;

#[derive(Default)]
pub struct DefectCountSender {
    /// The count that was last sent, and when.
    last_sent: Option<(u32, MonotonicTime)>,
}

impl DefectCountSender {
    /// Returns a message if one is due.
    pub fn next_message(&mut self, now: MonotonicTime, defect_count: u32) -> Option<MavMessage> {
        if let Some((sent_count, sent_at)) = self.last_sent {
            let interval_s = if sent_count == defect_count { REPEAT_INTERVAL_S } else { MIN_INTERVAL_S };
            if now - sent_at < interval_s {
                return None;
            }
        }
        self.last_sent = Some((defect_count, now));
        Some(MavMessage::NAMED_VALUE_FLOAT(NAMED_VALUE_FLOAT_DATA {
            time_boot_ms: (now.0 * 1e3) as u32,
            value: defect_count as f32,
            name: (*b"DEFECTS\0\0\0").into(),
        }))
    }
}
