//! `pylonwatch import`: merges another data directory into this one.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;

use super::command::Command;
use super::flags::DataDirFlag;
use super::help::format_examples;
use crate::config::Config;
use crate::store::{ImportCounts, Store};

/// Import a data directory that was copied from a drone's disk
#[derive(Args)]
#[command(after_help = format_examples(&["pylonwatch import /media/drone/pylonwatch --data-dir job"]))]
pub struct ImportArgs {
    /// Data directory to read; it is not modified
    #[arg(value_name = "DIRECTORY")]
    source_directory: PathBuf,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for ImportArgs {
    const WRITES_RECORDS: bool = true;

    fn override_config(&self, config: &mut Config) {
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let data_dir = &config.store.data_dir;
        let ImportCounts {
            finding_count,
            observation_count,
            tower_result_count,
            review_count,
            image_count,
            missing_image_count,
        } = Store::create(data_dir)?.import_directory(&self.source_directory)?;
        writeln!(
            io::stdout(),
            "New in {}: {finding_count} findings, {tower_result_count} verdicts, {image_count} photos, \
             {observation_count} observations, {review_count} reviews",
            data_dir.display()
        )?;
        ensure!(
            missing_image_count == 0,
            "{missing_image_count} evidence images are missing from {}; copy the complete directory and import again",
            self.source_directory.display()
        );
        Ok(())
    }
}
