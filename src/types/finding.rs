//! A finding (one detected defect), its position, and the resolution of merged findings.

use std::cmp::Ordering;
use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{BoundingBox, CaptureTime, GeoPoint, format_inspection_name};

/// Far longer than the merge chains of one inspection. It ends a cycle in data from other devices.
pub const MAX_MERGE_DEPTH: usize = 64;

/// One sighting of a defect: a track in a video, or a detection in a photo. A merge changes only `merged_into`, so
/// that it can be undone. Its serialized form is stored in the database, so a change to it is a format change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: Uuid,
    /// Incremented on each update. A receiver keeps the highest revision of each `id`.
    pub revision: u32,
    /// The sequence number in the pilot's alert, as in "Defect 7".
    pub number: u32,
    pub class: String,
    pub score: f32,
    /// The capture time of the evidence images, if its offset from UTC is known.
    pub utc: Option<Timestamp>,
    /// `None` if unknown, and in records of store format 2: read it with [`Self::get_capture_time`].
    pub captured_at: Option<CaptureTime>,
    /// `None` in records of store format 2: read it with [`Self::get_inspection_name`].
    pub inspection: Option<String>,
    pub position: Option<Position>,
    pub line_of_sight: Option<LineOfSight>,
    pub model: ModelId,
    /// The name of the associated tower in the tower list.
    pub tower: Option<String>,
    /// The position of `tower`, which is its identity.
    pub tower_position: Option<GeoPoint>,
    /// The finding that was identified as the same defect and supersedes this one.
    pub merged_into: Option<Uuid>,
    /// Earlier findings that could be neither matched with this one nor distinguished from it.
    #[serde(default)]
    pub possible_duplicates: Vec<Uuid>,
    /// The aircraft's MAVLink system id.
    pub drone: Option<u8>,
    /// The finding, merged into this one, under whose id the best evidence images are stored. Only records
    /// of store format 2 have it.
    #[serde(rename = "pictures_of")]
    pub evidence_source_id: Option<Uuid>,
    /// The size of the defect in pixels, reduced by a penalty for blur.
    #[serde(default, rename = "detail")]
    pub view_quality: f32,

    // The remaining fields are not transmitted over a link.
    /// The name of the input file or camera.
    pub source: Option<String>,
    /// The frame index in `source`.
    pub frame: Option<u64>,
    /// The date of the first observation.
    pub date: Option<Date>,
    /// The defect's box in `frame`.
    #[serde(rename = "rect")]
    pub bbox: Option<BoundingBox>,
}

impl Finding {
    /// The class name for display.
    pub fn class_label(&self) -> &str {
        match self.class.as_str() {
            "missing" => "missing disc",
            "broken" => "broken shell",
            other => other,
        }
    }

    /// The finding ids under which the evidence images may be stored, in order of preference.
    pub fn evidence_ids(&self) -> impl Iterator<Item = Uuid> + use<> {
        self.evidence_source_id.into_iter().chain([self.id])
    }

    pub fn get_capture_time(&self) -> Option<CaptureTime> {
        self.captured_at.or(self.utc.map(CaptureTime::from_utc))
    }

    /// See [`CaptureTime::compute_sort_key`].
    pub fn compute_sort_key(&self) -> Option<i64> {
        CaptureTime::compute_sort_key(self.get_capture_time(), self.date)
    }

    /// A finding that was received over a link has no `date`.
    pub fn get_capture_date(&self) -> Option<Date> {
        self.date.or(self.get_capture_time().map(|time| time.local.date()))
    }

    pub fn get_inspection_name(&self) -> String {
        self.inspection.clone().unwrap_or_else(|| format_inspection_name(self.get_capture_date()))
    }
}

/// Follows a merge chain from `start` and returns its last node. A node can be an id, an index or a finding.
///
/// `get_merge_target` returns the node that its argument was merged into, or `None` at the root. At most
/// `max_steps` links are followed, so that a cycle in received or stored data terminates.
pub fn find_root<Node>(start: Node, max_steps: usize, mut get_merge_target: impl FnMut(&Node) -> Option<Node>) -> Node {
    let mut node = start;
    for _ in 0..max_steps {
        let Some(target) = get_merge_target(&node) else { break };
        node = target;
    }
    node
}

/// The estimated position of a defect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub point: GeoPoint,
    pub method: LocalizationMethod,
    /// The radius around `point` that is expected to contain the defect with 95% probability.
    pub error_m: f32,
}

impl Position {
    /// Orders the more precise position first. A camera position comes last whatever its radius, because it is valid
    /// only with its own frame's line of sight.
    pub fn compare_precision(&self, other: &Self) -> Ordering {
        let is_camera = |position: &Self| position.method == LocalizationMethod::Camera;
        is_camera(self).cmp(&is_camera(other)).then(self.error_m.total_cmp(&other.error_m))
    }
}

/// How a [`Position`] was estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LocalizationMethod {
    /// The camera's position. The defect is at an unknown distance along the line of sight.
    Camera,
    /// On the line of sight, at the distance that the apparent size of a string of typical length implies.
    StringLength,
    /// The point where the line of sight passes a tower of the tower list.
    TowerList,
    /// On the line of sight, at the rangefinder's distance to the defect's string.
    Rangefinder,
    /// The intersection of the lines of sight from several camera positions.
    Triangulated,
}

/// The direction from the camera to a defect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineOfSight {
    /// Clockwise from true north.
    pub bearing_deg: f32,
    /// Positive above the horizon.
    pub elevation_deg: f32,
    pub error_deg: f32,
}

/// The first 8 bytes of the BLAKE3 hash of a model's ONNX files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelId(pub u64);

impl fmt::Display for ModelId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[cfg(test)]
impl Finding {
    pub fn example() -> Self {
        let point = GeoPoint {
            latitude_deg: -35.25,
            longitude_deg: 149.125,
            altitude_msl_m: Some(598.5),
            height_above_home_m: Some(-7.25),
        };
        Self {
            id: Uuid::from_u128(0x0123_4567_89ab_4cde_8f01_2345_6789_ab00),
            revision: 1,
            number: 7,
            class: "missing".into(),
            score: 0.875,
            utc: Timestamp::from_millisecond(1_800_000_000_250).ok(),
            captured_at: None,
            inspection: None,
            position: Some(Position { point, method: LocalizationMethod::Camera, error_m: 34.5 }),
            line_of_sight: Some(LineOfSight { bearing_deg: 120.0, elevation_deg: -12.5, error_deg: 6.5 }),
            model: ModelId(0xf123_4567_89ab_cdef),
            tower: None,
            tower_position: None,
            merged_into: None,
            possible_duplicates: Vec::new(),
            drone: None,
            source: None,
            frame: None,
            date: None,
            bbox: None,
            view_quality: 0.0,
            evidence_source_id: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_root_stops_at_the_root_or_after_max_steps() {
        assert_eq!(find_root(3_u32, 10, |node| node.checked_sub(1)), 0);
        assert_eq!(find_root(0_u32, 5, |node| Some((node + 1) % 3)), 2);
    }
}
