//! The configuration tables that hold the options of a single command, and are named after it.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::Deserialize;

/// The `[pair]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pair {
    /// The output file for the drones' credential.
    pub output: Option<PathBuf>,
    /// Whether to replace the existing credentials.
    pub renew: bool,
}

/// The `[replay]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Replay {
    /// A `.tlog` or DJI `.SRT` file. `None` selects the `.SRT` file beside each video.
    pub telemetry: Option<PathBuf>,
    /// The time from the start of the telemetry log to the start of the video. If `None`, it is estimated.
    pub video_start_s: Option<f64>,
}

/// The `[detect]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Detect {
    /// Whether to print JSON instead of text.
    pub json: bool,
    /// The output directory for copies of the inputs with the bounding boxes drawn.
    pub annotate: Option<PathBuf>,
}

/// The `[eval]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Eval {
    /// The key in `data.yaml` that lists the images to evaluate.
    pub split: Option<String>,
    /// Whether to print JSON instead of text.
    pub json: bool,
    /// The output directory for the precision-recall plot and the error mosaic.
    pub report: Option<PathBuf>,
}

/// The `[export]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// If `None`, it is inferred from the extension of `output`.
    pub format: Option<ExportFormat>,
    pub of: ExportRows,
    /// `None` selects standard output.
    pub output: Option<PathBuf>,
}

/// The variants' doc comments appear in `export --help`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ExportFormat {
    Geojson,
    Csv,
    Kml,
    /// A printable report by tower, with the evidence images
    Html,
    /// Points of interest for Mission Planner
    Poi,
    /// The reviewed findings as a YOLO data set, in a zip file
    Yolo,
}

/// The type of record in each row of an export.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ExportRows {
    #[default]
    Findings,
    Towers,
}

/// The `[coverage]`, `[doctor]` and `[status]` tables.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OutputOptions {
    /// Whether to print JSON instead of text.
    pub json: bool,
}
