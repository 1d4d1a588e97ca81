// The towers view: a filterable list with each tower's inspection status.

import { getTowerIconUrl } from "../map/markers.js";
import { createElement, getElement, getElementOfType, setImageSource, setPressed, setText } from "../shared/dom.js";
import { applyRowUpdates } from "../shared/filtered-list.js";
import {
  TOWER_SYMBOLS, TOWER_SYMBOL_LABELS, capitalize, compareNatural, formatCount, formatInteger, formatTowerCoverage,
  formatTowerName, getTowerSymbol, joinFields,
} from "../shared/format.js";
import { isViewOpen, onViewOpen } from "../shared/router.js";
import { VirtualList } from "../shared/virtual-list.js";
import { onChange, state } from "../station/state.js";

/** @import { MapFeatures } from "../map/inspection-layer.js" */
/** @import { TowerSymbol } from "../shared/format.js" */
/** @import { Tower } from "../station/api-types.js" */
/** @import { StateChange } from "../station/state.js" */

/**
 * @typedef {Record<"root" | "name" | "line" | "verdict" | "coverage", HTMLElement>
 *   & Record<"findings" | "locate", HTMLButtonElement>
 *   & { symbol: HTMLImageElement }} RowParts
 */
/**
 * @typedef {object} Actions
 * @property {(features: Partial<MapFeatures>) => void} showOnMap
 * @property {(towerId: string) => void} reviewTower
 */
/**
 * @typedef {object} TowerFilter
 * @property {(tower: Tower) => boolean} isIncluded
 * @property {number} towerCount
 * @property {HTMLElement} countLabel
 * @property {HTMLButtonElement} button
 */

const searchInput = getElementOfType("tower-search", HTMLInputElement);
/** @type {VirtualList<Tower, RowParts>} */
let towerList;
/** @type {TowerFilter[]} */
let filters;
/** @type {TowerFilter | null} */
let selectedFilter = null;
/** @type {Tower[]} Sorted by `compareTowers`. It is maintained only while the view is open. */
let filteredTowers = [];

/** @param {Actions} actions */
export function initTowersView(actions) {
  towerList = new VirtualList(getElement("tower-list"), {
    templateId: "tower-row",
    getKey: ({ id }) => id,
    render: (row, tower) => renderRow(row, tower, actions),
  });
  filters = [
    ...TOWER_SYMBOLS.map((symbol) =>
      createFilter(TOWER_SYMBOL_LABELS[symbol], symbol, (tower) => getTowerSymbol(tower) === symbol),
    ),
    createFilter("To fly again", "not_seen_well", (tower) => tower.needs_another_flight),
  ];
  for (const { button } of filters) getElement("verdict-totals").append(button);
  searchInput.addEventListener("input", refreshView);
  onChange(applyChange);
  onViewOpen("towers", refreshView);
}

/**
 * Creates a button that shows the number of towers that satisfy `isIncluded`, and toggles filtering by it.
 * @param {string} label
 * @param {TowerSymbol} symbol
 * @param {(tower: Tower) => boolean} isIncluded
 */
function createFilter(label, symbol, isIncluded) {
  const icon = createElement("img", { src: getTowerIconUrl(symbol), alt: "" });
  const countLabel = createElement("strong");
  const button = createElement("button", { type: "button" }, icon, countLabel, createElement("span", {}, label));
  const filter = { isIncluded, towerCount: 0, countLabel, button };
  button.addEventListener("click", () => {
    selectedFilter = selectedFilter === filter ? null : filter;
    refreshView();
  });
  return filter;
}

/** @param {StateChange} change */
function applyChange({ towersChanged, isSnapshot, towerUpdates }) {
  if (!towersChanged) return;
  for (const filter of filters) {
    if (isSnapshot) filter.towerCount = 0;
    for (const { previous, current } of towerUpdates) {
      if (previous && filter.isIncluded(previous)) filter.towerCount -= 1;
      if (current && filter.isIncluded(current)) filter.towerCount += 1;
    }
  }
  if (!isViewOpen("towers")) return;
  const isApplied = !isSnapshot && applyRowUpdates(filteredTowers, towerUpdates, createPredicate(), findInsertionIndex);
  if (isApplied) renderView();
  else refreshView();
}

/** @returns {(tower: Tower) => boolean} */
function createPredicate() {
  const query = searchInput.value.trim().toLowerCase();
  return (tower) => (selectedFilter?.isIncluded(tower) ?? true) && formatTowerName(tower).toLowerCase().includes(query);
}

/**
 * @param {Tower} a
 * @param {Tower} b
 */
function compareTowers(a, b) {
  return compareNatural(a.line ?? "", b.line ?? "") || compareNatural(a.tower, b.tower) || compareNatural(a.id, b.id);
}

/** @param {Tower} tower */
function findInsertionIndex(tower) {
  let [low, high] = [0, filteredTowers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (compareTowers(filteredTowers[middle], tower) < 0) low = middle + 1;
    else high = middle;
  }
  return low;
}

function refreshView() {
  filteredTowers = [...state.towers.values()].filter(createPredicate()).sort(compareTowers);
  renderView();
}

function renderView() {
  for (const filter of filters) {
    setText(filter.countLabel, formatInteger(filter.towerCount));
    setPressed(filter.button, filter === selectedFilter);
  }
  towerList.setItems(filteredTowers);
  const placeholder = getElement("no-towers");
  placeholder.hidden = filteredTowers.length > 0;
  setText(placeholder, state.towers.size > 0 ? "No tower matches." : "No tower is known yet.");
}

/**
 * @param {RowParts} row
 * @param {Tower} tower
 * @param {Actions} actions
 */
function renderRow(row, tower, { showOnMap, reviewTower }) {
  setText(row.name, tower.tower);
  row.name.title = tower.tower;
  setText(row.line, tower.line ?? "");
  setImageSource(row.symbol, getTowerIconUrl(getTowerSymbol(tower)));
  setText(row.verdict, capitalize(tower.verdict_text));
  row.coverage.title = formatTowerCoverage(tower);
  setText(row.coverage, row.coverage.title);
  const [findingCount, nearbyCount] = [tower.finding_ids.length, tower.nearby_finding_ids.length];
  const findingsText = findingCount > 0 ? formatCount(findingCount, "finding") : null;
  setText(row.findings, joinFields(findingsText, nearbyCount > 0 ? `${nearbyCount} nearby` : null));
  row.findings.hidden = findingCount + nearbyCount === 0;
  row.findings.onclick = () => reviewTower(tower.id);
  row.locate.onclick = () => showOnMap({ towers: [tower] });
}
