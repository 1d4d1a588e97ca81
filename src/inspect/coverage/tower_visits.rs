//! Associates observation records with the towers that the aircraft visits, and decides when to evaluate a tower.

use std::collections::BTreeMap;

use uuid::Uuid;

use super::string_count::locate_landmark;
use super::tower_proximity::{TowerProximity, find_approached_tower};
use crate::inspect::Action;
use crate::inspect::frame_stamp::FrameStamp;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::types::{GeoPoint, ObservationRecord, Position, Tower, TowerId};

/// With no listed tower near, a flight that shows nothing is recorded at this spacing, so that a later tower list
/// shows which towers it has passed.
const UNLISTED_SEGMENT_LENGTH_M: f64 = 60.0;

#[derive(Default)]
pub struct TowerVisits {
    proximity: TowerProximity,
    /// The visits in the current source, as of the latest [`Self::add_frame`].
    visits: BTreeMap<TowerId, Visit>,
    unlisted_segment: Option<UnlistedSegment>,
    source_id: Option<Uuid>,
    /// The towers to evaluate at the next [`Self::drain_actions`], by tower and inspection, with `is_leaving`.
    pending_evaluations: BTreeMap<(TowerId, String), (Tower, bool)>,
    pending_records: Vec<ObservationRecord>,
}

struct Visit {
    tower: Tower,
    first_frame: FrameStamp,
    /// The inspection of the latest record that lists the tower as visited.
    recorded_inspection: Option<String>,
}

/// A part of a video flight with no listed tower near.
struct UnlistedSegment {
    first_frame: FrameStamp,
    start: GeoPoint,
    has_record: bool,
}

impl TowerVisits {
    /// Returns the towers from which the aircraft departs in the frame of `stamp`.
    pub fn detect_departures(&mut self, stamp: &FrameStamp, geolocator: &Geolocator) -> Vec<Tower> {
        let Some(position) = &stamp.camera_position else { return Vec::new() };
        self.proximity.update(position, geolocator.nearby_towers(), geolocator.survey_config.max_range_m)
    }

    /// Ends the visits to `departed_towers`, and all visits if `source_id` has changed. Then starts or extends the
    /// visits of the frame of `stamp`.
    pub fn add_frame(
        &mut self,
        stamp: &FrameStamp,
        source_id: Option<Uuid>,
        departed_towers: &[Tower],
        geolocator: &Geolocator,
    ) {
        let is_new_source = std::mem::replace(&mut self.source_id, source_id) != source_id;
        self.end_visits(departed_towers, is_new_source, geolocator);
        self.extend_unlisted_segment(stamp, is_new_source, geolocator);
        let mut towers: Vec<_> = stamp.directory_tower.iter().collect();
        if stamp.camera_position.is_some() {
            towers.extend(self.proximity.iter_active_towers());
        }
        for tower in towers {
            let create_visit = || Visit { tower: tower.clone(), first_frame: stamp.clone(), recorded_inspection: None };
            self.visits.entry(tower.id()).or_insert_with(create_visit).first_frame.extend_to(stamp);
        }
    }

    /// Ends all visits, as if the aircraft departed from every tower.
    pub fn flush(&mut self, geolocator: &Geolocator) {
        let departed_towers = self.proximity.drain_active_towers();
        self.end_visits(&departed_towers, true, geolocator);
        self.end_unlisted_segment(geolocator);
    }

    /// Sets the towers of `record`, whose first frame has `stamp` and whose findings are at `finding_positions`, and
    /// queues it with the evaluation of the towers that it affects.
    pub fn add_record(
        &mut self,
        mut record: ObservationRecord,
        stamp: &FrameStamp,
        finding_positions: &[Position],
        geolocator: &Geolocator,
    ) {
        if let Some(segment) = &mut self.unlisted_segment {
            segment.has_record = true;
        }
        let towers = geolocator.nearby_towers();
        record.visited_towers = if stamp.is_still {
            // A photo's record must not depend on the photos before it.
            let max_range_m = geolocator.survey_config.max_range_m;
            let approached = stamp.camera_position.and_then(|point| find_approached_tower(&point, towers, max_range_m));
            approached.map(|(tower, _)| tower).or(stamp.directory_tower.as_ref()).into_iter().cloned().collect()
        } else {
            self.visits.values().map(|visit| visit.tower.clone()).collect()
        };
        let submap = &record.submap;
        let mut candidate_towers: BTreeMap<_, _> = submap
            .landmarks
            .iter()
            .map(|landmark| locate_landmark(submap, landmark))
            .chain(finding_positions.iter().copied())
            .flat_map(|position| Tower::find_candidate_towers(towers, &position))
            .map(|tower| (tower.id(), tower))
            .collect();
        for tower in candidate_towers.values().copied().chain(&record.visited_towers) {
            self.request_evaluation(tower, &record.inspection, false);
        }
        for tower in &record.visited_towers {
            candidate_towers.remove(&tower.id());
            if let Some(visit) = self.visits.get_mut(&tower.id()) {
                visit.recorded_inspection = Some(record.inspection.clone());
            }
        }
        record.other_towers = candidate_towers.into_values().cloned().collect();
        self.queue_record(record, geolocator);
    }

    /// Emits the queued records, then the requests to evaluate towers.
    pub fn drain_actions(&mut self) -> impl Iterator<Item = Action> {
        let evaluations = std::mem::take(&mut self.pending_evaluations)
            .into_iter()
            .map(|((_, inspection), (tower, is_leaving))| Action::EvaluateTower { tower, inspection, is_leaving });
        self.pending_records.drain(..).map(|record| Action::SaveObservation(Box::new(record))).chain(evaluations)
    }

    /// A visit in a video that no record lists gets an empty one, so that its tower is known to need another flight.
    fn end_visits(&mut self, departed_towers: &[Tower], should_end_all: bool, geolocator: &Geolocator) {
        let has_departed = |tower_id: TowerId| departed_towers.iter().any(|tower| tower.id() == tower_id);
        let ended_ids: Vec<_> = self.visits.keys().copied().filter(|&id| should_end_all || has_departed(id)).collect();
        for tower_id in ended_ids {
            let Some(Visit { tower, first_frame, recorded_inspection }) = self.visits.remove(&tower_id) else {
                continue;
            };
            let needs_record = recorded_inspection.is_none() && !first_frame.is_still;
            if needs_record || has_departed(tower_id) {
                let inspection = recorded_inspection.as_ref().unwrap_or(&first_frame.inspection);
                self.request_evaluation(&tower, inspection, has_departed(tower_id));
            }
            if needs_record {
                let record = first_frame.create_empty_record(tower_id);
                self.queue_record(ObservationRecord { visited_towers: vec![tower], ..record }, geolocator);
            }
        }
    }

    fn extend_unlisted_segment(&mut self, stamp: &FrameStamp, is_new_source: bool, geolocator: &Geolocator) {
        let has_left_segment = |segment: &UnlistedSegment| {
            stamp
                .camera_position
                .is_some_and(|point| segment.start.ned_to(&point).xy().norm() > UNLISTED_SEGMENT_LENGTH_M)
        };
        if is_new_source || self.unlisted_segment.as_ref().is_some_and(has_left_segment) {
            self.end_unlisted_segment(geolocator);
        }
        if let Some(start) = stamp.camera_position
            && !stamp.is_still
            && geolocator.nearby_towers().is_empty()
        {
            let create_segment = || UnlistedSegment { first_frame: stamp.clone(), start, has_record: false };
            self.unlisted_segment.get_or_insert_with(create_segment).first_frame.extend_to(stamp);
        }
    }

    fn end_unlisted_segment(&mut self, geolocator: &Geolocator) {
        if let Some(UnlistedSegment { first_frame, start, has_record: false }) = self.unlisted_segment.take() {
            self.queue_record(first_frame.create_empty_record(TowerId::from_position(&start)), geolocator);
        }
    }

    fn queue_record(&mut self, record: ObservationRecord, geolocator: &Geolocator) {
        let strings_per_tower = geolocator.survey_config.strings_per_tower;
        self.pending_records.push(ObservationRecord { strings_per_tower, ..record });
    }

    fn request_evaluation(&mut self, tower: &Tower, inspection: &str, is_leaving: bool) {
        let key = (tower.id(), inspection.to_owned());
        self.pending_evaluations.entry(key).or_insert_with(|| (tower.clone(), false)).1 |= is_leaving;
    }
}
