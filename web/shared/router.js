// Shows the view that the URL fragment selects: #live, #towers, #review or #review/FINDING_ID.

import { getElement } from "./dom.js";

/** @typedef {"live" | "review" | "towers"} View */
/** @typedef {(findingId: string | undefined) => void} RouteHandler */

/** @type {View[]} */
const VIEWS = ["live", "review", "towers"];
const DEFAULT_VIEW = "live";

/** @type {{ view: View, handler: RouteHandler }[]} */
const routes = [];

export function initRouter() {
  addEventListener("hashchange", dispatchRoute);
  dispatchRoute();
}

/** @param {View} view */
export function isViewOpen(view) {
  return !getElement(view).hidden;
}

/**
 * Calls `handler` on each navigation to `view`, with the finding id from the URL fragment, if any.
 * @param {View} view
 * @param {RouteHandler} handler
 */
export function onViewOpen(view, handler) {
  routes.push({ view, handler });
}

/** @param {View} view */
export function openView(view) {
  history.pushState(null, "", `#${view}`);
  dispatchRoute();
}

/** @param {string} findingId */
export function getReviewUrl(findingId) {
  return `#review/${findingId}`;
}

function dispatchRoute() {
  const [viewName, findingId] = location.hash.slice(1).split("/");
  const activeView = VIEWS.find((view) => view === viewName) ?? DEFAULT_VIEW;
  for (const view of VIEWS) {
    const isActive = view === activeView;
    getElement(view).hidden = !isActive;
    const link = document.querySelector(`nav a[href="#${view}"]`);
    link?.setAttribute("aria-current", isActive ? "page" : "false");
  }
  for (const { view, handler } of routes) {
    if (view === activeView) handler(findingId);
  }
}
