//! Combines the rows of a tower list that have the same position into towers.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};

use super::MAX_NAME_BYTES;
use super::row::{CircuitCount, Row};
use crate::types::{SpatialIndex, Tower};

const SEPARATOR: &str = " / ";

/// Returns the towers in the order of their first rows. Only that order, and so the suffix of a repeated name, depends
/// on the order of `rows`.
pub fn merge_rows(mut rows: Vec<Row>) -> Vec<Tower> {
    let mut groups = group_by_position(&rows);
    groups.sort_by_cached_key(|row_indices| row_indices.iter().copied().min());
    let has_repeated_name = |row_indices: &Vec<usize>| {
        row_indices.iter().map(|&index| &rows[index].tower.name).collect::<BTreeSet<_>>().len() < row_indices.len()
    };
    let has_row_per_circuit = groups.iter().any(has_repeated_name);
    let mut towers = Vec::with_capacity(groups.len());
    for row_indices in groups {
        let group: Vec<_> = row_indices.iter().map(|&index| &rows[index]).collect();
        let string_count = sum_string_counts(&group, has_row_per_circuit);
        let tower = if let [index] = row_indices[..] {
            // It is moved, because a copy of every row would double the memory of a large list.
            let placeholder = Tower::new("", rows[index].tower.position);
            std::mem::replace(&mut rows[index].tower, placeholder)
        } else {
            combine_rows(&group)
        };
        towers.push(Tower { string_count, ..tower });
    }
    disambiguate_names(&mut towers);
    towers
}

/// From south to north, each ungrouped row starts a group with all ungrouped rows near it. So a series of close rows
/// does not chain into one group. Each group has the indices of its rows, in that order.
fn group_by_position(rows: &[Row]) -> Vec<Vec<usize>> {
    let compare_indices = |a: &usize, b: &usize| compare_towers(&rows[*a].tower, &rows[*b].tower);
    let positions = SpatialIndex::from_points(rows.iter().map(|row| row.tower.position).enumerate());
    let mut sorted_indices: Vec<_> = (0..rows.len()).collect();
    sorted_indices.sort_by(compare_indices);
    let mut is_grouped = vec![false; rows.len()];
    let mut groups = Vec::new();
    for first_index in sorted_indices {
        if is_grouped[first_index] {
            continue;
        }
        let centre = &rows[first_index].tower.position;
        let is_near =
            |index: usize| rows[index].tower.horizontal_distance_m(centre) <= Tower::MAX_SAME_TOWER_DISTANCE_M;
        let candidates = positions.query(centre, Tower::MAX_SAME_TOWER_DISTANCE_M);
        let mut group: Vec<_> = candidates.filter(|&index| !is_grouped[index] && is_near(index)).collect();
        group.sort_by(compare_indices);
        for &index in &group {
            is_grouped[index] = true;
        }
        groups.push(group);
    }
    groups
}

fn compare_towers(a: &Tower, b: &Tower) -> Ordering {
    let latitude_order = a.position.latitude_deg.total_cmp(&b.position.latitude_deg);
    latitude_order
        .then(a.position.longitude_deg.total_cmp(&b.position.longitude_deg))
        .then_with(|| a.attributes.cmp(&b.attributes))
}

/// Returns `None` if a row has no count. A count per circuit needs the number of circuits: a stated one, or the number
/// of rows. A single row is one circuit only if `has_row_per_circuit`: the list repeats some tower's name and position.
fn sum_string_counts(group: &[&Row], has_row_per_circuit: bool) -> Option<u32> {
    group.iter().try_fold(0_u32, |sum, row| {
        let circuits_in_row = match row.circuit_count {
            CircuitCount::Stated(circuit_count) => Some(circuit_count.div_ceil(group.len() as u32)),
            CircuitCount::NoColumn => (has_row_per_circuit || group.len() > 1).then_some(1),
            CircuitCount::Unknown => None,
        };
        let count_by_circuit =
            row.strings_per_circuit.zip(circuits_in_row).map(|(strings, circuits)| strings.saturating_mul(circuits));
        Some(sum.saturating_add(row.tower.string_count.max(count_by_circuit)?))
    })
}

/// The tower is at the first row's position. Its `string_count` is not set.
fn combine_rows(group: &[&Row]) -> Tower {
    let names = group.iter().map(|row| row.tower.name.as_str()).collect();
    let lines: BTreeSet<_> = group.iter().filter_map(|row| row.tower.line.as_deref()).collect();
    let mut column_names = Vec::new();
    let mut values_by_column = HashMap::<&str, BTreeSet<&str>>::new();
    for (column_name, value) in group.iter().flat_map(|row| &row.tower.attributes) {
        let values = values_by_column.entry(column_name).or_default();
        if values.is_empty() {
            column_names.push(column_name.as_str());
        }
        values.insert(value);
    }
    let join_column = |name: &str| (name.to_owned(), join_values(&values_by_column[name], usize::MAX));
    Tower {
        line: (!lines.is_empty()).then(|| join_values(&lines, MAX_NAME_BYTES)),
        attributes: column_names.into_iter().map(join_column).collect(),
        ..Tower::new(join_values(&names, MAX_NAME_BYTES), group[0].tower.position)
    }
}

/// Joins the first of `values` and as many of the others as fit in `max_bytes`.
fn join_values(values: &BTreeSet<&str>, max_bytes: usize) -> String {
    let mut text = String::new();
    for value in values {
        if !text.is_empty() {
            if text.len() + SEPARATOR.len() + value.len() > max_bytes {
                break;
            }
            text.push_str(SEPARATOR);
        }
        text.push_str(value);
    }
    text
}

/// Appends " (2)", " (3)" and so on to towers with the same name and line, because a list without a line column may
/// hold two lines that each number their towers from 1.
fn disambiguate_names(towers: &mut [Tower]) {
    let mut counts_by_label = HashMap::new();
    for tower in towers {
        let count = counts_by_label.entry((tower.name.clone(), tower.line.clone())).or_insert(0_usize);
        *count += 1;
        if *count > 1 {
            tower.name = format!("{} ({count})", tower.name);
        }
    }
}
