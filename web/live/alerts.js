// A card for each new finding, newest first.

import { createListRenderer, getElement, setImageSource, setStatus, setText } from "../shared/dom.js";
import {
  REVIEW_LABELS, formatClass, formatDroneName, formatFindingName, formatScore, formatTime, joinFields,
} from "../shared/format.js";
import { getReviewUrl } from "../shared/router.js";
import { getReviewState } from "../station/reviews.js";
import { runEverySecond } from "../station/staleness.js";
import { onChange, state } from "../station/state.js";

/** @import { Finding } from "../station/api-types.js" */

/** @typedef {{ findingId: string, receivedAt: number }} Alert */
/**
 * @typedef {{ root: HTMLAnchorElement, picture: HTMLImageElement }
 *   & Record<"class" | "place" | "details" | "drone" | "review", HTMLElement>} CardParts
 */

const INITIAL_CARD_COUNT = 5;
const MAX_CARD_COUNT = 20;
const HIGHLIGHT_DURATION_MS = 60_000;

/** @type {Alert[]} Newest first. */
let alerts = [];

export function initAlerts() {
  const container = getElement("alerts");
  const renderCards = createListRenderer(container, {
    templateId: "alert-card",
    getKey: ({ findingId }) => findingId,
    render: renderCard,
  });
  onChange(({ findingsChanged, isInitial, newFindings }) => {
    if (!findingsChanged) return;
    if (isInitial) {
      const latestFindings = [...state.findings.values()].slice(-INITIAL_CARD_COUNT);
      addAlerts(latestFindings, -Infinity);
    } else {
      addAlerts(newFindings.slice(-MAX_CARD_COUNT), performance.now());
    }
    getElement("no-alerts").hidden = alerts.length > 0;
    renderCards(alerts);
    if (newFindings.length > 0) container.scrollTop = 0;
  });
  runEverySecond(() => renderCards(alerts));
}

/**
 * Also drops the alerts of removed findings.
 * @param {Finding[]} findings Oldest first.
 * @param {number} receivedAt
 */
function addAlerts(findings, receivedAt) {
  const newAlerts = findings.map(({ id }) => ({ findingId: id, receivedAt })).reverse();
  const validAlerts = [...newAlerts, ...alerts].filter(({ findingId }) => state.findings.has(findingId));
  alerts = validAlerts.slice(0, MAX_CARD_COUNT);
}

/**
 * @param {CardParts} card
 * @param {Alert} alert
 */
function renderCard(card, { findingId, receivedAt }) {
  const finding = state.findings.get(findingId);
  if (!finding) return;
  const reviewState = getReviewState(finding);
  const isReviewed = reviewState !== "unreviewed";
  const isNew = !isReviewed && performance.now() - receivedAt < HIGHLIGHT_DURATION_MS;
  const hasMultipleDrones = state.drones.length > 1;
  const droneName = hasMultipleDrones && finding.drone != null ? formatDroneName(finding.drone) : "";
  const timeText = finding.utc ? formatTime(finding.utc) : null;

  card.root.href = getReviewUrl(findingId);
  card.root.classList.toggle("new", isNew);
  setImageSource(card.picture, finding.crop ?? finding.thumbnail);
  setText(card.class, formatClass(finding.class));
  setText(card.place, joinFields(formatFindingName(finding), finding.tower));
  setText(card.details, joinFields(formatScore(finding.score), timeText));
  setText(card.drone, droneName);
  card.review.hidden = !isReviewed && !isNew;
  if (isReviewed) setStatus(card.review, reviewState, REVIEW_LABELS[reviewState]);
  else setStatus(card.review, "new", "New");
}
