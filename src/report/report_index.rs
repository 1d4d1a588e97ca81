//! Holds all records, and keeps track of which defects and towers each of them affects.

use std::collections::{BTreeSet, HashMap, HashSet};

use uuid::Uuid;

use super::ReportOptions;
use super::defect_graph::DefectGraph;
use super::finding_summary::combine_members;
use super::known_towers::{KnownTowers, MentionRank};
use super::relation::Relation;
use super::tower_assignment::{Dependencies, Occasion, Subject, assign_defect, assign_observation};
use crate::types::{
    Finding, ObservationRecord, Record, RecordDetail, ReviewEvent, ReviewSubject, SpatialIndex, Tower, TowerId,
    TowerIndex, TowerResult, TowerResultRecord,
};

/// The cost of applying a record depends only on the records near it. The module `summaries` reads the index.
pub struct ReportIndex {
    pub(super) strings_per_tower: Option<u32>,
    pub(super) inspection: Option<String>,
    pub(super) graph: DefectGraph,
    pub(super) known_towers: KnownTowers,
    pub(super) observations: HashMap<Uuid, ObservationRecord>,
    /// Those without `has_observations`.
    pub(super) results: HashMap<i64, TowerResult>,
    pub(super) tower_events: HashMap<Uuid, ReviewEvent>,
    pub(super) tower_event_positions: SpatialIndex<Uuid>,
    /// From each defect, observation and result to the towers that it may belong to.
    pub(super) assignments: Relation<Subject, TowerId>,
    pub(super) observation_occasions: Relation<Uuid, Occasion>,
    /// Only for the defects that have neither a position nor a tower.
    pub(super) defect_occasions: Relation<Uuid, Occasion>,
    /// From each observation to the findings that it lists.
    observed_findings: Relation<Uuid, Uuid>,
    /// The [`Dependencies`] of each assignment.
    dependency_areas: SpatialIndex<Subject>,
    dependency_names: Relation<Subject, String>,
}

/// The defects and towers whose summaries may have changed, or that no longer exist.
#[derive(Default)]
pub struct ReportChanges {
    pub finding_ids: BTreeSet<Uuid>,
    pub tower_ids: BTreeSet<TowerId>,
}

/// The work that a batch of records has caused so far.
#[derive(Default)]
struct PendingUpdates {
    /// The findings whose record or observations have changed.
    relink_ids: BTreeSet<Uuid>,
    /// The findings whose defect has changed otherwise.
    regroup_ids: BTreeSet<Uuid>,
    reassign_subjects: BTreeSet<Subject>,
    /// The occasions of the changed defects that have neither a position nor a tower.
    changed_occasions: HashSet<Occasion>,
    /// The towers whose observations or results have changed.
    revisited_tower_ids: BTreeSet<TowerId>,
    changes: ReportChanges,
}

impl ReportIndex {
    pub fn new(ReportOptions { towers, strings_per_tower, inspection }: ReportOptions) -> Self {
        Self {
            strings_per_tower,
            inspection,
            graph: DefectGraph::default(),
            known_towers: KnownTowers::new(towers),
            observations: HashMap::new(),
            results: HashMap::new(),
            tower_events: HashMap::new(),
            tower_event_positions: SpatialIndex::default(),
            assignments: Relation::default(),
            observation_occasions: Relation::default(),
            defect_occasions: Relation::default(),
            observed_findings: Relation::default(),
            dependency_areas: SpatialIndex::default(),
            dependency_names: Relation::default(),
        }
    }

    /// Each record replaces the one with the same identity: the store decides which revision prevails.
    pub fn apply_records(&mut self, records: impl IntoIterator<Item = Record>) -> ReportChanges {
        let mut pending = PendingUpdates::default();
        for record in records {
            match record {
                Record::Finding(finding) => self.insert_finding(*finding, &mut pending),
                Record::Image { image, is_available } => {
                    pending.regroup_ids.insert(image.finding_id);
                    self.graph.insert_image(image, is_available);
                }
                Record::Observation(observation) => self.insert_observation(*observation, &mut pending),
                Record::TowerResult(record) => self.insert_result(record, &mut pending),
                Record::Review(event) => self.insert_event(event, &mut pending),
            }
        }
        self.update_towers(&mut pending);
        self.update_defects(&mut pending);

        for subject in std::mem::take(&mut pending.reassign_subjects) {
            self.reassign_subject(subject, &mut pending);
        }
        let PendingUpdates { mut changes, changed_occasions, revisited_tower_ids, .. } = pending;
        for id in changed_occasions.iter().flat_map(|occasion| self.observation_occasions.iter_sources(occasion)) {
            changes.tower_ids.extend(self.assignments.get_targets(Subject::Observation(id)));
        }
        // A tower's latest inspection decides the recurrence of its defects.
        changes.finding_ids.extend(revisited_tower_ids.into_iter().flat_map(|id| self.iter_defect_ids(id)));
        changes
    }

    fn insert_finding(&mut self, finding: Finding, pending: &mut PendingUpdates) {
        let rank = MentionRank {
            is_observation: false,
            sort_key: finding.compute_sort_key(),
            detail: RecordDetail::Transmitted,
            subject: Subject::Finding(finding.id),
        };
        let mention = finding.tower.as_ref().zip(finding.tower_position);
        self.known_towers.replace_mentions(rank, mention.map(|(name, position)| Tower::new(name, position)));
        // The towers of these observations have waited for the finding.
        for observation_id in self.observed_findings.iter_sources(finding.id) {
            pending.changes.tower_ids.extend(self.assignments.get_targets(Subject::Observation(observation_id)));
        }
        pending.relink_ids.insert(finding.id);
        pending.regroup_ids.extend(self.graph.insert_finding(finding));
    }

    fn insert_observation(&mut self, observation: ObservationRecord, pending: &mut PendingUpdates) {
        let id = observation.id;
        let subject = Subject::Observation(id);
        let rank = MentionRank {
            is_observation: true,
            sort_key: observation.compute_sort_key(),
            detail: observation.detail,
            subject,
        };
        let mentions = observation.visited_towers.iter().chain(&observation.other_towers);
        self.known_towers.replace_mentions(rank, mentions.cloned());
        pending.relink_ids.extend(observation.iter_finding_ids());
        pending.relink_ids.extend(self.observed_findings.replace_targets(id, observation.iter_finding_ids().collect()));
        pending.reassign_subjects.insert(subject);
        self.observation_occasions.replace_targets(id, Occasion::list_for_observation(&observation));
        self.observations.insert(id, observation);
    }

    fn insert_result(&mut self, TowerResultRecord { id, result, .. }: TowerResultRecord, pending: &mut PendingUpdates) {
        if result.has_observations {
            return;
        }
        let subject = Subject::TowerResult(id);
        let sort_key = result.utc.map(|utc| utc.as_second());
        let rank = MentionRank { is_observation: false, sort_key, detail: RecordDetail::Transmitted, subject };
        self.known_towers.replace_mentions(rank, [Tower::new(&result.tower, result.position)]);
        pending.reassign_subjects.insert(subject);
        self.results.insert(id, result);
    }

    fn insert_event(&mut self, event: ReviewEvent, pending: &mut PendingUpdates) {
        match event.subject {
            ReviewSubject::Finding(finding_id) => {
                pending.regroup_ids.insert(finding_id);
                pending.regroup_ids.extend(self.graph.insert_event(finding_id, event));
            }
            ReviewSubject::Tower(tower_id) => {
                let position = tower_id.to_position();
                let towers = self.known_towers.index().find_within(&position, Tower::MAX_SAME_TOWER_DISTANCE_M);
                pending.changes.tower_ids.extend(towers.iter().map(|tower| tower.id()));
                self.tower_event_positions.insert(event.id, &position, 0.0);
                self.tower_events.insert(event.id, event);
            }
        }
    }

    fn update_towers(&mut self, pending: &mut PendingUpdates) {
        let tower_changes = self.known_towers.update_towers();
        pending.changes.tower_ids.extend(tower_changes.mentioned_ids);
        for tower in &tower_changes.altered_towers {
            pending.changes.tower_ids.insert(tower.id());
            pending.reassign_subjects.extend(self.dependency_areas.query(&tower.position, 1.0));
            pending.reassign_subjects.extend(self.dependency_names.iter_sources(TowerIndex::to_name_key(&tower.name)));
        }
    }

    fn update_defects(&mut self, pending: &mut PendingUpdates) {
        self.graph.update_links(&pending.relink_ids, &self.observations, &self.observed_findings);
        for defect_id in self.graph.regroup(&pending.relink_ids | &pending.regroup_ids) {
            pending.reassign_subjects.insert(Subject::Finding(defect_id));
            // These name the defect by its id, which may have changed.
            let duplicate_ids = self.graph.collect_possible_duplicates(&self.graph.get_members(defect_id));
            pending.changes.finding_ids.extend(duplicate_ids);
        }
    }

    fn reassign_subject(&mut self, subject: Subject, pending: &mut PendingUpdates) {
        let (mut tower_ids, dependencies) = match subject {
            Subject::Finding(defect_id) => self.reassign_defect(defect_id, pending),
            Subject::Observation(id) => {
                let observation = &self.observations[&id];
                let tower_ids = assign_observation(observation, &self.known_towers).into_keys().collect();
                (tower_ids, Dependencies::of_observation(observation))
            }
            Subject::TowerResult(id) => {
                let position = self.results[&id].position;
                let tower_ids = self.known_towers.resolve_mention(&position).map(Tower::id).into_iter().collect();
                (tower_ids, Dependencies::of_mention(position))
            }
        };
        match dependencies.compute_enclosing_circle() {
            Some((centre, radius_m)) => self.dependency_areas.insert(subject, &centre, radius_m),
            None => self.dependency_areas.remove(subject),
        }
        self.dependency_names.replace_targets(subject, dependencies.name_keys);
        tower_ids.extend(self.assignments.replace_targets(subject, tower_ids.clone()));

        if !matches!(subject, Subject::Finding(_)) {
            pending.revisited_tower_ids.extend(&tower_ids);
        }
        pending.changes.tower_ids.extend(tower_ids);
    }

    /// Returns the towers that the defect may be on: none, if it has been merged into another.
    fn reassign_defect(&mut self, defect_id: Uuid, pending: &mut PendingUpdates) -> (Vec<TowerId>, Dependencies) {
        pending.changes.finding_ids.insert(defect_id);
        let members = self.graph.get_members(defect_id);
        let mut assignment = (Vec::new(), Dependencies::default());
        let mut occasions = Vec::new();
        if !members.is_empty() {
            let defect = combine_members(&members, &self.graph, None);
            let candidates = assign_defect(&defect, &self.known_towers).candidates;
            if candidates.is_empty() && defect.position.is_none() {
                occasions.extend(members.iter().flat_map(|member| Occasion::list_for_finding(member)));
            }
            assignment = (candidates.into_iter().map(Tower::id).collect(), Dependencies::of_defect(&defect));
        }
        pending.changed_occasions.extend(occasions.iter().cloned());
        pending.changed_occasions.extend(self.defect_occasions.replace_targets(defect_id, occasions));
        assignment
    }

    /// The defects that may be on the tower, by their position or their tower's name.
    pub(super) fn iter_defect_ids(&self, tower_id: TowerId) -> impl Iterator<Item = Uuid> {
        self.assignments.iter_sources(tower_id).filter_map(|subject| match subject {
            Subject::Finding(defect_id) => Some(defect_id),
            _ => None,
        })
    }
}
