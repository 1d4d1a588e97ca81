//! Minimum-cost bipartite matching (the linear assignment problem), as used to match tracks with detections.

/// The cost of a forbidden pair. It exceeds that of any allowed pair, and is finite because the solver requires that.
const FORBIDDEN_PAIR_COST: f64 = 1.001;

/// Matches `rows` with `columns` at the minimum total cost, and removes the matched items from both lists.
///
/// `compute_cost` returns a cost from 0 to 1, or `None` for a forbidden pair.
pub fn solve_assignment<Row: Copy, Column: Copy>(
    rows: &mut Vec<Row>,
    columns: &mut Vec<Column>,
    compute_cost: impl Fn(Row, Column) -> Option<f32>,
) -> Vec<(Row, Column)> {
    let column_count = columns.len();
    let mut cost_matrix = Vec::with_capacity(rows.len() * column_count);
    for &row in rows.iter() {
        for &column in columns.iter() {
            cost_matrix.push(match compute_cost(row, column) {
                Some(cost) if cost.is_finite() => f64::from(cost),
                _ => FORBIDDEN_PAIR_COST,
            });
        }
    }

    let (row_indices, column_indices) =
        lsap::solve(rows.len(), column_count, &cost_matrix, false).expect("all costs are finite");
    let (row_indices, column_indices): (Vec<_>, Vec<_>) = row_indices
        .into_iter()
        .zip(column_indices)
        .filter(|(row_index, column_index)| cost_matrix[row_index * column_count + column_index] < FORBIDDEN_PAIR_COST)
        .unzip();

    let matched_rows = remove_indices(rows, &row_indices);
    let matched_columns = remove_indices(columns, &column_indices);
    matched_rows.into_iter().zip(matched_columns).collect()
}

/// Returns the removed items in the order of `indices`. The remaining items keep their order.
fn remove_indices<T>(items: &mut Vec<T>, indices: &[usize]) -> Vec<T> {
    let mut slots: Vec<_> = items.drain(..).map(Some).collect();
    let removed = indices.iter().filter_map(|&index| slots[index].take()).collect();
    items.extend(slots.into_iter().flatten());
    removed
}
