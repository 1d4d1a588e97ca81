//! Encodes a finding's three evidence images (thumbnail, crop and context) from the frame that shows it best.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use uuid::Uuid;

use crate::imaging::context_image::encode_context_image;
use crate::imaging::{Canvas, Resampler};
use crate::types::{BoundingBox, ClassRole, Classes, CropLabels, Detection, EvidenceImage, EvidenceKind, Image};

/// The minimum includes the neighbouring discs. The maximum keeps the JPEG within one ground message.
const CROP_SIDE_RANGE_PX: [u32; 2] = [384, 4096];
const CROP_JPEG_QUALITY: u8 = 95;
const THUMBNAIL_SIDE_RANGE_PX: [u32; 2] = [96, 96];
/// With the rest of its message, this is twelve radio fragments: about 7 s at the default rate limit.
const MAX_THUMBNAIL_BYTES: usize = 1360;
const MAX_THUMBNAIL_JPEG_QUALITY: u8 = 85;
const THUMBNAIL_JPEG_QUALITY_STEP: u8 = 5;
const MIN_THUMBNAIL_JPEG_QUALITY: u8 = 1;
const MAX_CONTEXT_SIDE_PX: u16 = 1920;
/// The most insulator string boxes that are stored with a crop.
const MAX_STRING_LABELS: usize = 8;

/// A frame with the bounding boxes of the detections that reach their class's score threshold.
#[derive(Clone)]
pub struct EvidenceFrame {
    image: Arc<Image>,
    /// The capture time.
    utc: Option<Timestamp>,
    string_boxes: Vec<BoundingBox>,
    defect_boxes: Vec<BoundingBox>,
}

impl EvidenceFrame {
    pub fn new(image: Arc<Image>, utc: Option<Timestamp>, detections: &[Detection], classes: &Classes) -> Self {
        Self {
            image,
            utc,
            string_boxes: select_high_score_boxes(detections, classes, ClassRole::InsulatorString),
            defect_boxes: select_high_score_boxes(detections, classes, ClassRole::Defect),
        }
    }

    /// Returns the record and the JPEG data of the thumbnail, the crop and the context image of `defect_bbox`.
    pub fn encode_images(
        &self,
        resampler: &mut Resampler,
        finding_id: Uuid,
        defect_bbox: BoundingBox,
    ) -> Result<[(EvidenceImage, Vec<u8>); 3]> {
        let thumbnail = Canvas::crop_around(resampler, &self.image, defect_bbox, THUMBNAIL_SIDE_RANGE_PX)?;
        let thumbnail_jpeg = encode_thumbnail(&thumbnail)?;

        let crop = Canvas::crop_around(resampler, &self.image, defect_bbox, CROP_SIDE_RANGE_PX)?;
        let crop_labels = self.compute_crop_labels(crop.region, defect_bbox);

        let outline_bbox = defect_bbox.padded(defect_bbox.size().max() / 4.0);
        let context_jpeg = encode_context_image(resampler, &self.image, outline_bbox, MAX_CONTEXT_SIDE_PX)?;

        let create_record = |kind, labels| EvidenceImage { finding_id, kind, revision: 0, utc: self.utc, labels };
        Ok([
            (create_record(EvidenceKind::Thumbnail, None), thumbnail_jpeg),
            (create_record(EvidenceKind::Crop, crop_labels), crop.encode_jpeg(CROP_JPEG_QUALITY)?),
            (create_record(EvidenceKind::Context, None), context_jpeg),
        ])
    }

    /// Returns `None` if `defect_bbox` is outside `crop_region`.
    fn compute_crop_labels(&self, crop_region: BoundingBox, defect_bbox: BoundingBox) -> Option<CropLabels> {
        let normalize = |bbox: &BoundingBox| normalize_to_region(bbox, &crop_region);
        Some(CropLabels {
            defect: normalize(&defect_bbox)?,
            strings: self.string_boxes.iter().filter_map(normalize).take(MAX_STRING_LABELS).collect(),
            has_other_defects: self
                .defect_boxes
                .iter()
                .any(|bbox| !bbox.is_same_defect(&defect_bbox) && normalize(bbox).is_some()),
        })
    }
}

/// The boxes of the detections of `role` that reach their class's score threshold.
pub fn select_high_score_boxes(detections: &[Detection], classes: &Classes, role: ClassRole) -> Vec<BoundingBox> {
    let is_selected = |detection: &&Detection| {
        let class = &classes[detection.class];
        class.role == role && detection.score >= class.threshold
    };
    detections.iter().filter(is_selected).map(|detection| detection.bbox).collect()
}

/// Encodes at the highest quality step that fits in `MAX_THUMBNAIL_BYTES`, or at the minimum quality if none does.
fn encode_thumbnail(thumbnail: &Canvas) -> Result<Vec<u8>> {
    let quality_range = THUMBNAIL_JPEG_QUALITY_STEP..=MAX_THUMBNAIL_JPEG_QUALITY;
    for quality in quality_range.rev().step_by(THUMBNAIL_JPEG_QUALITY_STEP.into()) {
        if let Ok(jpeg) = thumbnail.encode_jpeg(quality)
            && jpeg.len() <= MAX_THUMBNAIL_BYTES
        {
            return Ok(jpeg);
        }
    }
    thumbnail.encode_jpeg(MIN_THUMBNAIL_JPEG_QUALITY)
}

/// Clips `bbox` to `region` and scales it so that `region` spans 0 to 1. Returns `None` if they do not overlap.
fn normalize_to_region(bbox: &BoundingBox, region: &BoundingBox) -> Option<BoundingBox> {
    let clipped = bbox.intersection(region);
    let has_overlap = clipped.area() > 0.0;
    if !has_overlap {
        return None;
    }
    let normalize_x = |x: f32| (x - region.left) / region.width();
    let normalize_y = |y: f32| (y - region.top) / region.height();
    Some(BoundingBox::new(
        normalize_x(clipped.left),
        normalize_y(clipped.top),
        normalize_x(clipped.right),
        normalize_y(clipped.bottom),
    ))
}
