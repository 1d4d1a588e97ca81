//! `pylonwatch ground`: starts the ground station.

use anyhow::Result;
use clap::Args;

use super::command::Command;
use super::flags::{DataDirFlag, ListenFlag, MavlinkFlag, TowersFlag, apply_flag};
use super::help::format_examples;
use super::signals::block_on_with_signals;
use crate::config::Config;
use crate::ground::GroundStation;

/// The default destination of QGroundControl's MAVLink forwarding.
const DEFAULT_MAVLINK_ADDRESS: &str = "udpin:127.0.0.1:14445";

/// Receive the drones' findings (by default, forwarded by QGroundControl), and serve the web UI
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch ground --towers line.csv",
    "pylonwatch ground --data-dir job --tiles map.mbtiles",
]))]
pub struct GroundArgs {
    #[command(flatten)]
    listen: ListenFlag,
    #[command(flatten)]
    mavlink: MavlinkFlag,
    /// Base map: an MBTiles file, or a tile URL with {z}, {x} and {y}
    #[arg(long, value_name = "SOURCE")]
    tiles: Option<String>,
    #[command(flatten)]
    towers: TowersFlag,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for GroundArgs {
    const WRITES_RECORDS: bool = true;

    fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.ground.tiles, &self.tiles);
        self.listen.override_config(config);
        self.mavlink.override_config(config);
        self.towers.override_config(config);
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let mavlink_address = config.mavlink.address.as_deref().unwrap_or(DEFAULT_MAVLINK_ADDRESS).parse()?;
        block_on_with_signals(async |shutdown| {
            let station = GroundStation::start(&config, Some(mavlink_address)).await?;
            station.run_until(shutdown).await
        })
    }
}
