//! The `[simulate]` table, for `simulate` and `demo`. The doc comments of enum variants appear in `--help`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// The simulated scenario, and the output to produce from it.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Simulate {
    pub flight: FlightKind,
    pub gnss: Gnss,
    /// The number of towers. The default depends on the command.
    pub line_length: Option<u32>,
    /// Whether to add a parallel line 40 m away.
    pub parallel_line: bool,
    /// Whether to fly the line a second time after a battery swap.
    pub second_visit: bool,
    /// Whether to fly the line again six months later, as another inspection.
    pub second_inspection: bool,
    /// If set, each tower has a defect that this degradation makes undetectable.
    pub hindrance: Option<Degradation>,
    /// The inputs that are withheld from the inspection.
    pub without: Vec<OptionalInput>,
    /// Whether the drone has a rangefinder along the optical axis.
    pub rangefinder: bool,
    /// The image width and height in pixels.
    pub size: [u32; 2],
    /// Frames per second. The default depends on whether the flight is rendered.
    pub frame_rate: Option<u32>,
    /// The random seed of the first flight or training image.
    pub seed: u64,
    /// The number of flights to run without rendering.
    pub flights: u32,
    /// Whether to print JSON instead of text.
    pub json: bool,
    /// The output directory of a rendered flight or training set. If `None`, `simulate` renders nothing.
    pub out: Option<PathBuf>,
    /// The number of labelled images to render instead of a flight.
    pub training_images: Option<u32>,
    /// A directory of background images for `training_images`.
    pub backgrounds: Option<PathBuf>,
    /// Whether to stream the rendered flight in real time.
    pub serve: bool,
    /// The destination of the RTP video stream, with `serve`.
    pub video_to: SocketAddr,
    /// The daemon's MAVLink address, with `serve`.
    pub daemon: SocketAddr,
    /// The MAVLink address of the pilot's ground control station, with `serve`.
    pub station: SocketAddr,
}

impl Default for Simulate {
    fn default() -> Self {
        let loopback_address = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Self {
            flight: FlightKind::Pass,
            gnss: Gnss::Ordinary,
            line_length: None,
            parallel_line: false,
            second_visit: false,
            second_inspection: false,
            hindrance: None,
            without: Vec::new(),
            rangefinder: false,
            size: [3840, 2160],
            frame_rate: None,
            seed: 0,
            flights: 200,
            json: false,
            out: None,
            training_images: None,
            backgrounds: None,
            serve: false,
            video_to: loopback_address(5700),
            daemon: loopback_address(14540),
            station: loopback_address(14550),
        }
    }
}

/// The reason why a simulated defect cannot be detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Degradation {
    /// The defect is occluded
    Hidden,
    /// The camera is too far away to resolve the defect
    Distant,
    /// The image is blurred
    Blurred,
    /// The image is underexposed
    Dark,
}

/// An input that the inspection receives in a simulated flight, unless `without` lists it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum OptionalInput {
    /// The towers' names and positions
    TowerList,
    /// The camera intrinsics
    Lens,
}

/// The flight pattern at each tower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum FlightKind {
    /// Fly past the tower, parallel to the line
    Pass,
    /// Fly around the tower
    Orbit,
    /// Hold position beside the tower
    Hover,
}

/// The type of the simulated GNSS receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Gnss {
    /// Without corrections; accurate to metres
    Ordinary,
    /// Real-time kinematic; accurate to centimetres
    Rtk,
}
