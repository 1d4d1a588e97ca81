//! Turns changes of the daemon's health into debounced status texts for the pilot.

use super::status_text::StatusText;
use crate::types::{Fault, MonotonicTime};

/// A change is announced once it has lasted this long.
const DEBOUNCE_S: f64 = 0.5;
/// A fault that recurs within this time of a recovery is flapping: its next recovery is announced only after lasting
/// this long. It is also the minimum time between two different faults of one topic.
const FLAP_WINDOW_S: f64 = 10.0;
/// A fault is repeated, because STATUSTEXT is not acknowledged and the pilot's station may connect late.
const REPEAT_INTERVAL_S: f64 = 30.0;
/// The time that the camera, the model and the autopilot have to start before their absence is announced.
const STARTUP_GRACE_S: f64 = 5.0;

/// The topics are debounced independently. In array order: vision, position, storage and model.
pub const TOPIC_COUNT: usize = 4;

/// The name of the execution provider that is analysing frames, or the fault that prevents analysis.
pub type VisionState = Result<&'static str, Fault>;

#[derive(Clone, Copy, Debug)]
pub struct Health {
    pub vision_state: VisionState,
    pub has_position: bool,
    /// Whether records and images can be written to disk.
    pub is_saving: bool,
    pub model_fault: Option<Fault>,
}

impl Default for Health {
    /// The health of a daemon that has just started.
    fn default() -> Self {
        Self { vision_state: Err(Fault::Loading), has_position: false, is_saving: true, model_fault: None }
    }
}

impl Health {
    pub fn faults(&self) -> impl Iterator<Item = Fault> + use<> {
        self.faults_by_topic().into_iter().flatten()
    }

    fn faults_by_topic(&self) -> [Option<Fault>; TOPIC_COUNT] {
        [
            self.vision_state.err(),
            (!self.has_position).then_some(Fault::NoPosition),
            (!self.is_saving).then_some(Fault::WriteFailed),
            self.model_fault,
        ]
    }

    fn build_topic_states(&self) -> [Option<TopicState>; TOPIC_COUNT] {
        let ready_text = match self.vision_state {
            Ok("tensorrt") | Err(_) => StatusText::notice("Inspection ready"),
            Ok(provider) => StatusText::notice(format!("Inspection ready, slower on {provider}")),
        };
        let mut states = [
            Some(TopicState::Healthy(ready_text)),
            Some(TopicState::Recovered(StatusText::notice("Inspection has its position"))),
            Some(TopicState::Recovered(StatusText::notice("Inspection is saving again"))),
            // The model is selected once, so it never recovers from a fault.
            None,
        ];
        for (state, fault) in states.iter_mut().zip(self.faults_by_topic()) {
            if let Some(fault) = fault {
                *state = Some(TopicState::Fault(StatusText::from_fault(fault)));
            }
        }
        states
    }
}

#[derive(Default)]
pub struct HealthNotifier {
    topics: [TopicDebouncer; TOPIC_COUNT],
}

impl HealthNotifier {
    /// Returns the text to send for each topic, if any. `now` must count from the start of the process.
    pub fn update(&mut self, now: MonotonicTime, health: Health) -> [Option<StatusText>; TOPIC_COUNT] {
        let mut texts = [const { None }; TOPIC_COUNT];
        for (topic_index, state) in health.build_topic_states().into_iter().enumerate() {
            if let Some(state) = state {
                texts[topic_index] = self.topics[topic_index].update(now, state);
            }
        }
        texts
    }

    /// The last text of each topic, to be resent to a station that may have missed it.
    pub fn last_notified_texts(&self) -> [Option<StatusText>; TOPIC_COUNT] {
        self.topics.each_ref().map(|topic| topic.notified_state.as_ref().map(|state| state.text().clone()))
    }
}

#[derive(Clone, PartialEq)]
enum TopicState {
    Fault(StatusText),
    /// No fault. Announced at start-up too.
    Healthy(StatusText),
    /// No fault. Announced only after a fault was.
    Recovered(StatusText),
}

impl TopicState {
    fn text(&self) -> &StatusText {
        let (Self::Fault(text) | Self::Healthy(text) | Self::Recovered(text)) = self;
        text
    }

    fn is_fault(&self) -> bool {
        matches!(self, Self::Fault(_))
    }
}

#[derive(Default)]
struct TopicDebouncer {
    /// The latest state, and since when it has held.
    current: Option<(TopicState, MonotonicTime)>,
    notified_state: Option<TopicState>,
    notified_at: MonotonicTime,
    last_recovered_at: Option<MonotonicTime>,
    is_flapping: bool,
}

impl TopicDebouncer {
    /// Returns the text of `state` if it is to be announced now.
    fn update(&mut self, now: MonotonicTime, state: TopicState) -> Option<StatusText> {
        let state_since = match &self.current {
            // A change from one fault to another does not restart the debounce timer.
            Some((previous, since)) if *previous == state || (previous.is_fault() && state.is_fault()) => *since,
            _ => now,
        };
        self.current = Some((state.clone(), state_since));
        let min_duration_s = self.compute_min_duration_s(now, &state)?;
        if now - state_since < min_duration_s {
            return None;
        }
        let text = state.text().clone();
        self.record_notification(now, state);
        Some(text)
    }

    /// How long `state` must have held to be announced, or `None` if it is not to be announced now.
    fn compute_min_duration_s(&self, now: MonotonicTime, state: &TopicState) -> Option<f64> {
        let since_notified_s = now - self.notified_at;
        match (state, &self.notified_state) {
            (TopicState::Fault(_), _) if since_notified_s >= REPEAT_INTERVAL_S => Some(DEBOUNCE_S),
            (_, Some(notified_state)) if notified_state == state => None,
            (TopicState::Fault(_), None) if now.0 < STARTUP_GRACE_S => None,
            (TopicState::Fault(_), Some(TopicState::Fault(_))) if since_notified_s < FLAP_WINDOW_S => None,
            (TopicState::Fault(_), _) => Some(DEBOUNCE_S),
            (TopicState::Recovered(_), None) => None,
            (TopicState::Healthy(_), None) => Some(0.0),
            (TopicState::Healthy(_) | TopicState::Recovered(_), Some(_)) => {
                Some(if self.is_flapping { FLAP_WINDOW_S } else { DEBOUNCE_S })
            }
        }
    }

    fn record_notification(&mut self, now: MonotonicTime, state: TopicState) {
        let was_fault = self.notified_state.as_ref().is_some_and(TopicState::is_fault);
        if state.is_fault() && !was_fault {
            self.is_flapping = self.last_recovered_at.is_some_and(|recovered_at| now - recovered_at < FLAP_WINDOW_S);
        }
        if !state.is_fault() && self.notified_state.is_some() {
            self.last_recovered_at = Some(now);
        }
        self.notified_state = Some(state);
        self.notified_at = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEALTHY: Health =
        Health { vision_state: Ok("tensorrt"), has_position: true, is_saving: true, model_fault: None };
    const READY_LINE: &str = "Inspection ready";

    /// Updates a notifier at 4 Hz with `health_at(time_s)`, and returns the lines that it emits.
    fn collect_lines(duration_s: u32, health_at: impl Fn(f64) -> Health) -> Vec<String> {
        let mut notifier = HealthNotifier::default();
        let mut lines = Vec::new();
        for tick in 0..duration_s * 4 {
            let time_s = f64::from(tick) / 4.0;
            let texts = notifier.update(MonotonicTime(time_s), health_at(time_s));
            lines.extend(texts.into_iter().flatten().map(|text| text.line));
        }
        lines
    }

    #[test]
    fn normal_startup_announces_only_ready() {
        let lines = collect_lines(60, |time_s| if time_s < 3.0 { Health::default() } else { HEALTHY });
        assert_eq!(lines, [READY_LINE]);
    }

    #[test]
    fn fault_and_recovery_are_each_announced_once() {
        let lines = collect_lines(60, |time_s| Health { has_position: !(20.0..30.0).contains(&time_s), ..HEALTHY });
        assert_eq!(lines, [READY_LINE, "Inspection has no position", "Inspection has its position"]);
    }

    #[test]
    fn model_fault_is_repeated() {
        let lines = collect_lines(60, |time_s| Health {
            model_fault: (time_s > 8.0).then_some(Fault::FallbackModel),
            ..HEALTHY
        });
        let fault_line = "Inspection uses the old model: the new one failed";
        assert_eq!(lines, [READY_LINE, fault_line, fault_line]);
    }

    #[test]
    fn alternating_faults_are_announced_at_a_limited_rate() {
        let lines = collect_lines(30, |time_s| {
            let fault = if time_s % 0.5 == 0.0 { Fault::Black } else { Fault::NoCamera };
            if time_s < 10.0 { HEALTHY } else { Health { vision_state: Err(fault), ..HEALTHY } }
        });
        assert_eq!(lines.len(), 3, "{lines:?}");
        assert!(lines[1].starts_with("Inspection blind"), "{lines:?}");
    }

    #[test]
    fn recovery_of_flapping_camera_is_announced_only_once_stable() {
        let lines = collect_lines(200, |time_s| {
            let is_camera_down = (10.0..120.0).contains(&time_s) && time_s % 4.0 < 2.0;
            if is_camera_down { Health { vision_state: Err(Fault::NoCamera), ..HEALTHY } } else { HEALTHY }
        });
        let fault_line = "Inspection blind: no camera picture";
        let expected = [READY_LINE, fault_line, READY_LINE, fault_line, fault_line, fault_line, fault_line, READY_LINE];
        assert_eq!(lines, expected, "the fault is repeated every 30 s");
    }
}
