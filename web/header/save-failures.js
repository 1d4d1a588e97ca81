// Banners, visible in every view, for reviews that failed to save.

import { createElement, getElement } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { discardEvent, getFailedEntries, onSaveStateChange } from "../station/review-queue.js";

/** @import { QueueEntry } from "../station/review-queue.js" */

let renderedSignature = "";

export function initSaveFailureBanners() {
  onSaveStateChange(renderBanners);
}

function renderBanners() {
  const failures = getFailedEntries();
  const signature = JSON.stringify(failures);
  if (signature === renderedSignature) return;
  renderedSignature = signature;

  const retryableFailures = failures.filter(({ isRefused }) => !isRefused);
  const permanentFailures = failures.filter(({ isRefused }) => isRefused);
  const banners = permanentFailures.map(createRefusalBanner);
  if (retryableFailures.length > 0) banners.unshift(createRetryBanner(retryableFailures));
  getElement("save-failures").replaceChildren(...banners);
}

/** @param {QueueEntry[]} failures */
function createRetryBanner(failures) {
  const text = `${formatCount(failures.length, "review")} not saved yet: ${failures[0].errorMessage}. Trying again.`;
  return createElement("p", { className: "banner" }, text);
}

/**
 * A retry is unlikely to succeed, so the banner includes the note for the user to copy.
 * @param {QueueEntry} failure
 */
function createRefusalBanner({ event, errorMessage }) {
  const noteSuffix = event.field === "note" ? ` Its note: ${event.value}` : "";
  const text = `A review was not saved: ${errorMessage}.${noteSuffix}`;
  const discardButton = createElement("button", { type: "button", onclick: () => discardEvent(event.id) }, "Discard");
  return createElement("p", { className: "banner" }, text, discardButton);
}
