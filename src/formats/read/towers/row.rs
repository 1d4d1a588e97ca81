//! Interprets the fields of one entry of a tower list: a CSV row, a GeoJSON feature or a KML placemark.

use anyhow::{Context, Result, ensure};

use super::MAX_NAME_BYTES;
use super::header::{self, CountScope};
use crate::types::{GeoPoint, Tower};

/// A tower, or one of its circuits.
pub struct Row {
    /// Its `string_count` is that of this row, and does not include `strings_per_circuit`.
    pub tower: Tower,
    pub strings_per_circuit: Option<u32>,
    pub circuit_count: CircuitCount,
}

/// The number of circuits on a row's tower.
#[derive(Clone, Copy)]
pub enum CircuitCount {
    NoColumn,
    /// The cell is empty or not a number.
    Unknown,
    Stated(u32),
}

/// The meaning of each column. An optional column never causes an error, except that of `header::STRING_COUNT`.
#[derive(Default)]
pub struct FieldLayout {
    column_names: Vec<String>,
    string_count_index: Option<usize>,
    /// The columns that `header::classify_string_count` recognises.
    described_counts: Vec<(usize, CountScope)>,
    circuit_count_index: Option<usize>,
    line_index: Option<usize>,
}

impl FieldLayout {
    pub fn new(column_names: &[&str]) -> Result<Self> {
        let classify_column = |(index, name): (usize, &&str)| Some((index, header::classify_string_count(name)?));
        Ok(Self {
            column_names: column_names.iter().map(|&name| name.to_owned()).collect(),
            string_count_index: header::find_column(column_names, header::STRING_COUNT)?,
            described_counts: column_names.iter().enumerate().filter_map(classify_column).collect(),
            circuit_count_index: header::find_first_column(column_names, header::CIRCUIT_COUNT),
            line_index: header::find_first_column(column_names, header::LINE),
        })
    }

    /// For formats in which each entry names its own fields, which are usually those of the previous entry.
    pub fn update_columns(&mut self, column_names: &[&str]) -> Result<()> {
        if self.column_names != column_names {
            *self = Self::new(column_names)?;
        }
        Ok(())
    }

    /// `values` are by column index. `used_indices` are the columns from which `name` and the position were taken.
    pub fn build_row(
        &self,
        name: &str,
        [latitude_deg, longitude_deg]: [f64; 2],
        values: &[&str],
        used_indices: &[usize],
    ) -> Result<Row> {
        let mut tower = build_tower(name, latitude_deg, longitude_deg)?;
        let get_value = |index: usize| values.get(index).map_or("", |value| value.trim());
        let get_count = |index| parse_string_count(get_value(index)).ok().flatten();
        // If several columns give a count, the greatest is the only one that cannot pass a tower too early.
        let get_described_count = |scope| {
            let columns = self.described_counts.iter().filter(|(_, column_scope)| *column_scope == scope);
            columns.filter_map(|&(index, _)| get_count(index)).max()
        };
        let string_count = parse_string_count(self.string_count_index.map_or("", get_value))?;
        tower.string_count = string_count.max(get_described_count(CountScope::Row));

        let mut line = collapse_whitespace(self.line_index.map_or("", get_value));
        line.truncate(line.floor_char_boundary(MAX_NAME_BYTES));
        tower.line = Some(line).filter(|line| !line.is_empty());

        let is_attribute = |index: usize| {
            let is_count = self.described_counts.contains(&(index, CountScope::Row)) && get_count(index).is_some();
            let is_used =
                used_indices.contains(&index) || [self.string_count_index, self.line_index].contains(&Some(index));
            !is_count && !is_used && !get_value(index).is_empty()
        };
        let attribute_columns = self.column_names.iter().enumerate().filter(|&(index, _)| is_attribute(index));
        tower.attributes = attribute_columns.map(|(index, name)| (name.clone(), get_value(index).to_owned())).collect();
        tower.attributes.shrink_to_fit();

        let circuit_count = match self.circuit_count_index {
            Some(index) => get_count(index).map_or(CircuitCount::Unknown, CircuitCount::Stated),
            None => CircuitCount::NoColumn,
        };
        Ok(Row { tower, strings_per_circuit: get_described_count(CountScope::Circuit), circuit_count })
    }
}

fn build_tower(name: &str, latitude_deg: f64, longitude_deg: f64) -> Result<Tower> {
    let name = collapse_whitespace(name);
    ensure!(
        (1..=MAX_NAME_BYTES).contains(&name.len()),
        "the tower name has {} bytes, expected 1 to {MAX_NAME_BYTES}",
        name.len()
    );
    let position = GeoPoint { latitude_deg, longitude_deg, altitude_msl_m: None, height_above_home_m: None };
    ensure!(
        position.is_valid(),
        "invalid position: latitude {latitude_deg}, longitude {longitude_deg}; expected -90 to 90 and -180 to 180, \
         and not both 0; export the list in WGS 84 degrees"
    );
    Ok(Tower::new(name, position))
}

fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An empty text or 0 means that the count is unknown.
fn parse_string_count(text: &str) -> Result<Option<u32>> {
    // A spreadsheet may format a count as 6.0 or 6,00.
    let integer_text = match text.split_once(['.', ',']) {
        Some((integer_part, "0" | "00")) => integer_part.trim(),
        _ => text.trim(),
    };
    if integer_text.is_empty() {
        return Ok(None);
    }
    let count: u32 = integer_text
        .parse()
        .with_context(|| format!("`{text}` is not a number of strings; give an integer or leave it empty"))?;
    Ok((count > 0).then_some(count))
}
