//! Parses a tower list in CSV as spreadsheets export it: any common delimiter, title rows, empty rows and totals.

use anyhow::{Context, Result, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::header;
use super::row::{FieldLayout, Row};
use crate::formats::read::dms;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header must be among this many first rows.
const MAX_HEADER_SEARCH_ROWS: usize = 50;
/// A row with one of these in the name column is an aggregate, not a tower.
const AGGREGATE_ROW_LABELS: [&str; 4] = ["total", "sum", "average", "mean"];

/// Uses the first delimiter with which a header row is recognised.
pub fn parse_csv(text: &str) -> Result<Vec<Row>> {
    for delimiter in DELIMITERS {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
        let mut rows = builder.from_reader(text.as_bytes()).into_records();
        for _ in 0..MAX_HEADER_SEARCH_ROWS {
            let Some(row) = rows.next() else { break };
            if let Some(layout) = ColumnLayout::from_header(row?, delimiter)? {
                return layout.parse_rows(rows);
            }
        }
    }
    bail!(
        "no header with a latitude and a longitude column in the first {MAX_HEADER_SEARCH_ROWS} rows; \
         name those columns `latitude` and `longitude`"
    )
}

/// The header row and the column indices that were identified in it.
struct ColumnLayout {
    header_row: StringRecord,
    delimiter: char,
    name_index: usize,
    latitude_index: usize,
    longitude_index: usize,
    fields: FieldLayout,
}

impl ColumnLayout {
    /// Returns `None` if `header_row` lacks a latitude or a longitude column, and so is not the header.
    fn from_header(header_row: StringRecord, delimiter: u8) -> Result<Option<Self>> {
        let column_names: Vec<_> = header_row.iter().collect();
        let latitude_index = header::find_column(&column_names, header::LATITUDE)?;
        let longitude_index = header::find_column(&column_names, header::LONGITUDE)?;
        let (Some(latitude_index), Some(longitude_index)) = (latitude_index, longitude_index) else { return Ok(None) };
        if let Some(index) = header::find_column(&column_names, header::LATITUDE_MINUTES)? {
            bail!("the minutes have a column of their own, `{}`; give each angle in one cell", column_names[index]);
        }
        let name_index = header::find_column(&column_names, header::NAME)?
            .with_context(|| format!("no tower name column among {column_names:?}; name that column `tower`"))?;
        let fields = FieldLayout::new(&column_names)?;
        let delimiter = char::from(delimiter);
        Ok(Some(Self { header_row, delimiter, name_index, latitude_index, longitude_index, fields }))
    }

    fn parse_rows(&self, rows: impl Iterator<Item = csv::Result<StringRecord>>) -> Result<Vec<Row>> {
        let mut towers = Vec::new();
        for row in rows {
            let row = row?;
            if self.is_tower_row(&row) {
                let line_number = row.position().map_or(0, csv::Position::line);
                towers.push(self.parse_row(&row).with_context(|| format!("line {line_number}"))?);
            }
        }
        Ok(towers)
    }

    /// False for an empty row, a repeated header and an aggregate row.
    fn is_tower_row(&self, row: &StringRecord) -> bool {
        let label = get_cell(row, self.name_index).split(':').next().unwrap_or_default();
        let is_aggregate = AGGREGATE_ROW_LABELS.iter().any(|aggregate| label.eq_ignore_ascii_case(aggregate));
        let is_empty = row.iter().all(str::is_empty);
        !is_empty && !is_aggregate && *row != self.header_row
    }

    fn parse_row(&self, row: &StringRecord) -> Result<Row> {
        self.check_quoting(row)?;
        let latitude_deg = self.parse_angle(row, self.latitude_index, ['N', 'S'])?;
        let longitude_deg = self.parse_angle(row, self.longitude_index, ['E', 'W'])?;
        let cells: Vec<_> = row.iter().collect();
        let used_indices = [self.name_index, self.latitude_index, self.longitude_index];
        self.fields.build_row(get_cell(row, self.name_index), [latitude_deg, longitude_deg], &cells, &used_indices)
    }

    /// Rejects quoting errors that would otherwise give wrong positions or drop towers without an error.
    fn check_quoting(&self, row: &StringRecord) -> Result<()> {
        // An unquoted decimal comma shifts all later cells, which may still parse as numbers.
        let column_count = self.header_row.len();
        ensure!(
            row.iter().skip(column_count).all(str::is_empty),
            "the row has {} cells, but the header has {column_count}; quote any cell that contains a comma",
            row.len()
        );
        let last_coordinate_index = self.latitude_index.max(self.longitude_index);
        let mut continuation_lines = row.iter().flat_map(|cell| cell.lines().skip(1));
        let contains_other_rows =
            continuation_lines.any(|line| line.split(self.delimiter).count() > last_coordinate_index);
        ensure!(!contains_other_rows, "unclosed quote: one cell includes the following rows; add the closing quote");
        Ok(())
    }

    fn parse_angle(&self, row: &StringRecord, index: usize, hemisphere_letters: [char; 2]) -> Result<f64> {
        let column_name = &self.header_row[index];
        let text = get_cell(row, index);
        dms::parse_degrees(text, hemisphere_letters)
            .with_context(|| format!("{column_name} `{text}` is not an angle in degrees; correct or remove the row"))
    }
}

/// A cell beyond the end of a short row is empty.
fn get_cell(row: &StringRecord, index: usize) -> &str {
    row.get(index).unwrap_or_default()
}
