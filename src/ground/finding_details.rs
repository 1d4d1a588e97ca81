//! The response to `GET /api/findings/ID`: a finding's row with its merged findings and all their images.

use serde::Serialize;
use uuid::Uuid;

use crate::report::{DefectMember, FindingRow, FindingSummary};
use crate::types::{CaptureTime, EvidenceKind, ReviewEvent};

#[derive(Serialize)]
pub struct FindingDetails<'a> {
    #[serde(flatten)]
    row: FindingRow<'a>,
    inspections: &'a [String],
    members: Vec<MemberRow>,
    detach_events: &'a [ReviewEvent],
}

#[derive(Serialize)]
struct MemberRow {
    id: Uuid,
    number: u32,
    drone: Option<u8>,
    captured_at: Option<CaptureTime>,
    inspection: String,
    images: Vec<ImageRow>,
}

#[derive(Serialize)]
struct ImageRow {
    kind: EvidenceKind,
    revision: u32,
    path: String,
}

impl<'a> FindingDetails<'a> {
    pub fn from_summary(summary: &'a FindingSummary) -> Self {
        Self {
            row: FindingRow::from_summary(summary),
            inspections: &summary.inspections,
            members: summary.members.iter().map(MemberRow::from_member).collect(),
            detach_events: &summary.detach_events,
        }
    }
}

impl MemberRow {
    fn from_member(DefectMember { finding, images }: &DefectMember) -> Self {
        Self {
            id: finding.id,
            number: finding.number,
            drone: finding.drone,
            captured_at: finding.get_capture_time(),
            inspection: finding.get_inspection_name(),
            images: images
                .iter()
                .map(|image| ImageRow { kind: image.kind, revision: image.revision, path: image.relative_path() })
                .collect(),
        }
    }
}
