//! Exports findings and towers for other programs. `docs/reference/formats.md` describes each format.

mod attribute_columns;
mod columns;
mod csv;
mod geojson;
mod html;
mod kml;
mod poi;
mod severity;
mod table;
mod yolo;

use std::io::Write;

use anyhow::{Result, ensure};

use crate::config::{ExportFormat, ExportRows};
use crate::report::InspectionReport;
use crate::types::EvidenceImage;
pub use yolo::EmptyDatasetError;

/// Returns the JPEG bytes of an evidence image, or `None` if its file does not exist.
pub type EvidenceReader<'a> = &'a dyn Fn(&EvidenceImage) -> Result<Option<Vec<u8>>>;

/// `row_kind` selects the rows of the tabular formats. The HTML report always has both findings and towers.
pub fn write_export(
    output: &mut dyn Write,
    format: ExportFormat,
    row_kind: ExportRows,
    report: &InspectionReport,
    read_evidence: EvidenceReader,
) -> Result<()> {
    ensure!(
        row_kind == ExportRows::Findings || format != ExportFormat::Yolo,
        "--of towers does not apply to a YOLO data set, which contains only findings; omit --of"
    );
    let build_table = || match row_kind {
        ExportRows::Findings => columns::build_findings_table(report),
        ExportRows::Towers => columns::build_towers_table(report),
    };
    match format {
        ExportFormat::Geojson => geojson::write_geojson(output, build_table())?,
        ExportFormat::Csv => csv::write_csv(output, build_table())?,
        ExportFormat::Kml => kml::write_kml(output, build_table())?,
        ExportFormat::Poi => poi::write_points_of_interest(output, build_table())?,
        ExportFormat::Html => html::write_html(output, report, read_evidence)?,
        ExportFormat::Yolo => yolo::write_yolo_dataset(output, report, read_evidence)?,
    }
    output.flush()?;
    Ok(())
}
