//! Writes a table as a KML document, with one placemark for each row.

use std::io::Write;

use anyhow::Result;
use maud::{Markup, html};

use super::severity::Severity;
use super::table::{Table, TableRow, format_cell, replace_control_characters};

pub fn write_kml(output: &mut dyn Write, table: Table) -> Result<()> {
    let document = html! {
        kml xmlns="http://www.opengis.net/kml/2.2" {
            Document {
                name { (table.name) }
                @for severity in Severity::ALL {
                    Style id=(severity.style_name()) {
                        IconStyle { color { (get_icon_colour(severity)) } }
                        BalloonStyle { text { "$[description]" } }
                    }
                }
                @for row in table.rows {
                    "\n"
                    (render_placemark(&table.column_names, &row))
                }
            }
        }
    };
    writeln!(output, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}", document.into_string())?;
    Ok(())
}

fn render_placemark(column_names: &[String], row: &TableRow) -> Markup {
    let non_empty_fields: Vec<_> = column_names
        .iter()
        .zip(&row.cells)
        .map(|(column_name, cell)| {
            (replace_control_characters(column_name), replace_control_characters(&format_cell(cell)))
        })
        .filter(|(_, text)| !text.is_empty())
        .collect();
    // Viewers may interpret angle brackets in a name as HTML tags.
    let title = replace_control_characters(&row.title).replace('<', "‹").replace('>', "›");
    // Viewers render the description as HTML, so its text is escaped twice: here as HTML, and below as XML.
    let description_html = html! {
        @for (column_name, text) in &non_empty_fields { b { (column_name) } ": " (text) br; }
    };
    html! {
        Placemark {
            name { (title) }
            description { (description_html.into_string()) }
            styleUrl { "#" (row.severity.style_name()) }
            ExtendedData {
                @for (column_name, text) in &non_empty_fields { Data name=(column_name) { value { (text) } } }
            }
            @if let Some([latitude, longitude]) = row.lat_lon {
                Point { coordinates { (longitude) "," (latitude) } }
            }
        }
    }
}

/// In KML's hexadecimal order: alpha, blue, green, red.
fn get_icon_colour(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "ff2030e0",
        Severity::Warning => "ff00b0ff",
        Severity::Neutral => "ffb89070",
        Severity::Checked => "ff50b030",
        Severity::Inactive => "ffb0b0b0",
    }
}
