// The map legend.

import { createElement, getElement } from "../shared/dom.js";
import { REVIEW_LABELS, REVIEW_STATES, TOWER_SYMBOLS, TOWER_SYMBOL_LABELS } from "../shared/format.js";
import { getErrorCircleIconUrl, getFlagIconUrl, getTowerIconUrl } from "./markers.js";

export function renderLegend() {
  for (const symbol of TOWER_SYMBOLS) addLegendEntry(getTowerIconUrl(symbol), TOWER_SYMBOL_LABELS[symbol]);
  for (const reviewState of REVIEW_STATES) addLegendEntry(getFlagIconUrl(reviewState), REVIEW_LABELS[reviewState]);
  addLegendEntry(getErrorCircleIconUrl(), "Position error");
}

/**
 * @param {string} iconUrl
 * @param {string} label
 */
function addLegendEntry(iconUrl, label) {
  const icon = createElement("img", { src: iconUrl, alt: "" });
  getElement("legend").append(createElement("li", {}, icon, label));
}
