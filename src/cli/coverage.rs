//! `pylonwatch coverage`: prints the status of the inspected towers, and then of the other towers in the tower list.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::command::Command;
use super::export::load_selected_report;
use super::flags::{DataDirFlag, InspectionFlag, TowersFlag};
use super::help::format_examples;
use crate::config::Config;
use crate::report::TowerRow;
use crate::store::Store;

/// List the inspection status of each tower
#[derive(Args)]
#[command(after_help = format_examples(&["pylonwatch coverage --towers line.csv --data-dir job"]))]
pub struct CoverageArgs {
    /// Print one JSON line for each tower
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    towers: TowersFlag,
    #[command(flatten)]
    inspection: InspectionFlag,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for CoverageArgs {
    fn override_config(&self, config: &mut Config) {
        config.coverage.json |= self.json;
        self.towers.override_config(config);
        self.inspection.override_config(config);
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let data_dir = &config.store.data_dir;
        let report = load_selected_report(&Store::open(data_dir)?, &config)?;
        let towers: Vec<_> = report.towers.iter().map(TowerRow::from_summary).collect();
        ensure!(!towers.is_empty(), "no tower results in {}; give the tower list with --towers", data_dir.display());

        let name_width = towers.iter().map(|tower| tower.format_label().chars().count()).max().unwrap_or(0);
        let mut output = BufWriter::new(io::stdout().lock());
        for tower in &towers {
            let line = if config.coverage.json { format_json(tower) } else { format_text(tower, name_width) };
            writeln!(output, "{line}")?;
        }
        Ok(output.flush()?)
    }
}

fn format_json(tower: &TowerRow) -> String {
    let mut record =
        json!({"tower": tower.name, "line": tower.line, "verdict": tower.status_name, "defects": tower.defect_count});
    if tower.status.is_some() {
        record["shortfall"] = json!(tower.incomplete_reason);
        record["utc"] = json!(tower.utc);
        record["strings_seen"] = json!(tower.strings_seen);
        record["strings_expected"] = json!(tower.strings_expected);
        record["inspection"] = json!(tower.inspection);
        record["captured_at"] = json!(tower.captured_at);
        record["one_side_only"] = json!(tower.is_one_side_only);
        record["verified_by"] = json!(tower.verified_by);
        record["verified_at"] = json!(tower.verified_at);
    }
    record.to_string()
}

fn format_text(tower: &TowerRow, name_width: usize) -> String {
    let defect_count_text = (tower.defect_count > 0).then(|| format!("{} open", tower.defect_count));
    let details = [Some(tower.format_coverage()), defect_count_text, tower.format_check()];
    let details: Vec<_> = details.into_iter().flatten().filter(|text| !text.is_empty()).collect();
    let text = format!("{:name_width$}  {:20}  {}", tower.format_label(), tower.status_description, details.join("; "));
    text.trim_end().replace(char::is_control, " ")
}
