// A card for each drone, with its link status and its daemon's health.

import { createElement, createListRenderer, getElement, setStatus, setText } from "../shared/dom.js";
import { capitalize, formatAge, formatCount, formatDroneName, formatInteger, joinFields } from "../shared/format.js";
import { STALE_AFTER_S, getCurrentAge, runEverySecond } from "../station/staleness.js";
import { onChange, state } from "../station/state.js";

/** @import { Drone, DroneHealth } from "../station/api-types.js" */

/**
 * @typedef {Record<"root" | "name" | "summary" | "faults" | "radio" | "ip" | "position" | "details", HTMLElement>}
 *   CardParts
 */

export function initDroneCards() {
  const renderCards = createListRenderer(getElement("drones"), {
    templateId: "drone-card",
    getKey: ({ id }) => id,
    render: renderCard,
  });
  const renderPanel = () => {
    getElement("no-drones").hidden = state.drones.length > 0;
    renderCards(state.drones.toSorted(compareDrones));
    renderRadioStatus();
  };
  onChange(renderPanel);
  runEverySecond(renderPanel);
}

/**
 * Sorts online drones first, so that they are visible without scrolling, then by id.
 * @param {Drone} a
 * @param {Drone} b
 */
function compareDrones(a, b) {
  const offlineOrder = Number(isOffline(a)) - Number(isOffline(b));
  return offlineOrder || a.id - b.id;
}

/** @param {Drone} drone */
function isOffline(drone) {
  const minLinkAgeS = Math.min(drone.radio_age_s ?? Infinity, drone.ip_age_s ?? Infinity);
  return getCurrentAge(minLinkAgeS) > STALE_AFTER_S.link;
}

function renderRadioStatus() {
  const address = state.radio?.address;
  const isOpen = state.radio?.is_open;
  const prefix = isOpen ? "Radio on" : "Cannot open";
  const status = getElement("radio");
  status.classList.toggle("closed", !isOpen);
  setText(status, address ? `${prefix} ${address}` : "");
}

/**
 * @param {CardParts} card
 * @param {Drone} drone
 */
function renderCard(card, drone) {
  setText(card.name, formatDroneName(drone.id));
  renderAge(card.radio, drone.radio_age_s, STALE_AFTER_S.link);
  renderAge(card.ip, drone.ip_age_s, STALE_AFTER_S.link);
  renderAge(card.position, drone.position?.age_s, STALE_AFTER_S.position);
  renderHealth(card, drone.health);
}

/**
 * @param {HTMLElement} element
 * @param {number | null | undefined} reportedAgeS
 * @param {number} staleAfterS
 */
function renderAge(element, reportedAgeS, staleAfterS) {
  if (reportedAgeS == null) {
    setStatus(element, "absent", "None");
    return;
  }
  const ageS = getCurrentAge(reportedAgeS);
  if (ageS > staleAfterS) setStatus(element, "stale", `${formatAge(ageS)} ago`);
  else setStatus(element, "good", "Live");
}

/**
 * @param {CardParts} card
 * @param {DroneHealth | null} health
 */
function renderHealth(card, health) {
  const faults = (health?.faults ?? []).map(capitalize);
  const ageS = health ? getCurrentAge(health.age_s) : 0;
  const isStale = ageS > STALE_AFTER_S.health;
  card.root.classList.toggle("stale", isStale);

  if (!health) setStatus(card.summary, "stale", "No health report");
  else if (isStale) setStatus(card.summary, "stale", `Stale: ${formatAge(ageS)} old`);
  else if (faults.length > 0) setStatus(card.summary, "bad", formatCount(faults.length, "fault"));
  else setStatus(card.summary, "good", "Inspecting");

  if (card.faults.textContent !== faults.join("")) {
    const faultItems = faults.map((fault) => createElement("li", {}, fault));
    card.faults.replaceChildren(...faultItems);
  }
  setText(card.details, health ? formatHealthDetails(health) : "");
}

/** @param {DroneHealth} health */
function formatHealthDetails({ defects = 0, backlog = 0, provider }) {
  const backlogText = backlog > 0 ? `${formatInteger(backlog)} to send` : "all sent";
  return joinFields(`${formatCount(defects, "defect")} this flight`, backlogText, provider);
}
