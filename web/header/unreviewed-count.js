// The count badge on the Review tab.

import { getElement, setText } from "../shared/dom.js";
import { formatInteger } from "../shared/format.js";
import { needsReview } from "../station/reviews.js";
import { onChange } from "../station/state.js";

export function initUnreviewedCount() {
  /** @type {Set<string>} */
  const unreviewedIds = new Set();
  onChange(({ findingsChanged, isSnapshot, findingUpdates }) => {
    if (!findingsChanged) return;
    if (isSnapshot) unreviewedIds.clear();
    for (const { previous, current } of findingUpdates) {
      if (previous) unreviewedIds.delete(previous.id);
      if (current && needsReview(current)) unreviewedIds.add(current.id);
    }
    const badge = getElement("unreviewed-count");
    setText(badge, formatInteger(unreviewedIds.size));
    badge.hidden = unreviewedIds.size === 0;
  });
}
