//! The status document that a running daemon returns to `status` and `doctor`. Its serde names are the keys of
//! `status --json`.

use serde::{Deserialize, Serialize};

use crate::types::Fault;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DaemonStatus {
    pub uptime_s: f64,
    /// Identifies the configuration that the daemon was started with.
    #[serde(rename = "settings_digest")]
    pub config_digest: String,
    pub faults: Vec<Fault>,
    /// Since the daemon started.
    #[serde(rename = "defects")]
    pub defect_count: u32,
    /// `None` while the model is loading; an error message if it could not be loaded.
    pub model: Option<Result<ModelStatus, String>>,
    pub frames: FrameStatus,
    pub telemetry: TelemetryStatus,
    pub radio: RadioStatus,
    /// `None` if `ground.url` is not set.
    pub network: Option<NetworkStatus>,
    pub disk: DiskStatus,
    /// The maximum over the computer's thermal zones.
    pub temperature_c: Option<f32>,
    /// The effective user id of the daemon's process.
    #[serde(rename = "user")]
    pub user_id: u32,
    /// Its supplementary group ids and its effective group id.
    #[serde(rename = "groups")]
    pub group_ids: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelStatus {
    pub name: String,
    pub id: String,
    /// The ONNX Runtime execution provider.
    pub provider: String,
    /// Why that provider was selected.
    pub provider_reason: String,
    /// The outcome of running the model on the reference image, as text.
    #[serde(rename = "trial")]
    pub self_test: Result<String, String>,
    /// The configured model's error, if the last good model is in use instead.
    #[serde(rename = "replaces")]
    pub fallback_reason: Option<String>,
}

/// Rates and latencies cover the last few seconds; counts are totals since the daemon started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FrameStatus {
    /// Why the camera delivers no frames, if it reported an error.
    pub camera_fault: Option<String>,
    #[serde(rename = "arriving_per_s")]
    pub input_fps: f64,
    #[serde(rename = "analysed_per_s")]
    pub analysed_fps: f64,
    #[serde(rename = "analysed")]
    pub analysed_count: u64,
    #[serde(rename = "dropped")]
    pub dropped_count: u64,
    pub latency_ms: Vec<StageLatency>,
    /// Whether the camera intrinsics are known, from the configuration or from the camera's reported zoom.
    #[serde(rename = "has_lens")]
    pub has_intrinsics: bool,
}

/// The median and 99th percentile of one processing stage's duration, in milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageLatency {
    pub stage: String,
    pub median: f64,
    pub p99: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TelemetryStatus {
    /// `None` unless a message from the autopilot was received in the last few seconds.
    #[serde(rename = "autopilot")]
    pub autopilot_system_id: Option<u8>,
    pub attitude_hz: f64,
    pub position_hz: f64,
    /// Whether there is a current GNSS fix.
    pub has_fix: bool,
    pub has_gimbal: bool,
    /// Whether the camera's orientation is known.
    #[serde(rename = "has_aim")]
    pub has_orientation: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RadioStatus {
    /// Whether the MAVLink connection is open.
    pub is_open: bool,
    /// Whether the pilot's ground control station or `pylonwatch ground` has been received on it.
    #[serde(rename = "hears_ground")]
    pub is_gcs_connected: bool,
    /// The number of outbox entries queued for the radio.
    pub backlog: u32,
    /// Whether a ground station has acknowledged the latest test alert.
    pub is_test_acknowledged: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NetworkStatus {
    #[serde(rename = "is_up")]
    pub is_connected: bool,
    /// The latest error, while disconnected.
    pub fault: Option<String>,
    /// The number of outbox entries queued for the network, as of the last successful upload.
    pub backlog: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiskStatus {
    pub is_writable: bool,
    pub free_mb: u64,
    /// The size of the data directory.
    pub used_mb: u64,
}
