//! `pylonwatch run`: starts the inspection daemon.

use anyhow::{Context, Result};
use clap::Args;

use super::command::Command;
use super::flags::DaemonFlags;
use super::help::format_examples;
use super::signals::block_on_with_signals;
use crate::camera::Source;
use crate::config::Config;
use crate::daemon::{self, RunMode};
use crate::mav::Address;

/// Inspect the camera's frames in flight, and alert the pilot over MAVLink
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch run --source /dev/video0 --mavlink serial:/dev/ttyTHS1:921600 --towers line.csv",
    "pylonwatch run --config pylonwatch.toml --ground https://192.168.1.10:8700 --credential drone-credential.toml",
]))]
pub struct RunArgs {
    #[command(flatten)]
    daemon: DaemonFlags,
}

impl Command for RunArgs {
    const WRITES_RECORDS: bool = true;

    fn override_config(&self, config: &mut Config) {
        self.daemon.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let source = parse_camera_source(&config)?;
        let address = parse_autopilot_address(&config)?;
        block_on_with_signals(async |shutdown| {
            daemon::run(config, source, address, RunMode::Inspection, shutdown).await
        })
    }
}

pub fn parse_camera_source(config: &Config) -> Result<Source> {
    let uri = config
        .camera
        .source
        .as_deref()
        .context("camera.source is not set; add --source, such as --source /dev/video0")?;
    Source::parse(uri)
}

pub fn parse_autopilot_address(config: &Config) -> Result<Address> {
    let address = config
        .mavlink
        .address
        .as_deref()
        .context("mavlink.address is not set; add --mavlink, such as --mavlink serial:/dev/ttyTHS1:921600")?;
    address.parse()
}
