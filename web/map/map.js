// Creates the map and its layers, and schedules their rendering.

import { getElement } from "../shared/dom.js";
import { isViewOpen, onViewOpen, openView } from "../shared/router.js";
import { runEverySecond } from "../station/staleness.js";
import { onChange, state } from "../station/state.js";
import { DroneLayer } from "./drone-layer.js";
import { InspectionLayer } from "./inspection-layer.js";
import { renderLegend } from "./legend.js";
import { initPopups, openPopup } from "./popups.js";
import { ViewportController } from "./viewport.js";

/** @import { MapFeatures } from "./inspection-layer.js" */

const MAX_ZOOM = 22;

/** @type {L.Map} */
let map;
/** @type {ViewportController} */
let viewport;
/** @type {L.TileLayer | null} */
let tileLayer = null;
let tileSourceSignature = JSON.stringify(null);

export function initMap() {
  map = L.map("map", {
    center: [0, 0],
    zoom: 2,
    minZoom: 1,
    maxZoom: MAX_ZOOM,
    zoomSnap: 0.1,
    preferCanvas: true,
    attributionControl: false,
    trackResize: false,
    // The inspection layer is redrawn at each zoom level and does not support animated scaling.
    zoomAnimation: false,
    fadeAnimation: false,
  });
  // A background grid, which makes panning visible where there are no tiles.
  L.gridLayer({ className: "plain-ground", maxZoom: MAX_ZOOM }).addTo(map);
  L.control.scale({ imperial: false, maxWidth: 140, position: "bottomright" }).addTo(map);
  renderLegend();

  const inspectionLayer = new InspectionLayer(map);
  const droneLayer = new DroneLayer(map);
  viewport = new ViewportController(map, droneLayer);
  initPopups(map, inspectionLayer);

  /** @param {boolean} featuresChanged */
  const renderMap = (featuresChanged) => {
    if (!isViewOpen("live")) return;
    map.invalidateSize();
    droneLayer.redraw();
    viewport.update();
    updateTileLayer();
    if (featuresChanged) inspectionLayer.requestRedraw();
  };
  onChange(({ findingsChanged, towersChanged }) => renderMap(findingsChanged || towersChanged));
  onViewOpen("live", () => renderMap(true));
  new ResizeObserver(() => renderMap(true)).observe(getElement("map"));
  runEverySecond(() => {
    if (isViewOpen("live")) droneLayer.redraw();
  });
}

/**
 * Opens the live view, zooms to the first feature and opens a popup there.
 * @param {Partial<MapFeatures>} features Must not be empty.
 */
export function showOnMap({ towers = [], findings = [] }) {
  openView("live");
  viewport.zoomToPosition(findings[0] ?? towers[0]);
  openPopup(map, { towers, findings });
}

function updateTileLayer() {
  const signature = JSON.stringify(state.tiles ?? null);
  if (signature === tileSourceSignature) return;
  tileLayer?.remove();
  tileLayer = null;
  if (state.tiles) {
    const options = { maxNativeZoom: state.tiles.max_zoom, maxZoom: MAX_ZOOM, zIndex: 2 };
    tileLayer = L.tileLayer(state.tiles.url, options).addTo(map);
  }
  tileSourceSignature = signature;
}
