//! Moves frames through detection and inspection into the store. The daemon and the batch commands share it.

mod annotate;
mod announcement;
mod blank_frames;
mod defect_classes;
mod detection_stage;
mod event_format;
mod event_reader;
mod event_rotation;
mod event_writer;
mod evidence;
mod inspection_config;
mod observation_builder;
mod ordered_pool;
mod persistence;
mod pose_log;
mod runner;
mod source_identity;
mod surroundings;
mod tile_stage;
mod time_sync;

pub use annotate::Annotator;
pub use announcement::Announcement;
pub use defect_classes::require_defect_classes;
pub use detection_stage::{DetectedFrame, DetectionMode, classify_files, spawn_detection_workers};
pub use event_reader::EventReplay;
pub use persistence::{ActionExecutor, WriteResults};
pub use pose_log::RecordedPoseSource;
pub use runner::{InspectionRunner, PoseOrigin};
