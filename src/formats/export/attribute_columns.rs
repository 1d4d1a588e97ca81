//! The columns of the towers table that are copied from the tower list.

use std::collections::HashSet;

use serde_json::{Value, json};

/// Precedes a header that is empty, or that equals another column's name in any letter case.
const COLLISION_PREFIX: &str = "list_";

type Attribute = (String, String);

pub struct AttributeColumn<'a> {
    pub name: String,
    header: &'a str,
    /// The number of earlier columns with the same `header`.
    occurrence_index: usize,
}

impl AttributeColumn<'_> {
    pub fn get_cell(&self, attributes: &[Attribute]) -> Value {
        let attribute = attributes.iter().filter(|(header, _)| header == self.header).nth(self.occurrence_index);
        json!(attribute.map(|(_, value)| value))
    }
}

/// The columns of all `attribute_rows` in order of first appearance, with unique names outside `reserved_names`.
pub fn collect_attribute_columns<'a>(
    attribute_rows: impl IntoIterator<Item = &'a [Attribute]>,
    reserved_names: impl IntoIterator<Item = &'static str>,
) -> Vec<AttributeColumn<'a>> {
    let mut used_names: HashSet<_> = reserved_names.into_iter().map(str::to_lowercase).collect();
    let mut known_columns = HashSet::new();
    let mut columns = Vec::new();
    for attributes in attribute_rows {
        for (index, (header, _)) in attributes.iter().enumerate() {
            let occurrence_index = attributes[..index].iter().filter(|(other, _)| other == header).count();
            if !known_columns.insert((header, occurrence_index)) {
                continue;
            }
            let mut name = header.clone();
            while name.is_empty() || !used_names.insert(name.to_lowercase()) {
                name.insert_str(0, COLLISION_PREFIX);
            }
            columns.push(AttributeColumn { name, header, occurrence_index });
        }
    }
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colliding_headers_are_prefixed_and_keep_their_values() {
        let to_attribute = |(header, value): (&str, &str)| (header.to_owned(), value.to_owned());
        let first = [("Verdict", "old"), ("owner", "A"), ("owner", "B")].map(to_attribute);
        let second = [("owner", "C"), ("", "D")].map(to_attribute);
        let columns = collect_attribute_columns([&first[..], &second[..]], ["verdict"]);
        let names: Vec<_> = columns.iter().map(|column| column.name.as_str()).collect();
        assert_eq!(names, ["list_Verdict", "owner", "list_owner", "list_"]);
        let get_cells = |row: &[Attribute]| columns.iter().map(|column| column.get_cell(row)).collect::<Value>();
        assert_eq!(get_cells(&first), json!(["old", "A", "B", null]));
        assert_eq!(get_cells(&second), json!([null, "C", null, "D"]));
    }
}
