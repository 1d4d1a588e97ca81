//! Assembles the inspection engine's configuration from the model, the configuration and the files that it names.

use anyhow::Result;
use uuid::Uuid;

use crate::config::Config;
use crate::detect::Model;
use crate::formats::read::opencv_calibration;
use crate::inspect::{DetectorInfo, InspectionConfig, SurveyConfig};
use crate::types::InspectionHistory;

/// Reads the camera calibration file, and draws a new random seed. Towers and stored records are left out: the engine
/// receives them as `Surroundings`.
pub fn load_inspection_config(model: &Model, config: &Config, last_finding_number: u32) -> Result<InspectionConfig> {
    // All of a model's detectors have the same input size and tiling.
    let detector = &model.detectors[0];
    let detector_info = DetectorInfo {
        model: model.id,
        classes: model.classes.clone(),
        full_frame_input_size: detector.full_frame_input_size(),
        tiling: detector.tiling(),
    };
    let calibrated_intrinsics =
        config.camera.calibration.as_deref().map(opencv_calibration::read_intrinsics).transpose()?;
    Ok(InspectionConfig {
        detector_info,
        survey_config: SurveyConfig::new(config, calibrated_intrinsics),
        towers: Vec::new(),
        history: InspectionHistory::default(),
        seed: Uuid::new_v4(),
        inspection: config.inspection.name.clone(),
        last_finding_number,
    })
}
