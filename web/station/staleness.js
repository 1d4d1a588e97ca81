// Ages and staleness thresholds. Ages keep increasing while no response arrives.

import { state } from "./state.js";

export const STALE_AFTER_S = { health: 12, link: 12, position: 5, station: 4 };

/**
 * Returns `reportedAgeS` plus the seconds since the last response.
 * @param {number} reportedAgeS
 */
export function getCurrentAge(reportedAgeS) {
  const elapsedMs = performance.now() - (state.receivedAt ?? 0);
  return reportedAgeS + elapsedMs / 1000;
}

/** @param {() => void} callback */
export function runEverySecond(callback) {
  setInterval(callback, 1000);
}
