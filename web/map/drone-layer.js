// Map layer with each drone's position, heading and track.

import { createElement, setText } from "../shared/dom.js";
import { formatAge, formatDroneName, joinFields } from "../shared/format.js";
import { STALE_AFTER_S, getCurrentAge } from "../station/staleness.js";
import { state } from "../station/state.js";

/** @import { Drone, TrackPoint } from "../station/api-types.js" */

/**
 * @typedef {object} DroneOverlay
 * @property {HTMLElement} iconElement Contains `arrow` and `label`.
 * @property {HTMLElement} arrow
 * @property {HTMLElement} label
 * @property {L.Marker} marker
 * @property {L.Polyline} trackLine
 * @property {L.LayerGroup} layerGroup
 * @property {TrackPoint[]} [renderedTrack]
 */

const DRONE_COLORS = ["#0b5cd5", "#7a1fc2", "#00747d", "#b3127c", "#8a4b00"];

export class DroneLayer {
  #map;
  /** @type {Map<number, DroneOverlay>} Keyed by drone id. */
  #overlays = new Map();

  /** @param {L.Map} map */
  constructor(map) {
    this.#map = map;
  }

  redraw() {
    for (const [droneId, { layerGroup }] of this.#overlays) {
      if (state.drones.some((drone) => drone.id === droneId)) continue;
      layerGroup.remove();
      this.#overlays.delete(droneId);
    }
    for (const drone of state.drones) {
      const overlay = this.#overlays.get(drone.id) ?? this.#addOverlay(drone.id);
      renderTrack(overlay, state.tracks.get(drone.id));
      renderPosition(overlay, drone);
    }
  }

  getTrackBounds() {
    const trackBounds = Array.from(this.#overlays.values(), ({ trackLine }) => trackLine.getBounds());
    return trackBounds.filter((bounds) => bounds.isValid());
  }

  /**
   * @param {number} droneId
   * @returns {DroneOverlay}
   */
  #addOverlay(droneId) {
    // Drone 1 has the first color. Adding the length keeps the index of drone 0 non-negative.
    const color = DRONE_COLORS[(droneId - 1 + DRONE_COLORS.length) % DRONE_COLORS.length];
    const arrow = createElement("span", { className: "drone-arrow" });
    const label = createElement("span", { className: "drone-label" });
    const iconElement = createElement("div", { className: "drone" }, arrow, label);
    iconElement.style.setProperty("--drone-colour", color);
    const icon = L.divIcon({ html: iconElement, className: "", iconSize: [40, 40] });
    const marker = L.marker([0, 0], { icon, interactive: false, keyboard: false });
    const trackLine = L.polyline([], { color, weight: 3, opacity: 0.75, interactive: false });
    const layerGroup = L.layerGroup([trackLine]).addTo(this.#map);
    const overlay = { iconElement, arrow, label, marker, trackLine, layerGroup };
    this.#overlays.set(droneId, overlay);
    return overlay;
  }
}

/**
 * @param {DroneOverlay} overlay
 * @param {TrackPoint[] | undefined} track
 */
function renderTrack(overlay, track) {
  if (overlay.renderedTrack === track) return;
  overlay.renderedTrack = track;
  overlay.trackLine.setLatLngs(track ?? []);
}

/**
 * @param {DroneOverlay} overlay
 * @param {Drone} drone
 */
function renderPosition({ iconElement, arrow, label, marker, layerGroup }, { id, position }) {
  if (!position) {
    layerGroup.removeLayer(marker);
    return;
  }
  const ageS = getCurrentAge(position.age_s);
  const isStale = ageS > STALE_AFTER_S.position;
  marker.setLatLng([position.latitude, position.longitude]);
  layerGroup.addLayer(marker);
  marker.setZIndexOffset(isStale ? 0 : 1000);
  iconElement.classList.toggle("stale", isStale);
  arrow.classList.toggle("no-heading", position.heading_deg == null);
  arrow.style.rotate = `${position.heading_deg ?? 0}deg`;
  const ageText = isStale ? `${formatAge(ageS)} ago` : null;
  setText(label, joinFields(formatDroneName(id), ageText));
}
