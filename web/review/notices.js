// Banners that say why a finding is open: conflicting reviews, new evidence, or a sighting after its repair.

import { createElement, getElement } from "../shared/dom.js";
import { capitalize, formatAttribution } from "../shared/format.js";
import { getConflicts, getHeads, getNote, getReviewState } from "../station/reviews.js";
import { recordDecision } from "./decisions.js";

/** @import { Finding, ReviewEvent, ReviewField, ReviewValue } from "../station/api-types.js" */

let renderedSignature = "";

/** @param {Finding} finding */
export function describeOpenReason(finding) {
  const reviewState = getReviewState(finding);
  if (reviewState === "rejected" || reviewState === "repaired") return null;
  if (finding.reopened) return "Reopened: seen again after its repair";
  return finding.has_unreviewed_evidence ? "New evidence since it was rejected" : null;
}

/** @param {Finding} finding */
export function renderNotices(finding) {
  const reason = describeOpenReason(finding);
  const conflicts = getConflicts(finding).map((field) => ({ field, heads: getHeads(finding, field) }));
  const signature = JSON.stringify([finding.id, reason, conflicts]);
  if (signature === renderedSignature) return;
  renderedSignature = signature;
  const banners = conflicts.map(({ field, heads }) => createConflictBanner(finding, field, heads));
  if (reason) banners.push(createElement("div", { className: "banner" }, reason));
  getElement("notices").replaceChildren(...banners);
}

/**
 * @param {Finding} finding
 * @param {ReviewField} field
 * @param {ReviewEvent[]} heads
 */
function createConflictBanner(finding, field, heads) {
  /**
   * @param {string} label
   * @param {ReviewValue} value
   */
  const createButton = (label, value) =>
    createElement("button", { type: "button", onclick: () => recordDecision(finding.id, field, value, heads) }, label);
  const options = heads.map((event) => {
    const attribution = createElement("small", {}, formatAttribution(event.author, event.time));
    const text = createElement("span", {}, formatValue(event), " ", attribution);
    return createElement("p", {}, text, createButton("Keep this", event.value));
  });
  const title = field === "note" ? "Conflicting notes" : "Conflicting reviews";
  const banner = createElement("div", { className: "banner conflict" }, title, ...options);
  if (field === "note") banner.append(createButton("Keep all notes", getNote(finding)));
  return banner;
}

/** @param {ReviewEvent} event */
function formatValue({ field, value }) {
  if (field === "repaired") return value ? "Repaired" : "Not repaired";
  if (field === "note") return String(value || "No note");
  return capitalize(String(value ?? "not reviewed"));
}
