//! Value types that every other module may import.

mod bbox;
mod capture_time;
mod classes;
mod data_directory;
mod detection;
mod evidence;
mod finding;
mod geo;
mod image;
mod image_quality;
mod interpolation;
mod intrinsics;
mod message;
mod motion;
mod observation_record;
mod pose;
mod record;
mod review;
mod spatial_index;
mod status;
mod string_thickness;
mod submap;
mod tiling;
mod time;
mod tower;
mod tower_index;
mod tower_result;

pub use bbox::BoundingBox;
pub use capture_time::{CaptureTime, format_inspection_name};
pub use classes::{Class, ClassNames, ClassRole, Classes};
pub use data_directory::{EVENTS_DIRECTORY, EVENTS_EXTENSION, EVIDENCE_DIRECTORY, STORE_FILE};
pub use detection::Detection;
pub use evidence::{CropLabels, EvidenceImage, EvidenceKind};
pub use finding::{Finding, LineOfSight, LocalizationMethod, ModelId, Position, find_root};
pub use geo::GeoPoint;
pub use image::{ColourMatrix, Image, PixelFormat, Plane, Size, YuvColour};
pub use image_quality::ImageQuality;
pub use interpolation::SampleBracket;
pub use intrinsics::CameraIntrinsics;
pub use message::{
    BatchRequest, DeliveryResult, DeliveryState, GroundMessage, Link, OutboxItem, OutboxKey, Priority, StoreKind,
};
pub use motion::{Affine, CameraMotion, EgoMotion};
pub use observation_record::{ObservationRecord, RecordDetail};
pub use pose::{CameraOrientation, CameraPose, GnssFix, Zoom};
pub use record::Record;
pub use review::{EvidenceRevisions, ReviewChange, ReviewEvent, ReviewField, ReviewStatus, ReviewSubject};
pub use spatial_index::SpatialIndex;
pub use status::{Fault, ProtocolVersion, Status, VehiclePosition};
pub use string_thickness::estimate_thickness_px;
pub use submap::{DefectObservation, InspectionHistory, Landmark, PositionEstimate, StringOffset, Submap};
pub use tiling::{Tile, Tiling};
pub use time::{Clock, MonotonicTime};
pub use tower::{Tower, TowerId};
pub use tower_index::TowerIndex;
pub use tower_result::{IncompleteReason, TowerResult, TowerResultRecord, TowerStatus};
