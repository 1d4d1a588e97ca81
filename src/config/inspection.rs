//! The configuration tables of the inspection system: camera, model, runtime, links, store and power line.

use std::num::NonZeroU8;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};

use super::ProviderChoice;

/// The `[camera]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Camera {
    /// A device, a stream URI, a GStreamer pipeline, a file or a directory.
    pub source: Option<String>,
    /// The width and height in pixels to request from a USB or CSI camera.
    pub size: Option<[u32; 2]>,
    /// The frames per second to request from a USB or CSI camera.
    pub frame_rate: Option<u32>,
    /// The time from exposure to the arrival of a live frame. `None` is treated as 0 with a larger position error.
    pub delay_s: Option<f64>,
    /// The time without a new or changed frame after which the camera counts as down.
    pub stall_timeout_s: f64,
    pub horizontal_fov_deg: Option<f64>,
    /// OpenCV's radial distortion coefficients k1 and k2.
    pub distortion: [f64; 2],
    /// An OpenCV calibration file, instead of `horizontal_fov_deg` and `distortion`.
    pub calibration: Option<PathBuf>,
    /// If false, the camera is assumed to be fixed to the airframe until a gimbal reports its attitude.
    pub has_gimbal: bool,
    /// Whether to read the zoom level by MAVLink.
    pub has_zoom: bool,
    /// The DISTANCE_SENSOR id of a rangefinder that points along the optical axis.
    pub rangefinder_id: Option<u8>,
    /// The camera's rotation relative to the gimbal, or to the airframe without one. A pitch of -90 points down.
    pub mount_roll_pitch_yaw_deg: [f64; 3],
    /// The maximum inspection distance, which sets the error radius.
    pub max_range_m: f64,
}

impl Default for Camera {
    fn default() -> Self {
        Self {
            source: None,
            size: None,
            frame_rate: None,
            delay_s: None,
            stall_timeout_s: 1.5,
            horizontal_fov_deg: None,
            distortion: [0.0; 2],
            calibration: None,
            has_gimbal: false,
            has_zoom: false,
            rangefinder_id: None,
            mount_roll_pitch_yaw_deg: [0.0; 3],
            max_range_m: 30.0,
        }
    }
}

/// The `[model]` table. A value that is `None` is taken from the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    /// The name of a built-in model, an ONNX file or a model directory. `None` selects a built-in model.
    pub path: Option<PathBuf>,
    /// The score threshold for every class.
    pub confidence: Option<f32>,
    /// Whether to run the tiled pass (sliced inference) after the full-frame pass.
    pub close_look: bool,
    /// The names of the classes that are defects.
    pub defects: Option<Vec<String>>,
    /// The names of the classes that are insulator strings.
    pub strings: Option<Vec<String>>,
    /// All class names, in the order of their indices.
    pub names: Option<Vec<String>>,
    pub layout: Option<Layout>,
    /// The input width and height in pixels, for a model with dynamic shapes.
    pub input_size: Option<[u32; 2]>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            path: None,
            confidence: None,
            close_look: true,
            defects: None,
            strings: None,
            names: None,
            layout: None,
            input_size: None,
        }
    }
}

/// The layout of a detection network's output tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    /// YOLOv5, with one row per anchor: centre, size, objectness, class scores.
    V5,
    /// YOLOv8, with one column per anchor: centre, size, class scores.
    V8,
    /// One row per detection, after non-maximum suppression: corners, score, class.
    EndToEnd,
}

/// The `[runtime]` table, for ONNX Runtime.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Runtime {
    pub provider: ProviderChoice,
    /// The path of `libonnxruntime.so`. If `None`, it is searched for.
    pub library: Option<PathBuf>,
    /// The number of inference threads on the CPU.
    pub threads: Option<NonZeroU8>,
    /// The directory of the TensorRT engine cache.
    pub cache_dir: Option<PathBuf>,
    /// The directory to which `adopt-runtime` installs a wheel's libraries.
    pub adopt_into: Option<PathBuf>,
}

/// The `[mavlink]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mavlink {
    /// `udpin:HOST:PORT`, `udpout:HOST:PORT`, `tcpout:HOST:PORT` or `serial:DEVICE:BAUD`.
    pub address: Option<String>,
    /// The autopilot's system id. `None` selects the first autopilot from which a message is received.
    pub system_id: Option<u8>,
    /// The rate limit for all outgoing MAVLink.
    pub bytes_per_second: u32,
    /// The file with the key for MAVLink 2 message signing.
    pub key_file: Option<PathBuf>,
    /// Whether to put a marker on QGroundControl's map for each finding.
    pub pins: bool,
}

impl Default for Mavlink {
    fn default() -> Self {
        Self { address: None, system_id: None, bytes_per_second: 300, key_file: None, pins: false }
    }
}

/// The `[ground]` table, for both ends of the connection to the ground station.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ground {
    /// On the drone: the URL of the ground station's gRPC service.
    pub url: Option<String>,
    /// On the drone: the credential file that `pair` wrote.
    pub credential: Option<PathBuf>,
    /// On the ground station: the `HOST:PORT` of the web UI and the gRPC service.
    pub listen: Option<String>,
    /// On the ground station: the base map, as an MBTiles file or a tile URL.
    pub tiles: Option<String>,
}

/// The `[store]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// The directory of the database, the evidence images and the event logs.
    pub data_dir: PathBuf,
    /// The daemon prunes `data_dir` when it is larger than this.
    pub quota_mb: u32,
    /// The daemon prunes `data_dir` when its file system has less free space than this.
    pub min_free_mb: u32,
}

impl Default for Store {
    fn default() -> Self {
        Self { data_dir: "pylonwatch-data".into(), quota_mb: 8000, min_free_mb: 500 }
    }
}

/// The `[line]` table, which describes the power line.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Line {
    /// The tower list, as a CSV, GeoJSON or KML file.
    pub towers: Option<PathBuf>,
    /// The typical length of an insulator string.
    pub string_length_m: f64,
    /// The minimum string count of a tower for which the tower list gives none. If `None`, such a tower's coverage is
    /// never complete.
    pub strings_per_tower: Option<u32>,
}

impl Default for Line {
    fn default() -> Self {
        Self { towers: None, string_length_m: 2.0, strings_per_tower: None }
    }
}

/// The `[inspection]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Inspection {
    /// The name of the job that the flights belong to, without surrounding whitespace. By default, the capture date.
    #[serde(deserialize_with = "deserialize_trimmed")]
    pub name: Option<String>,
}

fn deserialize_trimmed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(deserializer)?.trim().to_owned()))
}
