// Tooltips and popups. Leaflet parses string content as HTML, so content is always passed as elements.

import { createElement } from "../shared/dom.js";
import {
  capitalize, formatCount, formatFindingTitle, formatMeters, formatTowerCoverage, formatTowerName, joinFields,
} from "../shared/format.js";
import { getReviewUrl } from "../shared/router.js";

/** @import { Finding, Tower } from "../station/api-types.js" */
/** @import { InspectionLayer, MapFeatures } from "./inspection-layer.js" */

const MAX_TOWERS = 2;
const MAX_FINDINGS = 4;

/**
 * @param {L.Map} map
 * @param {InspectionLayer} layer
 */
export function initPopups(map, layer) {
  const tooltip = L.tooltip({ direction: "right", offset: [18, 0], opacity: 1 });
  let isPopupOpen = false;
  map.on("popupopen popupclose", ({ type }) => {
    isPopupOpen = type === "popupopen";
  });
  map.on("mouseout movestart popupopen", () => tooltip.remove());
  map.on("mousemove", ({ containerPoint, latlng }) => {
    const features = layer.getFeaturesAt(containerPoint);
    map.getContainer().classList.toggle("over-symbol", Boolean(features));
    if (features && !isPopupOpen) tooltip.setLatLng(latlng).setContent(createContent(features)).addTo(map);
    else tooltip.remove();
  });
  map.on("click", ({ containerPoint }) => {
    const features = layer.getFeaturesAt(containerPoint);
    if (features) openPopup(map, features);
  });
}

/**
 * @param {L.Map} map
 * @param {MapFeatures} features Must not be empty.
 */
export function openPopup(map, features) {
  const { latitude, longitude } = features.findings[0] ?? features.towers[0];
  L.popup({ offset: [0, -6], minWidth: 220, maxWidth: 340, autoPanPaddingTopLeft: [70, 70] })
    .setLatLng([latitude, longitude])
    .setContent(createContent(features))
    .openOn(map);
}

/** @param {MapFeatures} features */
function createContent({ towers, findings }) {
  const content = createElement("div", { className: "callout" });
  content.append(...towers.slice(0, MAX_TOWERS).map(createTowerEntry));
  if (towers.length > MAX_TOWERS) content.append(createOverflowLabel(towers.length - MAX_TOWERS, "tower"));
  content.append(...findings.slice(0, MAX_FINDINGS).map(createFindingEntry));
  if (findings.length > MAX_FINDINGS) content.append(createOverflowLabel(findings.length - MAX_FINDINGS, "finding"));
  return content;
}

/**
 * @param {number} omittedCount
 * @param {string} noun
 */
function createOverflowLabel(omittedCount, noun) {
  const countText = formatCount(omittedCount, `more ${noun}`);
  return createElement("small", {}, `and ${countText}`);
}

/** @param {Tower} tower */
function createTowerEntry(tower) {
  const title = createElement("strong", {}, formatTowerName(tower));
  const caption = createElement("small", {}, joinFields(capitalize(tower.verdict_text), formatTowerCoverage(tower)));
  return createElement("p", {}, title, caption);
}

/** @param {Finding} finding */
function createFindingEntry(finding) {
  const accuracyText = finding.method === "camera" ? "where the camera was" : `±${formatMeters(finding.error_m ?? 0)}`;
  const title = createElement("strong", {}, formatFindingTitle(finding));
  const caption = createElement("small", {}, joinFields(finding.tower, accuracyText));
  return createElement("a", { href: getReviewUrl(finding.id) }, title, caption);
}
