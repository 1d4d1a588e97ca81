// Display labels and formatters that several views share.

/** @import { Finding, ReviewStatus, Tower, TowerStatus } from "../station/api-types.js" */

/** @typedef {ReviewStatus | "unreviewed" | "repaired" | "conflict"} ReviewState */
/** @typedef {TowerStatus | "checked"} TowerSymbol */

const CLASS_LABELS = new Map([
  ["missing", "Missing disc"],
  ["broken", "Broken shell"],
  ["flashover", "Flashover"],
]);

/** @type {TowerSymbol[]} Most severe first. */
export const TOWER_SYMBOLS = ["defect", "not_seen_well", "nothing_found", "checked", "not_visited"];

/** @type {Record<TowerSymbol, string>} */
export const TOWER_SYMBOL_LABELS = {
  defect: "Defect",
  not_seen_well: "Not seen well",
  nothing_found: "No defect detected",
  checked: "Checked",
  not_visited: "Not visited",
};

/** @type {ReviewState[]} Highest display priority first. */
export const REVIEW_STATES = ["conflict", "unreviewed", "confirmed", "repaired", "rejected"];

/** @type {Record<ReviewState, string>} */
export const REVIEW_LABELS = {
  conflict: "Conflict",
  unreviewed: "To review",
  confirmed: "Confirmed",
  repaired: "Repaired",
  rejected: "Rejected",
};

/** @type {Intl.Collator | undefined} Created lazily, because initializing Intl would delay the first render. */
let collator;

/**
 * Natural sort order: T2 precedes T10.
 * @param {string} a
 * @param {string} b
 */
export function compareNatural(a, b) {
  collator ??= new Intl.Collator("en", { numeric: true });
  return collator.compare(a, b);
}

/** @param {string} text */
export function capitalize(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * Joins the non-empty `fields` with a separator.
 * @param {...(string | null | undefined)} fields
 */
export function joinFields(...fields) {
  return fields.filter(Boolean).join(" · ");
}

/** @param {string} className */
export function formatClass(className) {
  return CLASS_LABELS.get(className) ?? (className || "Unnamed class");
}

/**
 * @param {Tower} tower
 * @returns {TowerSymbol}
 */
export function getTowerSymbol(tower) {
  return tower.is_checked ? "checked" : tower.verdict;
}

/** @param {Tower} tower */
export function formatTowerName({ tower, line }) {
  return line ? `${tower} (${line})` : tower;
}

/** @param {Tower} tower */
export function formatTowerCoverage(tower) {
  const checkText = tower.is_checked ? `Checked: ${formatAttribution(tower.verified_by, tower.verified_at)}` : null;
  return joinFields(checkText, tower.strings_text, tower.shortfall_text, tower.one_side_only ? "one side only" : null);
}

/**
 * @param {string | null} author
 * @param {string | null} time RFC 3339, in UTC.
 */
export function formatAttribution(author, time) {
  return joinFields(author ?? "Unnamed reviewer", time && `${formatDate(time)} ${formatTime(time)}`);
}

/** @param {string | null} captureTime ISO 8601, with or without an offset. */
export function formatCaptureTime(captureTime) {
  return captureTime?.replace("T", " ").replace(/\.\d+/, "").replace("Z", " UTC");
}

/** @param {Pick<Finding, "number">} finding */
export function formatFindingName(finding) {
  return `Defect ${finding.number}`;
}

/** @param {Finding} finding */
export function formatFindingTitle(finding) {
  return `${formatFindingName(finding)}: ${formatClass(finding.class)}`;
}

/** @param {number | string} droneId */
export function formatDroneName(droneId) {
  return `Drone ${droneId}`;
}

/**
 * Inserts thousands separators.
 * @param {number} value
 */
export function formatInteger(value) {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

/**
 * @param {number} count
 * @param {string} singularNoun
 */
export function formatCount(count, singularNoun) {
  const noun = count === 1 ? singularNoun : `${singularNoun}s`;
  return `${formatInteger(count)} ${noun}`;
}

/** @param {number} score From 0 to 1. */
export function formatScore(score) {
  return `Score ${Math.round(score * 100)}%`;
}

/** @param {number} meters */
export function formatMeters(meters) {
  const decimalCount = Math.abs(meters) < 10 ? 1 : 0;
  return `${meters.toFixed(decimalCount)} m`;
}

/** @param {number} seconds */
export function formatAge(seconds) {
  if (seconds < 90) return `${Math.floor(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86400)} days`;
}

/** @param {string} timestamp RFC 3339, in UTC. */
export function formatDate(timestamp) {
  return timestamp.slice(0, 10);
}

/**
 * Does not convert to local time, so that times match the flight log and the exports.
 * @param {string} timestamp RFC 3339, in UTC.
 */
export function formatTime(timestamp) {
  return `${timestamp.slice(11, 19)} UTC`;
}
