// The review events that the ground station has not confirmed yet. Each has its own localStorage key, so that tabs
// cannot overwrite each other's, and is retried until it is saved. The station ignores a repeated event.

import { storage } from "../shared/storage.js";
import { ResponseError, getErrorMessage, postReviewEvent } from "./api.js";
import { emitChange, onChange, resolveFinding, state } from "./state.js";

/** @import { ReviewEvent } from "./api-types.js" */

/**
 * @typedef {object} QueueEntry
 * @property {ReviewEvent} event
 * @property {number} queuedAt Unix time in milliseconds.
 * @property {boolean} [wasSent] Whether the station may have received it.
 * @property {number} [savedAt] The `performance.now()` at which the save succeeded.
 * @property {string | null} [errorMessage] Set if the last save failed.
 * @property {boolean} [isRefused] Whether the station answered that the event is invalid.
 */

const STORAGE_PREFIX = "review-event:";
const RETRY_INTERVAL_MS = 2_000;
// An entry of another tab is sent by this one after this time, because that tab may have been closed.
const FOREIGN_ENTRY_TIMEOUT_MS = 10_000;
const REFUSAL_STATUSES = [400, 404, 413, 422];

/** @type {Map<string, QueueEntry>} Keyed by event id, oldest first. */
const entries = new Map();
/** @type {(() => void)[]} */
const saveStateListeners = [];
/** @type {number | undefined} */
let flushTimer;
let lastFlush = Promise.resolve();
/** True while `lastFlush` has not started. */
let isFlushQueued = false;

export function initReviewQueue() {
  loadStoredEntries(-Infinity);
  onChange(() => {
    removeSyncedEntries();
    loadStoredEntries(FOREIGN_ENTRY_TIMEOUT_MS);
  });
  addEventListener("pagehide", flushEvents);
}

/**
 * The queued events of the finding `findingId` and of those that are merged into it, oldest first.
 * @param {string} findingId
 */
export function getQueuedEvents(findingId) {
  return getEntries(findingId).map(({ event }) => event);
}

/**
 * @param {ReviewEvent} event
 * @param {number} delayMs The time until it is sent.
 * @returns {boolean} Whether it is in localStorage.
 */
export function enqueueEvent(event, delayMs = 0) {
  const entry = { event, queuedAt: Date.now() };
  entries.set(event.id, entry);
  storage.set(STORAGE_PREFIX + event.id, entry);
  if (delayMs > 0) scheduleFlush(delayMs);
  else flushEvents();
  emitQueueChange([entry]);
  return storage.get(STORAGE_PREFIX + event.id) !== null;
}

/** @param {string} eventId */
export function isUnsent(eventId) {
  const entry = entries.get(eventId);
  return entry !== undefined && !entry.wasSent;
}

/** @param {string} eventId */
export function discardEvent(eventId) {
  const entry = entries.get(eventId);
  entries.delete(eventId);
  storage.remove(STORAGE_PREFIX + eventId);
  if (entry) emitQueueChange([entry]);
}

/** @param {string} findingId */
export function getSaveState(findingId) {
  const unsavedEntries = getEntries(findingId).filter(({ savedAt }) => !savedAt);
  if (unsavedEntries.length === 0) return "saved";
  return unsavedEntries.some(({ errorMessage }) => errorMessage) ? "failed" : "saving";
}

export function getFailedEntries() {
  return [...entries.values()].filter(({ errorMessage }) => errorMessage);
}

/** @param {() => void} listener */
export function onSaveStateChange(listener) {
  saveStateListeners.push(listener);
}

/** Returns a promise that resolves after one attempt to save the queue. */
export function flushEvents() {
  if (!isFlushQueued) {
    isFlushQueued = true;
    lastFlush = lastFlush.then(() => {
      isFlushQueued = false;
      return saveEntries();
    });
  }
  return lastFlush;
}

/** @param {string} findingId */
function getEntries(findingId) {
  const matches = [];
  for (const entry of entries.values()) {
    const subjectId = entry.event.finding;
    if (subjectId === findingId || state.rootIds.get(subjectId) === findingId) matches.push(entry);
  }
  return matches;
}

/** @param {number} minAgeMs */
function loadStoredEntries(minAgeMs) {
  const loadedEntries = storage
    .listKeys()
    .filter((key) => key.startsWith(STORAGE_PREFIX) && !entries.has(key.slice(STORAGE_PREFIX.length)))
    .flatMap((key) => {
      const entry = /** @type {QueueEntry | null} */ (storage.get(key));
      const isDue = entry?.event && key === STORAGE_PREFIX + entry.event.id && Date.now() - entry.queuedAt >= minAgeMs;
      return isDue ? [entry] : [];
    })
    .sort((a, b) => a.queuedAt - b.queuedAt);
  if (loadedEntries.length === 0) return;
  for (const entry of loadedEntries) entries.set(entry.event.id, entry);
  flushEvents();
  emitQueueChange(loadedEntries);
}

async function saveEntries() {
  /** @type {string | null} After a link failure, the remaining events are not tried. */
  let linkErrorMessage = null;
  for (const entry of [...entries.values()]) {
    if (entry.savedAt || !entries.has(entry.event.id)) continue;
    if (linkErrorMessage) {
      entry.errorMessage = linkErrorMessage;
      continue;
    }
    await saveEntry(entry);
    if (!entry.isRefused) linkErrorMessage = entry.errorMessage ?? null;
  }
  emitQueueChange([]);
  if (getFailedEntries().length > 0) scheduleFlush(RETRY_INTERVAL_MS);
}

/** @param {QueueEntry} entry */
async function saveEntry(entry) {
  entry.wasSent = true;
  try {
    await postReviewEvent(entry.event);
    entry.savedAt = performance.now();
    entry.errorMessage = null;
    storage.remove(STORAGE_PREFIX + entry.event.id);
  } catch (error) {
    entry.errorMessage = getErrorMessage(error);
    entry.isRefused = error instanceof ResponseError && REFUSAL_STATUSES.includes(error.status);
  }
}

/** @param {number} delayMs */
function scheduleFlush(delayMs) {
  clearTimeout(flushTimer);
  flushTimer = setTimeout(flushEvents, delayMs);
}

/** Removes the entries saved before `state.requestedAt`. The response to an earlier request may lack their events. */
function removeSyncedEntries() {
  const syncedEntries = [...entries.values()].filter(({ savedAt }) => savedAt && savedAt < state.requestedAt);
  for (const { event } of syncedEntries) entries.delete(event.id);
  if (syncedEntries.length > 0) emitQueueChange(syncedEntries);
}

/** @param {QueueEntry[]} changedEntries Those that were added or removed. */
function emitQueueChange(changedEntries) {
  for (const listener of saveStateListeners) listener();
  // Deferred, because a listener must not receive this change before the response that is being applied.
  queueMicrotask(() => {
    const findings = new Set(changedEntries.flatMap(({ event }) => resolveFinding(event.finding) ?? []));
    const findingUpdates = Array.from(findings, (finding) => ({ previous: finding, current: finding }));
    if (findingUpdates.length > 0) emitChange({ findingUpdates });
  });
}
