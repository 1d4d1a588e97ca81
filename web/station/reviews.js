// Creates review events, and overlays the queued ones on the station's rows, so that an edit is displayed immediately.

import { storage } from "../shared/storage.js";
import { enqueueEvent, getQueuedEvents, initReviewQueue } from "./review-queue.js";
import { onChange, resolveFinding } from "./state.js";

/** @import { ReviewState } from "../shared/format.js" */
/** @import { Finding, ReviewEvent, ReviewField } from "./api-types.js" */

const AUTHOR_KEY = "review-author";
// Earlier versions of the page stored `{ review, note }` under this prefix and the finding's id.
const LEGACY_STORAGE_PREFIX = "unsaved-review:";

let author = String(storage.get(AUTHOR_KEY) ?? "");

export function initAutosave() {
  initReviewQueue();
  onChange(({ isInitial }) => {
    if (isInitial) migrateLegacyEdits();
  });
}

export function getAuthor() {
  return author;
}

/** @param {string} name */
export function setAuthor(name) {
  author = name.trim();
  storage.set(AUTHOR_KEY, author);
}

/**
 * @param {Omit<ReviewEvent, "id" | "author" | "time"> & Partial<ReviewEvent>} fields
 * @returns {ReviewEvent}
 */
export function createEvent(fields) {
  const event = { author: author || null, time: new Date().toISOString(), ...fields, id: generateUuid() };
  // The station refuses a string with an unpaired surrogate.
  if (typeof event.value === "string") event.value = event.value.replace(/\p{Surrogate}/gu, "\ufffd");
  return event;
}

/**
 * The events of `field` that no other supersedes, including the queued ones.
 * @param {Finding} finding
 * @param {ReviewField} field
 */
export function getHeads(finding, field) {
  const events = [...finding.heads, ...getQueuedEvents(finding.id)].filter((event) => event.field === field);
  const supersededIds = new Set(events.flatMap(({ supersedes }) => supersedes));
  const eventsById = new Map(events.map((event) => [event.id, event]));
  return [...eventsById.values()].filter(({ id }) => !supersededIds.has(id));
}

/**
 * The station's conflicts, except those that a queued event settles.
 * @param {Finding} finding
 */
export function getConflicts(finding) {
  return finding.conflicts.filter((field) => getHeads(finding, field).length > 1);
}

/**
 * @param {Finding} finding
 * @returns {ReviewState}
 */
export function getReviewState(finding) {
  if (getConflicts(finding).length > 0) return "conflict";
  const queuedEvents = getQueuedEvents(finding.id);
  const queuedReview = queuedEvents.findLast(({ field }) => field === "review");
  const queuedRepair = queuedEvents.findLast(({ field }) => field === "repaired");
  const status = queuedReview ? queuedReview.value : finding.review;
  if (status === "rejected") return status;
  if (queuedRepair ? queuedRepair.value : finding.status === "repaired") return "repaired";
  return status === "confirmed" ? status : "unreviewed";
}

/** @param {Finding} finding */
export function needsReview(finding) {
  return ["unreviewed", "conflict"].includes(getReviewState(finding));
}

/** @param {Finding} finding */
export function getNote(finding) {
  if (!getQueuedEvents(finding.id).some(({ field }) => field === "note")) return finding.note;
  const texts = new Set(getHeads(finding, "note").map(({ value }) => value));
  return [...texts].filter(Boolean).join("\n");
}

/** What their authors saw is unknown, so the events cover no evidence and supersede nothing. */
function migrateLegacyEdits() {
  for (const key of storage.listKeys().filter((key) => key.startsWith(LEGACY_STORAGE_PREFIX))) {
    const findingId = key.slice(LEGACY_STORAGE_PREFIX.length);
    const edit = /** @type {Partial<Finding>} */ (storage.get(key) ?? {});
    let isStored = true;
    for (const field of /** @type {const} */ (["review", "note"])) {
      const value = edit[field];
      if (value === undefined || value === resolveFinding(findingId)?.[field]) continue;
      const fields = { finding: findingId, field, value, author: null, time: null, evidence: {}, supersedes: [] };
      if (!enqueueEvent(createEvent(fields))) isStored = false;
    }
    if (isStored) storage.remove(key);
  }
}

/** A version 4 UUID. `crypto.randomUUID` exists only in secure contexts. */
function generateUuid() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  bytes[6] = (bytes[6] & 0x0f) | 0x40;
  bytes[8] = (bytes[8] & 0x3f) | 0x80;
  const hex = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}
