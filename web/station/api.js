// HTTP client for the ground station. The messages of the errors that it throws are shown to the user.

/** @import { FindingDetails, ReviewEvent, StateResponse } from "./api-types.js" */

const DELTA_TIMEOUT_MS = 15_000;
// A full snapshot can be slow to transfer over weak Wi-Fi.
const SNAPSHOT_TIMEOUT_MS = 60_000;
const SAVE_TIMEOUT_MS = 8_000;
// Measured from page load. Limits the reload rate if the server keeps returning 401.
const MIN_RELOAD_INTERVAL_MS = 3_000;

/** The ground station answered with an error status. */
export class ResponseError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
async function sendRequest(url, options) {
  const response = await fetch(url, { cache: "no-store", ...options }).catch(() => {
    throw new Error("the ground station does not answer");
  });
  if (response.status === 401) {
    setTimeout(() => location.reload(), MIN_RELOAD_INTERVAL_MS - performance.now());
  }
  if (!response.ok) {
    const body = await response.text();
    throw new ResponseError(body.trim() || `the ground station answered ${response.status}`, response.status);
  }
  return response;
}

/**
 * Fetches the delta since `cursor`, or a full snapshot if `cursor` is null.
 * @param {string | null} cursor
 * @returns {Promise<StateResponse>}
 */
export async function fetchState(cursor) {
  const url = cursor ? `/api/state?after=${encodeURIComponent(cursor)}` : "/api/state";
  const timeoutMs = cursor ? DELTA_TIMEOUT_MS : SNAPSHOT_TIMEOUT_MS;
  const response = await sendRequest(url, { signal: AbortSignal.timeout(timeoutMs) });
  return response.json();
}

/**
 * @param {string} findingId
 * @returns {Promise<FindingDetails>}
 */
export async function fetchFindingDetails(findingId) {
  const url = `/api/findings/${encodeURIComponent(findingId)}`;
  const response = await sendRequest(url, { signal: AbortSignal.timeout(DELTA_TIMEOUT_MS) });
  return response.json();
}

/** @param {ReviewEvent} event */
export async function postReviewEvent(event) {
  await sendRequest("/api/reviews", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify([event]),
    // Lets the request complete after the tab closes.
    keepalive: true,
    signal: AbortSignal.timeout(SAVE_TIMEOUT_MS),
  });
}

/** @param {string} url */
export async function fetchExport(url) {
  const response = await sendRequest(url);
  return response.blob();
}

/** @param {unknown} error */
export function getErrorMessage(error) {
  return error instanceof Error ? error.message : String(error);
}
