// A finding's tower, time, position, height and possible duplicates.

import { createElement, getElement, getParts } from "../shared/dom.js";
import {
  formatAttribution, formatCaptureTime, formatDate, formatFindingName, formatMeters, formatTime, joinFields,
} from "../shared/format.js";
import { getReviewUrl } from "../shared/router.js";
import { hasPosition, state } from "../station/state.js";

/** @import { Finding, LocalizationMethod } from "../station/api-types.js" */

/** @typedef {{ label: string, value: string, caption?: string }} Field */

/** @type {Record<LocalizationMethod, string>} */
const METHOD_LABELS = {
  triangulated: "triangulated",
  rangefinder: "by rangefinder",
  tower_list: "from the tower list",
  string_length: "from string length",
  camera: "the camera's place, not the defect's",
};

const RECURRENCE_LABELS = { new: "New", seen_again: "Seen again", not_seen_again: "Not seen again" };

/** @type {Record<"facts" | "duplicates", HTMLElement>} */
const parts = getParts(getElement("finding"));
let renderedSignature = "";

/** @param {Finding} finding */
export function renderDetails(finding) {
  /** @type {Field[]} */
  const fields = [
    { label: "Tower", value: finding.tower ?? "Unknown", caption: finding.line ?? "" },
    { label: "Seen", ...describeTime(finding) },
    { label: "Inspection", value: finding.inspection ?? "Unknown", caption: RECURRENCE_LABELS[finding.recurrence] },
    { label: "Position", ...describePosition(finding) },
    { label: "Height", ...describeHeight(finding) },
  ];
  if (finding.reviewed_by || finding.reviewed_at) {
    fields.push({ label: "Reviewed", value: formatAttribution(finding.reviewed_by, finding.reviewed_at) });
  }
  const links = getDuplicateLinks(finding);
  // Rendering unchanged content would clear the user's text selection.
  const signature = JSON.stringify([fields, links]);
  if (signature === renderedSignature) return;
  renderedSignature = signature;

  parts.facts.replaceChildren(...fields.map(createFieldElement));
  const linkElements = links.map(({ href, text }) => createElement("a", { href, className: "button" }, text));
  parts.duplicates.hidden = links.length === 0;
  parts.duplicates.replaceChildren("May be the same as", ...linkElements);
}

/** @param {Finding} finding */
function getDuplicateLinks(finding) {
  const links = [];
  for (const id of finding.possible_duplicates ?? []) {
    const duplicate = state.findings.get(id);
    if (!duplicate) continue;
    const text = joinFields(formatFindingName(duplicate), duplicate.tower);
    links.push({ href: getReviewUrl(id), text });
  }
  return links;
}

/** @param {Field} field */
function createFieldElement({ label, value, caption = "" }) {
  const term = createElement("dt", {}, label);
  const description = createElement("dd", {}, value, createElement("small", {}, caption));
  return createElement("div", {}, term, description);
}

/** @param {Finding} finding */
function describeTime({ utc, captured_at: capturedAt }) {
  if (!utc) return { value: formatCaptureTime(capturedAt) ?? "Time unknown" };
  return { value: formatTime(utc), caption: formatDate(utc) };
}

/** @param {Finding} finding */
function describePosition(finding) {
  if (!hasPosition(finding)) return { value: "Unknown" };
  const { latitude, longitude, error_m: errorM, method } = finding;
  const errorText = errorM == null ? null : `±${formatMeters(errorM)}`;
  const methodText = method ? METHOD_LABELS[method] : null;
  return { value: `${latitude.toFixed(6)}, ${longitude.toFixed(6)}`, caption: joinFields(errorText, methodText) };
}

/** @param {Finding} finding */
function describeHeight({ height_above_home_m: heightM, altitude_msl_m: altitudeM }) {
  const lines = [];
  if (heightM != null) lines.push(`${formatMeters(heightM)} above take-off`);
  if (altitudeM != null) lines.push(`${formatMeters(altitudeM)} above sea level`);
  return { value: lines.at(0) ?? "Unknown", caption: lines.at(1) };
}
