//! The stored record of what one photo, or one segment of a video, showed of the line.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{CaptureTime, GeoPoint, IncompleteReason, Submap, Tower};

/// It holds no status: strings are assigned to towers and counted when a report is made, so that a later tower list
/// applies to it. Its serialized form is stored in the database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObservationRecord {
    /// Derived from the content of the source and from the first frame, so a repeated replay gives the same id.
    pub id: Uuid,
    /// Set by the store, and incremented when a replay with other settings changes the record.
    pub revision: u32,
    pub inspection: String,
    pub captured_at: Option<CaptureTime>,
    /// The name of the input file or camera. Like `frame`, it is not transmitted over a link.
    pub source: Option<String>,
    /// The index of the first frame in `source`.
    pub frame: Option<u64>,
    /// `None` for a photo without a position.
    pub camera_position: Option<GeoPoint>,
    /// Whether the camera's orientation and intrinsics were known, without which no string has a position.
    pub has_orientation: bool,
    /// The towers that the aircraft approached, even if no string was in view. For a photo without a position, the
    /// tower that its directory is named after.
    pub visited_towers: Vec<Tower>,
    /// The other listed towers that a string or a defect of `submap` could be on.
    pub other_towers: Vec<Tower>,
    /// The value of `line.strings_per_tower` when the record was made.
    pub strings_per_tower: Option<u32>,
    pub submap: Submap,
    /// For a photo without a position, the `Landmark::incomplete_reason` of each of its strings.
    pub unlocated_strings: Vec<Option<IncompleteReason>>,
    pub detail: RecordDetail,
}

/// How much of the original record a copy holds. Of two copies of one revision, a store keeps the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RecordDetail {
    /// Converted from a store of format 2, which held only the submap.
    Migrated,
    /// Transmitted without some of its geometry, to fit in a radio message.
    Reduced,
    /// Without `source`, `frame` and the towers' `attributes`.
    Transmitted,
    Complete,
}

impl ObservationRecord {
    /// A record with no other content than `submap`.
    pub fn from_submap(id: Uuid, submap: Submap, detail: RecordDetail) -> Self {
        Self {
            id,
            revision: 1,
            inspection: super::format_inspection_name(submap.date),
            captured_at: None,
            source: None,
            frame: None,
            camera_position: None,
            has_orientation: true,
            visited_towers: Vec::new(),
            other_towers: Vec::new(),
            strings_per_tower: None,
            submap,
            unlocated_strings: Vec::new(),
            detail,
        }
    }

    /// See [`CaptureTime::compute_sort_key`].
    pub fn compute_sort_key(&self) -> Option<i64> {
        CaptureTime::compute_sort_key(self.captured_at, self.submap.date)
    }

    pub fn iter_finding_ids(&self) -> impl Iterator<Item = Uuid> {
        self.submap.observations.iter().map(|observation| observation.finding_id)
    }
}
