//! Applies the inspection engine's actions as the store would, and matches the report's findings to the true defects.
//!
//! A defect index is an index into `World::defects`. A keyframe is a frame that a finding has used as its evidence.

use std::collections::{BTreeMap, BTreeSet};

use uuid::Uuid;

use super::evaluation::{FindingEvaluation, FlightEvaluation, GroundTruthDefect, LinkEvaluation, TowerEvaluation};
use super::world::{Camera, Flight, Occlusion, WORLD_ORIGIN, World};
use crate::inspect::Action;
use crate::report::{FindingSummary, InspectionReport, ReportIndex, ReportOptions};
use crate::types::{BoundingBox, Finding, InspectionHistory, ObservationRecord, Record, Tower};

/// A defect counts as visible in a flight if it is in view for this long in total, on an unoccluded string of at
/// least `MIN_VISIBLE_THICKNESS_PX`.
const MIN_VISIBLE_DURATION_S: f64 = 1.0;
const MIN_VISIBLE_THICKNESS_PX: f64 = 18.0;
/// A finding's box matches a defect's true box only if their intersection over union exceeds this.
const MATCH_IOU_THRESHOLD: f32 = 0.15;
const MAX_INSPECTION_COUNT: usize = 2;

/// One value for each inspection, oldest first.
type ByInspection<T> = [T; MAX_INSPECTION_COUNT];

pub struct GroundTruthMatcher<'a> {
    pub history: InspectionHistory,
    world: &'a World,
    current_flight: &'a Flight,
    frame_interval_s: f64,
    inspection_index: usize,
    /// By defect index.
    visible_flight_counts: Vec<ByInspection<u32>>,
    /// By finding id: the defect index in each keyframe that matches one, oldest first.
    keyframe_defect_indices: BTreeMap<Uuid, Vec<usize>>,
    /// By finding id.
    alert_counts: BTreeMap<Uuid, u32>,
    /// By finding id.
    inspection_indices: BTreeMap<Uuid, usize>,
    observations: Vec<ObservationRecord>,
}

impl<'a> GroundTruthMatcher<'a> {
    pub fn new(world: &'a World, frame_interval_s: f64) -> Self {
        Self {
            history: InspectionHistory::default(),
            world,
            current_flight: &world.flights[0],
            frame_interval_s,
            inspection_index: 0,
            visible_flight_counts: vec![[0; MAX_INSPECTION_COUNT]; world.defects().count()],
            keyframe_defect_indices: BTreeMap::new(),
            alert_counts: BTreeMap::new(),
            inspection_indices: BTreeMap::new(),
            observations: Vec::new(),
        }
    }

    /// `is_defect_visible` is false, by defect index, for each defect that faces away from `flight`.
    pub fn begin_flight(&mut self, flight: &'a Flight, is_defect_visible: &[bool], inspection_index: usize) {
        self.inspection_index = inspection_index;
        self.current_flight = flight;
        let mut durations_in_view_s = vec![0.0; is_defect_visible.len()];
        let defects: Vec<_> = self.world.defects().collect();
        for time_s in flight.frame_times(self.frame_interval_s) {
            let camera = flight.compute_camera(time_s);
            for (defect_index, _) in self.world.project_defect_bboxes(&camera, MIN_VISIBLE_THICKNESS_PX) {
                let (tower, string, _) = defects[defect_index];
                if !Occlusion::classify(string, tower, &camera).hides_string() {
                    durations_in_view_s[defect_index] += self.frame_interval_s;
                }
            }
        }
        for (defect_index, duration_s) in durations_in_view_s.into_iter().enumerate() {
            let is_detectable = is_defect_visible[defect_index] && self.world.degradation.is_none();
            if is_detectable && duration_s >= MIN_VISIBLE_DURATION_S {
                self.visible_flight_counts[defect_index][inspection_index] += 1;
            }
        }
    }

    pub fn record_actions(&mut self, actions: &[Action]) {
        for action in actions {
            match action {
                Action::SaveFinding { finding, alert } => self.record_finding(finding, alert.is_some()),
                Action::SaveObservation(record) => {
                    self.history.submaps.push(record.submap.clone());
                    self.observations.push((**record).clone());
                }
                Action::CaptureEvidence { .. } | Action::EvaluateTower { .. } => {}
            }
        }
    }

    /// Scores the report that a user with the tower list `towers` would get.
    pub fn into_evaluation(mut self, seed: u64, towers: Vec<Tower>) -> FlightEvaluation {
        let mut index = ReportIndex::new(ReportOptions { towers, ..ReportOptions::default() });
        let findings = self.history.findings.drain(..).map(|finding| Record::Finding(finding.into()));
        let observations = self.observations.drain(..).map(|record| Record::Observation(record.into()));
        index.apply_records(findings.chain(observations));
        let mut report = index.build_report();
        report.findings.sort_by_key(|summary| summary.finding.number);

        let first_flight = &self.world.flights[0];
        let camera = first_flight.compute_camera(first_flight.duration_s / 2.0);
        let shown_defects = self.collect_shown_defects(&report.findings);
        FlightEvaluation {
            seed,
            defects: self.list_defects(&camera, &shown_defects),
            findings: self.evaluate_findings(&report.findings, &shown_defects),
            towers: self.evaluate_towers(&report),
            camera,
        }
    }

    fn record_finding(&mut self, finding: &Finding, has_alert: bool) {
        *self.alert_counts.entry(finding.id).or_default() += u32::from(has_alert);
        self.inspection_indices.entry(finding.id).or_insert(self.inspection_index);

        let stored_index = self.history.findings.iter().position(|stored| stored.id == finding.id);
        let is_new_keyframe = stored_index.is_none_or(|index| self.history.findings[index].bbox != finding.bbox);
        let defect_index = match (finding.frame, finding.bbox) {
            (Some(frame_index), Some(bbox)) if is_new_keyframe => self.match_defect(frame_index, bbox),
            _ => None,
        };
        self.keyframe_defect_indices.entry(finding.id).or_default().extend(defect_index);

        match stored_index {
            Some(index) => self.history.findings[index] = finding.clone(),
            None => self.history.findings.push(finding.clone()),
        }
    }

    /// Returns the index of the defect whose true box overlaps `bbox` most in that frame of the current flight.
    fn match_defect(&self, frame_index: u64, bbox: BoundingBox) -> Option<usize> {
        let camera = self.current_flight.compute_camera(frame_index as f64 * self.frame_interval_s);
        self.world
            .project_defect_bboxes(&camera, 0.0)
            .map(|(defect_index, true_bbox)| (defect_index, true_bbox.iou(&bbox)))
            .filter(|(_, iou)| *iou > MATCH_IOU_THRESHOLD)
            .max_by(|(_, left_iou), (_, right_iou)| left_iou.total_cmp(right_iou))
            .map(|(defect_index, _)| defect_index)
    }

    fn list_defects(&self, camera: &Camera, shown_defects: &[ByInspection<BTreeSet<usize>>]) -> Vec<GroundTruthDefect> {
        self.world
            .defects()
            .zip(&self.visible_flight_counts)
            .enumerate()
            .map(|(defect_index, ((tower, string, defect), flight_counts))| {
                let position = string.compute_defect_position(defect);
                GroundTruthDefect {
                    tower: tower.name.clone(),
                    class: defect.class,
                    ned: position.into(),
                    visible_flight_count: flight_counts.iter().sum(),
                    pixel: camera.project_point(position).map(|projected| projected.pixel.into()),
                    link: (!flight_counts.contains(&0)).then(|| evaluate_link(defect_index, shown_defects)),
                }
            })
            .collect()
    }

    fn evaluate_towers(&self, report: &InspectionReport) -> Vec<TowerEvaluation> {
        self.world.towers[..self.world.inspected_tower_count]
            .iter()
            .map(|tower| {
                let summary = report.towers.iter().find(|summary| summary.tower.name == tower.name);
                TowerEvaluation {
                    name: tower.name.clone(),
                    is_healthy: tower.strings.iter().all(|string| string.defects.is_empty()),
                    status: summary.and_then(|summary| summary.status),
                    incomplete_reason: summary.and_then(|summary| summary.incomplete_reason),
                }
            })
            .collect()
    }

    /// Returns the defect indices that each finding represents, by finding id, before merges are applied.
    ///
    /// A crew sees only a finding's last keyframe. A defect in an earlier keyframe counts as merged into that
    /// finding, unless it is in the last keyframe of another.
    fn attribute_defects(&self) -> BTreeMap<Uuid, BTreeSet<usize>> {
        let last_keyframe_defects: BTreeSet<_> =
            self.keyframe_defect_indices.values().filter_map(|indices| indices.last()).collect();
        self.keyframe_defect_indices
            .iter()
            .map(|(&finding_id, indices)| {
                let merged_indices = indices.iter().filter(|index| !last_keyframe_defects.contains(index));
                (finding_id, merged_indices.chain(indices.last()).copied().collect())
            })
            .collect()
    }

    /// For each of `summaries`, the defect indices that its members show.
    fn collect_shown_defects(&self, summaries: &[FindingSummary]) -> Vec<ByInspection<BTreeSet<usize>>> {
        let defect_indices = self.attribute_defects();
        let collect_defects = |summary: &FindingSummary| {
            let mut shown_defects = ByInspection::<BTreeSet<usize>>::default();
            for id in summary.members.iter().map(|member| member.finding.id) {
                shown_defects[self.inspection_indices[&id]].extend(&defect_indices[&id]);
            }
            shown_defects
        };
        summaries.iter().map(collect_defects).collect()
    }

    fn evaluate_findings(
        &self,
        summaries: &[FindingSummary],
        shown_defects: &[ByInspection<BTreeSet<usize>>],
    ) -> Vec<FindingEvaluation> {
        let evaluate_finding = |(summary, defect_indices): (&FindingSummary, &ByInspection<BTreeSet<usize>>)| {
            let finding = &summary.finding;
            let mut alert_counts = ByInspection::<u32>::default();
            for id in summary.members.iter().map(|member| member.finding.id) {
                alert_counts[self.inspection_indices[&id]] += self.alert_counts[&id];
            }
            FindingEvaluation {
                number: finding.number,
                defect_indices: defect_indices.iter().flatten().copied().collect(),
                possible_duplicates: (0..summaries.len())
                    .filter(|&index| finding.possible_duplicates.contains(&summaries[index].finding.id))
                    .collect(),
                alert_count: alert_counts.into_iter().fold(0, u32::max),
                tower: finding.tower.clone(),
                method: finding.position.map(|position| position.method),
                ned: finding.position.map(|position| WORLD_ORIGIN.ned_to(&position.point).into()),
                error_m: finding.position.map(|position| position.error_m),
            }
        };
        summaries.iter().zip(shown_defects).map(evaluate_finding).collect()
    }
}

/// `shown_defects` has the defect indices of each reported defect.
fn evaluate_link(defect_index: usize, shown_defects: &[ByInspection<BTreeSet<usize>>]) -> LinkEvaluation {
    let links_to_other_defect =
        |from: &BTreeSet<usize>, to: &BTreeSet<usize>| from.contains(&defect_index) && !to.is_subset(from);
    LinkEvaluation {
        is_linked: shown_defects.iter().any(|sets| sets.iter().all(|indices| indices.contains(&defect_index))),
        is_wrongly_linked: shown_defects
            .iter()
            .any(|[first, second]| links_to_other_defect(first, second) || links_to_other_defect(second, first)),
    }
}
