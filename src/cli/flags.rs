//! Groups of flags that several commands share. A field gives a flag its name, and its doc comment is the help text.

use std::path::PathBuf;

use clap::Args;

use crate::config::{Config, Degradation, FlightKind, Gnss};

/// Overwrites `config_value` with the value of `flag`, if that was given. `Value` is `Flag` or `Option<Flag>`.
pub fn apply_flag<Flag: Clone + Into<Value>, Value>(config_value: &mut Value, flag: &Option<Flag>) {
    if let Some(flag_value) = flag {
        *config_value = flag_value.clone().into();
    }
}

/// The simulated line and flight of `simulate` and `demo`.
#[derive(Args)]
pub struct ScenarioFlags {
    /// Flight pattern at each tower [default: pass]
    #[arg(long)]
    flight: Option<FlightKind>,
    /// Type of GNSS receiver [default: ordinary]
    #[arg(long)]
    gnss: Option<Gnss>,
    /// Number of towers [default: 1, or 3 for demo]
    #[arg(long, value_name = "COUNT")]
    line_length: Option<u32>,
    /// Add a parallel line 40 m away
    #[arg(long)]
    parallel_line: bool,
    /// Give each tower a defect that this degradation makes undetectable
    #[arg(long)]
    hindrance: Option<Degradation>,
    /// Add a rangefinder along the optical axis, and point the camera at a defective string
    #[arg(long)]
    rangefinder: bool,
    /// Random seed; the same seed gives the same flight [default: 0]
    #[arg(long)]
    seed: Option<u64>,
}

impl ScenarioFlags {
    pub fn override_config(&self, config: &mut Config) {
        let scenario = &mut config.simulate;
        apply_flag(&mut scenario.flight, &self.flight);
        apply_flag(&mut scenario.gnss, &self.gnss);
        apply_flag(&mut scenario.line_length, &self.line_length);
        apply_flag(&mut scenario.hindrance, &self.hindrance);
        apply_flag(&mut scenario.seed, &self.seed);
        scenario.parallel_line |= self.parallel_line;
        scenario.rangefinder |= self.rangefinder;
    }
}

#[derive(Args)]
pub struct MavlinkFlag {
    /// MAVLink connection: udpin:HOST:PORT, udpout:HOST:PORT, tcpout:HOST:PORT or serial:DEVICE:BAUD
    #[arg(long, value_name = "ADDRESS")]
    mavlink: Option<String>,
}

impl MavlinkFlag {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.mavlink.address, &self.mavlink);
    }
}

#[derive(Args)]
pub struct ListenFlag {
    /// Listen address of the web UI and the gRPC service [default: 127.0.0.1:8700, or a free port for demo]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
}

impl ListenFlag {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.ground.listen, &self.listen);
    }
}

#[derive(Args)]
pub struct TowersFlag {
    /// Tower list of the line, as CSV, GeoJSON or KML
    #[arg(long, value_name = "FILE")]
    towers: Option<PathBuf>,
}

impl TowersFlag {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.line.towers, &self.towers);
    }
}

#[derive(Args)]
pub struct InspectionFlag {
    /// Name of the inspection, which groups the flights of one job [default: the capture date; in a report, all]
    #[arg(long, value_name = "NAME")]
    inspection: Option<String>,
}

impl InspectionFlag {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.inspection.name, &self.inspection.as_deref().map(|name| name.trim().to_owned()));
    }
}

#[derive(Args)]
pub struct DataDirFlag {
    /// Data directory, which stores the findings and evidence images [default: pylonwatch-data]
    #[arg(long, value_name = "DIRECTORY")]
    data_dir: Option<PathBuf>,
}

impl DataDirFlag {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.store.data_dir, &self.data_dir);
    }
}

/// The model and its execution provider, for the commands that run inference.
#[cfg(feature = "vision")]
#[derive(Args)]
pub struct ModelFlags {
    /// Model: accurate, fast, insu-yolo, rml-yolo, an ONNX file, or a directory exported by pylonwatch-train
    /// [default: fast for video on a CPU, otherwise accurate]
    #[arg(long)]
    model: Option<PathBuf>,
    /// Minimum score of a detection [default: the model's thresholds, or 0.25]
    #[arg(long, value_name = "SCORE")]
    conf: Option<f32>,
    /// Disable sliced inference, and run only the full-frame pass
    #[arg(long)]
    no_close_look: bool,
    /// ONNX Runtime execution provider [default: auto, the fastest that works]
    #[arg(long, ignore_case = true)]
    provider: Option<crate::config::ProviderChoice>,
}

#[cfg(feature = "vision")]
impl ModelFlags {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.model.path, &self.model);
        apply_flag(&mut config.model.confidence, &self.conf);
        apply_flag(&mut config.runtime.provider, &self.provider);
        if self.no_close_look {
            config.model.close_look = false;
        }
    }
}

/// The daemon's inputs and outputs, for `run` and `doctor`.
#[cfg(feature = "vision")]
#[derive(Args)]
pub struct DaemonFlags {
    /// Camera: /dev/videoN, csi://N, rtsp://HOST/PATH, rtp://HOST:PORT[?codec=h265], gst:PIPELINE, a file or a
    /// directory
    #[arg(long, value_name = "URI")]
    source: Option<String>,
    #[command(flatten)]
    mavlink: MavlinkFlag,
    /// Also send findings by gRPC to this ground station whenever it is reachable: https://HOST:PORT
    #[arg(long, value_name = "URL")]
    ground: Option<String>,
    /// Credential file that `pair` wrote for that ground station
    #[arg(long, value_name = "FILE")]
    credential: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    towers: TowersFlag,
    #[command(flatten)]
    inspection: InspectionFlag,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

#[cfg(feature = "vision")]
impl DaemonFlags {
    pub fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.camera.source, &self.source);
        apply_flag(&mut config.ground.url, &self.ground);
        apply_flag(&mut config.ground.credential, &self.credential);
        self.mavlink.override_config(config);
        self.model.override_config(config);
        self.towers.override_config(config);
        self.inspection.override_config(config);
        self.data_dir.override_config(config);
    }
}
