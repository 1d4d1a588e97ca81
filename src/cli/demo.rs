//! `pylonwatch demo`: renders a simulated flight, inspects it, shows it in the web UI and scores the findings.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use indicatif::ProgressBar;
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::command::Command;
use super::flags::{ListenFlag, ModelFlags, ScenarioFlags, apply_flag};
use super::help::format_examples;
use super::replay::replay_input;
use super::signals::block_on_with_signals;
use crate::config::Config;
use crate::ground::{AppState, GroundStation};
use crate::sim::{EvaluationSummary, RenderedFlight};
use crate::types::{Link, Status, VehiclePosition};

const DEFAULT_TOWER_COUNT: u32 = 3;
const DEFAULT_OUTPUT_DIRECTORY: &str = "pylonwatch-demo";
const EPHEMERAL_LISTEN_ADDRESS: &str = "127.0.0.1:0";

/// Inspect a simulated flight, show it in the web UI, and compare the findings with the ground truth
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch demo",
    "pylonwatch demo --flight orbit --line-length 1 --seed 7",
]))]
pub struct DemoArgs {
    #[command(flatten)]
    scenario: ScenarioFlags,
    /// Output directory for the rendered flight and its findings [default: pylonwatch-demo]
    #[arg(long, value_name = "DIRECTORY")]
    out: Option<PathBuf>,
    /// Print the ground truth and the findings as a final JSON line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    listen: ListenFlag,
    #[command(flatten)]
    model: ModelFlags,
}

impl Command for DemoArgs {
    fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.simulate.out, &self.out);
        config.simulate.json |= self.json;
        self.scenario.override_config(config);
        self.listen.override_config(config);
        self.model.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let Config { model, runtime, mut ground, simulate: mut scenario, .. } = config;
        scenario.line_length = scenario.line_length.or(Some(DEFAULT_TOWER_COUNT));
        let output_directory = scenario.out.as_deref().unwrap_or(Path::new(DEFAULT_OUTPUT_DIRECTORY));
        info!("rendering a simulated flight into {}", output_directory.display());
        let flight = RenderedFlight::generate(&scenario, output_directory, &ProgressBar::no_length())?;
        flight.remove_data_dir()?;

        // A script would block forever if the server kept running, so that needs a terminal or an explicit address.
        let is_interactive = io::stdout().is_terminal();
        let keep_serving = is_interactive || ground.listen.is_some();
        if ground.listen.is_none() {
            ground.listen = Some(EPHEMERAL_LISTEN_ADDRESS.into());
        }
        let flight_config_path = flight.config_path();
        let flight_config = Config { model, runtime, ground, ..Config::load(&flight_config_path)? };
        let print_json = scenario.json;

        block_on_with_signals(async |mut shutdown| {
            let station = GroundStation::start(&flight_config, None).await?;
            if is_interactive && let Err(error) = open::that_detached(&station.url) {
                warn!("cannot start a browser ({error}); open {} yourself", station.url);
            }
            let station_state = station.state.clone();
            let inspection =
                spawn_blocking(move || inspect_flight(&flight, &flight_config, &station_state, print_json));
            tokio::select! {
                result = inspection => result??,
                () = &mut shutdown => return Ok(()),
            }
            if !keep_serving {
                info!("to open the web UI again: pylonwatch ground --config {}", flight_config_path.display());
                return Ok(());
            }
            info!("serving the web UI at {} until Ctrl-C", station.url);
            station.run_until(shutdown).await
        })
    }
}

/// Replays `flight` and prints the comparison with its ground truth.
///
/// There is no link: the replay writes to the ground station's data directory, and passes the drone's status directly
/// to `station_state`.
fn inspect_flight(flight: &RenderedFlight, config: &Config, station_state: &AppState, print_json: bool) -> Result<()> {
    let mut status = Status { system_id: 1, provider: "simulated flight".into(), ..Status::default() };
    let actions = replay_input(config, &flight.video_path(), |pose, alert_count| {
        status.position = VehiclePosition::from_pose(pose);
        status.defect_count = alert_count;
        station_state.handle_status(Link::Network, &status);
    })?;

    let evaluation = flight.evaluate_actions(&actions);
    if print_json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&evaluation)?)?;
    } else {
        let mut summary = EvaluationSummary::default();
        summary.add_flight(&evaluation);
        writeln!(io::stdout(), "\n{evaluation}\n{summary}")?;
    }
    Ok(())
}
