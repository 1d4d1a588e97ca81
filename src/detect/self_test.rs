//! Tests a loaded model on the reference image.

use anyhow::{Result, ensure};

use super::loader::Model;
use super::model_files::ModelFiles;
use super::reference_image::{REFERENCE_DEFECT_BBOX, detect_in_reference_image};
use crate::config;
use crate::types::{ClassRole, Detection};

const MIN_DEFECT_IOU: f32 = 0.3;

/// A built-in tier with the default `config` must detect the reference defect. The expected output of any other model
/// is unknown, so it only has to run without an error. Returns a description of the result, for `doctor`.
pub fn run_self_test(model: &mut Model, files: &ModelFiles, config: &config::Model) -> Result<String> {
    let detections = detect_in_reference_image(&mut model.detectors[0])?;
    let is_reference_defect = |detection: &Detection| {
        model.classes[detection.class].role == ClassRole::Defect
            && detection.bbox.iou(&REFERENCE_DEFECT_BBOX) > MIN_DEFECT_IOU
    };
    if detections.iter().any(is_reference_defect) {
        return Ok("found the defect in the known picture".into());
    }
    let has_default_config = config.close_look && config.confidence.is_none() && config.defects.is_none();
    let must_detect_defect = files.is_built_in_tier() && has_default_config;
    ensure!(!must_detect_defect, "it does not detect the defect in the reference image");
    Ok(format!("ran on the known picture, and gave {} boxes", detections.len()))
}
