//! Parses the point features of a GeoJSON file as towers. Other geometries, such as the conductors, are skipped.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use serde_json::value::RawValue;

use super::header;
use super::row::{FieldLayout, Row};

/// An object whose members are parsed on demand. A tree of the whole file would take 20 times the file's size.
type RawObject<'a> = HashMap<String, &'a RawValue>;

/// Accepts a feature collection or a single feature.
pub fn parse_geojson(text: &str) -> Result<Vec<Row>> {
    let root: RawObject = serde_json::from_str(text)?;
    let features: Vec<&RawValue> = match root.get("features") {
        Some(features) if features.get().starts_with('[') => serde_json::from_str(features.get())?,
        _ => vec![serde_json::from_str(text)?],
    };
    let mut layout = FieldLayout::default();
    let mut rows = Vec::new();
    for (feature, feature_number) in features.into_iter().zip(1..) {
        let row = parse_feature(&parse_object(feature), &mut layout);
        rows.extend(row.with_context(|| format!("feature {feature_number}"))?);
    }
    Ok(rows)
}

/// Returns `None` if the geometry is not a point.
fn parse_feature(feature: &RawObject, layout: &mut FieldLayout) -> Result<Option<Row>> {
    let geometry: Value = serde_json::from_str(feature.get("geometry").map_or("null", |geometry| geometry.get()))?;
    let point = match geometry["type"].as_str() {
        Some("Point") => &geometry["coordinates"],
        Some("MultiPoint") => &geometry["coordinates"][0],
        _ => return Ok(None),
    };
    let has_second_point = geometry["coordinates"][1].is_array();
    ensure!(!has_second_point, "the geometry has several points, expected one; split it into one feature per tower");
    let (Some(longitude_deg), Some(latitude_deg)) = (point[0].as_f64(), point[1].as_f64()) else {
        bail!("the coordinates are {point}, expected the numbers [longitude, latitude]");
    };

    let properties = feature.get("properties").map(|properties| parse_object(properties)).unwrap_or_default();
    let mut properties: Vec<_> = properties.iter().filter(|(_, value)| value.get() != "null").collect();
    // The values are slices of the file, so their addresses give the file's order.
    properties.sort_by_key(|(_, value)| value.get().as_ptr());
    let keys: Vec<_> = properties.iter().map(|(key, _)| key.as_str()).collect();
    let texts: Vec<_> = properties.iter().map(|(_, value)| format_scalar(value)).collect();
    let values: Vec<_> = texts.iter().map(String::as_str).collect();
    layout.update_columns(&keys)?;
    let name_index = header::find_column(&keys, header::NAME)?;
    let feature_id = feature.get("id").map(|id| format_scalar(id)).unwrap_or_default();
    let name = name_index.map_or(feature_id.as_str(), |index| values[index]);
    layout.build_row(name, [latitude_deg, longitude_deg], &values, name_index.as_slice()).map(Some)
}

/// Any value other than an object has no members.
fn parse_object(value: &RawValue) -> RawObject<'_> {
    serde_json::from_str(value.get()).unwrap_or_default()
}

/// The text of a string, a number or a boolean. Any other value gives an empty string.
fn format_scalar(value: &RawValue) -> String {
    match serde_json::from_str(value.get()) {
        Ok(Value::String(text)) => text,
        Ok(scalar @ (Value::Number(_) | Value::Bool(_))) => scalar.to_string(),
        _ => String::new(),
    }
}
