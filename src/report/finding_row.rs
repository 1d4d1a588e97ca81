//! The flat record of a finding from which the HTTP API and every export take their values.

use jiff::Timestamp;
use serde::{Serialize, Serializer};
use uuid::Uuid;

use super::{FindingStatus, FindingSummary, Recurrence};
use crate::types::{
    BoundingBox, CaptureTime, EvidenceImage, EvidenceKind, EvidenceRevisions, GeoPoint, LineOfSight,
    LocalizationMethod, ModelId, Position, ReviewChange, ReviewEvent, ReviewField, ReviewStatus, TowerId,
};

/// Its serialized form is a finding in `GET /api/state`. The exports select, order and round their own columns.
/// A field without a comment is a copy of the field of the same name in the [`FindingSummary`].
#[derive(Serialize)]
pub struct FindingRow<'a> {
    pub id: Uuid,
    pub revision: u32,
    pub number: u32,
    pub drone: Option<u8>,
    pub class: &'a str,
    pub score: f32,
    pub tower: Option<&'a str>,
    pub utc: Option<Timestamp>,
    /// Its keys are absent from the JSON object if the position is unknown.
    #[serde(flatten)]
    pub position: Option<PositionColumns>,
    pub possible_duplicates: &'a [Uuid],
    /// `None` if the finding is unreviewed.
    #[serde(rename = "review")]
    pub review_status: Option<ReviewStatus>,
    /// The reviewer's note.
    pub note: &'a str,
    /// The best evidence image of each kind, serialized as its path in the data directory.
    #[serde(serialize_with = "serialize_image_path")]
    pub thumbnail: Option<&'a EvidenceImage>,
    #[serde(serialize_with = "serialize_image_path")]
    pub crop: Option<&'a EvidenceImage>,
    #[serde(serialize_with = "serialize_image_path")]
    pub context: Option<&'a EvidenceImage>,
    /// The left, top, right and bottom of the defect in `crop`, as fractions of its width and height.
    pub crop_box: Option<[f32; 4]>,
    pub captured_at: Option<CaptureTime>,
    /// The latest inspection that saw the defect.
    pub inspection: Option<&'a str>,
    pub status: FindingStatus,
    pub recurrence: &'a Recurrence,
    pub tower_id: Option<TowerId>,
    pub line: Option<&'a str>,
    pub conflicts: &'a [ReviewField],
    /// The author of the repair if `status` is repaired, otherwise that of `review_status`.
    pub reviewed_by: Option<&'a str>,
    pub reviewed_at: Option<Timestamp>,
    #[serde(rename = "reopened")]
    pub is_reopened: bool,
    pub has_unreviewed_evidence: bool,
    pub evidence: &'a EvidenceRevisions,
    pub heads: &'a [ReviewEvent],

    // Only the exports use the remaining fields.
    /// The class name for display.
    #[serde(skip)]
    pub class_label: &'a str,
    #[serde(skip)]
    pub line_of_sight: Option<LineOfSight>,
    #[serde(skip)]
    pub model: ModelId,
    #[serde(skip)]
    pub source: Option<&'a str>,
    #[serde(skip)]
    pub frame: Option<u64>,
    #[serde(skip)]
    pub bbox: Option<BoundingBox>,
}

/// A [`Position`] as flat columns. `latitude` and `longitude` are degrees, rounded to 7 decimals.
#[derive(Clone, Copy, Serialize)]
pub struct PositionColumns {
    pub latitude: f64,
    pub longitude: f64,
    pub error_m: f32,
    pub method: LocalizationMethod,
    pub altitude_msl_m: Option<f32>,
    pub height_above_home_m: Option<f32>,
    /// Unrounded, for an export that formats the coordinates itself.
    #[serde(skip)]
    pub point: GeoPoint,
}

impl<'a> FindingRow<'a> {
    pub fn from_summary(summary: &'a FindingSummary) -> Self {
        let FindingSummary { finding, review, .. } = summary;
        let crop = summary.evidence_image(EvidenceKind::Crop);
        let crop_labels = crop.and_then(|image| image.labels.as_ref());
        let decision = find_latest_decision(summary);
        Self {
            id: finding.id,
            revision: finding.revision,
            number: finding.number,
            drone: finding.drone,
            class: &finding.class,
            score: finding.score,
            tower: finding.tower.as_deref(),
            utc: finding.utc,
            position: finding.position.map(PositionColumns::from_position),
            possible_duplicates: &finding.possible_duplicates,
            review_status: review.review_status,
            note: &review.note,
            thumbnail: summary.evidence_image(EvidenceKind::Thumbnail),
            crop,
            context: summary.evidence_image(EvidenceKind::Context),
            crop_box: crop_labels.map(|labels| labels.defect.to_ltrb()),
            captured_at: finding.get_capture_time(),
            inspection: finding.inspection.as_deref(),
            status: review.status,
            recurrence: &summary.recurrence,
            tower_id: summary.tower_id,
            line: summary.line.as_deref(),
            conflicts: &review.conflicts,
            reviewed_by: decision.and_then(|event| event.author.as_deref()),
            reviewed_at: decision.and_then(|event| event.time),
            is_reopened: review.is_reopened,
            has_unreviewed_evidence: review.has_unreviewed_evidence,
            evidence: &summary.evidence,
            heads: &review.heads,
            class_label: finding.class_label(),
            line_of_sight: finding.line_of_sight,
            model: finding.model,
            source: finding.source.as_deref(),
            frame: finding.frame,
            bbox: finding.bbox,
        }
    }
}

/// The latest head that gives the finding its status. `None` if it is unreviewed or its reviews conflict.
fn find_latest_decision(summary: &FindingSummary) -> Option<&ReviewEvent> {
    let review = &summary.review;
    let change = match review.status {
        FindingStatus::Repaired => ReviewChange::Repaired(true),
        FindingStatus::Open | FindingStatus::Rejected => ReviewChange::Review(Some(review.review_status?)),
    };
    review.heads.iter().filter(|event| event.change == change).max_by_key(|event| (event.time, event.id))
}

impl PositionColumns {
    fn from_position(Position { point, method, error_m }: Position) -> Self {
        let [latitude, longitude] = point.lat_lon_rounded();
        Self {
            latitude,
            longitude,
            error_m,
            method,
            altitude_msl_m: point.altitude_msl_m,
            height_above_home_m: point.height_above_home_m,
            point,
        }
    }
}

fn serialize_image_path<S: Serializer>(image: &Option<&EvidenceImage>, serializer: S) -> Result<S::Ok, S::Error> {
    image.map(EvidenceImage::relative_path).serialize(serializer)
}
