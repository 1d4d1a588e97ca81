//! Writes the crops of reviewed findings as a YOLO data set in a zip archive.
//!
//! A confirmed finding becomes a defect label. A rejected finding becomes a negative example: a string without one.

use std::collections::BTreeSet;
use std::fmt;
use std::io::Write;

use anyhow::{Result, ensure};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::EvidenceReader;
use crate::report::{FindingSummary, InspectionReport};
use crate::types::{BoundingBox, CropLabels, EvidenceImage, EvidenceKind, ReviewChange, ReviewStatus};

const STRING_CLASS_NAME: &str = "insulator";
const STRING_CLASS_INDEX: usize = 0;

/// No finding qualifies as a training example.
#[derive(Debug)]
pub struct EmptyDatasetError;

impl fmt::Display for EmptyDatasetError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(
            "no reviewed finding has a crop without other defects; confirm or reject some findings, and transfer \
             their crops over the network link or with `pylonwatch import`",
        )
    }
}

struct TrainingExample<'a> {
    crop: &'a EvidenceImage,
    labels: &'a CropLabels,
    /// `None` for a rejected finding.
    defect_class: Option<&'a str>,
}

impl<'a> TrainingExample<'a> {
    /// Returns `None` unless the review covers a labelled crop with no other defect. A review covers one
    /// defect, so a second one in the crop would be either trained as healthy or labelled without a review.
    fn from_summary(summary: &'a FindingSummary) -> Option<Self> {
        let review_status = summary.review.review_status?;
        let crop = find_reviewed_crop(summary, review_status)?;
        let labels = crop.labels.as_ref().filter(|labels| !labels.has_other_defects)?;
        let defect_class = (review_status == ReviewStatus::Confirmed).then_some(summary.finding.class.as_str());
        Some(Self { crop, labels, defect_class })
    }

    fn format_label_file(&self, class_names: &[&str]) -> String {
        let mut text: String =
            self.labels.strings.iter().map(|string_box| format_label_line(STRING_CLASS_INDEX, string_box)).collect();
        if let Some(class_index) = class_names.iter().position(|&name| Some(name) == self.defect_class) {
            text += &format_label_line(class_index, &self.labels.defect);
        }
        text
    }
}

/// A crop of exactly the revision that an event with `review_status` records as shown, preferably the best one.
fn find_reviewed_crop(summary: &FindingSummary, review_status: ReviewStatus) -> Option<&EvidenceImage> {
    let change = ReviewChange::Review(Some(review_status));
    let events = summary.review.heads.iter().filter(|event| event.change == change);
    let crops =
        summary.members.iter().flat_map(|member| &member.images).filter(|image| image.kind == EvidenceKind::Crop);
    let mut candidates = summary.evidence_image(EvidenceKind::Crop).into_iter().chain(crops);
    candidates.find(|crop| events.clone().any(|event| event.evidence.get(&crop.finding_id) == Some(&crop.revision)))
}

pub fn write_yolo_dataset(
    output: &mut dyn Write,
    report: &InspectionReport,
    read_evidence: EvidenceReader,
) -> Result<()> {
    let examples: Vec<_> = report.findings.iter().filter_map(TrainingExample::from_summary).collect();
    ensure!(!examples.is_empty(), EmptyDatasetError);
    let class_names = collect_class_names(&examples);

    let mut archive = ZipWriter::new_stream(output);
    let mut add_file = |path: &str, contents: &[u8]| -> Result<()> {
        archive.start_file(path, SimpleFileOptions::default())?;
        archive.write_all(contents)?;
        Ok(())
    };
    let manifest = format!(
        "# Model-labelled boxes. A person confirmed or rejected each defect.\n\
         train: images/train\nval: images/train\nnames: {}\n",
        serde_json::to_string(&class_names)?
    );
    add_file("data.yaml", manifest.as_bytes())?;
    for example in &examples {
        let Some(jpeg) = read_evidence(example.crop)? else { continue };
        let finding_id = example.crop.finding_id;
        add_file(&format!("images/train/{finding_id}.jpg"), &jpeg)?;
        add_file(&format!("labels/train/{finding_id}.txt"), example.format_label_file(&class_names).as_bytes())?;
    }
    archive.finish()?;
    Ok(())
}

/// The string class, then the defect classes of `examples` in alphabetical order.
fn collect_class_names<'a>(examples: &[TrainingExample<'a>]) -> Vec<&'a str> {
    let defect_classes: BTreeSet<_> =
        examples.iter().filter_map(|example| example.defect_class).filter(|&name| name != STRING_CLASS_NAME).collect();
    [STRING_CLASS_NAME].into_iter().chain(defect_classes).collect()
}

/// The class index, centre x, centre y, width and height. `bbox` is in fractions of the image size.
fn format_label_line(class_index: usize, bbox: &BoundingBox) -> String {
    let centre = bbox.centre();
    format!("{class_index} {:.6} {:.6} {:.6} {:.6}\n", centre.x, centre.y, bbox.width(), bbox.height())
}
