//! The daemon's status message and its fault codes.

use serde::{Deserialize, Serialize};

use super::{CameraPose, GeoPoint};

/// The health and position that a drone's daemon sends periodically to the ground station.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The aircraft's MAVLink system id, or 0 until it has been discovered.
    pub system_id: u8,
    /// Randomly generated each time the daemon starts.
    pub instance_id: u32,
    pub faults: Vec<Fault>,
    /// The ONNX Runtime execution provider in use.
    pub provider: String,
    /// The number of defects detected since the daemon started.
    pub defect_count: u32,
    /// The number of messages queued for the link that carries this status.
    pub backlog: u32,
    pub position: Option<VehiclePosition>,
    /// Set during a link test (`pylonwatch doctor`), which waits for the acknowledgement of this status.
    pub is_test: bool,
    pub protocol_version: ProtocolVersion,
    /// The protobuf values of the faults that the sender knows and this version does not.
    pub unknown_fault_codes: Vec<i32>,
}

/// Which messages a drone or a ground station supports. The default is this program's version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProtocolVersion(pub u32);

impl ProtocolVersion {
    /// That of a peer which states no version. It has no observations.
    pub const UNSTATED: Self = Self(0);
    pub const CURRENT: Self = Self(1);
}

impl Default for ProtocolVersion {
    fn default() -> Self {
        Self::CURRENT
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VehiclePosition {
    pub point: GeoPoint,
    pub heading_deg: Option<f32>,
}

impl VehiclePosition {
    pub fn from_pose(pose: &CameraPose) -> Option<Self> {
        Some(Self { point: pose.fix?.point, heading_deg: pose.orientation.map(|orientation| orientation.heading_deg) })
    }
}

/// A condition that prevents or degrades the inspection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// The model is still loading.
    Loading,
    NoCamera,
    /// The frames are black.
    Black,
    #[serde(rename = "washed_out")]
    Overexposed,
    /// The frames do not change.
    Frozen,
    #[serde(rename = "cannot_analyse")]
    AnalysisFailed,
    /// Inference does not keep up with the camera.
    TooSlow,
    NoPosition,
    /// A write to the data directory failed.
    #[serde(rename = "not_saving")]
    WriteFailed,
    /// No ground station acknowledges the messages that were sent over the radio link.
    Unacknowledged,
    Stopped,
    /// The configured model failed its self-test, and the last model that passed is in use.
    #[serde(rename = "old_model")]
    FallbackModel,
    /// The configured model failed its self-test, and there is no fallback model.
    #[serde(rename = "doubtful_model")]
    SelfTestFailed,
    #[serde(rename = "cannot_start")]
    StartupFailed,
}

impl Fault {
    /// Whether the fault means that no usable frames are being analysed.
    pub fn is_video_fault(self) -> bool {
        matches!(
            self,
            Self::NoCamera | Self::Black | Self::Overexposed | Self::Frozen | Self::AnalysisFailed | Self::TooSlow
        )
    }

    /// The text for the pilot and the web UI, which put the word "inspection" before it.
    pub fn description(self) -> &'static str {
        match self {
            Self::Loading => "not ready: loading the model",
            Self::NoCamera => "blind: no camera picture",
            Self::Black => "blind: the picture is black",
            Self::Overexposed => "blind: the picture is washed out",
            Self::Frozen => "blind: the picture is frozen",
            Self::AnalysisFailed => "blind: cannot analyse the picture",
            Self::TooSlow => "blind: analysis too slow",
            Self::NoPosition => "has no position",
            Self::WriteFailed => "cannot save: check the disk",
            Self::Unacknowledged => "hears no acknowledgement by radio",
            Self::Stopped => "stopped",
            Self::SelfTestFailed => "doubtful: the model failed its trial",
            Self::StartupFailed => "cannot start: run doctor",
            Self::FallbackModel => "uses the old model: the new one failed",
        }
    }
}
