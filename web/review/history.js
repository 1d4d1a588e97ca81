// All images of a finding and of those that are merged into it, with the controls that undo and redo a merge.

import { createElement, getElement } from "../shared/dom.js";
import { formatCaptureTime, formatDroneName, formatFindingName, joinFields } from "../shared/format.js";
import { fetchFindingDetails } from "../station/api.js";
import { recordDecision } from "./decisions.js";

/** @import { Finding, FindingDetails, Member } from "../station/api-types.js" */

const RETRY_INTERVAL_MS = 2_000;

const container = getElement("history");
/** @type {Finding | null} */
let currentFinding = null;
let isFetching = false;
let renderedSignature = "";
/** The evidence whose images have loaded, as JSON. */
let loadedEvidence = "";
let handleLoad = () => {};

/** @param {() => void} listener */
export function onHistoryLoad(listener) {
  handleLoad = listener;
}

/** @param {Finding} finding */
export function isHistoryLoaded(finding) {
  return loadedEvidence === JSON.stringify(finding.evidence);
}

/** @param {Finding} finding */
export function renderHistory(finding) {
  if (finding === currentFinding) return;
  if (finding.id !== currentFinding?.id) {
    container.replaceChildren();
    renderedSignature = "";
    loadedEvidence = "";
  }
  currentFinding = finding;
  loadDetails();
}

/** One request is in flight at a time, so that a held arrow key does not send one for each finding. */
async function loadDetails() {
  const finding = currentFinding;
  if (isFetching || !finding) return;
  isFetching = true;
  const details = await fetchFindingDetails(finding.id).catch(() => null);
  isFetching = false;
  if (finding !== currentFinding) loadDetails();
  else if (!details) setTimeout(loadDetails, RETRY_INTERVAL_MS);
  else if (details.id === finding.id) renderMembers(details);
}

/** @param {FindingDetails} details */
async function renderMembers(details) {
  const { members, detach_events: detachEvents, evidence } = details;
  const signature = JSON.stringify([members, detachEvents, evidence]);
  if (signature === renderedSignature) return;
  renderedSignature = signature;
  const revisionCount = new Set(members[0].images.map(({ revision }) => revision)).size;
  const hasHistory = members.length > 1 || revisionCount > 1 || detachEvents.length > 0;
  container.replaceChildren(...(hasHistory ? members.map((member) => createMemberSection(member, details)) : []));

  const results = await Promise.allSettled(Array.from(container.querySelectorAll("img"), (image) => image.decode()));
  if (signature !== renderedSignature) return;
  if (results.some(({ status }) => status === "rejected")) {
    renderedSignature = "";
    setTimeout(loadDetails, RETRY_INTERVAL_MS);
    return;
  }
  loadedEvidence = JSON.stringify(evidence);
  handleLoad();
}

/**
 * @param {Member} member
 * @param {FindingDetails} details
 */
function createMemberSection(member, details) {
  const droneName = member.drone == null ? null : formatDroneName(member.drone);
  const caption = joinFields(droneName, formatCaptureTime(member.captured_at), `Inspection ${member.inspection}`);
  const title = createElement("p", {}, formatFindingName(member), " ", createElement("small", {}, caption));
  const header = createElement("header", {}, title);

  const detachEvents = details.detach_events.filter(({ finding }) => finding === member.id);
  const isDetached = detachEvents.length > 0;
  if (isDetached || member.id !== details.id) {
    const button = createElement("button", { type: "button" }, isDetached ? "Merge again" : "Not the same defect");
    button.addEventListener("click", () => {
      button.disabled = true;
      renderedSignature = "";
      recordDecision(member.id, "detached", !isDetached, detachEvents);
    });
    header.append(button);
  }

  const cropRevisions = new Set(member.images.filter(({ kind }) => kind === "crop").map(({ revision }) => revision));
  const links = member.images
    .filter(({ kind, revision }) => kind !== "thumbnail" || !cropRevisions.has(revision))
    .map(({ kind, revision, path }) => {
      const image = createElement("img", { src: path, alt: `${kind}, revision ${revision}` });
      return createElement("a", { href: path, target: "_blank" }, image);
    });
  return createElement("section", {}, header, createElement("div", {}, ...links));
}
