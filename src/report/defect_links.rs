//! Links the findings of one defect that no inspection engine could merge: those of different inspections or drones.

use std::collections::{BTreeSet, HashMap};

use uuid::Uuid;

use super::relation::Relation;
use crate::inspect::is_same_defect;
use crate::types::{Finding, ObservationRecord, SpatialIndex, Submap};

/// No two findings are the same defect if they are further apart than this multiple of the sum of their error radii.
const SEARCH_RADIUS_FACTOR: f64 = 1.5;

/// Whether two findings are linked depends only on them and on the observations that list them.
#[derive(Default)]
pub struct DefectLinks {
    /// Symmetric.
    linked_ids_by_finding: HashMap<Uuid, BTreeSet<Uuid>>,
    /// The findings that have a position and an observation.
    search_areas: SpatialIndex<Uuid>,
}

/// The records from which links are computed.
pub struct LinkInputs<'a> {
    pub findings: &'a HashMap<Uuid, Finding>,
    pub observations: &'a HashMap<Uuid, ObservationRecord>,
    /// From each observation to the findings that it lists.
    pub observed_findings: &'a Relation<Uuid, Uuid>,
}

impl DefectLinks {
    pub fn iter_linked_ids(&self, finding_id: Uuid) -> impl Iterator<Item = Uuid> {
        self.linked_ids_by_finding.get(&finding_id).into_iter().flatten().copied()
    }

    /// Recomputes the links of the findings whose record or observations have changed.
    pub fn update(&mut self, changed_ids: &BTreeSet<Uuid>, inputs: &LinkInputs) {
        // Removing all of them first means that each pair is compared once.
        for &id in changed_ids {
            self.search_areas.remove(id);
            for linked_id in self.linked_ids_by_finding.remove(&id).unwrap_or_default() {
                self.linked_ids_by_finding.entry(linked_id).or_default().remove(&id);
            }
        }
        for finding in changed_ids.iter().filter_map(|id| inputs.findings.get(id)) {
            self.add_finding(finding, inputs);
        }
    }

    fn add_finding(&mut self, finding: &Finding, inputs: &LinkInputs) {
        let submaps = inputs.collect_submaps(finding.id);
        let Some(position) = finding.position.filter(|_| !submaps.is_empty()) else { return };
        let radius_m = SEARCH_RADIUS_FACTOR * f64::from(position.error_m);
        let inspection = finding.get_inspection_name();
        for other in self.search_areas.query(&position.point, radius_m).map(|id| &inputs.findings[&id]) {
            let is_candidate = other.class == finding.class
                && (other.drone != finding.drone || other.get_inspection_name() != inspection);
            if is_candidate && is_same_defect(finding, &submaps, other, &inputs.collect_submaps(other.id)) {
                self.linked_ids_by_finding.entry(finding.id).or_default().insert(other.id);
                self.linked_ids_by_finding.entry(other.id).or_default().insert(finding.id);
            }
        }
        self.search_areas.insert(finding.id, &position.point, radius_m);
    }
}

impl LinkInputs<'_> {
    fn collect_submaps(&self, finding_id: Uuid) -> Vec<&Submap> {
        self.observed_findings.iter_sources(finding_id).map(|id| &self.observations[&id].submap).collect()
    }
}
