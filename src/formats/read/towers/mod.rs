//! Reads a utility's tower list from a CSV, GeoJSON or KML file.

mod csv;
mod geojson;
mod header;
mod kml;
mod merge;
mod row;
#[cfg(test)]
mod tests;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::text::read_text;
use crate::config;
use crate::types::Tower;

/// The tower list of a national grid is far smaller than this.
const MAX_FILE_MIB: u64 = 256;
/// The name of a tower or a line must fit in a message to the ground station.
const MAX_NAME_BYTES: usize = 100;

/// Reads the file that `line.towers` specifies. Returns an empty list if it is not set.
pub fn load_towers(line: &config::Line) -> Result<Vec<Tower>> {
    match &line.towers {
        Some(path) => read_tower_file(path),
        None => Ok(Vec::new()),
    }
}

/// Detects the format from the file's contents.
pub fn read_tower_file(path: &Path) -> Result<Vec<Tower>> {
    parse_tower_file(path).with_context(|| format!("cannot use the tower list {}", path.display()))
}

fn parse_tower_file(path: &Path) -> Result<Vec<Tower>> {
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("xlsx" | "xls" | "ods") => bail!("spreadsheet workbooks are not supported; save the sheet as CSV"),
        Some("kmz") => bail!("KMZ (zipped KML) is not supported; save it as KML"),
        _ => {}
    }
    let rows = parse_rows(&read_text(path, MAX_FILE_MIB)?)?;
    Ok(merge::merge_rows(rows))
}

fn parse_rows(text: &str) -> Result<Vec<row::Row>> {
    let rows = match text.trim_start() {
        json if json.starts_with('{') => geojson::parse_geojson(json)?,
        xml if xml.starts_with('<') => kml::parse_kml(xml)?,
        _ => csv::parse_csv(text)?,
    };
    ensure!(!rows.is_empty(), "the file contains no towers; give each tower as a row or a point");
    Ok(rows)
}

/// Says how many `towers` have no string count, and how to supply it. Returns `None` if all have one.
pub fn describe_missing_counts(towers: &[Tower], line: &config::Line) -> Option<String> {
    let missing_count = towers.iter().filter(|tower| tower.string_count.is_none()).count();
    let consequence = match line.strings_per_tower {
        Some(string_count) => format!("line.strings_per_tower = {string_count} applies to them"),
        None => "they cannot be cleared until you add a `strings` column or set line.strings_per_tower".to_owned(),
    };
    (missing_count > 0)
        .then(|| format!("{missing_count} of {} towers have no string count in the list; {consequence}", towers.len()))
}
