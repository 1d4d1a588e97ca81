// The client's copy of the ground station's state, and its change events.

/** @import { Drone, Finding, GeoPoint, Radio, StateResponse, TileSource, Tower, TrackPoint } from "./api-types.js" */

/**
 * @typedef {object} State
 * @property {Map<string, Finding>} findings Keyed by id, oldest first.
 * @property {Map<string, string>} rootIds Maps the id of each finding, merged or not, to its key in `findings`.
 * @property {Map<string, Tower>} towers Keyed by id.
 * @property {Drone[]} drones
 * @property {Map<number, TrackPoint[]>} tracks Keyed by drone id.
 * @property {Radio | null} radio
 * @property {TileSource | null} tiles
 * @property {number} requestedAt The `performance.now()` at which the last response was requested.
 * @property {number | null} receivedAt The `performance.now()` at which it arrived. Null before the first response.
 */

/**
 * `previous` is undefined for a new row, and `current` for a removed one.
 * @template Row
 * @typedef {{ previous: Row | undefined, current: Row | undefined }} RowUpdate
 */

/**
 * @typedef {object} StateChange
 * @property {boolean} isSnapshot True if all rows were replaced, in which case no update has a `previous` row.
 * @property {RowUpdate<Finding>[]} findingUpdates
 * @property {RowUpdate<Tower>[]} towerUpdates
 * @property {boolean} findingsChanged
 * @property {boolean} towersChanged
 * @property {boolean} isInitial True for the first response.
 * @property {Finding[]} newFindings Empty for the first response.
 */

const MAX_TRACK_POINTS = 20_000;

/** @type {State} */
export const state = {
  findings: new Map(),
  rootIds: new Map(),
  towers: new Map(),
  drones: [],
  tracks: new Map(),
  radio: null,
  tiles: null,
  requestedAt: 0,
  receivedAt: null,
};

/** @type {((change: StateChange) => void)[]} */
const listeners = [];

/** @param {(change: StateChange) => void} listener */
export function onChange(listener) {
  listeners.push(listener);
}

/** @param {Partial<Omit<StateChange, "findingsChanged" | "towersChanged">>} change */
export function emitChange(change) {
  const { isSnapshot = false, isInitial = false, findingUpdates = [], towerUpdates = [], newFindings = [] } = change;
  const findingsChanged = isSnapshot || findingUpdates.length > 0;
  const towersChanged = isSnapshot || towerUpdates.length > 0;
  for (const listener of listeners) {
    try {
      listener({ isSnapshot, isInitial, findingUpdates, towerUpdates, newFindings, findingsChanged, towersChanged });
    } catch (error) {
      // An exception in one listener must not skip the remaining listeners.
      reportError(error);
    }
  }
}

/**
 * @param {StateResponse} response
 * @param {number} requestedAt
 */
export function applyResponse(response, requestedAt) {
  const isSnapshot = response.is_whole;
  const isInitial = state.receivedAt === null;
  const newFindings = isInitial ? [] : response.findings.filter(({ id }) => !state.rootIds.has(id));

  if (isSnapshot) {
    for (const collection of [state.findings, state.rootIds, state.towers, state.tracks]) collection.clear();
  }
  const findingUpdates = updateRows(state.findings, response.findings, response.removed);
  const towerUpdates = updateRows(state.towers, response.towers ?? [], response.removed_towers);
  for (const finding of response.findings) {
    for (const memberId of getMemberIds(finding)) state.rootIds.set(memberId, finding.id);
  }
  state.drones = response.drones ?? [];
  state.drones.forEach(extendTrack);
  state.radio = response.radio;
  state.tiles = response.tiles;
  state.requestedAt = requestedAt;
  state.receivedAt = performance.now();

  emitChange({ isSnapshot, isInitial, findingUpdates, towerUpdates, newFindings });
}

/**
 * @template {{ id: string }} Row
 * @param {Map<string, Row>} rows
 * @param {Row[]} changedRows
 * @param {string[]} removedIds
 */
function updateRows(rows, changedRows, removedIds) {
  /** @type {RowUpdate<Row>[]} */
  const updates = [];
  for (const row of changedRows) {
    updates.push({ previous: rows.get(row.id), current: row });
    rows.set(row.id, row);
  }
  for (const id of removedIds) {
    updates.push({ previous: rows.get(id), current: undefined });
    rows.delete(id);
  }
  return updates;
}

/**
 * The ids of `finding` and of the findings that are merged into it.
 * @param {Finding} finding
 */
export function getMemberIds(finding) {
  return Object.keys(finding.evidence);
}

/**
 * Returns the finding with `id`, or the one that it is merged into.
 * @param {string} id
 */
export function resolveFinding(id) {
  return state.findings.get(state.rootIds.get(id) ?? id);
}

/** @param {Drone} drone */
function extendTrack({ id, track: newPoints }) {
  if (!newPoints?.length) return;
  const previousPoints = state.tracks.get(id) ?? [];
  const points = previousPoints.concat(newPoints);
  state.tracks.set(id, points.slice(-MAX_TRACK_POINTS));
}

/**
 * @template {Partial<GeoPoint>} T
 * @param {T | null} record
 * @returns {record is T & GeoPoint}
 */
export function hasPosition(record) {
  return record?.latitude != null && record.longitude != null;
}
