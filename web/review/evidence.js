// A finding's evidence images: the crop with the defect's bounding box, and the context image.

import { getElement, getParts, setImageSource, setPressed, setText } from "../shared/dom.js";
import { isHistoryLoaded, onHistoryLoad, renderHistory } from "./history.js";
import { trackShownEvidence } from "./shown-evidence.js";

/** @import { Finding } from "../station/api-types.js" */

/**
 * @type {Record<"crop" | "context", HTMLImageElement>
 *   & Record<"cropLink" | "contextLink", HTMLAnchorElement>
 *   & Record<"cropCaption" | "contextCaption" | "toggleBox", HTMLElement>
 *   & { outline: SVGElement }}
 */
const parts = getParts(getElement("finding"));
/** @type {Finding | null} */
let currentFinding = null;
let isBoundingBoxEnabled = true;

export function initEvidence() {
  parts.crop.addEventListener("load", renderBoundingBox);
  parts.crop.addEventListener("load", updateShownEvidence);
  onHistoryLoad(updateShownEvidence);
  parts.toggleBox.addEventListener("click", () => {
    isBoundingBoxEnabled = !isBoundingBoxEnabled;
    renderBoundingBox();
  });
}

/** @param {Finding} finding */
export function renderEvidence(finding) {
  if (finding.id !== currentFinding?.id) {
    // Browsers display the previous image until the next one loads, so the user could review the wrong image.
    setImageSource(parts.crop, null);
    setImageSource(parts.context, null);
  }
  currentFinding = finding;
  setLinkedImage(parts.crop, parts.cropLink, finding.crop ?? finding.thumbnail);
  setLinkedImage(parts.context, parts.contextLink, finding.context);
  const hasOnlyThumbnail = !finding.crop && Boolean(finding.thumbnail);
  setText(parts.cropCaption, hasOnlyThumbnail ? "Thumbnail. The crop follows by network." : "Crop");
  setText(parts.contextCaption, finding.context ? "Context" : "The context follows by network.");
  renderBoundingBox();
  renderHistory(finding);
  updateShownEvidence();
}

function updateShownEvidence() {
  if (!currentFinding) return;
  const url = currentFinding.crop ?? currentFinding.thumbnail;
  const isImageLoaded = !url || (parts.crop.complete && parts.crop.naturalWidth > 0);
  // The history has the images of merged findings, and a thumbnail that is newer than the crop.
  const revisions = Object.values(currentFinding.evidence);
  const needsHistory = revisions.length > 1 || (url !== null && !url.endsWith(`-${revisions[0]}.jpg`));
  trackShownEvidence(currentFinding, isImageLoaded && (!needsHistory || isHistoryLoaded(currentFinding)));
}

/**
 * @param {HTMLImageElement} image
 * @param {HTMLAnchorElement} link
 * @param {string | null} url
 */
function setLinkedImage(image, link, url) {
  setImageSource(image, url);
  if (url) link.href = url;
  else link.removeAttribute("href");
}

function renderBoundingBox() {
  const { naturalWidth: width, naturalHeight: height, complete } = parts.crop;
  const box = currentFinding?.crop ? currentFinding.crop_box : null;
  const isImageLoaded = complete && width > 0;
  const isVisible = box != null && isBoundingBoxEnabled && isImageLoaded;
  parts.toggleBox.hidden = !box;
  setPressed(parts.toggleBox, isBoundingBoxEnabled);
  parts.outline.toggleAttribute("hidden", !isVisible);
  if (!isVisible) return;

  // A viewBox of the image's natural size gives the SVG the same scale and centering as the image.
  parts.outline.setAttribute("viewBox", `0 0 ${width} ${height}`);
  const [left, top, right, bottom] = box;
  for (const rectangle of parts.outline.children) {
    rectangle.setAttribute("x", String(left * width));
    rectangle.setAttribute("y", String(top * height));
    rectangle.setAttribute("width", String((right - left) * width));
    rectangle.setAttribute("height", String((bottom - top) * height));
  }
}
