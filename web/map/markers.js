// Canvas markers for towers and findings. Their shapes and glyphs distinguish them without color.

import { createElement } from "../shared/dom.js";

/** @import { ReviewState, TowerSymbol } from "../shared/format.js" */

const BLACK = "#101820";
const RED = "#c4161c";
const CIRCLE = new Path2D("M-12 0a12 12 0 1 0 24 0a12 12 0 1 0-24 0");

/**
 * The paths are centered on the origin and about 26 pixels wide.
 * @type {Record<TowerSymbol, { shape: Path2D, fillColor: string, glyph: Path2D, glyphColor: string }>}
 */
const TOWER_STYLES = {
  defect: {
    shape: new Path2D("M0-15 15 0 0 15-15 0Z"),
    fillColor: RED,
    glyph: new Path2D("M0-7V1M0 6v.1"),
    glyphColor: "#fff",
  },
  not_seen_well: {
    shape: new Path2D("M0-15 15 11H-15Z"),
    fillColor: "#ffc21a",
    glyph: new Path2D("M-3-3a3 3 0 1 1 4.5 2.6Q0 .5 0 2M0 7v.1"),
    glyphColor: BLACK,
  },
  nothing_found: {
    shape: CIRCLE,
    fillColor: "#c3d3e4",
    glyph: new Path2D("M-5 0H5"),
    glyphColor: BLACK,
  },
  checked: {
    shape: CIRCLE,
    fillColor: "#0c7336",
    glyph: new Path2D("M-5.5 0-1.5 4 5.5-4"),
    glyphColor: "#fff",
  },
  not_visited: {
    shape: new Path2D("M-9-9H9V9H-9Z"),
    fillColor: "#fff",
    glyph: new Path2D(),
    glyphColor: BLACK,
  },
};

/** @type {Record<ReviewState, { fillColor: string, strokeColor: string, textColor: string }>} */
const FINDING_STYLES = {
  unreviewed: { fillColor: "#fff", strokeColor: RED, textColor: "#a31016" },
  confirmed: { fillColor: RED, strokeColor: RED, textColor: "#fff" },
  conflict: { fillColor: "#ffc21a", strokeColor: RED, textColor: BLACK },
  repaired: { fillColor: "#fff", strokeColor: "#5c6873", textColor: "#48535e" },
  rejected: { fillColor: "#e4e8ec", strokeColor: "#5c6873", textColor: "#48535e" },
};

export const FLAG_HEIGHT_PX = 24;
/** A flag is drawn this far above its finding's position, which the tower's marker usually covers. */
export const FLAG_OFFSET_PX = 32;
const FONT = `700 14px ${getComputedStyle(document.body).fontFamily}`;

/**
 * Returns the 2D context of `canvas`, with the text style that the drawing functions require.
 * @param {HTMLCanvasElement} canvas
 */
export function getMarkerContext(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("cannot create a 2D canvas context");
  context.font = FONT;
  context.textAlign = "center";
  context.textBaseline = "middle";
  context.lineJoin = "round";
  return context;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} x
 * @param {number} y
 * @param {TowerSymbol} status
 */
export function drawTower(context, x, y, status, scale = 1) {
  const style = TOWER_STYLES[status] ?? TOWER_STYLES.not_visited;
  context.save();
  context.translate(x, y);
  context.scale(scale, scale);
  context.lineJoin = "round";
  context.lineCap = "round";
  context.fillStyle = style.fillColor;
  context.strokeStyle = BLACK;
  context.lineWidth = 1.5;
  context.fill(style.shape);
  context.stroke(style.shape);
  context.strokeStyle = style.glyphColor;
  context.lineWidth = 2.6;
  context.stroke(style.glyph);
  context.restore();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} x
 * @param {number} y
 * @param {string} text
 */
export function drawLabel(context, x, y, text) {
  context.fillStyle = BLACK;
  context.strokeStyle = "#fff";
  context.lineWidth = 4;
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

/**
 * Fills `circles` as one path, so that opacity does not accumulate where they overlap.
 * @param {CanvasRenderingContext2D} context
 * @param {{ x: number, y: number, radius: number }[]} circles
 * @param {ReviewState} reviewState
 */
export function drawErrorCircles(context, circles, reviewState) {
  const color = FINDING_STYLES[reviewState].strokeColor;
  context.save();
  context.beginPath();
  for (const { x, y, radius } of circles) {
    context.moveTo(x + radius, y);
    context.arc(x, y, radius, 0, 2 * Math.PI);
  }
  context.fillStyle = color;
  context.strokeStyle = color;
  context.lineWidth = 1.5;
  context.globalAlpha = 0.1;
  context.fill();
  context.globalAlpha = 0.7;
  context.stroke();
  context.restore();
}

/**
 * Draws a dot at the finding's position and a leader line up to its flag.
 * @param {CanvasRenderingContext2D} context
 * @param {number} x
 * @param {number} y
 * @param {ReviewState} reviewState
 */
export function drawFlagPole(context, x, y, reviewState) {
  context.fillStyle = FINDING_STYLES[reviewState].strokeColor;
  context.fillRect(x - 1, y - FLAG_OFFSET_PX, 2, FLAG_OFFSET_PX);
  context.beginPath();
  context.arc(x, y, 4, 0, 2 * Math.PI);
  context.fill();
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 */
export function measureFlagWidth(context, text) {
  return Math.max(FLAG_HEIGHT_PX + 2, context.measureText(text).width + 14);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {number} x
 * @param {number} y
 * @param {string} text
 * @param {ReviewState} reviewState
 */
export function drawFlag(context, x, y, text, reviewState) {
  const style = FINDING_STYLES[reviewState];
  const width = measureFlagWidth(context, text);
  context.beginPath();
  context.roundRect(x - width / 2, y - FLAG_HEIGHT_PX / 2, width, FLAG_HEIGHT_PX, 6);
  context.fillStyle = style.fillColor;
  context.strokeStyle = style.strokeColor;
  context.lineWidth = 2;
  context.fill();
  context.stroke();
  context.fillStyle = style.textColor;
  context.fillText(text, x, y + 1);
  if (reviewState === "rejected") context.fillRect(x - width / 2 + 4, y - 1, width - 8, 2);
}

/** @type {Map<string, string>} */
const iconUrlCache = new Map();

/**
 * Returns a data URL of a 32-pixel icon at 3x resolution, for the legend and lists.
 * @param {string} cacheKey
 * @param {(context: CanvasRenderingContext2D) => void} drawMarker
 */
function getIconUrl(cacheKey, drawMarker) {
  const cachedUrl = iconUrlCache.get(cacheKey);
  if (cachedUrl) return cachedUrl;
  const canvas = createElement("canvas", { width: 96, height: 96 });
  const context = getMarkerContext(canvas);
  context.setTransform(3, 0, 0, 3, 48, 48);
  drawMarker(context);
  const url = canvas.toDataURL();
  iconUrlCache.set(cacheKey, url);
  return url;
}

/** @param {TowerSymbol} status */
export function getTowerIconUrl(status) {
  return getIconUrl(status, (context) => drawTower(context, 0, 0, status));
}

/** @param {ReviewState} reviewState */
export function getFlagIconUrl(reviewState) {
  return getIconUrl(reviewState, (context) => drawFlag(context, 0, 0, "7", reviewState));
}

export function getErrorCircleIconUrl() {
  return getIconUrl("error", (context) => drawErrorCircles(context, [{ x: 0, y: 0, radius: 14 }], "unreviewed"));
}
