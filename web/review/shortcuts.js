// Keyboard shortcuts of the review view. Each clicks the control that displays its key.

import { isViewOpen } from "../shared/router.js";

const NAVIGATION_SELECTORS = new Map([
  ["arrowleft", "#previous"],
  ["arrowup", "#previous"],
  ["arrowright", "#next"],
  ["arrowdown", "#next"],
]);
const ACTION_SELECTORS = new Map([
  ["c", "#confirm"],
  ["r", "#reject"],
  ["u", "#undo"],
  ["b", "[data-part=toggleBox]"],
  ["n", "label[for=note]"],
]);

export function initShortcuts() {
  addEventListener("keydown", handleKeyDown);
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (!isViewOpen("review") || hasModifier) return;
  const key = event.key.toLowerCase();
  if (event.target instanceof HTMLElement && event.target.matches("input, textarea, select")) {
    if (key === "escape") event.target.blur();
    return;
  }
  // Key repeat applies only to navigation, so that a held key cannot review several findings.
  if (event.repeat && ACTION_SELECTORS.has(key)) return;
  const selector = NAVIGATION_SELECTORS.get(key) ?? ACTION_SELECTORS.get(key);
  if (!selector) return;
  event.preventDefault();
  const control = document.querySelector(`#finding:not([hidden]) ${selector}`);
  if (control instanceof HTMLElement) control.click();
}
