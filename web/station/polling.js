// Long polling loop that keeps `state` up to date.

import { fetchState } from "./api.js";
import { prefetchedResponse } from "./prefetch.js";
import { applyResponse } from "./state.js";

const RETRY_INTERVAL_MS = 1_000;
// Batches a burst of changes into a few renders.
const MIN_POLL_INTERVAL_MS = 100;

/** @param {number} durationMs */
function sleep(durationMs) {
  return new Promise((resolve) => setTimeout(resolve, durationMs));
}

export async function pollState() {
  let cursor = null;
  let requestedAt = 0;
  let response = await prefetchedResponse;
  for (;;) {
    if (response) {
      cursor = response.cursor;
      applyResponse(response, requestedAt);
      // Browsers throttle a hidden tab's timers by up to a minute, which would delay the alert sound.
      if (!document.hidden) await sleep(MIN_POLL_INTERVAL_MS);
    } else {
      await sleep(RETRY_INTERVAL_MS);
    }
    requestedAt = performance.now();
    response = await fetchState(cursor).catch(() => null);
  }
}
