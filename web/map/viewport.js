// Controls the map's center and zoom: it fits all data, follows one drone, or leaves them to the user.

import { getElement, getElementOfType, setPressed, setText } from "../shared/dom.js";
import { formatDroneName } from "../shared/format.js";
import { hasPosition, onChange, state } from "../station/state.js";

/** @import { GeoPoint } from "../station/api-types.js" */
/** @import { DroneLayer } from "./drone-layer.js" */

/** @typedef {"fit-all" | "follow" | "manual"} ViewportMode */

const DETAIL_ZOOM = 19;
const MIN_FOLLOW_ZOOM = DETAIL_ZOOM - 2;
/** @type {Record<"paddingTopLeft" | "paddingBottomRight", L.PointTuple>} Excludes the controls and the legend. */
const PADDING_PX = { paddingTopLeft: [56, 110], paddingBottomRight: [56, 130] };
const EDGE_MARGIN_FRACTION = 0.04;

const showAllButton = getElement("show-all");
const followButton = getElementOfType("follow-drone", HTMLButtonElement);

function getLocatedDrones() {
  return state.drones.filter(({ position }) => position);
}

export class ViewportController {
  #map;
  #droneLayer;
  /** @type {ViewportMode} */
  #mode = "fit-all";
  /** @type {number | null} Null unless the mode is "follow". */
  #followedDroneId = null;
  #isProgrammaticMove = false;
  /** Contains the towers and findings. It shrinks only with a snapshot. */
  #featureBounds = L.latLngBounds([]);

  /**
   * @param {L.Map} map
   * @param {DroneLayer} droneLayer
   */
  constructor(map, droneLayer) {
    this.#map = map;
    this.#droneLayer = droneLayer;
    onChange(({ isSnapshot, findingUpdates, towerUpdates }) => {
      if (isSnapshot) this.#featureBounds = L.latLngBounds([]);
      for (const { current } of [...findingUpdates, ...towerUpdates]) {
        if (current && hasPosition(current)) this.#featureBounds.extend([current.latitude, current.longitude]);
      }
    });
    map.on("dragstart autopanstart", () => this.#setMode("manual"));
    map.on("keydown", ({ originalEvent }) => {
      if (originalEvent.key.startsWith("Arrow")) this.#setMode("manual");
    });
    map.on("zoomstart", () => {
      if (!this.#isProgrammaticMove && this.#mode === "fit-all") this.#setMode("manual");
    });
    map.on("resize", () => this.update({ forceRefit: true }));
    showAllButton.addEventListener("click", () => this.#setMode("fit-all"));
    followButton.addEventListener("click", () => this.#followNextDrone());
  }

  update({ forceRefit = false } = {}) {
    const bounds = this.#getDataBounds();
    const drones = getLocatedDrones();
    getElement("map-empty").hidden = bounds.isValid();
    followButton.disabled = drones.length === 0;
    if (!bounds.isValid() || this.#map.getSize().x === 0) return;

    if (this.#mode === "fit-all" && (forceRefit || this.#needsRefit(bounds))) {
      const options = { ...PADDING_PX, maxZoom: DETAIL_ZOOM, animate: false };
      this.#runProgrammaticMove(() => this.#map.fitBounds(bounds, options));
    }
    const followedDrone = drones.find(({ id }) => id === this.#followedDroneId);
    if (followedDrone?.position) {
      const zoom = forceRefit ? Math.max(this.#map.getZoom(), MIN_FOLLOW_ZOOM) : undefined;
      this.#setCenter(followedDrone.position, zoom);
    }
  }

  /** @param {GeoPoint} position */
  zoomToPosition(position) {
    this.#setMode("manual");
    this.#setCenter(position, Math.max(this.#map.getZoom(), DETAIL_ZOOM));
  }

  /** After the last drone, switches to manual mode. */
  #followNextDrone() {
    const drones = getLocatedDrones();
    const followedIndex = drones.findIndex(({ id }) => id === this.#followedDroneId);
    const nextDrone = drones[followedIndex + 1];
    if (nextDrone) this.#setMode("follow", nextDrone.id);
    else this.#setMode("manual");
  }

  /**
   * @param {ViewportMode} mode
   * @param {number | null} followedDroneId
   */
  #setMode(mode, followedDroneId = null) {
    this.#mode = mode;
    this.#followedDroneId = followedDroneId;
    setPressed(showAllButton, mode === "fit-all");
    setPressed(followButton, mode === "follow");
    setText(followButton, followedDroneId === null ? "Follow drone" : `Following ${formatDroneName(followedDroneId)}`);
    this.update({ forceRefit: true });
  }

  /**
   * @param {GeoPoint} position
   * @param {number | undefined} zoom Undefined keeps the current zoom.
   */
  #setCenter({ latitude, longitude }, zoom) {
    this.#runProgrammaticMove(() => this.#map.setView([latitude, longitude], zoom, { animate: false }));
  }

  /**
   * Leaflet's events do not distinguish programmatic moves from the user's.
   * @param {() => void} moveMap
   */
  #runProgrammaticMove(moveMap) {
    this.#isProgrammaticMove = true;
    moveMap();
    this.#isProgrammaticMove = false;
  }

  /**
   * Hysteresis, so that the map does not move while a drone flies inside the viewport.
   * @param {L.LatLngBounds} bounds
   */
  #needsRefit(bounds) {
    const padding = L.point(PADDING_PX.paddingTopLeft).add(PADDING_PX.paddingBottomRight);
    const fittedZoom = Math.min(DETAIL_ZOOM, this.#map.getBoundsZoom(bounds, false, padding));
    const canZoomIn = fittedZoom - this.#map.getZoom() >= 1;
    const innerBounds = this.#map.getBounds().pad(-EDGE_MARGIN_FRACTION);
    return canZoomIn || !innerBounds.contains(bounds);
  }

  #getDataBounds() {
    const bounds = L.latLngBounds([]);
    if (this.#featureBounds.isValid()) bounds.extend(this.#featureBounds);
    for (const { position } of state.drones) {
      if (hasPosition(position)) bounds.extend([position.latitude, position.longitude]);
    }
    for (const trackBounds of this.#droneLayer.getTrackBounds()) bounds.extend(trackBounds);
    return bounds;
  }
}
