// Marker clustering and label collision detection, in screen pixels.

/** @typedef {{ x: number, y: number }} Point */
/** @typedef {Point & { width: number, height: number }} Box `x` and `y` are its center. */
/**
 * @template Member
 * @typedef {Point & { members: Member[] }} Cluster
 */

const COLLISION_CELL_SIZE_PX = 64;

/**
 * Greedy grid clustering. Each cluster has the position of its first member.
 * @template {Point} Member
 * @param {Member[]} points
 * @param {number} maxDistanceX
 * @param {number} maxDistanceY
 */
export function clusterPoints(points, maxDistanceX, maxDistanceY) {
  /** @type {Map<number, Cluster<Member>>} A cell measures `maxDistanceX` by `maxDistanceY`, so it has at most one. */
  const clustersByCell = new Map();

  /**
   * Searches the cell at `column` and `row`, then its neighbors.
   * @param {Point} point
   * @param {number} column
   * @param {number} row
   */
  function findCluster(point, column, row) {
    const sameCellCluster = clustersByCell.get(getCellKey(column, row));
    if (sameCellCluster) return sameCellCluster;
    for (let neighborRow = row - 1; neighborRow <= row + 1; neighborRow++) {
      for (let neighborColumn = column - 1; neighborColumn <= column + 1; neighborColumn++) {
        const cluster = clustersByCell.get(getCellKey(neighborColumn, neighborRow));
        if (!cluster) continue;
        const distanceX = Math.abs(cluster.x - point.x);
        const distanceY = Math.abs(cluster.y - point.y);
        if (distanceX < maxDistanceX && distanceY < maxDistanceY) return cluster;
      }
    }
    return null;
  }

  for (const point of points) {
    const column = Math.floor(point.x / maxDistanceX);
    const row = Math.floor(point.y / maxDistanceY);
    const cluster = findCluster(point, column, row);
    if (cluster) cluster.members.push(point);
    else clustersByCell.set(getCellKey(column, row), { x: point.x, y: point.y, members: [point] });
  }
  return [...clustersByCell.values()];
}

/**
 * @param {number} column
 * @param {number} row
 */
function getCellKey(column, row) {
  return column * 65536 + row;
}

/** A spatial hash of the occupied boxes. */
export class CollisionGrid {
  /** @type {Map<string, Box[]>} */
  #boxesByCell = new Map();

  /** @param {Box} box */
  insert(box) {
    for (const cell of this.#getOverlappedCells(box)) cell.push(box);
  }

  /** @param {Box} box */
  hasCollision(box) {
    const cells = this.#getOverlappedCells(box);
    return cells.some((cell) => cell.some((other) => boxesOverlap(box, other)));
  }

  /** @param {Box} box */
  #getOverlappedCells({ x, y, width, height }) {
    const minColumn = Math.floor((x - width / 2) / COLLISION_CELL_SIZE_PX);
    const maxColumn = Math.floor((x + width / 2) / COLLISION_CELL_SIZE_PX);
    const minRow = Math.floor((y - height / 2) / COLLISION_CELL_SIZE_PX);
    const maxRow = Math.floor((y + height / 2) / COLLISION_CELL_SIZE_PX);
    const cells = [];
    for (let column = minColumn; column <= maxColumn; column++) {
      for (let row = minRow; row <= maxRow; row++) {
        const key = `${column} ${row}`;
        const cell = this.#boxesByCell.get(key) ?? [];
        this.#boxesByCell.set(key, cell);
        cells.push(cell);
      }
    }
    return cells;
  }
}

/**
 * @param {Box} a
 * @param {Box} b
 */
function boxesOverlap(a, b) {
  return 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;
}
