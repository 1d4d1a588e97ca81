//! Fits a message into a size limit, by omitting the parts of an observation that cannot pass a tower.

use prost::Message;

use super::encode_message;
use crate::types::{GroundMessage, ObservationRecord, RecordDetail};

/// Returns the serialized `Parcel`, or `None` if it exceeds `max_bytes` even after every reduction.
pub fn encode_within_limit(message: GroundMessage, max_bytes: usize) -> Option<Vec<u8>> {
    let encode_if_fits =
        |message| Some(encode_message(message).encode_to_vec()).filter(|bytes| bytes.len() <= max_bytes);
    let GroundMessage::Observation(mut record) = message else { return encode_if_fits(message) };
    for reduce_record in [remove_defect_geometry, remove_covisibility, remove_poor_landmarks] {
        if let Some(bytes) = encode_if_fits(GroundMessage::Observation(record.clone())) {
            return Some(bytes);
        }
        record.detail = record.detail.min(RecordDetail::Reduced);
        reduce_record(&mut record);
    }
    encode_if_fits(GroundMessage::Observation(record))
}

/// Keeps every finding id, because a tower cannot pass until those findings have arrived.
fn remove_defect_geometry(record: &mut ObservationRecord) {
    for defect in &mut record.submap.observations {
        defect.position = None;
        defect.track_id = None;
        defect.landmark_probabilities.clear();
        defect.string_offset = None;
    }
}

fn remove_covisibility(record: &mut ObservationRecord) {
    for defect in &mut record.submap.observations {
        defect.covisible_findings.clear();
    }
}

/// Does nothing unless every tower has a listed string count. Otherwise the expected count includes the poorly
/// observed strings, and omitting them could pass the tower.
fn remove_poor_landmarks(record: &mut ObservationRecord) {
    let mut towers = record.visited_towers.iter().chain(&record.other_towers).peekable();
    if towers.peek().is_some() && towers.all(|tower| tower.string_count.is_some()) {
        record.submap.landmarks.retain(|landmark| landmark.incomplete_reason.is_none());
    }
}
