//! The list of all findings, with lookup by id and resolution of merge chains.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use uuid::Uuid;

use crate::types::{Finding, LocalizationMethod, Position, find_root};

/// Dereferences to the slice of findings, including the merged ones. Indices are stable.
#[derive(Default)]
pub struct FindingTable {
    findings: Vec<Finding>,
    index_by_id: HashMap<Uuid, usize>,
    /// The highest number of a finding that this run has created. A repeated replay ignores the stored findings
    /// above it, which did not exist at the same point of the first replay.
    horizon_number: u32,
}

impl FindingTable {
    /// Returns the index of the appended finding.
    pub fn append_finding(&mut self, finding: Finding) -> usize {
        let index = self.findings.len();
        self.index_by_id.insert(finding.id, index);
        self.findings.push(finding);
        index
    }

    /// Records that this run has created the finding at `index`.
    pub fn advance_horizon(&mut self, index: usize) {
        self.horizon_number = self.horizon_number.max(self.findings[index].number);
    }

    pub fn is_beyond_horizon(&self, finding_id: Uuid) -> bool {
        self.find_index(finding_id).is_some_and(|index| self.findings[index].number > self.horizon_number)
    }

    /// Stored findings are appended as the aircraft nears them, so age is by number, not by index.
    pub fn is_older(&self, index: usize, other_index: usize) -> bool {
        (self.findings[index].number, index) < (self.findings[other_index].number, other_index)
    }

    /// For each index, the finding with the most precise position among that one and those merged into it.
    pub fn collect_best_located_members(&self) -> Vec<&Finding> {
        let mut best_members: Vec<_> = self.findings.iter().collect();
        for (index, finding) in self.findings.iter().enumerate() {
            let best = &mut best_members[self.find_root(index)];
            if finding.number <= self.horizon_number && is_more_precise(finding.position, best.position) {
                *best = finding;
            }
        }
        best_members
    }

    pub fn find_index(&self, finding_id: Uuid) -> Option<usize> {
        self.index_by_id.get(&finding_id).copied()
    }

    /// Panics if `finding_id` is not in the table.
    pub fn get_index(&self, finding_id: Uuid) -> usize {
        self.index_by_id[&finding_id]
    }

    /// The id at the end of the merge chain of `finding_id`, or `finding_id` itself if it is not in the table.
    pub fn get_canonical_id(&self, finding_id: Uuid) -> Uuid {
        self.find_index(finding_id).map_or(finding_id, |index| self.findings[self.find_root(index)].id)
    }

    /// The index at the end of the merge chain of `index`. Only merges into older findings are followed, so the loop
    /// terminates.
    pub fn find_root(&self, index: usize) -> usize {
        find_root(index, usize::MAX, |&index| {
            let target_id = self.findings[index].merged_into?;
            self.find_index(target_id).filter(|&target_index| self.is_older(target_index, index))
        })
    }
}

/// Always false if `candidate` is a camera position, which is valid only with its own frame's line of sight.
pub fn is_more_precise(candidate: Option<Position>, current: Option<Position>) -> bool {
    candidate.is_some_and(|candidate| {
        candidate.method != LocalizationMethod::Camera
            && current.is_none_or(|current| candidate.compare_precision(&current).is_lt())
    })
}

impl Deref for FindingTable {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.findings
    }
}

impl DerefMut for FindingTable {
    fn deref_mut(&mut self) -> &mut [Finding] {
        &mut self.findings
    }
}
