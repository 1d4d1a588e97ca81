//! Converts a video's presentation timestamps (PTS), which may be missing or out of order, to monotonic time.

/// Assumed for a raw stream, whose frames have no timestamps, and across a discontinuity.
const DEFAULT_FRAME_INTERVAL_S: f64 = 1.0 / 30.0;
/// A larger backward jump is the start of a concatenated recording; a smaller one is an out-of-order timestamp.
const DISCONTINUITY_THRESHOLD_S: f64 = 1.0;

#[derive(Default)]
pub struct Timeline {
    /// Time from the first frame to the latest one. It never decreases.
    pub elapsed_s: f64,
    /// The longest interval between two consecutive frames.
    pub max_step_s: f64,
    pub first_pts_s: f64,
    /// The highest PTS since the last discontinuity. `None` before the first frame.
    latest_pts_s: Option<f64>,
}

impl Timeline {
    /// Adds a frame with the timestamp `pts_s`, and returns its time in seconds from the first frame.
    pub fn advance(&mut self, pts_s: Option<f64>) -> f64 {
        let Some(previous_pts_s) = self.latest_pts_s else {
            self.first_pts_s = pts_s.unwrap_or(0.0);
            self.latest_pts_s = Some(self.first_pts_s);
            return 0.0;
        };
        let step_s = match pts_s {
            Some(pts_s) if pts_s < previous_pts_s - DISCONTINUITY_THRESHOLD_S => {
                self.latest_pts_s = Some(pts_s);
                DEFAULT_FRAME_INTERVAL_S
            }
            Some(pts_s) => {
                self.latest_pts_s = Some(pts_s.max(previous_pts_s));
                (pts_s - previous_pts_s).max(0.0)
            }
            None => {
                self.latest_pts_s = Some(previous_pts_s + DEFAULT_FRAME_INTERVAL_S);
                DEFAULT_FRAME_INTERVAL_S
            }
        };
        self.max_step_s = self.max_step_s.max(step_s);
        self.elapsed_s += step_s;
        self.elapsed_s
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME_RATE: f64 = 60.0;

    /// The PTS of a frame in a video that starts at 5 s.
    fn make_pts(frame_number: u32) -> Option<f64> {
        Some(5.0 + f64::from(frame_number) / FRAME_RATE)
    }

    /// Returns each frame's elapsed time in frame intervals.
    fn compute_frame_numbers(timestamps_s: &[Option<f64>]) -> Vec<u32> {
        let mut timeline = Timeline::default();
        timestamps_s.iter().map(|&pts_s| (timeline.advance(pts_s) * FRAME_RATE).round() as u32).collect()
    }

    #[test]
    fn duplicate_reordered_and_missing_timestamps_do_not_shift_later_frames() {
        let mut timestamps_s = [0, 1, 1, 3, 2, 5, 6, 7, 8].map(make_pts);
        timestamps_s[6] = None;
        assert_eq!(compute_frame_numbers(&timestamps_s), [0, 1, 1, 3, 3, 5, 7, 7, 8]);
    }

    #[test]
    fn discontinuity_advances_by_default_interval() {
        assert_eq!(compute_frame_numbers(&[600, 601, 0, 1].map(make_pts)), [0, 1, 3, 4]);
    }

    #[test]
    fn stream_without_timestamps_advances_by_default_interval() {
        assert_eq!(compute_frame_numbers(&[None, None, None]), [0, 2, 4]);
    }
}
