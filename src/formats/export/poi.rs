//! Writes a table as Mission Planner's points of interest (POI): tab-separated latitude, longitude and label.

use std::io::Write;

use anyhow::Result;

use super::severity::Severity;
use super::table::{Table, replace_control_characters};

/// Omits rows without a position. Also omits inactive rows, because the format has no marker styles.
pub fn write_points_of_interest(output: &mut dyn Write, table: Table) -> Result<()> {
    for row in table.rows.filter(|row| row.severity != Severity::Inactive) {
        if let Some([latitude, longitude]) = row.lat_lon {
            write!(output, "{latitude}\t{longitude}\t{}\r\n", replace_control_characters(&row.title))?;
        }
    }
    Ok(())
}
