// The note editor, its save status, and the reviewer's name.

import { getElement, getElementOfType, setText } from "../shared/dom.js";
import {
  discardEvent, enqueueEvent, flushEvents, getSaveState, isUnsent, onSaveStateChange,
} from "../station/review-queue.js";
import { createEvent, getAuthor, getHeads, getNote, setAuthor } from "../station/reviews.js";
import { getShownEvidence } from "./shown-evidence.js";

/** @import { Finding, ReviewEvent } from "../station/api-types.js" */

const SAVE_STATE_LABELS = { saving: "Saving…", failed: "Not saved yet", saved: "Saved" };
const NOTE_DEBOUNCE_MS = 800;

const textArea = getElementOfType("note", HTMLTextAreaElement);
const authorInput = getElementOfType("author", HTMLInputElement);
/** @type {Finding | null} */
let currentFinding = null;
/**
 * What the text area was filled from. It is kept while the person types, even through a merge, so that the edit
 * supersedes only the notes that it contains.
 * @type {{ findingId: string, headIds: string[], lastEvent?: ReviewEvent } | null}
 */
let edit = null;
let wasEdited = false;

export function initNoteEditor() {
  textArea.addEventListener("input", saveNote);
  textArea.addEventListener("blur", () => {
    flushEvents();
    if (currentFinding) renderNote(currentFinding);
  });
  authorInput.value = getAuthor();
  authorInput.addEventListener("input", () => setAuthor(authorInput.value));
  onSaveStateChange(renderSaveState);
}

/** @param {Finding} finding */
export function renderNote(finding) {
  const isSameDefect = edit !== null && edit.findingId in finding.evidence;
  if (!isSameDefect) {
    flushEvents();
    wasEdited = false;
  }
  currentFinding = finding;
  if (!isSameDefect || document.activeElement !== textArea) {
    edit = { findingId: finding.id, headIds: getHeads(finding, "note").map(({ id }) => id) };
    const note = getNote(finding);
    if (textArea.value !== note) textArea.value = note;
  }
  renderSaveState();
}

/** Queues the text at each key press. The new event replaces the previous one if that was never sent. */
function saveNote() {
  if (!edit) return;
  const { findingId, headIds, lastEvent } = edit;
  let supersedes = headIds;
  if (lastEvent && isUnsent(lastEvent.id)) {
    discardEvent(lastEvent.id);
    supersedes = lastEvent.supersedes;
  } else if (lastEvent) {
    supersedes = [...headIds, lastEvent.id];
  }
  const evidence = getShownEvidence();
  edit.lastEvent = createEvent({ finding: findingId, field: "note", value: textArea.value, evidence, supersedes });
  enqueueEvent(edit.lastEvent, NOTE_DEBOUNCE_MS);
}

function renderSaveState() {
  const saveState = currentFinding ? getSaveState(currentFinding.id) : "saved";
  if (saveState !== "saved") wasEdited = true;
  const status = getElement("save-status");
  status.className = saveState;
  setText(status, wasEdited ? SAVE_STATE_LABELS[saveState] : "");
}
