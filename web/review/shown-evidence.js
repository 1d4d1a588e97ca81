// Tracks which evidence the person has been shown, which can lag behind the selected finding's row.

/** @import { EvidenceRevisions, Finding } from "../station/api-types.js" */

// Evidence that replaces other evidence counts after this time: an earlier key press was meant for the previous one.
const REACTION_TIME_MS = 500;

/** @type {Finding | null} */
let currentFinding = null;
/** @type {{ evidence: EvidenceRevisions, validFrom: number }[]} Oldest first. */
let displays = [];

/**
 * Must be called whenever `finding` is rendered, and when its images have loaded.
 * @param {Finding} finding
 * @param {boolean} isLoaded Whether the images of `finding.evidence` are displayed.
 */
export function trackShownEvidence(finding, isLoaded) {
  const isSameDefect = currentFinding !== null && currentFinding.id in finding.evidence;
  if (!isSameDefect) displays = [];
  currentFinding = finding;
  if (!isLoaded || JSON.stringify(displays.at(-1)?.evidence) === JSON.stringify(finding.evidence)) return;
  const delayMs = displays.length > 0 ? REACTION_TIME_MS : 0;
  displays.push({ evidence: finding.evidence, validFrom: performance.now() + delayMs });
}

/** @returns {EvidenceRevisions} Empty if no image of the selected finding has loaded. */
export function getShownEvidence() {
  return displays.findLast(({ validFrom }) => validFrom <= performance.now())?.evidence ?? {};
}
