//! `pylonwatch calibrate`: estimates the camera's parameters from an event log, and prints them as TOML.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::command::Command;
use super::help::format_examples;
use crate::config::Config;
use crate::inspect::{Calibration, CalibrationResult, ParameterEstimate, SurveyConfig};
use crate::pipeline::EventReplay;

// An estimate replaces the configured value only if its standard deviation is within these limits, which are about the
// uncertainty of an engineer's manual estimate.
const MAX_DELAY_SIGMA_S: f64 = 0.05;
const MAX_MOUNT_SIGMA_DEG: f64 = 1.5;
const MAX_FOV_SIGMA_DEG: f64 = 1.5;

/// Estimate the camera's delay, mounting angles and field of view from a recorded orbit of a tower
#[derive(Args)]
#[command(after_help = format_examples(&["sudo pylonwatch calibrate /var/lib/pylonwatch/events/000007.jsonl"]))]
pub struct CalibrateArgs {
    /// Event log of the orbit, which `run` or `replay` wrote to events/ in the data directory
    #[arg(value_name = "EVENTS")]
    event_log: PathBuf,
}

impl Command for CalibrateArgs {
    fn run(&self, _config: Config) -> Result<()> {
        let replay = EventReplay::open(&self.event_log)?;
        let recorded_config = replay.config.survey_config;
        let mut calibration = Calibration::new(recorded_config);
        replay.replay_events(|frame_plan| calibration.add_frame(frame_plan), |_action| {})?;
        let result =
            calibration.solve().with_context(|| format!("cannot calibrate from {}", self.event_log.display()))?;
        Ok(write_toml(&mut io::stdout().lock(), &result, &recorded_config)?)
    }
}

/// Writes the `[camera]` table. `recorded_config` has the values that were in effect during the flight.
fn write_toml(output: &mut impl Write, result: &CalibrationResult, recorded_config: &SurveyConfig) -> io::Result<()> {
    writeln!(output, "# From {} tracks of strings. Errors are one sigma.\n[camera]", result.track_count)?;

    let delay_advice = "swing the camera from side to side while orbiting";
    writeln!(output, "{}", format_estimate("delay_s", result.delay_s, MAX_DELAY_SIGMA_S, delay_advice))?;

    // A principal point offset comes from `camera.calibration`, which is more accurate than this estimate and cannot be
    // set together with `camera.horizontal_fov_deg`.
    if recorded_config.intrinsics.is_some_and(|intrinsics| intrinsics.principal_point_offset.norm() == 0.0) {
        let fov_advice = "let the tower cross the whole picture";
        let line = format_estimate("horizontal_fov_deg", result.horizontal_fov_deg, MAX_FOV_SIGMA_DEG, fov_advice);
        writeln!(output, "{line}")?;
    }

    let line = format_mount_angles(&result.mount_roll_pitch_yaw_deg, recorded_config.mount_roll_pitch_yaw_deg);
    writeln!(output, "{line}")
}

/// Formats a TOML assignment, or a comment with `advice` if the estimate's standard deviation exceeds `max_sigma`.
fn format_estimate(key: &str, estimate: ParameterEstimate, max_sigma: f64, advice: &str) -> String {
    let ParameterEstimate { value, sigma } = estimate;
    if sigma <= max_sigma {
        format!("{key} = {value:.3}  # +- {sigma:.3}")
    } else {
        format!("# {key} is not settled ({value:.2} +- {sigma:.2}); {advice}")
    }
}

/// Formats roll, pitch and yaw as a TOML assignment. An axis with an uncertain estimate keeps its recorded angle.
fn format_mount_angles(estimates: &[ParameterEstimate; 3], recorded_angles_deg: [f64; 3]) -> String {
    let mut angles_deg = recorded_angles_deg;
    let mut uncertainties = Vec::new();
    for (angle_deg, estimate) in angles_deg.iter_mut().zip(estimates) {
        if estimate.sigma <= MAX_MOUNT_SIGMA_DEG {
            *angle_deg = estimate.value;
            uncertainties.push(format!("+- {:.2}", estimate.sigma));
        } else {
            uncertainties.push("as it was".to_owned());
        }
    }
    format!("mount_roll_pitch_yaw_deg = {angles_deg:.2?}  # {}", uncertainties.join(", "))
}
