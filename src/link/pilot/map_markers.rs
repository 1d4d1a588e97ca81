//! Puts a marker for each finding on QGroundControl's map, with a CAMERA_IMAGE_CAPTURED message. A marker cannot be
//! moved or removed, so it is sent once, after the finding has stopped changing.

use mavlink::dialects::ardupilotmega::{CAMERA_IMAGE_CAPTURED_DATA, MavBool, MavMessage};

use crate::types::{Finding, MonotonicTime};

/// A marker is sent after its finding has had no revision for this long.
const DEBOUNCE_S: f64 = 3.0;
/// It is sent after this long in any case, before the pilot has left the tower.
const MAX_DELAY_S: f64 = 15.0;

#[derive(Default)]
pub struct MapMarkers {
    pending_markers: Vec<PendingMarker>,
}

struct PendingMarker {
    finding: Finding,
    /// `DEBOUNCE_S` after the latest revision.
    due_at: MonotonicTime,
    /// `MAX_DELAY_S` after the first.
    deadline: MonotonicTime,
}

impl MapMarkers {
    pub fn add_finding(&mut self, now: MonotonicTime, finding: &Finding) {
        let marker = PendingMarker { finding: finding.clone(), due_at: now + DEBOUNCE_S, deadline: now + MAX_DELAY_S };
        self.pending_markers.push(marker);
    }

    /// Updates and postpones the finding's pending marker, or cancels it if the finding was merged into another.
    pub fn update_finding(&mut self, now: MonotonicTime, finding: &Finding) {
        let Some(index) = self.pending_markers.iter().position(|marker| marker.finding.id == finding.id) else {
            return;
        };
        if finding.merged_into.is_some() {
            self.pending_markers.remove(index);
        } else {
            let marker = &mut self.pending_markers[index];
            marker.finding = finding.clone();
            marker.due_at = now + DEBOUNCE_S;
        }
    }

    /// Makes every marker due, for when no more revisions will come.
    pub fn expire_deadlines(&mut self) {
        for marker in &mut self.pending_markers {
            marker.deadline = MonotonicTime::default();
        }
    }

    /// Returns the first marker that is due. One that reaches its deadline without a position is discarded.
    pub fn next_message(&mut self, now: MonotonicTime) -> Option<MavMessage> {
        while let Some(index) = self.pending_markers.iter().position(|marker| marker.is_due(now)) {
            let marker = self.pending_markers.remove(index);
            if let Some(message) = build_marker_message(now, &marker.finding) {
                return Some(message);
            }
        }
        None
    }

    pub fn is_empty(&self) -> bool {
        self.pending_markers.is_empty()
    }
}

impl PendingMarker {
    fn is_due(&self, now: MonotonicTime) -> bool {
        now >= self.deadline || (now >= self.due_at && self.finding.position.is_some())
    }
}

/// Returns `None` if `finding` has no position.
fn build_marker_message(now: MonotonicTime, finding: &Finding) -> Option<MavMessage> {
    let point = finding.position?.point;
    let [latitude_e7, longitude_e7] = point.to_e7();
    let to_millimetres = |height_m: Option<f32>| (height_m.unwrap_or(0.0) * 1e3) as i32;
    Some(MavMessage::CAMERA_IMAGE_CAPTURED(CAMERA_IMAGE_CAPTURED_DATA {
        time_boot_ms: (now.0 * 1e3) as u32,
        time_utc: finding.utc.map_or(0, |utc| utc.as_microsecond() as u64),
        lat: latitude_e7,
        lon: longitude_e7,
        alt: to_millimetres(point.altitude_msl_m),
        relative_alt: to_millimetres(point.height_above_home_m),
        image_index: finding.number as i32,
        capture_result: MavBool::MAV_BOOL_TRUE,
        ..Default::default()
    }))
}
