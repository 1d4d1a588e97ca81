// The review view: the list of findings, the selection, and the confirm, reject and undo actions.

import {
  getElement, getElementOfType, getParts, setImageSource, setPressed, setStatus, setText,
} from "../shared/dom.js";
import { applyRowUpdates } from "../shared/filtered-list.js";
import {
  REVIEW_LABELS, formatClass, formatCount, formatDroneName, formatFindingName, formatFindingTitle, formatInteger,
  formatScore, joinFields,
} from "../shared/format.js";
import { getReviewUrl, isViewOpen, onViewOpen, openView } from "../shared/router.js";
import { VirtualList } from "../shared/virtual-list.js";
import { getHeads, getReviewState } from "../station/reviews.js";
import { hasPosition, onChange, resolveFinding, state } from "../station/state.js";
import { canUndo, recordDecision, undoDecision } from "./decisions.js";
import { renderDetails } from "./details.js";
import { initEvidence, renderEvidence } from "./evidence.js";
import {
  addFilterOptions, createFilterPredicate, filterByTower, getFilteredFindings, hasActiveFilter, onFilterChange,
  updateFilterOptions,
} from "./filters.js";
import { initNoteEditor, renderNote } from "./note.js";
import { describeOpenReason, renderNotices } from "./notices.js";
import { initShortcuts } from "./shortcuts.js";

/** @import { MapFeatures } from "../map/inspection-layer.js" */
/** @import { Finding, ReviewField, ReviewStatus, ReviewValue } from "../station/api-types.js" */
/** @import { StateChange } from "../station/state.js" */

/**
 * @typedef {{ root: HTMLAnchorElement, picture: HTMLImageElement }
 *   & Record<"class" | "place" | "review", HTMLElement>} RowParts
 */

const REVIEW_ICONS = { unreviewed: "", confirmed: "✓", rejected: "✕", repaired: "R", conflict: "!" };
// After a decision, another one within this time is a double tap: the person has not seen the next finding yet.
const DOUBLE_TAP_INTERVAL_MS = 400;

/**
 * @type {Record<"root" | "title" | "score" | "review" | "merged", HTMLElement>
 *   & Record<"clear" | "repair" | "locate", HTMLButtonElement>}
 */
const panel = getParts(getElement("finding"));
const previousButton = getElementOfType("previous", HTMLButtonElement);
const nextButton = getElementOfType("next", HTMLButtonElement);
const confirmButton = getElementOfType("confirm", HTMLButtonElement);
const rejectButton = getElementOfType("reject", HTMLButtonElement);
const undoButton = getElementOfType("undo", HTMLButtonElement);

/** @type {VirtualList<Finding, RowParts>} */
let findingList;
/** @type {Finding[]} */
let filteredFindings = [];
/**
 * Stays selected after it is filtered out, so that a key press never reviews a different finding.
 * @type {Finding | null}
 */
let selectedFinding = null;
/** @type {string | null} The finding id from the URL fragment, held until that finding has loaded. */
let requestedId = null;
/** Whether `selectedFinding` has replaced a finding that was merged into it. */
let isRedirected = false;
let lastDecisionTime = -Infinity;

/** @param {{ showOnMap: (features: Partial<MapFeatures>) => void }} actions */
export function initReviewView({ showOnMap }) {
  findingList = new VirtualList(getElement("finding-list"), {
    templateId: "finding-row",
    getKey: ({ id }) => id,
    render: renderRow,
  });
  initEvidence();
  initNoteEditor();
  initShortcuts();

  previousButton.addEventListener("click", () => selectFinding(getAdjacentFinding(-1)));
  nextButton.addEventListener("click", () => selectFinding(getAdjacentFinding(1)));
  confirmButton.addEventListener("click", () => reviewAndAdvance("confirmed"));
  rejectButton.addEventListener("click", () => reviewAndAdvance("rejected"));
  undoButton.addEventListener("click", undoReview);
  panel.clear.addEventListener("click", () => reviewSelectedFinding("review", null));
  panel.repair.addEventListener("click", () => {
    if (selectedFinding) reviewSelectedFinding("repaired", getReviewState(selectedFinding) !== "repaired");
  });
  panel.locate.addEventListener("click", () => {
    if (hasPosition(selectedFinding)) showOnMap({ findings: [selectedFinding] });
  });

  onFilterChange(() => {
    filteredFindings = getFilteredFindings();
    const index = Math.max(0, getSelectedIndex());
    selectFinding(filteredFindings[index] ?? null);
  });
  onChange((change) => {
    if (change.findingsChanged && isViewOpen("review")) applyChange(change);
  });
  onViewOpen("review", (findingId) => {
    requestedId = findingId ?? selectedFinding?.id ?? null;
    refreshView();
  });
}

/** @param {string} towerId */
export function reviewTower(towerId) {
  filterByTower(towerId);
  selectedFinding = null;
  openView("review");
}

/** @param {StateChange} change */
function applyChange({ isSnapshot, findingUpdates }) {
  const isApplied =
    !isSnapshot &&
    applyRowUpdates(filteredFindings, findingUpdates, createFilterPredicate(), (_, isNew) => (isNew ? 0 : null));
  if (!isApplied) {
    refreshView();
    return;
  }
  addFilterOptions(findingUpdates.flatMap(({ current }) => current ?? []));
  refreshSelection();
}

function refreshView() {
  if (state.receivedAt === null) return;
  updateFilterOptions();
  filteredFindings = getFilteredFindings();
  refreshSelection();
}

function refreshSelection() {
  const id = requestedId ?? selectedFinding?.id;
  const finding = id ? resolveFinding(id) : filteredFindings[0];
  if (id && !finding) {
    requestedId = id;
    selectedFinding = null;
    renderView();
  } else if (finding && !requestedId && finding.id === id) {
    selectedFinding = finding;
    renderView();
  } else {
    selectFinding(finding ?? null, Boolean(id) && finding?.id !== id);
  }
}

/** @param {Finding | null} finding */
function selectFinding(finding, isMergeTarget = false) {
  selectedFinding = finding;
  requestedId = null;
  isRedirected = isMergeTarget;
  renderView();
  const index = getSelectedIndex();
  if (index >= 0) findingList.scrollToRow(index);
  // Must be last: Safari throws when key repeat exceeds its rate limit for replaceState().
  history.replaceState(null, "", finding ? getReviewUrl(finding.id) : "#review");
}

function getSelectedIndex() {
  return selectedFinding ? filteredFindings.indexOf(selectedFinding) : -1;
}

/**
 * Returns the first finding, for either `offset`, if the selected finding is not in the list.
 * @param {-1 | 1} offset
 * @returns {Finding | null}
 */
function getAdjacentFinding(offset) {
  const selectedIndex = getSelectedIndex();
  const index = selectedIndex < 0 ? 0 : selectedIndex + offset;
  return filteredFindings[index] ?? null;
}

/**
 * @param {ReviewField} field
 * @param {ReviewValue} value
 */
function reviewSelectedFinding(field, value) {
  if (selectedFinding) recordDecision(selectedFinding.id, field, value, getHeads(selectedFinding, field));
}

/** @param {ReviewStatus} status */
function reviewAndAdvance(status) {
  if (performance.now() - lastDecisionTime < DOUBLE_TAP_INTERVAL_MS) return;
  const nextFinding = getAdjacentFinding(1);
  reviewSelectedFinding("review", status);
  if (nextFinding) selectFinding(nextFinding);
  lastDecisionTime = performance.now();
}

function undoReview() {
  const findingId = undoDecision();
  if (findingId) selectFinding(resolveFinding(findingId) ?? selectedFinding);
  lastDecisionTime = -Infinity;
}

function renderView() {
  const isFiltered = hasActiveFilter();
  const totalText = formatCount(state.findings.size, "finding");
  const countText = isFiltered ? `${formatInteger(filteredFindings.length)} of ${totalText}` : totalText;
  setText(getElement("finding-count"), countText);
  getElement("clear-filters").hidden = !isFiltered;
  findingList.setItems(filteredFindings);

  panel.root.hidden = !selectedFinding;
  const placeholder = getElement("no-finding");
  placeholder.hidden = Boolean(selectedFinding);
  const emptyListText = state.findings.size > 0 ? "No finding matches these filters." : "No findings yet.";
  setText(placeholder, requestedId ? `This ground station has no finding with the id ${requestedId}.` : emptyListText);
  if (selectedFinding) renderPanel(selectedFinding);
}

/** @param {Finding} finding */
function renderPanel(finding) {
  const reviewState = getReviewState(finding);
  const droneName = finding.drone == null ? null : formatDroneName(finding.drone);
  setText(panel.title, formatFindingTitle(finding));
  setText(panel.score, joinFields(formatScore(finding.score), droneName));
  setStatus(panel.review, reviewState, REVIEW_LABELS[reviewState]);
  panel.clear.hidden = reviewState !== "confirmed" && reviewState !== "rejected";
  panel.repair.hidden = reviewState === "rejected";
  setText(panel.repair, reviewState === "repaired" ? "Not repaired" : "Mark repaired");
  panel.locate.disabled = !hasPosition(finding);
  panel.merged.hidden = !isRedirected;
  renderNotices(finding);
  renderEvidence(finding);
  renderDetails(finding);
  renderNote(finding);

  setPressed(confirmButton, reviewState === "confirmed");
  setPressed(rejectButton, reviewState === "rejected");
  undoButton.disabled = !canUndo();
  previousButton.disabled = !getAdjacentFinding(-1);
  nextButton.disabled = !getAdjacentFinding(1);
}

/**
 * @param {RowParts} row
 * @param {Finding} finding
 */
function renderRow(row, finding) {
  const reviewState = getReviewState(finding);
  const isSelected = finding.id === selectedFinding?.id;
  row.root.href = getReviewUrl(finding.id);
  row.root.setAttribute("aria-current", String(isSelected));
  setImageSource(row.picture, finding.thumbnail ?? finding.crop);
  setText(row.class, formatClass(finding.class));
  setText(row.place, joinFields(formatFindingName(finding), finding.tower, describeOpenReason(finding)));
  row.review.className = `review-mark ${reviewState}`;
  row.review.setAttribute("aria-label", REVIEW_LABELS[reviewState]);
  setText(row.review, REVIEW_ICONS[reviewState]);
}
