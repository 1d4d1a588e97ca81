//! The inputs of the inspection engine, which are serialisable for the event log, and its outputs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::config::Config;
use crate::types::{
    BoundingBox, CameraIntrinsics, CameraMotion, CameraPose, Classes, Detection, Finding, ImageQuality,
    InspectionHistory, ModelId, MonotonicTime, ObservationRecord, Size, Tiling, Tower,
};

/// A box must be this fraction of the image width away from each image border to count as fully visible.
const BORDER_MARGIN_FRACTION: f32 = 0.003;

/// The configuration and the history that the engine receives before the first frame.
#[derive(Clone, Serialize, Deserialize)]
pub struct InspectionConfig {
    #[serde(rename = "eyes")]
    pub detector_info: DetectorInfo,
    #[serde(rename = "rig")]
    pub survey_config: SurveyConfig,
    /// `towers` and `history` are the initial [`Surroundings`]. An event log of format 1 has no others.
    pub towers: Vec<Tower>,
    #[serde(rename = "memory")]
    pub history: InspectionHistory,
    /// A random value from which ids are derived for frames that have no `source_id`.
    pub seed: Uuid,
    /// The name of the inspection. If `None`, each record is named after its capture date.
    #[serde(default)]
    pub inspection: Option<String>,
    /// The highest number of a stored finding, which need not be in `history`.
    #[serde(default)]
    pub last_finding_number: u32,
}

/// The towers, findings and submaps near the aircraft that the engine has not received yet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    pub towers: Vec<Tower>,
    /// Before the first frame of a source that was replayed before, it also holds that source's findings.
    pub history: InspectionHistory,
}

/// The properties of the loaded detector that the engine depends on.
#[derive(Clone, Serialize, Deserialize)]
pub struct DetectorInfo {
    pub model: ModelId,
    pub classes: Classes,
    /// The network input size to which the full-frame pass downscales a frame.
    #[serde(rename = "first_look")]
    pub full_frame_input_size: Size,
    /// `None` if the tiled pass is disabled.
    pub tiling: Option<Tiling>,
}

/// The parameters of the camera and of the power line.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct SurveyConfig {
    #[serde(rename = "lens")]
    pub intrinsics: Option<CameraIntrinsics>,
    /// The latency from exposure to arrival, if configured. The camera poses are already corrected for it.
    pub delay_s: Option<f64>,
    /// The camera's mounting angles. The camera poses already include them.
    pub mount_roll_pitch_yaw_deg: [f64; 3],
    /// The maximum distance from which strings are inspected.
    pub max_range_m: f64,
    /// The typical length of an insulator string on this line.
    pub string_length_m: f64,
    /// The minimum expected string count of a tower for which the tower list gives none. An event log of format 1
    /// has a value under the field's own name, which is not read because it may be an assumed default.
    #[serde(default, rename = "configured_strings_per_tower")]
    pub strings_per_tower: Option<u32>,
}

impl SurveyConfig {
    /// `calibrated_intrinsics` come from a calibration file and take precedence over `camera.horizontal_fov_deg`.
    pub fn new(Config { camera, line, .. }: &Config, calibrated_intrinsics: Option<CameraIntrinsics>) -> Self {
        let [k1, k2] = camera.distortion;
        let distortion = [k1, k2, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
        let intrinsics_from_fov = camera.horizontal_fov_deg.map(|fov_deg| CameraIntrinsics {
            distortion,
            ..CameraIntrinsics::pinhole(CameraIntrinsics::fov_to_focal_length(fov_deg))
        });
        Self {
            intrinsics: calibrated_intrinsics.or(intrinsics_from_fov),
            delay_s: camera.delay_s,
            mount_roll_pitch_yaw_deg: camera.mount_roll_pitch_yaw_deg,
            max_range_m: camera.max_range_m,
            string_length_m: line.string_length_m,
            strings_per_tower: line.strings_per_tower,
        }
    }
}

/// One recorded call to an [`InspectionEngine`](super::InspectionEngine). The event log holds them in call order.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The argument of `begin_frame`.
    Frame(Box<Observation>),
    /// The detections from the tiles of the oldest pending frame, as passed to `complete_frame`.
    #[serde(rename = "close_look")]
    TiledPass(Vec<Detection>),
    /// Inference failed on the tiles of the oldest pending frame, so that frame is dropped.
    #[serde(rename = "failed")]
    TiledPassFailed,
    /// The camera has stopped, so `flush` finishes the current submap.
    Pause,
    /// The argument of `add_surroundings`.
    Surroundings(Surroundings),
}

/// A frame's metadata and the results of its full-frame pass.
#[derive(Clone, Serialize, Deserialize)]
pub struct Observation {
    /// The name of the file or camera.
    pub source: Arc<str>,
    /// The zero-based frame index within `source`.
    pub index: u64,
    pub time: MonotonicTime,
    pub size: Size,
    /// Includes low-score detections, down to the low threshold of each class.
    pub detections: Vec<Detection>,
    /// The image quality of each string detection, paired with its index in `detections`.
    #[serde(rename = "clarities")]
    pub image_qualities: Vec<(usize, ImageQuality)>,
    /// The camera motion since the previous frame, estimated from the images.
    pub motion: CameraMotion,
    pub pose: CameraPose,
    /// Whether this is a still image rather than a video frame. A still image may be the only view of a defect, so
    /// all its tiles are scheduled and one detection confirms a defect.
    pub is_still: bool,
    /// The content hash of the file. `None` for a camera.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_id: Option<Uuid>,
    /// The tower that the file's directory is named after. It applies only if the frame has no position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory_tower: Option<Tower>,
    /// Whether the frame is frozen, black or washed out. The aircraft's position still counts for approaching and
    /// leaving towers, but nothing in the frame counts for coverage, rays or confirmation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_blank: bool,
}

impl Observation {
    /// The image quality of the string detection whose box equals `string_bbox`.
    pub(super) fn find_image_quality(&self, string_bbox: BoundingBox) -> Option<ImageQuality> {
        let has_same_bbox =
            |index: usize| self.detections.get(index).is_some_and(|detection| detection.bbox == string_bbox);
        self.image_qualities.iter().find(|(index, _)| has_same_bbox(*index)).map(|(_, quality)| *quality)
    }

    /// Whether `bbox` is not truncated by an image border, so that its centre and its length are those of the object.
    pub(super) fn is_fully_visible(&self, bbox: BoundingBox) -> bool {
        let interior = self.size.to_bbox().padded(-BORDER_MARGIN_FRACTION * self.size.width as f32);
        bbox.intersection(&interior) == bbox
    }
}

/// A side effect that the engine's caller must execute.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Stores a new finding or a new revision of one. Exactly one revision of a finding has an `alert`, or none if
    /// the finding is merged into an earlier one first. A repeated replay raises the alert again, with the stored
    /// revision if the finding has not changed.
    SaveFinding {
        finding: Box<Finding>,
        alert: Option<Alert>,
    },
    /// Stores the frame just passed to `complete_frame` as the finding's evidence image: it is the best view so far.
    CaptureEvidence {
        finding_id: Uuid,
        defect_bbox: BoundingBox,
    },
    SaveObservation(Box<ObservationRecord>),
    /// The status of `tower` in `inspection` may have changed. It follows the findings and observations that it
    /// depends on. `is_leaving` is true if the aircraft has just departed from that tower.
    EvaluateTower {
        tower: Tower,
        inspection: String,
        is_leaving: bool,
    },
}

/// The direction of a new finding, for the pilot's notification.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alert {
    /// The camera's heading, if its orientation is known.
    pub heading_deg: Option<f32>,
    /// The defect's horizontal position in the image, from 0 (left) to 1 (right).
    pub normalized_x: f32,
}
