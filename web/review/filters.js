// The form that filters the list of findings.

import { createElement, getElement, getElementOfType } from "../shared/dom.js";
import { compareNatural, formatClass, formatDroneName, formatFindingTitle, formatTowerName } from "../shared/format.js";
import { getNote, getReviewState, needsReview } from "../station/reviews.js";
import { state } from "../station/state.js";

/** @import { Finding } from "../station/api-types.js" */

/** @typedef {"class" | "tower" | "drone"} FacetName The name of both a <select> and the finding property it tests. */

/** @type {{ name: FacetName, formatOption: (value: string) => string }[]} Options are derived from the findings. */
const FACETS = [
  { name: "class", formatOption: formatClass },
  { name: "tower", formatOption: formatTowerOption },
  { name: "drone", formatOption: formatDroneName },
];

const form = getElementOfType("filters", HTMLFormElement);
const searchInput = /** @type {HTMLInputElement} */ (form.elements.namedItem("text"));
/** @type {Map<FacetName, Set<string>>} */
const renderedOptionValues = new Map();

/** @param {FacetName | "review"} name */
function getSelect(name) {
  return /** @type {HTMLSelectElement} */ (form.elements.namedItem(name));
}

/** @param {() => void} listener */
export function onFilterChange(listener) {
  form.addEventListener("input", listener);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    searchInput.blur();
  });
  blurSelectsAfterClick();
  getElement("clear-filters").addEventListener("click", () => {
    form.reset();
    listener();
  });
}

/** A <select> that kept the focus after a click would capture the keyboard shortcuts. */
function blurSelectsAfterClick() {
  /** @type {HTMLSelectElement | null} */
  let clickedSelect = null;
  form.addEventListener("pointerdown", ({ target }) => {
    clickedSelect = target instanceof Element ? target.closest("select") : null;
  });
  form.addEventListener("focusout", ({ target }) => {
    if (target === clickedSelect) clickedSelect = null;
  });
  form.addEventListener("change", () => clickedSelect?.blur());
}

/** @param {string} value A tower's id, or the name of a tower without a position. */
function formatTowerOption(value) {
  const tower = state.towers.get(value);
  return tower ? formatTowerName(tower) : value;
}

/** @param {string} towerId */
export function filterByTower(towerId) {
  form.reset();
  const select = getSelect("tower");
  select.append(createElement("option", { value: towerId }));
  select.value = towerId;
  renderedOptionValues.delete("tower");
  updateFilterOptions();
}

export function hasActiveFilter() {
  const values = [...new FormData(form).values()];
  return values.some(Boolean);
}

/** Returns the findings that match every filter, newest first. */
export function getFilteredFindings() {
  return [...state.findings.values()].filter(createFilterPredicate()).reverse();
}

/** @returns {(finding: Finding) => boolean} */
export function createFilterPredicate() {
  const facets = FACETS.map(({ name }) => ({ name, value: getSelect(name).value })).filter(({ value }) => value);
  const nearbyIds = state.towers.get(getSelect("tower").value)?.nearby_finding_ids ?? [];
  const reviewState = getSelect("review").value;
  const query = searchInput.value.trim().toLowerCase();
  return (finding) => {
    for (const { name, value } of facets) {
      const isNearby = name === "tower" && nearbyIds.includes(finding.id);
      if (getFacetValue(finding, name) !== value && !isNearby) return false;
    }
    if (query && !getSearchText(finding).includes(query)) return false;
    if (reviewState === "unreviewed") return needsReview(finding);
    return !reviewState || getReviewState(finding) === reviewState;
  };
}

/**
 * @param {Finding} finding
 * @param {FacetName} name
 */
function getFacetValue(finding, name) {
  if (name === "tower" && finding.tower_id) return finding.tower_id;
  return String(finding[name] ?? "");
}

/** @param {Finding} finding */
function getSearchText(finding) {
  return `${formatFindingTitle(finding)}\n${finding.tower ?? ""}\n${getNote(finding)}`.toLowerCase();
}

/**
 * Adds the options that `findings` need. Unused options remain until `updateFilterOptions` is called.
 * @param {Finding[]} findings
 */
export function addFilterOptions(findings) {
  for (const { name, formatOption } of FACETS) {
    const select = getSelect(name);
    const values = renderedOptionValues.get(name);
    for (const value of findings.map((finding) => getFacetValue(finding, name))) {
      if (!value || !values || values.has(value)) continue;
      values.add(value);
      const label = formatOption(value);
      const nextOption = [...select.options].find((option) => option.value && compareNatural(option.text, label) > 0);
      select.add(createElement("option", { value }, label), nextOption);
    }
  }
}

export function updateFilterOptions() {
  for (const { name, formatOption } of FACETS) {
    const select = getSelect(name);
    const selectedValue = select.value;
    const values = new Set([selectedValue]);
    for (const finding of state.findings.values()) values.add(getFacetValue(finding, name));
    values.delete("");

    // Replacing the options closes an open dropdown.
    const previousValues = renderedOptionValues.get(name);
    if (previousValues?.size === values.size && [...values].every((value) => previousValues.has(value))) continue;

    renderedOptionValues.set(name, values);
    const options = Array.from(values, (value) => ({ value, label: formatOption(value) }));
    options.sort((a, b) => compareNatural(a.label, b.label));
    select.replaceChildren(select.options[0]);
    for (const { value, label } of options) select.append(createElement("option", { value }, label));
    select.value = selectedValue;
  }
}
