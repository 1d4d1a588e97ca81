//! Writes a table as CSV for spreadsheets and GIS programs.

use std::borrow::Cow;
use std::io::Write;

use anyhow::Result;
use serde_json::Value;

use super::table::{GEOMETRY_COLUMN_NAMES, Table, format_cell};

/// Without it, Excel decodes the file in the local code page instead of UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";
/// Spreadsheets evaluate a cell that starts with one of these as a formula.
const FORMULA_PREFIXES: [char; 4] = ['=', '+', '-', '@'];

pub fn write_csv(output: &mut dyn Write, table: Table) -> Result<()> {
    let mut buffer = BYTE_ORDER_MARK.as_bytes().to_vec();
    let mut writer = csv::Writer::from_writer(&mut buffer);
    let mut write_record = |cells: &[Value], geometry_fields: [String; 3]| {
        let (leading_cells, trailing_cells) = cells.split_at(table.geometry_column_index);
        let fields = leading_cells.iter().map(format_escaped_cell).chain(geometry_fields.map(Cow::Owned));
        for field in fields.chain(trailing_cells.iter().map(format_escaped_cell)) {
            writer.write_field(field.as_bytes())?;
        }
        writer.write_record(None::<&[u8]>)
    };
    let header_cells: Vec<_> = table.column_names.into_iter().map(Value::String).collect();
    write_record(&header_cells, GEOMETRY_COLUMN_NAMES.map(str::to_owned))?;
    for row in table.rows {
        write_record(&row.cells, row.lat_lon.map(format_geometry_fields).unwrap_or_default())?;
    }
    writer.flush()?;
    drop(writer);
    output.write_all(&buffer)?;
    Ok(())
}

/// Prevents CSV formula injection: a leading apostrophe makes a spreadsheet treat the cell as text.
fn format_escaped_cell(cell: &Value) -> Cow<'_, str> {
    let text = format_cell(cell);
    let is_formula = cell.is_string() && text.trim_start().starts_with(FORMULA_PREFIXES);
    if is_formula { format!("'{text}").into() } else { text }
}

fn format_geometry_fields([latitude, longitude]: [f64; 2]) -> [String; 3] {
    [latitude.to_string(), longitude.to_string(), format!("POINT ({longitude} {latitude})")]
}
