//! Decides which frames the inspection engine is told to ignore.

use super::evidence::select_high_score_boxes;
use crate::camera::Frame;
use crate::imaging::{FrameHealth, FrameHealthMonitor, FrameStats};
use crate::types::{CameraPose, ClassRole, Classes, Detection};

/// This many repeats of an image that shows a defect are not blank, so that a freeze cannot suppress the defect's
/// alert. With the original frame they are enough to confirm a defect, and too few to complete a string's coverage.
const MAX_CONFIRMING_REPEATS: u32 = 4;

pub struct BlankFrameFilter {
    classes: Classes,
    health_monitor: FrameHealthMonitor,
    /// Whether the latest tiled pass of a frame that was not blank had a high-score defect detection.
    has_tile_defect: bool,
    /// Since the latest new image.
    confirming_repeat_count: u32,
}

impl BlankFrameFilter {
    /// See [`FrameHealthMonitor`] for `freeze_timeout_s`.
    pub fn new(classes: Classes, freeze_timeout_s: Option<f64>) -> Self {
        let health_monitor = FrameHealthMonitor::new(freeze_timeout_s);
        Self { classes, health_monitor, has_tile_defect: false, confirming_repeat_count: 0 }
    }

    /// `detections` are those of the full-frame pass. Frames must be passed in order.
    pub fn check_frame(
        &mut self,
        frame: &Frame,
        stats: FrameStats,
        detections: &[Detection],
        pose: &CameraPose,
    ) -> FrameHealth {
        if frame.index == 0 {
            self.health_monitor.reset();
        }
        let mut health = self.health_monitor.check_frame(stats, frame.captured_at, pose.fix.map(|fix| fix.point));
        if !health.is_blank {
            self.confirming_repeat_count = 0;
        } else if health.is_repeat()
            && self.confirming_repeat_count < MAX_CONFIRMING_REPEATS
            && (self.has_tile_defect || self.contains_defect(detections))
        {
            self.confirming_repeat_count += 1;
            health.is_blank = false;
        }
        health
    }

    /// Call it for each frame that is not blank.
    pub fn record_tile_detections(&mut self, tile_detections: &[Detection]) {
        self.has_tile_defect = self.contains_defect(tile_detections);
    }

    fn contains_defect(&self, detections: &[Detection]) -> bool {
        !select_high_score_boxes(detections, &self.classes, ClassRole::Defect).is_empty()
    }
}
