//! Scenario tests of the inspection engine, and the fixtures that they share.

mod photos;
mod submaps;
mod tracking;

use nalgebra::{Point2, Vector2};
use uuid::Uuid;

use super::*;
use crate::config::Config;
use crate::types::*;

const FRAME_SIZE: Size = Size::new(1920, 1080);
/// The identity transform between two frames.
const STATIC_CAMERA: CameraMotion = CameraMotion::FromImage(Affine {
    linear: nalgebra::Matrix2::new(1.0, 0.0, 0.0, 1.0),
    translation: Vector2::new(0.0, 0.0),
});

/// A 90° camera, no towers, no history, and the classes insulator (0), broken (1) and missing (2).
fn create_config(tiling: Option<Tiling>) -> InspectionConfig {
    let create_class = |name: &str| Class { name: name.into(), role: ClassRole::from_class_name(name), threshold: 0.5 };
    let mut config = Config::default();
    config.camera.horizontal_fov_deg = Some(90.0);
    InspectionConfig {
        detector_info: DetectorInfo {
            model: ModelId(0),
            classes: ["insulator", "broken", "missing"].map(create_class).to_vec(),
            full_frame_input_size: FRAME_SIZE,
            tiling,
        },
        survey_config: SurveyConfig::new(&config, None),
        towers: Vec::new(),
        history: InspectionHistory::default(),
        seed: Uuid::nil(),
        inspection: None,
        last_finding_number: 0,
    }
}

fn extract_saved_findings(actions: Vec<Action>) -> impl Iterator<Item = Finding> {
    actions.into_iter().filter_map(|action| match action {
        Action::SaveFinding { finding, .. } => Some(*finding),
        _ => None,
    })
}

/// A vertical string of 60x400 px, centred vertically in the frame.
fn create_string_detection(centre_x: f32) -> Detection {
    Detection {
        class: 0,
        score: 0.9,
        bbox: BoundingBox::from_centre_size(Point2::new(centre_x, 540.0), Vector2::new(60.0, 400.0)),
    }
}

/// A missing disc of 40x24 px.
fn create_defect_detection(centre_x: f32, centre_y: f32) -> Detection {
    Detection {
        class: 2,
        score: 0.8,
        bbox: BoundingBox::from_centre_size(Point2::new(centre_x, centre_y), Vector2::new(40.0, 24.0)),
    }
}

/// A video frame without a pose. Its index is not 0, which would start a new submap.
fn create_observation(time_s: f64, motion: CameraMotion, detections: &[Detection]) -> Observation {
    Observation {
        source: "test".into(),
        index: 1,
        image_qualities: Vec::new(),
        time: MonotonicTime(time_s),
        size: FRAME_SIZE,
        detections: detections.to_vec(),
        motion,
        pose: CameraPose::default(),
        is_still: false,
        source_id: None,
        directory_tower: None,
        is_blank: false,
    }
}
