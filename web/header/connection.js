// The status of the connection to the ground station.

import { getElement, setStatus, setText } from "../shared/dom.js";
import { formatAge } from "../shared/format.js";
import { STALE_AFTER_S, getCurrentAge, runEverySecond } from "../station/staleness.js";
import { onChange, state } from "../station/state.js";

export function initConnectionStatus() {
  onChange(renderConnectionStatus);
  runEverySecond(renderConnectionStatus);
}

function renderConnectionStatus() {
  const responseAgeS = getCurrentAge(0);
  const isOffline = responseAgeS > STALE_AFTER_S.station;
  const banner = getElement("connection-lost");
  document.body.classList.toggle("station-lost", isOffline);
  banner.hidden = !isOffline;
  if (isOffline) {
    setStatus(getElement("connection"), "bad", `Offline ${formatAge(responseAgeS)}`);
    setText(banner, "The ground station does not answer, so this page is out of date. Trying again.");
  } else if (state.receivedAt !== null) {
    setStatus(getElement("connection"), "good", "Connected");
  }
}
