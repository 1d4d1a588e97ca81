//! Computes the summaries of defects and towers from a [`ReportIndex`].

use std::collections::{BTreeSet, HashSet};

use uuid::Uuid;

use super::finding_summary::{combine_members, list_inspections};
use super::review_heads::{find_heads, select_standing_heads, was_shown};
use super::tower_assignment::{Subject, assign_defect, assign_observation};
use super::tower_coverage::{StatedStringCount, TowerHistory, TowerInspection, get_result_inspection_name};
use super::tower_summary::{TowerFacts, compute_tower_status};
use super::{DefectMember, FindingStatus, FindingSummary, InspectionReport, Recurrence, ReportIndex, TowerSummary};
use crate::types::{
    CaptureTime, EvidenceKind, EvidenceRevisions, GeoPoint, IncompleteReason, ReviewEvent, ReviewField, ReviewSubject,
    Tower, TowerId, TowerResult, TowerStatus,
};

const SECONDS_PER_DAY: i64 = 86_400;

/// The defects that concern one tower.
#[derive(Default)]
struct TowerDefects {
    assigned_ids: Vec<Uuid>,
    /// The number of `assigned_ids` that are open.
    open_count: usize,
    /// The open defects that could be on the tower, but are not assigned to it.
    nearby_ids: BTreeSet<Uuid>,
}

impl ReportIndex {
    pub fn build_report(&self) -> InspectionReport {
        let mut findings: Vec<_> = self.graph.iter_defect_ids().filter_map(|id| self.summarize_finding(id)).collect();
        findings.sort_by_cached_key(|summary| {
            let first = &summary.members[0].finding;
            (first.compute_sort_key().map(|key| key.div_euclid(SECONDS_PER_DAY)), first.drone, first.number, first.id)
        });

        let inspection = self.inspection.as_deref();
        let mut towers: Vec<_> =
            self.known_towers.index().iter().map(|tower| self.compute_tower_summary(tower, inspection)).collect();
        towers.sort_by_cached_key(|TowerSummary { tower, status, coverage, .. }| {
            let list_index = self.known_towers.get_list_index(tower.id()).unwrap_or(usize::MAX);
            let captured_at = coverage.as_ref().and_then(|coverage| coverage.captured_at);
            (status.is_none(), list_index, CaptureTime::compute_sort_key(captured_at, None), tower.id())
        });

        let members = self.graph.iter_defect_ids().flat_map(|id| self.graph.get_members(id));
        let mut inspections: BTreeSet<_> = members.map(|member| member.get_inspection_name()).collect();
        inspections.extend(self.observations.values().map(|observation| observation.inspection.clone()));
        inspections.extend(self.results.values().map(get_result_inspection_name));
        InspectionReport { findings, towers, inspections: inspections.into_iter().collect() }
    }

    /// The summary of the defect that the finding `id` is a member of.
    ///
    /// If the report is of one inspection, this is `None` unless that inspection saw the defect, or visited its tower
    /// while it was open.
    pub fn summarize_finding(&self, id: Uuid) -> Option<FindingSummary> {
        let members = self.graph.get_members(self.graph.get_defect_id(id)?);
        let mut finding = combine_members(&members, &self.graph, self.inspection.as_deref());
        let tower = assign_defect(&finding, &self.known_towers).tower;
        if let Some(tower) = tower {
            finding.tower = Some(tower.name.clone());
            finding.tower_position = Some(tower.position);
        }
        let review = self.graph.compute_review(&members);
        let inspections = list_inspections(&members);
        let recurrence = self.compute_recurrence(&inspections, tower)?;
        if self.inspection.is_some() && recurrence == Recurrence::NotSeenAgain && review.status != FindingStatus::Open {
            return None;
        }
        let find_best_image =
            |kind| self.graph.iter_available_images(finding.evidence_source_id?).rfind(|image| image.kind == kind);
        Some(FindingSummary {
            best_images: EvidenceKind::ALL.map(|kind| find_best_image(kind).cloned()),
            finding,
            tower_id: tower.map(Tower::id),
            line: tower.and_then(|tower| tower.line.clone()),
            review,
            recurrence,
            inspections: inspections.into_iter().map(|(_, name)| name).collect(),
            detach_events: members
                .iter()
                .flat_map(|member| self.graph.find_detach_events(member.id))
                .cloned()
                .collect(),
            evidence: self.graph.collect_evidence(&members),
            members: members
                .iter()
                .map(|&member| DefectMember {
                    finding: member.clone(),
                    images: self.graph.iter_available_images(member.id).cloned().collect(),
                })
                .collect(),
        })
    }

    pub fn summarize_tower(&self, id: TowerId) -> Option<TowerSummary> {
        Some(self.compute_tower_summary(self.known_towers.index().get(id)?, self.inspection.as_deref()))
    }

    /// The summary of the tower at `position`, with its coverage in `inspection`.
    pub fn summarize_tower_at(&self, position: &GeoPoint, inspection: &str) -> Option<TowerSummary> {
        Some(self.compute_tower_summary(self.known_towers.resolve_mention(position)?, Some(inspection)))
    }

    /// `inspections` saw the defect. `None` if the report is of an inspection that is earlier, or did not visit `tower`.
    fn compute_recurrence(&self, inspections: &[(Option<i64>, String)], tower: Option<&Tower>) -> Option<Recurrence> {
        let classify_sighting = |index| if index == 0 { Recurrence::New } else { Recurrence::SeenAgain };
        let find_sighting = |name: &str| inspections.iter().position(|(_, other)| other == name);
        if let Some(index) = self.inspection.as_deref().and_then(find_sighting) {
            return Some(classify_sighting(index));
        }
        let history = tower.map(|tower| self.collect_history(tower.id(), |_| Vec::new())).unwrap_or_default();
        let is_missed_after = |sighting_key: Option<i64>| {
            history.select_inspections(self.inspection.as_deref()).iter().any(|(name, inspection)| {
                find_sighting(name).is_none() && sighting_key.is_some() && inspection.compute_sort_key() > sighting_key
            })
        };
        let last_index = inspections.len() - 1;
        match self.inspection {
            Some(_) => is_missed_after(inspections[0].0).then_some(Recurrence::NotSeenAgain),
            None if is_missed_after(inspections[last_index].0) => Some(Recurrence::NotSeenAgain),
            None => Some(classify_sighting(last_index)),
        }
    }

    fn compute_tower_summary(&self, tower: &Tower, inspection_name: Option<&str>) -> TowerSummary {
        let id = tower.id();
        let history = self.collect_history(id, |observation_id| {
            assign_observation(&self.observations[&observation_id], &self.known_towers).remove(&id).unwrap_or_default()
        });
        let inspections = history.select_inspections(inspection_name);
        let compute_coverage = |(name, inspection): &(&str, &TowerInspection)| {
            let listed = self.known_towers.find_string_count(tower);
            inspection.compute_coverage(name, StatedStringCount { listed, configured: self.strings_per_tower })
        };
        // If several inspections may be the latest, the worst one decides.
        let coverage = inspections.iter().map(compute_coverage).max_by_key(|coverage| {
            let reason = coverage.incomplete_reason;
            (reason.is_some(), reason != Some(IncompleteReason::UnknownStringCount))
        });

        let defects = self.collect_defects(id, &history);
        // An observation or a result can arrive before the findings that it reports.
        let mut observed_finding_ids =
            history.iter_observations().flat_map(|observation| observation.iter_finding_ids());
        let has_missing_finding = observed_finding_ids.any(|finding_id| self.graph.get_defect_id(finding_id).is_none());
        let has_unexplained_result = |predicate: fn(&TowerResult) -> bool| {
            let mut results = inspections.iter().flat_map(|(_, inspection)| &inspection.results);
            self.iter_defect_ids(id).next().is_none() && results.any(|result| predicate(result))
        };
        let (status, incomplete_reason) = compute_tower_status(&TowerFacts {
            has_open_defect: defects.open_count > 0
                || has_unexplained_result(|result| result.status == TowerStatus::Defect),
            may_have_defect: !defects.nearby_ids.is_empty()
                || has_missing_finding
                || has_unexplained_result(is_incomplete_despite_coverage),
            has_finding: !defects.assigned_ids.is_empty(),
            coverage: coverage.as_ref(),
        });

        let evidence: EvidenceRevisions =
            inspections.iter().flat_map(|(_, inspection)| inspection.collect_evidence()).collect();
        let check_heads = self.find_check_heads(tower);
        let checks = select_standing_heads(&check_heads, ReviewField::Checked);
        let is_checked = status == Some(TowerStatus::NoDefect)
            && !evidence.is_empty()
            && evidence.iter().all(|(&observation_id, &revision)| was_shown(&checks, observation_id, revision));
        TowerSummary {
            tower: tower.clone(),
            status,
            coverage,
            incomplete_reason,
            defect_count: defects.open_count,
            finding_ids: defects.assigned_ids,
            nearby_finding_ids: defects.nearby_ids.into_iter().collect(),
            check: checks.last().filter(|_| is_checked).map(|&event| event.clone()),
            check_heads: check_heads.into_iter().cloned().collect(),
            evidence,
        }
    }

    /// `find_landmark_indices` returns those of an observation's landmarks that are on the tower.
    fn collect_history(&self, id: TowerId, find_landmark_indices: impl Fn(Uuid) -> Vec<usize>) -> TowerHistory<'_> {
        let mut history = TowerHistory::default();
        for subject in self.assignments.iter_sources(id) {
            match subject {
                Subject::Observation(id) => history.add_observation(&self.observations[&id], find_landmark_indices(id)),
                Subject::TowerResult(id) => history.add_result(&self.results[&id]),
                Subject::Finding(_) => {}
            }
        }
        history
    }

    fn collect_defects(&self, tower_id: TowerId, history: &TowerHistory) -> TowerDefects {
        let occasions: HashSet<_> = history
            .iter_observations()
            .flat_map(|observation| self.observation_occasions.get_targets(observation.id))
            .collect();
        let mut defect_ids: BTreeSet<_> = self.iter_defect_ids(tower_id).collect();
        defect_ids.extend(occasions.into_iter().flat_map(|occasion| self.defect_occasions.iter_sources(occasion)));

        let mut defects = TowerDefects::default();
        for defect_id in defect_ids {
            let members = self.graph.get_members(defect_id);
            let is_open = self.graph.compute_review(&members).status == FindingStatus::Open;
            let assignment = assign_defect(&combine_members(&members, &self.graph, None), &self.known_towers);
            if assignment.tower.map(Tower::id) == Some(tower_id) {
                defects.assigned_ids.push(defect_id);
                defects.open_count += usize::from(is_open);
            } else if is_open {
                defects.nearby_ids.insert(defect_id);
            }
        }
        defects
    }

    fn find_check_heads(&self, tower: &Tower) -> Vec<&ReviewEvent> {
        let event_ids = self.tower_event_positions.query(&tower.position, Tower::MAX_SAME_TOWER_DISTANCE_M);
        find_heads(event_ids.map(|id| &self.tower_events[&id]).filter(|event| {
            matches!(event.subject, ReviewSubject::Tower(id)
                if tower.horizontal_distance_m(&id.to_position()) <= Tower::MAX_SAME_TOWER_DISTANCE_M)
        }))
    }
}

fn is_incomplete_despite_coverage(result: &TowerResult) -> bool {
    result.status == TowerStatus::Incomplete
        && matches!(result.incomplete_reason, None | Some(IncompleteReason::DefectNearby))
}
