//! Metadata of the evidence images that are stored with a finding.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{BoundingBox, EVIDENCE_DIRECTORY};

/// The metadata of one JPEG file of a finding. Its serialized form is stored in the database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvidenceImage {
    #[serde(rename = "finding")]
    pub finding_id: Uuid,
    #[serde(rename = "view")]
    pub kind: EvidenceKind,
    /// Incremented each time an image from a better frame replaces this one.
    pub revision: u32,
    pub utc: Option<Timestamp>,
    /// Present only for [`EvidenceKind::Crop`].
    pub labels: Option<CropLabels>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceKind {
    /// Small enough for the radio link.
    Thumbnail,
    /// The defect and its surroundings at full resolution, without annotations.
    Crop,
    /// The full frame, with a box drawn around the defect.
    Context,
}

/// The model's detections in a crop. Coordinates are fractions of the crop's width and height.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CropLabels {
    pub defect: BoundingBox,
    /// The insulator strings.
    pub strings: Vec<BoundingBox>,
    pub has_other_defects: bool,
}

impl EvidenceImage {
    /// The path relative to the data directory. It includes `revision`, so that a record never refers to the file
    /// of another revision.
    pub fn relative_path(&self) -> String {
        format!("{EVIDENCE_DIRECTORY}/{}-{}-{}.jpg", self.finding_id, self.kind.name(), self.revision)
    }
}

impl EvidenceKind {
    /// In discriminant order, so `kind as usize` is an index into this array.
    pub const ALL: [Self; 3] = [Self::Thumbnail, Self::Crop, Self::Context];

    /// The identifier in file names, in the database and in exports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Thumbnail => "thumbnail",
            Self::Crop => "crop",
            Self::Context => "context",
        }
    }
}

#[cfg(test)]
impl EvidenceImage {
    pub fn example(kind: EvidenceKind) -> Self {
        let finding = super::Finding::example();
        let string_box = BoundingBox::new(0.25, 0.0, 0.75, 1.0);
        let labels =
            CropLabels { defect: string_box.padded(-0.125), strings: vec![string_box], has_other_defects: false };
        Self {
            finding_id: finding.id,
            kind,
            revision: 1,
            utc: finding.utc,
            labels: (kind == EvidenceKind::Crop).then_some(labels),
        }
    }
}
