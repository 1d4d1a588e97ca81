//! `pylonwatch export`: writes the stored inspection report in one of the export formats.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};

use super::command::Command;
use super::flags::{DataDirFlag, InspectionFlag, TowersFlag, apply_flag};
use super::help::format_examples;
use crate::config::{Config, ExportFormat, ExportRows};
use crate::formats::export::write_export;
use crate::formats::read::towers::load_towers;
use crate::report::{InspectionReport, ReportOptions};
use crate::store::Store;
use crate::system::atomic_file::write_output;

/// Export the stored findings, or the status of each tower
#[derive(Args)]
#[command(after_help = format_examples(&[
    "pylonwatch export --towers line.csv --data-dir job -o report.html",
    "pylonwatch export --towers line.csv --data-dir job --of towers --format csv",
]))]
pub struct ExportArgs {
    /// Output format [default: from the extension of --output, otherwise geojson]
    #[arg(long, ignore_case = true)]
    format: Option<ExportFormat>,
    /// Type of record in each row [default: findings]
    #[arg(long = "of", ignore_case = true, value_name = "ROWS")]
    rows: Option<ExportRows>,
    /// Output file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    towers: TowersFlag,
    #[command(flatten)]
    inspection: InspectionFlag,
    #[command(flatten)]
    data_dir: DataDirFlag,
}

impl Command for ExportArgs {
    fn override_config(&self, config: &mut Config) {
        apply_flag(&mut config.export.format, &self.format);
        apply_flag(&mut config.export.of, &self.rows);
        apply_flag(&mut config.export.output, &self.output);
        self.towers.override_config(config);
        self.inspection.override_config(config);
        self.data_dir.override_config(config);
    }

    fn run(&self, config: Config) -> Result<()> {
        let output_path = config.export.output.as_deref();
        let inferred_format = output_path.and_then(infer_format_from_extension);
        let format = config.export.format.or(inferred_format).unwrap_or(ExportFormat::Geojson);

        let store = Store::open(&config.store.data_dir)?;
        let report = load_selected_report(&store, &config)?;
        let write_report = |output: &mut dyn Write| {
            write_export(&mut BufWriter::new(output), format, config.export.of, &report, &|image| {
                store.read_jpeg(image)
            })
        };

        match output_path {
            Some(path) => write_output(path, |file| write_report(file))
                .with_context(|| format!("cannot export to {}", path.display())),
            None => {
                ensure!(
                    format != ExportFormat::Yolo || !io::stdout().is_terminal(),
                    "--format yolo writes a zip file, but standard output is a terminal; add -o dataset.zip"
                );
                write_report(&mut io::stdout().lock())
            }
        }
    }
}

/// The report of the inspection that `inspection.name` selects, or of all inspections if it is not set.
pub(super) fn load_selected_report(store: &Store, config: &Config) -> Result<InspectionReport> {
    let mut options = ReportOptions::new(config, load_towers(&config.line)?);
    options.inspection.clone_from(&config.inspection.name);
    let report = store.load_report(options)?;
    if let Some(name) = &config.inspection.name {
        ensure!(
            report.inspections.contains(name),
            "no inspection is named {name:?} in {}; the known inspections are {:?}",
            config.store.data_dir.display(),
            report.inspections
        );
    }
    Ok(report)
}

fn infer_format_from_extension(path: &Path) -> Option<ExportFormat> {
    let extension = path.extension()?.to_str()?.to_lowercase();
    match extension.as_str() {
        "zip" => Some(ExportFormat::Yolo),
        "txt" => Some(ExportFormat::Poi),
        format_name => ExportFormat::from_str(format_name, true).ok(),
    }
}
