//! Writes a table as a GeoJSON feature collection (RFC 7946), with one feature on each line.

use std::io::Write;

use anyhow::Result;
use serde::Serializer;
use serde_json::json;

use super::table::{Table, TableRow};

pub fn write_geojson(output: &mut dyn Write, table: Table) -> Result<()> {
    write!(output, r#"{{"type":"FeatureCollection","features":["#)?;
    for (index, row) in table.rows.enumerate() {
        let separator = if index == 0 { "" } else { "," };
        writeln!(output, "{separator}")?;
        write_feature(output, &table.column_names, row)?;
    }
    writeln!(output, "\n]}}")?;
    Ok(())
}

fn write_feature(output: &mut dyn Write, column_names: &[String], row: TableRow) -> Result<()> {
    let geometry =
        row.lat_lon.map(|[latitude, longitude]| json!({"type": "Point", "coordinates": [longitude, latitude]}));
    // A `serde_json::Map` would sort the properties by name instead of keeping the column order.
    let mut properties = serde_json::Serializer::new(Vec::new());
    properties.collect_map(column_names.iter().zip(row.cells))?;
    write!(output, r#"{{"type":"Feature","id":{},"geometry":{},"properties":"#, json!(row.id), json!(geometry))?;
    output.write_all(&properties.into_inner())?;
    write!(output, "}}")?;
    Ok(())
}
