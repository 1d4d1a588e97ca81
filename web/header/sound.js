// The alert sound for new findings, and its toggle button.

import { getElement, setPressed, setText } from "../shared/dom.js";
import { storage } from "../shared/storage.js";
import { onChange } from "../station/state.js";

// Findings at most BURST_GAP_MS apart form a burst, which plays one chime per BURST_REPEAT_INTERVAL_MS.
const BURST_GAP_MS = 3_000;
const BURST_REPEAT_INTERVAL_MS = 20_000;
const TONE_FREQUENCIES_HZ = [880, 1320];
const TONE_INTERVAL_S = 0.18;

/** @type {AudioContext | null} */
let audioContext = null;
let isEnabled = storage.get("sound") === true;
let lastFindingAt = -Infinity;
let lastChimeAt = -Infinity;

export function initSound() {
  getElement("sound").addEventListener("click", toggleSound);
  // Browsers block audio before the first user gesture, so a stored "on" setting takes effect only then.
  for (const eventType of ["click", "keydown"]) {
    addEventListener(eventType, () => {
      if (isEnabled) resumeAudio();
    });
  }
  onChange(({ newFindings }) => {
    if (newFindings.length > 0) playThrottledChime();
  });
}

function isAudible() {
  return isEnabled && audioContext?.state === "running";
}

async function toggleSound() {
  isEnabled = !isAudible();
  storage.set("sound", isEnabled);
  if (isEnabled) {
    await resumeAudio();
    playChime();
  }
  renderToggleButton();
}

function resumeAudio() {
  if (!audioContext) {
    audioContext = new AudioContext();
    audioContext.onstatechange = renderToggleButton;
  }
  return audioContext.resume();
}

function renderToggleButton() {
  setPressed(getElement("sound"), isAudible());
  setText(getElement("sound-label"), isAudible() ? "Sound on" : "Sound off");
}

function playThrottledChime() {
  const now = performance.now();
  const isNewBurst = now - lastFindingAt > BURST_GAP_MS;
  const isRepeatDue = now - lastChimeAt > BURST_REPEAT_INTERVAL_MS;
  if (isAudible() && (isNewBurst || isRepeatDue)) {
    lastChimeAt = now;
    playChime();
  }
  lastFindingAt = now;
}

function playChime() {
  if (!audioContext) return;
  for (const [index, frequency] of TONE_FREQUENCIES_HZ.entries()) {
    const startTime = audioContext.currentTime + index * TONE_INTERVAL_S;
    const endTime = startTime + 2 * TONE_INTERVAL_S;
    const oscillator = new OscillatorNode(audioContext, { type: "triangle", frequency });
    const envelope = new GainNode(audioContext, { gain: 0 });
    envelope.gain.setValueAtTime(0, startTime);
    envelope.gain.linearRampToValueAtTime(0.6, startTime + 0.01);
    envelope.gain.exponentialRampToValueAtTime(0.001, endTime);
    oscillator.connect(envelope);
    envelope.connect(audioContext.destination);
    oscillator.start(startTime);
    oscillator.stop(endTime);
  }
}
