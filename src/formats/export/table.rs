//! The format-independent table that the CSV, GeoJSON, KML and POI writers take as input.

use std::borrow::Cow;

use serde_json::Value;

use super::severity::Severity;

/// GDAL and QGIS automatically use a column named WKT (well-known text) as the geometry.
pub const GEOMETRY_COLUMN_NAMES: [&str; 3] = ["latitude", "longitude", "WKT"];

pub struct Table<'a> {
    pub name: &'static str,
    pub column_names: Vec<String>,
    /// The number of columns that precede the geometry columns of a CSV file. It is fixed, so that adding a column
    /// does not change the index of an existing one.
    pub geometry_column_index: usize,
    pub rows: Box<dyn Iterator<Item = TableRow> + 'a>,
}

pub struct TableRow {
    pub id: String,
    /// The label of the row's marker on a map.
    pub title: String,
    /// Latitude and longitude in degrees. Each format defines a different vertical datum for a third coordinate, so
    /// heights are columns that are named by their datum.
    pub lat_lon: Option<[f64; 2]>,
    pub severity: Severity,
    /// One for each of the table's `column_names`.
    pub cells: Vec<Value>,
}

/// Formats a cell as plain text: null is empty, a string is unquoted, and array items are separated by spaces.
pub fn format_cell(cell: &Value) -> Cow<'_, str> {
    match cell {
        Value::Null => "".into(),
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(format_cell).collect::<Vec<_>>().join(" ").into(),
        other => other.to_string().into(),
    }
}

/// Replaces control characters, and the noncharacters U+FFFE and U+FFFF that XML forbids, with spaces.
pub fn replace_control_characters(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}
