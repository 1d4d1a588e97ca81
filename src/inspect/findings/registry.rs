//! Creates, revises and merges findings, and decides when each one's alert is released.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use uuid::Uuid;

use super::defect_state::DefectUpdate;
use super::duplicates::{find_duplicate_candidates, has_nearby_older_finding};
use super::finding_table::FindingTable;
use super::keyframe::Keyframe;
use super::repeated_finding::RepeatedFinding;
use crate::inspect::frame_stamp::FrameStamp;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::mapping::association::{MatchResult, SubmapSet};
use crate::inspect::{Action, Alert, DetectorInfo};
use crate::types::{Finding, InspectionHistory, Position, Submap, Tower};

/// The limit on `Finding::possible_duplicates`. Each entry uses radio bandwidth, and a crew will not check more.
const MAX_POSSIBLE_DUPLICATES: usize = 3;
/// A merge adds observations to its target, which can resolve an ambiguous match of an earlier iteration.
const MERGE_ITERATION_COUNT: usize = 2;

/// All indices refer to `findings`.
#[derive(Default)]
pub struct FindingRegistry {
    findings: FindingTable,
    /// The finished submaps that observe a finding, of earlier flights and of this one, in order of arrival.
    submaps: Vec<Submap>,
    /// The findings that this run has created, for the first time or again.
    created_ids: HashSet<Uuid>,
    /// The stored findings that this run has created again. Their revisions wait for
    /// [`Self::finish_repeated_findings`].
    repeated_findings: BTreeMap<usize, RepeatedFinding>,
    /// The alerts that wait until it is known whether their finding is a duplicate.
    deferred_alerts: BTreeMap<usize, Alert>,
    /// The alerts that the next [`Self::drain_actions`] emits.
    ready_alerts: BTreeMap<usize, Alert>,
    /// The findings that have changed since the last [`Self::drain_actions`].
    changed_indices: BTreeSet<usize>,
    /// The pending [`Action::CaptureEvidence`] actions.
    capture_actions: Vec<Action>,
    last_finding_number: u32,
}

impl FindingRegistry {
    pub fn new(last_finding_number: u32) -> Self {
        Self { last_finding_number, ..Self::default() }
    }

    /// Adds stored records, except those of the findings that this run has created.
    pub fn add_history(&mut self, history: InspectionHistory) {
        for finding in history.findings {
            if self.findings.find_index(finding.id).is_none() {
                self.last_finding_number = self.last_finding_number.max(finding.number);
                self.findings.append_finding(finding);
            }
        }
        for submap in history.submaps {
            if !iter_finding_ids(&submap).any(|id| self.created_ids.contains(&id)) {
                self.add_submap(submap);
            }
        }
    }

    /// Keeps a finished `submap` for matching later findings with its own.
    pub fn add_submap(&mut self, submap: Submap) {
        if !submap.observations.is_empty() {
            self.submaps.push(submap);
        }
    }

    pub fn findings(&self) -> &FindingTable {
        &self.findings
    }

    pub fn has_deferred_alerts(&self) -> bool {
        !self.deferred_alerts.is_empty()
    }

    /// Whether [`Self::check_deferred_alerts`] would read its `submap`, which is expensive to build.
    pub fn needs_submaps_for_deferred_alerts(&self) -> bool {
        self.deferred_alerts.keys().any(|&index| has_nearby_older_finding(&self.findings, index))
    }

    /// Adds a finding with a deferred alert, and returns its id. [`Self::apply_update`] then sets its position and
    /// its evidence. `stamp` is that of the frame of `keyframe`.
    pub fn create_finding(&mut self, keyframe: &Keyframe, stamp: &FrameStamp, detector_info: &DetectorInfo) -> Uuid {
        let class = &detector_info.classes[keyframe.detection.class].name;
        let id = stamp.derive_finding_id(class, keyframe.detection.bbox);
        let finding = Finding {
            id,
            revision: 0,
            number: self.last_finding_number.wrapping_add(1),
            class: class.clone(),
            score: keyframe.detection.score,
            utc: None,
            captured_at: None,
            inspection: Some(stamp.inspection.clone()),
            date: stamp.date,
            position: None,
            line_of_sight: None,
            model: detector_info.model,
            tower: stamp.directory_tower.as_ref().map(|tower| tower.name.clone()),
            tower_position: stamp.directory_tower.as_ref().map(|tower| tower.position),
            merged_into: None,
            possible_duplicates: Vec::new(),
            drone: None,
            source: None,
            frame: None,
            bbox: None,
            view_quality: 0.0,
            evidence_source_id: None,
        };
        let index = match self.findings.find_index(id) {
            Some(index) => {
                self.restart_finding(index, finding, stamp.is_still);
                index
            }
            None => {
                self.last_finding_number = finding.number;
                self.findings.append_finding(finding)
            }
        };
        self.findings.advance_horizon(index);
        let alert = Alert {
            heading_deg: keyframe.pose.orientation.map(|orientation| orientation.heading_deg),
            normalized_x: keyframe.detection.bbox.centre().x / keyframe.frame_size.width as f32,
        };
        // The input of one run may hold two copies of a file.
        if self.created_ids.insert(id) {
            self.deferred_alerts.insert(index, alert);
        }
        id
    }

    pub fn apply_update(&mut self, finding_id: Uuid, update: &DefectUpdate, geolocator: &Geolocator) {
        let index = self.findings.get_index(finding_id);
        let finding = &mut self.findings[index];
        if let Some(position) = update.position {
            set_position(finding, position, geolocator);
        }
        if let Some(keyframe) = &update.keyframe {
            set_evidence(finding, keyframe);
            let repeated = self.repeated_findings.get_mut(&index);
            if repeated.is_none_or(|repeated| repeated.add_keyframe(keyframe.view_quality)) {
                self.capture_actions.push(Action::CaptureEvidence { finding_id, defect_bbox: keyframe.detection.bbox });
            }
        }
        self.changed_indices.insert(index);
    }

    /// Releases the deferred alerts of findings without possible duplicates, given the unfinished `submap`. The other
    /// findings are marked, and their alerts stay deferred only if `has_rays`: without camera rays, more frames cannot
    /// resolve the ambiguity.
    pub fn check_deferred_alerts(&mut self, has_rays: bool, submap: Option<&Submap>) {
        let submap_set = create_submap_set(submap, &self.submaps, &self.findings);
        for index in Vec::from_iter(self.deferred_alerts.keys().copied()) {
            if mark_possible_duplicates(&mut self.findings, index, &submap_set) {
                self.changed_indices.insert(index);
            }
            let should_release = self.findings[index].possible_duplicates.is_empty() || !has_rays;
            if should_release && let Some(alert) = self.deferred_alerts.remove(&index) {
                self.ready_alerts.insert(index, alert);
            }
        }
    }

    /// Merges each finding of the finished `submap` into the nearest older finding that is the same defect, and marks
    /// the ambiguous matches.
    pub fn merge_duplicates(&mut self, submap: &Submap) {
        let collect_roots = |findings: &FindingTable| {
            let mut indices: Vec<_> =
                iter_finding_ids(submap).map(|id| findings.find_root(findings.get_index(id))).collect();
            indices.sort_by_key(|&index| (findings[index].number, index));
            indices.dedup();
            indices
        };
        let submaps = std::mem::take(&mut self.submaps);
        let submap_set = create_submap_set(Some(submap), &submaps, &self.findings);
        for _ in 0..MERGE_ITERATION_COUNT {
            for index in collect_roots(&self.findings) {
                // A stored finding stays as it is: this run may know only some of the submaps that observe it.
                if !self.created_ids.contains(&self.findings[index].id) {
                    continue;
                }
                let candidates = find_duplicate_candidates(&self.findings, index, &submap_set);
                if let Some(original) = candidates.iter().find(|candidate| candidate.match_result == MatchResult::Same)
                {
                    self.merge_finding(index, original.index);
                }
            }
        }
        for index in collect_roots(&self.findings) {
            if self.created_ids.contains(&self.findings[index].id)
                && mark_possible_duplicates(&mut self.findings, index, &submap_set)
            {
                self.changed_indices.insert(index);
            }
        }
        drop(submap_set);
        self.submaps = submaps;
    }

    pub fn release_deferred_alerts(&mut self) {
        self.ready_alerts.append(&mut self.deferred_alerts);
    }

    /// Merges `finding_ids`, whose rays match, into the oldest of them, which takes their triangulated `position`.
    pub fn merge_group(&mut self, finding_ids: &[Uuid], position: Option<Position>, geolocator: &Geolocator) {
        let mut indices: Vec<_> = finding_ids.iter().map(|&id| self.findings.get_index(id)).collect();
        indices.sort_by_key(|&index| (self.findings[index].number, index));
        let Some((&oldest_index, newer_indices)) = indices.split_first() else { return };
        for &index in newer_indices {
            self.merge_finding(index, oldest_index);
        }
        if let Some(position) = position {
            set_position(&mut self.findings[oldest_index], position, geolocator);
            self.changed_indices.insert(oldest_index);
        }
    }

    /// Emits one new revision of each finding that has changed or has a ready alert, then the evidence captures. A
    /// repeated finding is emitted only for its alert, as its stored record.
    pub fn drain_actions(&mut self) -> Vec<Action> {
        self.changed_indices.extend(self.ready_alerts.keys());
        let mut actions = Vec::new();
        for index in std::mem::take(&mut self.changed_indices) {
            let alert = self.ready_alerts.remove(&index);
            let finding = match self.repeated_findings.get(&index) {
                Some(_) if alert.is_none() => continue,
                Some(repeated) => repeated.stored.clone(),
                None => {
                    self.findings[index].revision += 1;
                    self.findings[index].clone()
                }
            };
            actions.push(Action::SaveFinding { finding: Box::new(finding), alert });
        }
        actions.append(&mut self.capture_actions);
        actions
    }

    /// Like [`Self::drain_actions`], followed by a revision of each repeated finding that differs from its record.
    pub fn finish_repeated_findings(&mut self) -> Vec<Action> {
        let mut actions = self.drain_actions();
        for (index, repeated) in std::mem::take(&mut self.repeated_findings) {
            let revision = repeated.create_revision(self.findings[index].clone());
            actions
                .extend(revision.clone().map(|finding| Action::SaveFinding { finding: finding.into(), alert: None }));
            self.findings[index] = revision.unwrap_or(repeated.stored);
        }
        actions
    }

    /// Replaces the stored finding at `index` by `finding`, under the same number, and discards its submaps.
    fn restart_finding(&mut self, index: usize, finding: Finding, is_still: bool) {
        self.submaps.retain(|submap| iter_finding_ids(submap).all(|id| id != finding.id));
        let number = self.findings[index].number;
        let stored = std::mem::replace(&mut self.findings[index], Finding { number, ..finding });
        self.repeated_findings.entry(index).or_insert_with(|| RepeatedFinding::new(stored, is_still));
    }

    fn merge_finding(&mut self, index: usize, target_index: usize) {
        self.findings[index].merged_into = Some(self.findings[target_index].id);
        self.findings[index].possible_duplicates.clear();
        // In another inspection, such as one that verifies a repair, the pilot must hear that the defect is there.
        if self.findings[index].get_inspection_name() == self.findings[target_index].get_inspection_name() {
            self.deferred_alerts.remove(&index);
        }
        self.changed_indices.insert(index);
    }
}

fn iter_finding_ids(submap: &Submap) -> impl Iterator<Item = Uuid> {
    submap.observations.iter().map(|observation| observation.finding_id)
}

/// The set of `current` and those other `submaps` that overlap it and are not beyond the horizon of `findings`.
fn create_submap_set<'a>(current: Option<&'a Submap>, submaps: &'a [Submap], findings: &FindingTable) -> SubmapSet<'a> {
    let is_earlier = |submap: &&Submap| {
        Some(*submap) != current && !iter_finding_ids(submap).any(|id| findings.is_beyond_horizon(id))
    };
    SubmapSet::from_overlapping(current, submaps.iter().filter(is_earlier))
}

/// Sets a finding's `possible_duplicates` to its nearest duplicate candidates, and returns whether that changes them.
fn mark_possible_duplicates(findings: &mut FindingTable, index: usize, submap_set: &SubmapSet) -> bool {
    let mut duplicate_ids: Vec<_> = find_duplicate_candidates(findings, index, submap_set)
        .into_iter()
        .take(MAX_POSSIBLE_DUPLICATES)
        .map(|candidate| findings[candidate.index].id)
        .collect();
    duplicate_ids.sort();
    let has_changed = duplicate_ids != findings[index].possible_duplicates;
    findings[index].possible_duplicates = duplicate_ids;
    has_changed
}

fn set_position(finding: &mut Finding, position: Position, geolocator: &Geolocator) {
    let tower = Tower::find_unique_tower(geolocator.nearby_towers(), &position);
    finding.position = Some(position);
    finding.tower = tower.map(|tower| tower.name.clone());
    finding.tower_position = tower.map(|tower| tower.position);
}

fn set_evidence(finding: &mut Finding, keyframe: &Keyframe) {
    finding.captured_at = keyframe.pose.get_capture_time();
    finding.utc = finding.captured_at.and_then(|time| time.to_utc()).or(keyframe.pose.utc);
    finding.line_of_sight = keyframe.line_of_sight;
    finding.source = Some(keyframe.source.to_string());
    finding.frame = Some(keyframe.frame_index);
    finding.bbox = Some(keyframe.detection.bbox);
    finding.view_quality = keyframe.view_quality;
}
