//! `pylonwatch towers`: prints a parsed tower list, so that the user can check it before a flight.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::command::Command;
use super::help::format_examples;
use crate::config::Config;
use crate::formats::read::towers::{describe_missing_counts, read_tower_file};

/// Parse a tower list, and print each tower's latitude, longitude, name, line and string count
#[derive(Args)]
#[command(after_help = format_examples(&["pylonwatch towers line.csv"]))]
pub struct TowersArgs {
    /// Tower list, as CSV, GeoJSON or KML
    #[arg(value_name = "LIST")]
    tower_file: PathBuf,
}

impl Command for TowersArgs {
    fn run(&self, config: Config) -> Result<()> {
        let mut output = BufWriter::new(io::stdout().lock());
        let towers = read_tower_file(&self.tower_file)?;
        for tower in &towers {
            let position = &tower.position;
            write!(output, "{:>11.7} {:>12.7}  {}", position.latitude_deg, position.longitude_deg, tower.name)?;
            if let Some(line) = &tower.line {
                write!(output, "  (line {line})")?;
            }
            if let Some(string_count) = tower.string_count {
                write!(output, "  ({string_count} strings)")?;
            }
            writeln!(output)?;
        }
        output.flush()?;
        if let Some(notice) = describe_missing_counts(&towers, &config.line) {
            writeln!(io::stderr(), "{notice}")?;
        }
        Ok(())
    }
}
