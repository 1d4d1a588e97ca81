//! Turns tracked detections into findings and observation records, across lost tracks, passes and flights.

use uuid::Uuid;

use super::defect_state::{DefectUpdate, FrameContext};
use super::defect_states::DefectStates;
use super::defect_tracker::{DefectTracker, TrackedDetection};
use super::detection_history::DetectionHistory;
use super::photo_batch::PhotoBatch;
use super::registry::FindingRegistry;
use crate::inspect::coverage::string_coverage::UnconfirmedDetection;
use crate::inspect::coverage::tower_visits::TowerVisits;
use crate::inspect::frame_stamp::{FrameStamp, create_empty_submap};
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::mapping::photo_strings::list_unlocated_strings;
use crate::inspect::mapping::submap_builder::{SubmapBuilder, create_unlocated_submap};
use crate::inspect::mapping::tracklets::StringTracklets;
use crate::inspect::{Action, DetectorInfo, FramePlan, InspectionConfig, Observation, Surroundings};
use crate::types::{MonotonicTime, ObservationRecord, Submap};

/// The interval at which deferred alerts are checked again.
const ALERT_CHECK_INTERVAL_S: f64 = 1.0;

/// Owns the stages after the trackers, and passes each stage's output to the next.
pub struct FindingAggregator {
    detector_info: DetectorInfo,
    id_seed: Uuid,
    inspection: Option<String>,
    geolocator: Geolocator,
    tracklets: StringTracklets,
    defect_states: DefectStates,
    submap_builder: SubmapBuilder,
    /// The first frame of the current video submap.
    submap_stamp: Option<FrameStamp>,
    photo_batch: PhotoBatch,
    registry: FindingRegistry,
    tower_visits: TowerVisits,
    alerts_checked_at: MonotonicTime,
}

impl FindingAggregator {
    pub fn new(config: InspectionConfig) -> Self {
        let mut registry = FindingRegistry::new(config.last_finding_number);
        registry.add_history(config.history);
        Self {
            detector_info: config.detector_info,
            id_seed: config.seed,
            inspection: config.inspection,
            geolocator: Geolocator::new(config.survey_config, config.towers),
            tracklets: StringTracklets::default(),
            defect_states: DefectStates::default(),
            submap_builder: SubmapBuilder::default(),
            submap_stamp: None,
            photo_batch: PhotoBatch::default(),
            registry,
            tower_visits: TowerVisits::default(),
            alerts_checked_at: MonotonicTime::default(),
        }
    }

    pub fn add_surroundings(&mut self, surroundings: Surroundings) {
        self.geolocator.add_towers(surroundings.towers);
        self.registry.add_history(surroundings.history);
    }

    /// Processes one frame. `tracked_detections` are the output of `defect_tracker` for that frame.
    pub fn update(
        &mut self,
        plan: &FramePlan,
        defect_tracker: &DefectTracker,
        tracked_detections: &[TrackedDetection],
        unconfirmed_detections: &[UnconfirmedDetection],
    ) -> Vec<Action> {
        let frame = &plan.frame;
        let has_orientation = frame.pose.orientation.is_some() && self.geolocator.get_intrinsics(frame).is_some();
        let stamp = FrameStamp::new(frame, self.id_seed, self.inspection.as_deref(), has_orientation);
        let mut actions = self.advance_to_frame(frame, &stamp);

        if frame.pose.fix.is_some() || frame.is_still {
            let inference_scale = self.compute_inference_scale(frame);
            let string_count =
                self.tracklets.add_frame(plan, unconfirmed_detections, inference_scale, &self.geolocator);
            if let Some(fix) = frame.pose.fix
                && (string_count > 0 || !tracked_detections.is_empty())
            {
                self.submap_builder.add_frame(frame, fix);
                self.submap_stamp.get_or_insert_with(|| stamp.clone()).extend_to(&stamp);
            }
        }
        let context = FrameContext { plan, tracklets: &self.tracklets, geolocator: &self.geolocator };
        let updates = self.defect_states.update(defect_tracker, tracked_detections, &context);
        let new_finding_ids = self.create_findings(&updates, &stamp);
        self.apply_updates(&updates);

        let is_alert_check_due =
            self.registry.has_deferred_alerts() && frame.time - self.alerts_checked_at >= ALERT_CHECK_INTERVAL_S;
        if !new_finding_ids.is_empty() || (is_alert_check_due && !frame.is_still) {
            self.alerts_checked_at = frame.time;
            let submap = if self.registry.needs_submaps_for_deferred_alerts() { self.build_submap() } else { None };
            self.registry.check_deferred_alerts(has_orientation, submap.as_ref());
        }
        if frame.is_still {
            self.finish_photo(&stamp, &new_finding_ids);
        }
        actions.extend(self.drain_actions());
        actions
    }

    /// Finishes the current submap as if the aircraft departed from every tower.
    pub fn flush(&mut self) -> Vec<Action> {
        self.finish_photo_batch();
        self.finish_video_submap();
        self.tower_visits.flush(&self.geolocator);
        let mut actions = self.registry.finish_repeated_findings();
        actions.extend(self.drain_actions());
        actions
    }

    /// Finishes the photo batch, the submap and the tower visits that end before `frame`.
    fn advance_to_frame(&mut self, frame: &Observation, stamp: &FrameStamp) -> Vec<Action> {
        if self.photo_batch.should_finish(stamp) {
            self.finish_photo_batch();
        }
        if let Some(position) = stamp.camera_position {
            self.geolocator.update_nearby_towers(position);
        }
        let departed_towers = self.tower_visits.detect_departures(stamp, &self.geolocator);
        let has_departed_in_video = !departed_towers.is_empty() && !frame.is_still;
        if has_departed_in_video
            || self.submap_builder.should_start_new_submap(frame, &self.tracklets, &self.defect_states)
        {
            self.finish_video_submap();
        }
        self.tower_visits.add_frame(stamp, frame.source_id, &departed_towers, &self.geolocator);
        self.drain_actions()
    }

    /// Emits the changed findings, then the observation records, then the requests to evaluate towers.
    fn drain_actions(&mut self) -> Vec<Action> {
        let mut actions = self.registry.drain_actions();
        actions.extend(self.tower_visits.drain_actions());
        actions
    }

    /// The defect detector's input resolution relative to that of `frame`, at most 1.
    fn compute_inference_scale(&self, frame: &Observation) -> f32 {
        if self.detector_info.tiling.is_some() {
            return 1.0;
        }
        let input_size = self.detector_info.full_frame_input_size.to_bbox().size();
        let letterbox_scale = input_size.component_div(&frame.size.to_bbox().size()).min();
        letterbox_scale.min(1.0)
    }

    /// Creates a finding for each defect of `updates` that has none, and returns their ids.
    fn create_findings(&mut self, updates: &[DefectUpdate], stamp: &FrameStamp) -> Vec<Uuid> {
        let mut finding_ids = Vec::new();
        for update in updates {
            let state = self.defect_states.get_state_mut(update.defect_id);
            if state.finding_id().is_none() {
                let keyframe = update.keyframe.as_ref().expect("the first update of a defect has a keyframe");
                let finding_id = self.registry.create_finding(keyframe, stamp, &self.detector_info);
                state.set_finding_id(finding_id);
                finding_ids.push(finding_id);
            }
        }
        finding_ids
    }

    fn apply_updates(&mut self, updates: &[DefectUpdate]) {
        for update in updates {
            let finding_id = self.defect_states.get_state_mut(update.defect_id).finding_id();
            self.registry.apply_update(finding_id.expect("an updated defect has a finding"), update, &self.geolocator);
        }
    }

    fn build_submap(&self) -> Option<Submap> {
        self.submap_builder.build(&self.tracklets, &self.defect_states, &self.geolocator)
    }

    /// Returns the finding id and the history of each defect of the submap.
    fn reset_submap(&mut self) -> Vec<(Uuid, DetectionHistory)> {
        self.submap_builder = SubmapBuilder::default();
        self.submap_stamp = None;
        self.tracklets = StringTracklets::default();
        self.defect_states.take_submap_histories()
    }

    fn finish_video_submap(&mut self) {
        let updates = self.defect_states.refresh_positions(&self.geolocator);
        self.apply_updates(&updates);
        if let (Some(submap), Some(stamp)) = (self.build_submap(), self.submap_stamp.take())
            && (!submap.landmarks.is_empty() || !submap.observations.is_empty())
        {
            let record = stamp.create_record(submap);
            self.registry.merge_duplicates(&record.submap);
            self.add_record(record, &stamp);
        }
        self.registry.release_deferred_alerts();
        self.reset_submap();
    }

    /// Records the photo of `stamp`, which created `finding_ids`. Its findings are merged when its batch ends.
    fn finish_photo(&mut self, stamp: &FrameStamp, finding_ids: &[Uuid]) {
        let record = if stamp.camera_position.is_some() {
            stamp.create_record(self.build_submap().unwrap_or_else(create_empty_submap))
        } else {
            let unlocated_strings = list_unlocated_strings(self.tracklets.tracklets_by_id());
            ObservationRecord { unlocated_strings, ..stamp.create_record(create_unlocated_submap(finding_ids)) }
        };
        let defects = self.reset_submap();
        self.photo_batch.add_photo(stamp, &record.submap, defects);
        self.add_record(record, stamp);
    }

    fn finish_photo_batch(&mut self) {
        let batch = std::mem::take(&mut self.photo_batch);
        for group in batch.match_defects(&self.geolocator) {
            self.registry.merge_group(&group.finding_ids, group.position, &self.geolocator);
        }
        for submap in batch.submaps() {
            self.registry.merge_duplicates(submap);
        }
        if !batch.submaps().is_empty() {
            self.registry.release_deferred_alerts();
        }
    }

    fn add_record(&mut self, record: ObservationRecord, stamp: &FrameStamp) {
        let findings = self.registry.findings();
        let finding_positions: Vec<_> =
            record.iter_finding_ids().filter_map(|id| findings[findings.get_index(id)].position).collect();
        self.registry.add_submap(record.submap.clone());
        self.tower_visits.add_record(record, stamp, &finding_positions, &self.geolocator);
    }
}
