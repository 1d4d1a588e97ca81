// Draws towers and findings on one canvas. Markers outside the viewport are culled, and overlapping ones clustered.

import { REVIEW_STATES, TOWER_SYMBOLS, formatInteger, getTowerSymbol } from "../shared/format.js";
import { getReviewState } from "../station/reviews.js";
import { hasPosition, state } from "../station/state.js";
import { CollisionGrid, clusterPoints } from "./declutter.js";
import * as markers from "./markers.js";

/** @import { GeoPoint, LocatedFinding, Tower } from "../station/api-types.js" */
/** @import { Cluster, Point } from "./declutter.js" */

/** @typedef {{ towers: Tower[], findings: LocatedFinding[] }} MapFeatures */
/**
 * A feature in screen pixels. `radius` is its position error.
 * @template Feature
 * @typedef {Point & { radius: number, feature: Feature }} Projected
 */

const EQUATOR_LENGTH_M = 40_075_017;
const CULLING_MARGIN_PX = 60;
const TOWER_SIZE_PX = 28;
const MIN_ERROR_RADIUS_PX = 6;
const HIT_RADIUS_PX = 22;
const FINDING_CLUSTER_DISTANCE_PX = { x: 52, y: 36 };

const MAX_FULL_SIZE_TOWERS = 150;
const MAX_ERROR_CIRCLES = 400;
const MAX_LABEL_LENGTH = 20;

export class InspectionLayer {
  #map;
  #canvas = document.createElement("canvas");
  #isDrawPending = false;
  /** @type {Cluster<Projected<Tower>>[]} */
  #towerClusters = [];
  /** @type {Cluster<Projected<LocatedFinding>>[]} */
  #findingClusters = [];

  /** @param {L.Map} map */
  constructor(map) {
    this.#map = map;
    map.createPane("inspection").append(this.#canvas);
    map.on("move zoom resize", () => this.requestRedraw());
  }

  requestRedraw() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      this.#draw();
    });
  }

  /**
   * Hit test. Returns null if no marker is within HIT_RADIUS_PX of `point`.
   * @param {Point} point Relative to the map's container.
   * @returns {MapFeatures | null}
   */
  getFeaturesAt(point) {
    const towerCluster = findNearestCluster(this.#towerClusters, point, 0);
    const findingCluster =
      findNearestCluster(this.#findingClusters, point, markers.FLAG_OFFSET_PX) ??
      findNearestCluster(this.#findingClusters, point, 0);
    if (!towerCluster && !findingCluster) return null;
    return {
      towers: towerCluster?.members.map(({ feature }) => feature) ?? [],
      findings: findingCluster?.members.map(({ feature }) => feature) ?? [],
    };
  }

  #draw() {
    const size = this.#map.getSize();
    if (size.x === 0 || size.y === 0) return;
    const context = this.#resetCanvas(size);

    // A cluster is drawn with its first member's status, so the most severe status is sorted first.
    const towers = this.#projectVisibleFeatures(state.towers.values(), size);
    towers.sort((a, b) => getSeverityRank(a.feature) - getSeverityRank(b.feature));
    const towerScale = towers.length > MAX_FULL_SIZE_TOWERS ? 0.6 : 1;
    const towerSize = TOWER_SIZE_PX * towerScale;
    const towerClusterDistance = towerSize * 0.7;
    this.#towerClusters = clusterPoints(towers, towerClusterDistance, towerClusterDistance);
    const findings = this.#projectVisibleFeatures(state.findings.values(), size);
    this.#findingClusters = clusterPoints(findings, FINDING_CLUSTER_DISTANCE_PX.x, FINDING_CLUSTER_DISTANCE_PX.y);
    const flags = this.#findingClusters.map(createFlag);

    const collisionGrid = new CollisionGrid();
    drawPositionErrors(context, findings);
    for (const { x, y, reviewState } of flags) markers.drawFlagPole(context, x, y, reviewState);
    for (const { x, y, members } of this.#towerClusters.toReversed()) {
      markers.drawTower(context, x, y, getTowerSymbol(members[0].feature), towerScale);
      collisionGrid.insert({ x, y, width: towerSize, height: towerSize });
    }
    for (const { x, y, text, reviewState } of flags) {
      const flagY = y - markers.FLAG_OFFSET_PX;
      markers.drawFlag(context, x, flagY, text, reviewState);
      const width = markers.measureFlagWidth(context, text);
      collisionGrid.insert({ x, y: flagY, width, height: markers.FLAG_HEIGHT_PX });
    }
    drawTowerLabels(context, this.#towerClusters, collisionGrid);
  }

  /**
   * Clears the canvas, aligns it with the viewport and returns its context.
   * @param {Point} size
   */
  #resetCanvas(size) {
    const canvas = this.#canvas;
    canvas.width = size.x * devicePixelRatio;
    canvas.height = size.y * devicePixelRatio;
    canvas.style.width = `${size.x}px`;
    L.DomUtil.setPosition(canvas, this.#map.containerPointToLayerPoint([0, 0]));
    const context = markers.getMarkerContext(canvas);
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
  }

  /**
   * The Web Mercator projection is inlined, because Leaflet's allocates several objects per point.
   * @template {Partial<GeoPoint> & { error_m?: number }} Feature
   * @param {Iterable<Feature>} features
   * @param {Point} size
   * @returns {Projected<Feature & GeoPoint>[]}
   */
  #projectVisibleFeatures(features, size) {
    const worldSizePx = L.CRS.EPSG3857.scale(this.#map.getZoom());
    const origin = this.#map.getPixelBounds().getTopLeft();
    const points = [];
    for (const feature of features) {
      if (!hasPosition(feature)) continue;
      const latitudeRad = (feature.latitude * Math.PI) / 180;
      const x = worldSizePx * (0.5 + feature.longitude / 360) - origin.x;
      const y = worldSizePx * (0.5 - Math.asinh(Math.tan(latitudeRad)) / (2 * Math.PI)) - origin.y;
      const radius = ((feature.error_m ?? 0) * worldSizePx) / (EQUATOR_LENGTH_M * Math.cos(latitudeRad));
      const margin = CULLING_MARGIN_PX + radius;
      const isVisible = x > -margin && y > -margin && x < size.x + margin && y < size.y + margin;
      if (isVisible) points.push({ x, y, radius, feature });
    }
    return points;
  }
}

/** @param {Tower} tower */
function getSeverityRank(tower) {
  return TOWER_SYMBOLS.indexOf(getTowerSymbol(tower));
}

/**
 * @template Member
 * @param {Cluster<Member>[]} clusters
 * @param {Point} point
 * @param {number} offsetY How far above its cluster's position a marker is drawn.
 */
function findNearestCluster(clusters, point, offsetY) {
  let nearestCluster = null;
  let minDistance = HIT_RADIUS_PX;
  for (const cluster of clusters) {
    const distance = Math.hypot(cluster.x - point.x, cluster.y - offsetY - point.y);
    if (distance < minDistance) {
      nearestCluster = cluster;
      minDistance = distance;
    }
  }
  return nearestCluster;
}

/** @param {Cluster<Projected<LocatedFinding>>} cluster */
function createFlag({ x, y, members }) {
  const memberStates = new Set(members.map(({ feature }) => getReviewState(feature)));
  const reviewState = REVIEW_STATES.find((candidate) => memberStates.has(candidate)) ?? "unreviewed";
  const text = members.length > 1 ? `×${formatInteger(members.length)}` : String(members[0].feature.number);
  return { x, y, reviewState, text };
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Projected<LocatedFinding>[]} findings
 */
function drawPositionErrors(context, findings) {
  const circles = findings.filter(({ radius }) => radius >= MIN_ERROR_RADIUS_PX);
  // More circles than this are unreadable. Zooming in reduces the count.
  if (circles.length > MAX_ERROR_CIRCLES) return;
  /** @param {Projected<LocatedFinding>} circle */
  const isClosed = ({ feature }) => ["rejected", "repaired"].includes(getReviewState(feature));
  markers.drawErrorCircles(context, circles.filter(isClosed), "rejected");
  markers.drawErrorCircles(context, circles.filter((circle) => !isClosed(circle)), "unreviewed");
}

/**
 * Draws each label below, right of or left of its tower, at the first position without a collision.
 * @param {CanvasRenderingContext2D} context
 * @param {Cluster<Projected<Tower>>[]} towerClusters
 * @param {CollisionGrid} collisionGrid
 */
function drawTowerLabels(context, towerClusters, collisionGrid) {
  for (const { x, y, members } of towerClusters) {
    // A single name would misidentify a cluster of several towers.
    if (members.length > 1) continue;
    const towerName = members[0].feature.tower;
    const label = towerName.length > MAX_LABEL_LENGTH ? `${towerName.slice(0, MAX_LABEL_LENGTH - 1)}…` : towerName;
    const width = context.measureText(label).width + 10;
    const height = 20;
    const offsetX = (TOWER_SIZE_PX + width) / 2 + 1;
    const candidateBoxes = [
      { x, y: y + 26, width, height },
      { x: x + offsetX, y, width, height },
      { x: x - offsetX, y, width, height },
    ];
    const box = candidateBoxes.find((candidate) => !collisionGrid.hasCollision(candidate));
    if (!box) continue;
    collisionGrid.insert(box);
    markers.drawLabel(context, box.x, box.y, label);
  }
}
