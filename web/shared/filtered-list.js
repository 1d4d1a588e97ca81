// Keeps a filtered list of rows up to date without filtering all rows again.

/** @import { RowUpdate } from "../station/state.js" */

// Each update searches the list, so beyond this count a rebuild is faster.
const MAX_UPDATE_COUNT = 200;

/**
 * Applies `updates` to `rows` in place.
 * @template Row
 * @param {Row[]} rows
 * @param {RowUpdate<Row>[]} updates
 * @param {(row: Row) => boolean} isIncluded
 * @param {(row: Row, isNew: boolean) => number | null} findInsertionIndex Returns null if the index is unknown.
 * @returns {boolean} False if the caller must rebuild `rows`.
 */
export function applyRowUpdates(rows, updates, isIncluded, findInsertionIndex) {
  if (updates.length > MAX_UPDATE_COUNT) return false;
  for (const { previous, current } of updates) {
    const previousIndex = previous ? rows.indexOf(previous) : -1;
    if (previousIndex >= 0) rows.splice(previousIndex, 1);
    if (!current || !isIncluded(current)) continue;
    const index = findInsertionIndex(current, !previous) ?? previousIndex;
    if (index < 0) return false;
    rows.splice(index, 0, current);
  }
  return true;
}
