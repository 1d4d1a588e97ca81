//! `pylonwatch simulate`: runs Monte Carlo flights without images, or renders a flight or a training set.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;

use super::command::Command;
use super::flags::{ScenarioFlags, apply_flag};
use super::help::format_examples;
use crate::config::{Config, OptionalInput, Simulate};
use crate::sim::{self, EvaluationSummary};

/// Simulate many flights without rendering and score their findings, or render one flight
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch simulate --flights 50 --flight orbit --gnss rtk",
    "pylonwatch simulate --out flight --line-length 2",
]))]
pub struct SimulateArgs {
    #[command(flatten)]
    scenario: ScenarioFlags,
    /// Number of flights without rendering, with consecutive seeds [default: 200]
    #[arg(long, value_name = "COUNT")]
    flights: Option<u32>,
    /// Print each flight's ground truth and findings as a JSON line
    #[arg(long)]
    json: bool,
    /// Fly the line a second time after a battery swap, on either side
    #[arg(long)]
    second_visit: bool,
    /// Inspect the line again six months later, on either side, and score the links between the inspections
    #[arg(long)]
    second_inspection: bool,
    /// Withhold this input from the inspection; may be repeated
    #[arg(long, value_name = "INPUT")]
    without: Vec<OptionalInput>,
    /// Render one flight to this directory: video, tlog, tower list, configuration and ground truth
    #[arg(long, value_name = "DIRECTORY", conflicts_with_all = ["flights", "json", "second_visit", "second_inspection"])]
    out: Option<PathBuf>,
    /// Render this many labelled images to --out instead of a flight, as a YOLO data set
    #[arg(long, value_name = "COUNT", requires = "out")]
    training_images: Option<u32>,
    /// Directory of images without insulators, used as backgrounds of the training images
    #[arg(long, value_name = "DIRECTORY", requires = "training_images")]
    backgrounds: Option<PathBuf>,
    /// Stream the rendered flight in real time, as a camera and an autopilot, to `run` and a ground station
    #[arg(long, conflicts_with = "training_images", requires = "out")]
    serve: bool,
}

impl Command for SimulateArgs {
    fn override_config(&self, config: &mut Config) {
        self.scenario.override_config(config);
        let scenario = &mut config.simulate;
        apply_flag(&mut scenario.flights, &self.flights);
        apply_flag(&mut scenario.out, &self.out);
        apply_flag(&mut scenario.training_images, &self.training_images);
        apply_flag(&mut scenario.backgrounds, &self.backgrounds);
        scenario.without.extend(&self.without);
        scenario.json |= self.json;
        scenario.second_visit |= self.second_visit;
        scenario.second_inspection |= self.second_inspection;
        scenario.serve |= self.serve;
    }

    fn run(&self, config: Config) -> Result<()> {
        let scenario = &config.simulate;
        match &scenario.out {
            Some(output_directory) => render_scenario(scenario, output_directory),
            None => run_headless_flights(scenario),
        }
    }
}

fn run_headless_flights(scenario: &Simulate) -> Result<()> {
    let progress_bar = ProgressBar::new(scenario.flights.into());
    let mut summary = EvaluationSummary::default();
    for flight_index in progress_bar.wrap_iter(0..scenario.flights) {
        let seed = scenario.seed.wrapping_add(flight_index.into());
        let evaluation = sim::run_flight(scenario, seed, |_| {});
        summary.add_flight(&evaluation);
        if scenario.json {
            let line = serde_json::to_string(&evaluation)?;
            progress_bar.suspend(|| writeln!(io::stdout(), "{line}"))?;
        }
    }
    progress_bar.finish_and_clear();
    if !scenario.json {
        writeln!(io::stdout(), "{summary}")?;
    }
    Ok(())
}

#[cfg(not(feature = "vision"))]
fn render_scenario(_scenario: &Simulate, _output_directory: &Path) -> Result<()> {
    anyhow::bail!(
        "this build lacks the `vision` feature and cannot render; omit --out, or build with the default features"
    )
}

#[cfg(feature = "vision")]
fn render_scenario(scenario: &Simulate, output_directory: &Path) -> Result<()> {
    if let Some(image_count) = scenario.training_images {
        return render_training_set(scenario, output_directory, image_count);
    }
    let flight = sim::RenderedFlight::generate(scenario, output_directory, &ProgressBar::no_length())?;
    if scenario.serve {
        return super::signals::block_on_with_signals(async |shutdown| {
            sim::stream_flight(&flight, scenario, shutdown).await
        });
    }
    writeln!(
        io::stdout(),
        "To inspect it: pylonwatch replay --config {} {}",
        flight.config_path().display(),
        flight.video_path().display()
    )?;
    Ok(())
}

#[cfg(feature = "vision")]
fn render_training_set(scenario: &Simulate, output_directory: &Path, image_count: u32) -> Result<()> {
    let background_paths = match &scenario.backgrounds {
        Some(directory) => crate::camera::Source::list_media_files(directory)?,
        None => Vec::new(),
    };
    let training_set = sim::TrainingSet::create(output_directory, background_paths)?;
    for image_index in ProgressBar::new(image_count.into()).wrap_iter(0..image_count) {
        let seed = scenario.seed.wrapping_add(image_index.into());
        training_set.add_image(seed)?;
    }
    Ok(())
}
