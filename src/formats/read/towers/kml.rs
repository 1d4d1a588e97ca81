//! Parses the point placemarks of a KML file as towers. Other geometries, such as the conductors, are skipped.

use anyhow::{Context, Result};
use roxmltree::{Document, Node};

use super::header;
use super::row::{FieldLayout, Row};

pub fn parse_kml(text: &str) -> Result<Vec<Row>> {
    let document = Document::parse(text)?;
    let mut layout = FieldLayout::default();
    let mut towers = Vec::new();
    for placemark in document.descendants().filter(|node| node.has_tag_name("Placemark")) {
        let Some(point) = placemark.descendants().find(|node| node.has_tag_name("Point")) else { continue };
        let tower = parse_placemark(placemark, point, &mut layout)
            .with_context(|| format!("line {}", document.text_pos_at(placemark.range().start).row))?;
        towers.push(tower);
    }
    Ok(towers)
}

fn parse_placemark(placemark: Node, point: Node, layout: &mut FieldLayout) -> Result<Row> {
    let coordinates = get_child_text(point, "coordinates").unwrap_or_default();
    let [longitude_deg, latitude_deg] = parse_coordinates(coordinates)
        .with_context(|| format!("the coordinates are `{}`, expected `longitude,latitude`", coordinates.trim()))?;

    // A GIS exports its columns as <Data> or <SimpleData> elements, and often omits <name>.
    let (keys, values): (Vec<_>, Vec<_>) = placemark
        .descendants()
        .filter_map(|node| Some((node.attribute("name")?, get_child_text(node, "value").or(node.text())?)))
        .unzip();
    layout.update_columns(&keys)?;
    let name_element = get_child_text(placemark, "name");
    let name_index = if name_element.is_some() { None } else { header::find_column(&keys, header::NAME)? };
    let name = name_element.or(name_index.map(|index| values[index])).unwrap_or_default();
    layout.build_row(name, [latitude_deg, longitude_deg], &values, name_index.as_slice())
}

/// Parses `longitude,latitude`, and ignores an altitude after them.
fn parse_coordinates(text: &str) -> Option<[f64; 2]> {
    let mut components = text.split(',').map(str::trim);
    let longitude_deg = components.next()?.parse().ok()?;
    let latitude_deg = components.next()?.parse().ok()?;
    Some([longitude_deg, latitude_deg])
}

fn get_child_text<'a>(parent: Node<'a, '_>, tag_name: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(tag_name))?.text()
}
