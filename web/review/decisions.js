// Records a person's decisions as review events, and undoes them.

import { enqueueEvent } from "../station/review-queue.js";
import { createEvent } from "../station/reviews.js";
import { getShownEvidence } from "./shown-evidence.js";

/** @import { ReviewEvent, ReviewField, ReviewValue } from "../station/api-types.js" */

/** @type {{ event: ReviewEvent, ownIds: string[], supersededEvents: ReviewEvent[] }[]} */
const undoStack = [];

/**
 * @param {string} findingId
 * @param {ReviewField} field
 * @param {ReviewValue} value
 * @param {ReviewEvent[]} supersededEvents The heads of `field` that are displayed.
 */
export function recordDecision(findingId, field, value, supersededEvents) {
  const supersedes = supersededEvents.map(({ id }) => id);
  const event = createEvent({ finding: findingId, field, value, evidence: getShownEvidence(), supersedes });
  undoStack.push({ event, ownIds: [event.id], supersededEvents });
  enqueueEvent(event);
}

export function canUndo() {
  return undoStack.length > 0;
}

/**
 * Restores the values that the last decision superseded, with their authors and evidence. It supersedes only that
 * decision, so that it conflicts with a later one by another person.
 * @returns {string | undefined} The id of the finding.
 */
export function undoDecision() {
  const entry = undoStack.pop();
  if (!entry) return undefined;
  const { finding, field } = entry.event;
  const supersedes = entry.ownIds;
  const emptyValue = { review: null, note: "", repaired: false, detached: false }[field];
  const events = entry.supersededEvents
    .filter(({ value }) => value !== emptyValue)
    .map((event) => createEvent({ ...event, finding, supersedes }));
  if (events.length === 0) events.push(createEvent({ finding, field, value: emptyValue, evidence: {}, supersedes }));
  for (const event of events) enqueueEvent(event);

  // An earlier decision that was restored is now represented by the new events.
  for (const { ownIds } of undoStack) {
    for (const { id, value } of entry.supersededEvents) {
      if (ownIds.includes(id)) ownIds.push(...events.filter((event) => event.value === value).map((event) => event.id));
    }
  }
  return finding;
}
