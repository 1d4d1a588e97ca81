//! The names, order and rounding of the columns that all tabular formats share.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::attribute_columns::{AttributeColumn, collect_attribute_columns};
use super::severity::Severity;
use super::table::{GEOMETRY_COLUMN_NAMES, Table, TableRow};
use crate::report::{FindingRow, FindingStatus, InspectionReport, TowerRow};
use crate::types::EvidenceImage;

/// A column's name, and the function that returns its cell for a row.
type FindingColumn = (&'static str, fn(&FindingRow) -> Value);
type TowerColumn = (&'static str, fn(&TowerRow) -> Value);

/// See [`Table::geometry_column_index`].
const FINDING_GEOMETRY_COLUMN_INDEX: usize = 25;
const TOWER_GEOMETRY_COLUMN_INDEX: usize = 7;

/// `docs/reference/formats.md` defines each column.
const FINDING_COLUMNS: &[FindingColumn] = &[
    ("id", |row| json!(row.id)),
    ("revision", |row| json!(row.revision)),
    ("drone", |row| json!(row.drone)),
    ("number", |row| json!(row.number)),
    ("tower", |row| json!(row.tower)),
    ("class", |row| json!(row.class)),
    ("score", |row| to_rounded_json(Some(row.score), 3)),
    ("review", |row| json!(row.review_status)),
    ("note", |row| json!(row.note)),
    ("possible_duplicates", |row| json!(row.possible_duplicates)),
    ("utc", |row| json!(row.utc)),
    ("method", |row| json!(row.position.map(|position| position.method))),
    ("error_m", |row| to_rounded_json(row.position.map(|position| position.error_m), 2)),
    ("altitude_msl_m", |row| to_rounded_json(row.position.and_then(|position| position.altitude_msl_m), 2)),
    ("height_above_home_m", |row| to_rounded_json(row.position.and_then(|position| position.height_above_home_m), 2)),
    ("bearing_deg", |row| to_rounded_json(row.line_of_sight.map(|direction| direction.bearing_deg), 2)),
    ("elevation_deg", |row| to_rounded_json(row.line_of_sight.map(|direction| direction.elevation_deg), 2)),
    ("sight_error_deg", |row| to_rounded_json(row.line_of_sight.map(|direction| direction.error_deg), 2)),
    ("model", |row| json!(row.model.to_string())),
    ("source", |row| json!(row.source)),
    ("frame", |row| json!(row.frame)),
    ("box", |row| json!(row.bbox.map(|bbox| bbox.to_ltrb().map(|edge| to_rounded_json(Some(edge), 1))))),
    ("thumbnail", |row| json!(row.thumbnail.map(EvidenceImage::relative_path))),
    ("crop", |row| json!(row.crop.map(EvidenceImage::relative_path))),
    ("context", |row| json!(row.context.map(EvidenceImage::relative_path))),
    ("captured_at", |row| json!(row.captured_at)),
    ("inspection", |row| json!(row.inspection)),
    ("status", |row| json!(row.status)),
    ("recurrence", |row| json!(row.recurrence)),
    ("line", |row| json!(row.line)),
    ("conflicts", |row| json!(row.conflicts)),
    ("reviewed_by", |row| json!(row.reviewed_by)),
    ("reviewed_at", |row| json!(row.reviewed_at)),
    ("reopened", |row| json!(row.is_reopened)),
];

const TOWER_COLUMNS: &[TowerColumn] = &[
    ("tower", |row| json!(row.name)),
    ("verdict", |row| json!(row.status_name)),
    ("defects", |row| json!(row.defect_count)),
    ("shortfall", |row| json!(row.incomplete_reason)),
    ("strings_seen", |row| json!(row.strings_seen)),
    ("strings_expected", |row| json!(row.strings_expected)),
    ("utc", |row| json!(row.utc)),
    ("line", |row| json!(row.line)),
    ("inspection", |row| json!(row.inspection)),
    ("captured_at", |row| json!(row.captured_at)),
    ("one_side_only", |row| json!(row.is_one_side_only)),
    ("verified_by", |row| json!(row.verified_by)),
    ("verified_at", |row| json!(row.verified_at)),
];

pub fn build_findings_table(report: &InspectionReport) -> Table<'_> {
    let rows = report.findings.iter().map(|summary| build_finding_table_row(&FindingRow::from_summary(summary)));
    Table {
        name: "findings",
        column_names: FINDING_COLUMNS.iter().map(|&(name, _)| name.to_owned()).collect(),
        geometry_column_index: FINDING_GEOMETRY_COLUMN_INDEX,
        rows: Box::new(rows),
    }
}

pub fn build_towers_table(report: &InspectionReport) -> Table<'_> {
    let fixed_names = TOWER_COLUMNS.iter().map(|&(name, _)| name);
    let attribute_rows = report.towers.iter().map(|summary| summary.tower.attributes.as_slice());
    let attribute_columns = collect_attribute_columns(attribute_rows, fixed_names.clone().chain(GEOMETRY_COLUMN_NAMES));
    let attribute_names = attribute_columns.iter().map(|column| column.name.clone());
    let column_names = fixed_names.map(str::to_owned).chain(attribute_names).collect();

    let mut name_counts = HashMap::<&str, usize>::new();
    for summary in &report.towers {
        *name_counts.entry(&summary.tower.name).or_default() += 1;
    }
    let rows = report
        .towers
        .iter()
        .map(TowerRow::from_summary)
        .map(move |tower| build_tower_table_row(&tower, name_counts[tower.name] == 1, &attribute_columns));
    Table { name: "towers", column_names, geometry_column_index: TOWER_GEOMETRY_COLUMN_INDEX, rows: Box::new(rows) }
}

fn build_finding_table_row(finding: &FindingRow) -> TableRow {
    let (title_prefix, severity) = match finding.status {
        FindingStatus::Open => ("Defect", Severity::Critical),
        FindingStatus::Rejected => ("Rejected", Severity::Inactive),
        FindingStatus::Repaired => ("Repaired", Severity::Inactive),
    };
    let tower_suffix = finding.tower.map_or(String::new(), |name| format!(", {name}"));
    TableRow {
        id: finding.id.to_string(),
        title: format!("{title_prefix} {}: {}{tower_suffix}", finding.number, finding.class_label),
        lat_lon: finding.position.map(|position| [position.latitude, position.longitude]),
        severity,
        cells: FINDING_COLUMNS.iter().map(|(_, get_cell)| get_cell(finding)).collect(),
    }
}

fn build_tower_table_row(tower: &TowerRow, is_name_unique: bool, attribute_columns: &[AttributeColumn]) -> TableRow {
    let attribute_cells = attribute_columns.iter().map(|column| column.get_cell(tower.attributes));
    let check_suffix = tower.format_check().map_or(String::new(), |text| format!(", {text}"));
    TableRow {
        id: if is_name_unique { tower.name.to_owned() } else { format!("{}@{}", tower.name, tower.id) },
        title: format!("{}: {}{check_suffix}", tower.format_label(), tower.status_description),
        lat_lon: Some([tower.latitude, tower.longitude]),
        severity: Severity::from_tower(tower),
        cells: TOWER_COLUMNS.iter().map(|(_, get_cell)| get_cell(tower)).chain(attribute_cells).collect(),
    }
}

fn to_rounded_json(value: Option<f32>, decimal_places: i32) -> Value {
    let scale = 10f64.powi(decimal_places);
    json!(value.map(|value| (f64::from(value) * scale).round() / scale))
}
