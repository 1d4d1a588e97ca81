//! Frame rates and per-stage latencies over a sliding window.

use std::collections::VecDeque;

use crate::daemon::status::StageLatency;
use crate::types::MonotonicTime;

const WINDOW_S: f64 = 5.0;
/// A rate is computed over at least this long, so that the first few frames do not give an extreme value.
const MIN_RATE_SPAN_S: f64 = 1.0;
/// The names that `status` prints, in the order of `FrameTimes::stage_durations_s`.
const STAGE_NAMES: [&str; 5] = ["decoding", "first look", "close look and tracking", "all after decoding", "whole"];

/// The processing times of one frame.
pub struct FrameTimes {
    pub full_frame_pass_s: f64,
    /// The tiled pass and tracking.
    pub inspection_s: f64,
    /// From the end of decoding to the end of processing.
    pub since_decoded_s: f64,
    /// From capture to the end of processing, excluding `camera.delay_s`.
    pub total_s: f64,
}

/// One frame that the inspection thread has analysed.
pub struct FrameReport {
    pub completed_at: MonotonicTime,
    /// The total including this frame, so that the count stays correct if a report is dropped.
    pub analysed_count: u64,
    pub times: FrameTimes,
}

/// The total number of frames that the camera had delivered at one instant.
struct InputCount {
    sampled_at: MonotonicTime,
    frame_count: u64,
}

#[derive(Default)]
pub struct FrameMetrics {
    analysed_count: u64,
    /// Since the last call of `take_max_latency_s`.
    max_latency_s: f64,
    /// Oldest first.
    recent_frames: VecDeque<FrameReport>,
    /// Oldest first.
    input_counts: VecDeque<InputCount>,
}

impl FrameTimes {
    fn stage_durations_s(&self) -> [f64; STAGE_NAMES.len()] {
        let decoding_s = (self.total_s - self.since_decoded_s).max(0.0);
        [decoding_s, self.full_frame_pass_s, self.inspection_s, self.since_decoded_s, self.total_s]
    }
}

impl FrameMetrics {
    pub fn record_frame(&mut self, report: FrameReport) {
        self.analysed_count = report.analysed_count;
        self.max_latency_s = self.max_latency_s.max(report.times.total_s);
        self.recent_frames.push_back(report);
    }

    /// Records the camera's total `frame_count` and discards data older than `WINDOW_S`. Call it a few times a second.
    pub fn record_input_count(&mut self, now: MonotonicTime, frame_count: u64) {
        self.input_counts.push_back(InputCount { sampled_at: now, frame_count });
        // Samples from before the first frame are discarded too, so that the rate excludes the camera's start-up.
        let is_obsolete = |sample: &InputCount| now - sample.sampled_at > WINDOW_S || sample.frame_count == 0;
        while self.input_counts.len() > 1 && is_obsolete(&self.input_counts[0]) {
            self.input_counts.pop_front();
        }
        while self.recent_frames.front().is_some_and(|frame| now - frame.completed_at > WINDOW_S) {
            self.recent_frames.pop_front();
        }
    }

    pub fn analysed_count(&self) -> u64 {
        self.analysed_count
    }

    /// Returns the largest `FrameTimes::total_s` since the previous call.
    pub fn take_max_latency_s(&mut self) -> f64 {
        std::mem::take(&mut self.max_latency_s)
    }

    pub fn input_fps(&self) -> f64 {
        let (Some(oldest), Some(newest)) = (self.input_counts.front(), self.input_counts.back()) else { return 0.0 };
        let span_s = newest.sampled_at - oldest.sampled_at;
        (newest.frame_count - oldest.frame_count) as f64 / span_s.max(MIN_RATE_SPAN_S)
    }

    pub fn analysed_fps(&self, now: MonotonicTime) -> f64 {
        let Some(oldest) = self.recent_frames.front() else { return 0.0 };
        self.recent_frames.len() as f64 / (now - oldest.completed_at).max(MIN_RATE_SPAN_S)
    }

    /// Returns one entry for each stage, or none if the window has no frames.
    pub fn compute_stage_latencies_ms(&self) -> Vec<StageLatency> {
        if self.recent_frames.is_empty() {
            return Vec::new();
        }
        (0..STAGE_NAMES.len()).map(|stage_index| self.compute_stage_latency_ms(stage_index)).collect()
    }

    fn compute_stage_latency_ms(&self, stage_index: usize) -> StageLatency {
        let mut durations_ms: Vec<_> =
            self.recent_frames.iter().map(|frame| frame.times.stage_durations_s()[stage_index] * 1e3).collect();
        durations_ms.sort_by(f64::total_cmp);
        StageLatency {
            stage: STAGE_NAMES[stage_index].into(),
            median: durations_ms[durations_ms.len() / 2],
            p99: durations_ms[durations_ms.len() * 99 / 100],
        }
    }
}
