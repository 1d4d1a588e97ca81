//! The optional columns of a tower list, and the merging of its rows.

use proptest::prelude::*;

use super::{merge, parse_rows};
use crate::types::Tower;

fn parse_towers(text: &str) -> Vec<Tower> {
    merge::merge_rows(parse_rows(text).unwrap())
}

/// Parses one tower that has a row for each of `rows`, with the optional columns `header`.
fn parse_tower(header: &str, rows: &[&str]) -> Tower {
    let rows: Vec<_> = rows.iter().map(|cells| format!("T1,47.5,8.5,{cells}")).collect();
    let [tower] = parse_towers(&format!("tower,lat,lon,{header}\n{}", rows.join("\n"))).try_into().unwrap();
    tower
}

fn format_attributes(tower: &Tower) -> Vec<String> {
    tower.attributes.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[test]
fn every_format_gives_line_count_and_attributes_in_column_order() {
    let csv = "Voltage,Tower,Lat,Lon,Line name,Note,Strings per tower,Owner\n110,T1,47.5,8.5,Süd,,6,Grid";
    let geojson = r#"{"type": "Feature", "geometry": {"type": "Point", "coordinates": [8.5, 47.5]}, "properties":
        {"Voltage": 110, "Tower": "T1", "Line name": "Süd", "Note": null, "Strings per tower": 6, "Owner": "Grid"}}"#;
    let kml = r#"<kml><Placemark><name>T1</name><ExtendedData><Data name="Voltage"><value>110</value></Data>
        <Data name="Line name"><value>Süd</value></Data><Data name="Note"> <value/></Data>
        <SimpleData name="Strings per tower">6</SimpleData><SimpleData name="Owner">Grid</SimpleData></ExtendedData>
        <Point><coordinates>8.5,47.5</coordinates></Point></Placemark></kml>"#;
    for text in [csv, geojson, kml] {
        let [tower] = parse_towers(text).try_into().unwrap();
        assert_eq!((tower.name.as_str(), tower.line.as_deref(), tower.string_count), ("T1", Some("Süd"), Some(6)));
        assert_eq!(format_attributes(&tower), ["Voltage=110", "Owner=Grid"]);
    }
}

#[test]
fn line_column_is_chosen_by_priority() {
    for (header, expected_line) in [
        ("Circuit,LINE_ID", Some("b")),
        ("Line ID,LineName", Some("b")),
        ("Circuit,Feeder", Some("b")),
        ("Circuit,Line voltage", Some("a")),
        ("Line,line", Some("a")),
        ("Circuits,Line length", None),
    ] {
        assert_eq!(parse_tower(header, &["a,b"]).line.as_deref(), expected_line, "{header}");
    }
    assert_eq!(parse_tower("Line", &[&"€".repeat(40)]).line, Some("€".repeat(33)));
}

#[test]
fn string_count_is_read_only_where_it_is_the_total() {
    let cases: [(&str, &[&str], Option<u32>); 14] = [
        ("No. of insulator strings", &["6"], Some(6)),
        ("StringsPerTower", &["6"], Some(6)),
        ("Strings,Total strings", &["3,6"], Some(6)),
        ("Strings per tower", &["6 or 12"], None),
        ("Strings per phase", &["2"], None),
        ("Damaged strings", &["1"], None),
        ("Insulator string", &["1"], None),
        ("Strings", &["3", "4"], Some(7)),
        ("Strings", &["3", ""], None),
        ("Insulator strings per circuit", &["3", "3"], Some(6)),
        ("Insulator strings per circuit", &["3"], None),
        ("Strings per circuit,No. of circuits", &["3,2"], Some(6)),
        ("Strings per circuit,Circuits", &["3,2", "3,2"], Some(6)),
        ("Strings per circuit,Circuits", &["3,double", "3,double"], None),
    ];
    for (header, rows, expected_count) in cases {
        assert_eq!(parse_tower(header, rows).string_count, expected_count, "{header} {rows:?}");
    }
}

#[test]
fn close_rows_are_joined_and_repeated_names_are_numbered_within_a_line() {
    let towers = parse_towers(
        "tower,lat,lon,line,kV\n9,47.5001,8.5,B,220\n1,47.5,8.5,A,110\n1,47.5,8.5,A,110\n\
         2,47.6,8.5,A,\n2,47.7,8.5,B,\n2,47.8,8.5,A,",
    );
    let labels: Vec<_> = towers.iter().map(|tower| (tower.name.as_str(), tower.line.as_deref().unwrap())).collect();
    assert_eq!(labels, [("1 / 9", "A / B"), ("2", "A"), ("2", "B"), ("2 (2)", "A")]);
    assert_eq!(format_attributes(&towers[0]), ["kV=110 / 220"]);
}

#[test]
fn rows_11_m_apart_do_not_chain() {
    let rows: Vec<_> = (0..6).map(|index| format!("{index},47.500{index},8.5")).collect();
    let towers = parse_towers(&format!("tower,lat,lon\n{}", rows.join("\n")));
    assert_eq!(towers.iter().map(|tower| tower.name.as_str()).collect::<Vec<_>>(), ["0 / 1", "2 / 3", "4 / 5"]);
}

proptest! {
    #![proptest_config(crate::proptest_config())]

    #[test]
    fn towers_are_apart_keep_every_string_and_do_not_depend_on_row_order(
        cells in prop::collection::vec((0..9_u32, 0..9_u32, 1..7_u32), 1..60),
        seed in any::<u64>(),
    ) {
        let format_row =
            |(index, (north, east, count))| format!("tower {index},47.5000{north},8.500{east},{count},L{count}");
        let mut rows: Vec<_> = cells.iter().copied().enumerate().map(format_row).collect();
        let parse_sorted = |rows: &[String]| {
            let mut towers = parse_towers(&format!("tower,lat,lon,strings,line\n{}", rows.join("\n")));
            towers.sort_by_key(Tower::id);
            towers
        };
        let towers = parse_sorted(&rows);
        fastrand::Rng::with_seed(seed).shuffle(&mut rows);
        prop_assert_eq!(&parse_sorted(&rows), &towers);
        let string_count: u32 = towers.iter().filter_map(|tower| tower.string_count).sum();
        prop_assert_eq!(string_count, cells.iter().map(|(_, _, count)| count).sum::<u32>());
        for (index, tower) in towers.iter().enumerate() {
            prop_assert!(tower.name.len() <= super::MAX_NAME_BYTES);
            prop_assert!(towers[..index].iter().all(|other| other.horizontal_distance_m(&tower.position) > 14.99));
        }
    }
}
