//! Reconciles a finding that a repeated replay creates again with its stored record.

use super::finding_table::is_more_precise;
use crate::types::{Finding, LocalizationMethod};

pub struct RepeatedFinding {
    pub stored: Finding,
    is_still: bool,
    /// Whether this replay has replaced the stored evidence images.
    has_new_evidence: bool,
}

impl RepeatedFinding {
    pub fn new(stored: Finding, is_still: bool) -> Self {
        Self { stored, is_still, has_new_evidence: false }
    }

    /// Records a keyframe of `view_quality`, and returns whether its images must replace the stored ones.
    pub fn add_keyframe(&mut self, view_quality: f32) -> bool {
        self.has_new_evidence |= view_quality > self.stored.view_quality;
        self.has_new_evidence
    }

    /// The next revision of the stored record, or `None` if `recomputed` does not change it.
    pub fn create_revision(&self, mut recomputed: Finding) -> Option<Finding> {
        let stored = &self.stored;
        // An interrupted replay may end before the frame of the stored images.
        let should_keep_view = !self.has_new_evidence && recomputed.frame != stored.frame;
        if should_keep_view {
            recomputed = Finding {
                utc: stored.utc,
                captured_at: stored.captured_at,
                line_of_sight: stored.line_of_sight,
                frame: stored.frame,
                bbox: stored.bbox,
                view_quality: stored.view_quality,
                ..recomputed
            };
        }
        // A photo may be replayed without the others from which its triangulated position and its merge came.
        let is_triangulated = |finding: &Finding| {
            finding.position.is_some_and(|position| position.method == LocalizationMethod::Triangulated)
        };
        let has_lost_triangulation = self.is_still && is_triangulated(stored) && !is_triangulated(&recomputed);
        if has_lost_triangulation || (should_keep_view && !is_more_precise(recomputed.position, stored.position)) {
            recomputed.position = stored.position;
            recomputed.tower.clone_from(&stored.tower);
            recomputed.tower_position = stored.tower_position;
        }
        if self.is_still && stored.merged_into.is_some() && recomputed.merged_into.is_none() {
            recomputed.merged_into = stored.merged_into;
            recomputed.possible_duplicates.clear();
        }
        let comparable = Finding {
            revision: stored.revision,
            drone: stored.drone,
            source: stored.source.clone(),
            ..recomputed.clone()
        };
        (comparable != *stored).then_some(Finding { revision: stored.revision + 1, ..recomputed })
    }
}
