// index.html loads this module first, so that the initial snapshot downloads in parallel with the other modules.

import { fetchState } from "./api.js";

/** Resolves to null if the request fails. */
export const prefetchedResponse = fetchState(null).catch(() => null);
