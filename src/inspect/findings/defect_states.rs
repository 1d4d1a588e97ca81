//! Routes each tracked detection to the state of its defect, and re-identifies defects across lost tracks.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::defect_state::{DefectState, DefectUpdate, FrameContext};
use super::defect_tracker::{DefectTracker, TrackedDetection};
use super::detection_history::DetectionHistory;
use crate::inspect::geolocation::geolocator::Geolocator;

#[derive(Default)]
pub struct DefectStates {
    /// By defect id, which is the id of the defect track that created the state.
    states: BTreeMap<u64, DefectState>,
}

impl DefectStates {
    /// Retires the lost defects, then adds one frame's detections. The state of each returned update remains
    /// accessible until the next call.
    pub fn update(
        &mut self,
        tracker: &DefectTracker,
        tracked_detections: &[TrackedDetection],
        context: &FrameContext,
    ) -> Vec<DefectUpdate> {
        self.states.retain(|_, state| !state.is_retired() || state.submap_history().is_some());
        let mut updates = Vec::new();
        for state in self.states.values_mut() {
            updates.extend(state.retire_if_lost(&context.plan.frame, tracker, context.geolocator));
        }
        for tracked in tracked_detections {
            updates.extend(self.add_detection(tracked, context));
        }
        updates
    }

    /// Recomputes the position of each reported defect from all its inlier rays.
    pub fn refresh_positions(&mut self, geolocator: &Geolocator) -> Vec<DefectUpdate> {
        self.states.values_mut().filter_map(|state| state.refresh_position(geolocator)).collect()
    }

    /// Panics if `defect_id` has no state.
    pub fn get_state_mut(&mut self, defect_id: u64) -> &mut DefectState {
        self.states.get_mut(&defect_id).unwrap_or_else(|| panic!("no defect state for defect_id={defect_id}"))
    }

    /// The defects that were detected in the current submap, each with its history there, sorted by id.
    pub fn iter_submap_defects(&self) -> impl Iterator<Item = (&DefectState, &DetectionHistory)> {
        self.states.values().filter_map(|state| Some((state, state.submap_history()?)))
    }

    /// Clears the histories of the current submap, and returns those of the defects that have a finding, with its id.
    pub fn take_submap_histories(&mut self) -> Vec<(Uuid, DetectionHistory)> {
        self.states.values_mut().filter_map(|state| state.finding_id().zip(state.take_submap_history())).collect()
    }

    fn add_detection(&mut self, tracked: &TrackedDetection, context: &FrameContext) -> Option<DefectUpdate> {
        let track_id = tracked.track_id;
        let track_state =
            self.states.entry(track_id).or_insert_with(|| DefectState::new(track_id, context.plan.frame.time));
        track_state.add_ray(tracked, context);
        if !track_state.is_awaiting_report() {
            return track_state.record_detection(tracked, context);
        }

        // Re-identification is repeated for every detection. A neighbour that was mistaken for a known defect is
        // therefore still reported once its own rays, or a new detection of the known defect, distinguish the two.
        let Some(known_defect_id) = self.reidentify_defect(track_id) else {
            return self.get_state_mut(track_id).record_detection(tracked, context);
        };
        let known_state = self.get_state_mut(known_defect_id);
        known_state.add_ray(tracked, context);
        known_state.record_detection(tracked, context)
    }

    /// The id of the oldest reported defect that the track `track_id` continues.
    fn reidentify_defect(&self, track_id: u64) -> Option<u64> {
        let candidate = &self.states[&track_id];
        self.states.values().find(|state| state.is_reidentified_by(candidate)).map(DefectState::id)
    }
}
