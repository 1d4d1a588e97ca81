//! The status of a tower. [`compute_tower_status`] is the only code that decides one.

use uuid::Uuid;

use super::TowerCoverage;
use crate::types::{EvidenceRevisions, IncompleteReason, ReviewEvent, Tower, TowerResult, TowerStatus};

#[derive(Clone, Debug, PartialEq)]
pub struct TowerSummary {
    pub tower: Tower,
    /// `None` if the tower was not visited.
    pub status: Option<TowerStatus>,
    /// That of the latest inspection.
    pub coverage: Option<TowerCoverage>,
    /// Why the tower cannot pass, apart from its own defects. It can also be set when `status` is `Defect`.
    pub incomplete_reason: Option<IncompleteReason>,
    /// The number of its open defects, of any age.
    pub defect_count: usize,
    /// All its defects, including the rejected and the repaired ones.
    pub finding_ids: Vec<Uuid>,
    /// The open defects that could be on it, but are not assigned to it.
    pub nearby_finding_ids: Vec<Uuid>,
    /// The event by which a person has checked all of `evidence`. `None` unless `status` is `NoDefect`.
    pub check: Option<ReviewEvent>,
    /// The events that a new check supersedes.
    pub check_heads: Vec<ReviewEvent>,
    /// The observations of the latest inspection.
    pub evidence: EvidenceRevisions,
}

/// The inputs of [`compute_tower_status`].
pub(super) struct TowerFacts<'a> {
    /// Whether it has a defect of any age that is neither rejected nor repaired.
    pub has_open_defect: bool,
    /// Whether an open defect, or a finding that has not arrived, could be on it.
    pub may_have_defect: bool,
    /// Whether it has any defect, even a rejected one, which shows that it was visited.
    pub has_finding: bool,
    pub coverage: Option<&'a TowerCoverage>,
}

/// Returns the status, which is `None` for a tower that was not visited, and the reason why it cannot pass.
pub(super) fn compute_tower_status(facts: &TowerFacts) -> (Option<TowerStatus>, Option<IncompleteReason>) {
    let coverage_reason = match facts.coverage {
        Some(coverage) => coverage.incomplete_reason,
        None if facts.has_finding || facts.has_open_defect => Some(IncompleteReason::TooFewStrings),
        None => return (None, facts.may_have_defect.then_some(IncompleteReason::DefectNearby)),
    };
    if facts.has_open_defect {
        return (Some(TowerStatus::Defect), coverage_reason);
    }
    let reason = match coverage_reason {
        None | Some(IncompleteReason::UnknownStringCount) if facts.may_have_defect => {
            Some(IncompleteReason::DefectNearby)
        }
        reason => reason,
    };
    (Some(if reason.is_some() { TowerStatus::Incomplete } else { TowerStatus::NoDefect }), reason)
}

impl TowerSummary {
    /// The machine-readable status: the value of `verdict` in JSON output and exports.
    pub fn status_name(&self) -> &'static str {
        match self.status {
            Some(TowerStatus::Defect) => "defect",
            Some(TowerStatus::NoDefect) => "nothing_found",
            Some(TowerStatus::Incomplete) => "not_seen_well",
            None => "not_visited",
        }
    }

    pub fn status_description(&self) -> &'static str {
        self.status.map_or("not visited", TowerStatus::description)
    }

    pub fn incomplete_reason_description(&self) -> Option<&'static str> {
        self.incomplete_reason.map(IncompleteReason::description)
    }

    /// Whether strings of a visited tower remain to be seen, with or without a defect.
    pub fn needs_another_flight(&self) -> bool {
        !matches!(
            self.incomplete_reason,
            None | Some(IncompleteReason::UnknownStringCount | IncompleteReason::DefectNearby)
        )
    }

    pub fn format_string_count(&self) -> Option<String> {
        let TowerCoverage { strings_seen, strings_expected, .. } = self.coverage.as_ref()?;
        Some(match strings_expected {
            Some(strings_expected) => format!("{strings_seen} of {strings_expected} strings"),
            None => format!("{strings_seen} seen, total unknown"),
        })
    }

    /// `None` if the tower was not visited.
    pub fn to_result(&self) -> Option<TowerResult> {
        let coverage = self.coverage.as_ref();
        Some(TowerResult {
            tower: self.tower.name.clone(),
            position: self.tower.position,
            status: self.status?,
            incomplete_reason: self.incomplete_reason,
            strings_seen: coverage.map_or(0, |coverage| coverage.strings_seen),
            strings_expected: coverage.map_or(self.tower.string_count, |coverage| coverage.strings_expected),
            utc: coverage.and_then(|coverage| coverage.captured_at?.to_utc()),
            has_observations: true,
        })
    }
}
