// The export menu. It downloads with fetch(), so that it can display the message of an error response.

import { createElement, getElement, getElementOfType } from "../shared/dom.js";
import { fetchExport, getErrorMessage } from "../station/api.js";
import { flushEvents } from "../station/review-queue.js";

// The URL must stay valid while the browser shows its save dialog.
const OBJECT_URL_LIFETIME_MS = 60_000;

const menu = getElementOfType("export", HTMLDetailsElement);

export function initExportMenu() {
  for (const link of menu.querySelectorAll("a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      downloadExport(link.pathname);
    });
  }
  menu.addEventListener("toggle", () => {
    if (!menu.open) showStatus("");
  });
  addEventListener("pointerdown", ({ target }) => {
    const isInsideMenu = target instanceof Node && menu.contains(target);
    if (!isInsideMenu) menu.open = false;
  });
  addEventListener("keydown", ({ key }) => {
    if (key === "Escape") menu.open = false;
  });
}

/** @param {string} path */
async function downloadExport(path) {
  const fileName = path.split("/").at(-1);
  showStatus(`Preparing ${fileName}…`);
  try {
    // The export must include pending edits.
    await flushEvents();
    const blob = await fetchExport(path);
    const objectUrl = URL.createObjectURL(blob);
    const link = createElement("a", { href: objectUrl, download: fileName });
    link.click();
    setTimeout(() => URL.revokeObjectURL(objectUrl), OBJECT_URL_LIFETIME_MS);
    menu.open = false;
  } catch (error) {
    menu.open = true;
    showStatus(`Not exported: ${getErrorMessage(error)}`, "failed");
  }
}

/** @param {string} text An empty string hides the status. */
function showStatus(text, className = "") {
  const status = getElement("export-status");
  status.textContent = text;
  status.className = className;
  status.hidden = !text;
  status.scrollIntoView({ block: "nearest" });
}
