//! The identity, time and position of a frame, from which the ids of findings and observation records are derived.

use std::sync::Arc;

use jiff::civil::Date;
use uuid::Uuid;

use super::Observation;
use crate::types::{
    BoundingBox, CaptureTime, GeoPoint, ObservationRecord, RecordDetail, Submap, Tower, TowerId,
    format_inspection_name, to_content_id,
};

/// The camera position enters an id in units of about 100 m: the same video with other telemetry is another flight.
const POSITION_UNITS_PER_DEGREE: f64 = 1000.0;

/// The properties of a frame that the records made from it carry.
#[derive(Clone)]
pub struct FrameStamp {
    /// The same in every replay of a file. For a camera, it is unique to the run.
    frame_id: Uuid,
    source: Arc<str>,
    frame_index: u64,
    captured_at: Option<CaptureTime>,
    pub date: Option<Date>,
    pub inspection: String,
    pub camera_position: Option<GeoPoint>,
    /// `None` if the frame has a position.
    pub directory_tower: Option<Tower>,
    /// Whether the frame has both a camera orientation and intrinsics, which camera rays require.
    pub has_orientation: bool,
    pub is_still: bool,
}

impl FrameStamp {
    /// `seed` and `inspection` are those of the [`InspectionConfig`](super::InspectionConfig).
    pub fn new(frame: &Observation, seed: Uuid, inspection: Option<&str>, has_orientation: bool) -> Self {
        let captured_at = frame.pose.get_capture_time();
        let date = frame.pose.date();
        let camera_position = frame.pose.fix.map(|fix| fix.point);
        let position_bytes: Vec<_> = camera_position
            .iter()
            .flat_map(|point| [point.latitude_deg, point.longitude_deg])
            .flat_map(|angle_deg| ((angle_deg * POSITION_UNITS_PER_DEGREE).round() as i32).to_le_bytes())
            .collect();
        // A camera's frame index restarts when it reconnects. A file's frame times depend on the files before it.
        let camera_time_s = if frame.source_id.is_some() { 0.0 } else { frame.time.0 };
        let frame_id = derive_id(
            frame.source_id.unwrap_or(seed),
            &[
                &frame.index.to_le_bytes(),
                &camera_time_s.to_le_bytes(),
                captured_at.map(String::from).unwrap_or_default().as_bytes(),
                &position_bytes,
            ],
        );
        Self {
            frame_id,
            source: Arc::clone(&frame.source),
            frame_index: frame.index,
            captured_at,
            date,
            inspection: inspection.map_or_else(|| format_inspection_name(date), str::to_owned),
            camera_position,
            directory_tower: frame.directory_tower.clone().filter(|_| camera_position.is_none()),
            has_orientation,
            is_still: frame.is_still,
        }
    }

    /// Completes the stamp of a record's first frame from a later frame of that record.
    pub fn extend_to(&mut self, later: &Self) {
        self.has_orientation |= later.has_orientation;
        if self.date.is_none() && later.date.is_some() {
            self.captured_at = later.captured_at;
            self.date = later.date;
            self.inspection.clone_from(&later.inspection);
        }
    }

    /// The id of the finding that a detection at `bbox` confirms in this frame.
    pub fn derive_finding_id(&self, class: &str, bbox: BoundingBox) -> Uuid {
        let bbox_bytes = bbox.to_ltrb().map(|coordinate_px| (coordinate_px.round() as i32).to_le_bytes());
        derive_id(self.frame_id, &[b"finding", class.as_bytes(), bbox_bytes.as_flattened()])
    }

    /// The record of the photo or the video segment that starts at this frame, without towers.
    pub fn create_record(&self, submap: Submap) -> ObservationRecord {
        let id = derive_id(self.frame_id, &[b"observation"]);
        ObservationRecord {
            inspection: self.inspection.clone(),
            captured_at: self.captured_at,
            source: Some(self.source.to_string()),
            frame: Some(self.frame_index),
            camera_position: self.camera_position,
            has_orientation: self.has_orientation,
            ..ObservationRecord::from_submap(id, Submap { date: self.date, ..submap }, RecordDetail::Complete)
        }
    }

    /// The record of a visit to the tower `tower_id` that started at this frame and showed nothing, without towers.
    pub fn create_empty_record(&self, tower_id: TowerId) -> ObservationRecord {
        let id = derive_id(self.frame_id, &[b"visit", tower_id.to_string().as_bytes()]);
        ObservationRecord { id, ..self.create_record(create_empty_submap()) }
    }
}

pub fn create_empty_submap() -> Submap {
    Submap { date: None, gnss_bias_sigma_m: Default::default(), landmarks: Vec::new(), observations: Vec::new() }
}

/// Stored ids depend on this function and on its arguments: after a change, a repeated replay doubles its records.
fn derive_id(parent_id: Uuid, fields: &[&[u8]]) -> Uuid {
    let mut hasher = blake3::Hasher::new();
    hasher.update(parent_id.as_bytes());
    for field in fields {
        hasher.update(&(field.len() as u64).to_le_bytes()).update(field);
    }
    to_content_id(&hasher)
}
