//! Searches for the older findings that may be the same defect as a given finding.

use super::finding_table::FindingTable;
use crate::inspect::mapping::association::{MatchResult, SubmapSet};
use crate::types::{Finding, InspectionHistory};

/// More findings than one tower has, unless the model is faulty.
const MAX_DUPLICATE_CANDIDATES: usize = 16;
/// The distance gate, as a multiple of the root sum square of two findings' error radii.
const DISTANCE_GATE_FACTOR: f64 = 1.5;

pub struct DuplicateCandidate {
    /// The older finding's index in the table.
    pub index: usize,
    /// `Same` or `Ambiguous`.
    pub match_result: MatchResult,
}

/// The older findings that are or may be the same defect as `findings[index]`, nearest first.
pub fn find_duplicate_candidates(
    findings: &FindingTable,
    index: usize,
    submap_set: &SubmapSet,
) -> Vec<DuplicateCandidate> {
    let mut nearby_findings: Vec<_> = iter_gated_findings(findings, index).collect();
    nearby_findings.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    nearby_findings.truncate(MAX_DUPLICATE_CANDIDATES);
    nearby_findings
        .into_iter()
        .map(|(older_index, _)| DuplicateCandidate {
            index: older_index,
            match_result: submap_set.match_findings(findings[index].id, findings[older_index].id, findings),
        })
        .filter(|candidate| candidate.match_result != MatchResult::Different)
        .collect()
}

/// If this is false, [`find_duplicate_candidates`] returns nothing and does not read its `submap_set`.
pub fn has_nearby_older_finding(findings: &[Finding], index: usize) -> bool {
    iter_gated_findings(findings, index).next().is_some()
}

/// The index and the distance in metres of each older, unmerged finding within the gate of `findings[index]`.
fn iter_gated_findings(findings: &[Finding], index: usize) -> impl Iterator<Item = (usize, f64)> {
    let finding = &findings[index];
    let older_findings = if finding.position.is_some() { &findings[..index] } else { &[] };
    older_findings
        .iter()
        .enumerate()
        .filter(|(_, older)| older.merged_into.is_none())
        .filter_map(move |(older_index, older)| Some((older_index, compute_gated_distance_m(finding, older)?)))
}

/// The distance between two findings, or `None` if their error radii, classes, towers or dates exclude that they are
/// the same defect.
fn compute_gated_distance_m(newer: &Finding, older: &Finding) -> Option<f64> {
    let newer_position = newer.position?;
    let older_position = older.position?;
    let offset_ned = newer_position.point.ned_to(&older_position.point);
    // Heights above home are not comparable, because two flights may take off from different heights.
    let has_common_datum =
        newer_position.point.altitude_msl_m.is_some() && older_position.point.altitude_msl_m.is_some();
    let distance_m = if has_common_datum { offset_ned.norm() } else { offset_ned.xy().norm() };
    let max_distance_m = DISTANCE_GATE_FACTOR * f64::from(newer_position.error_m.hypot(older_position.error_m));
    let is_on_different_tower = newer.tower.is_some() && older.tower.is_some() && newer.tower != older.tower;
    let is_within_gate = distance_m <= max_distance_m
        && newer.class == older.class
        && !is_on_different_tower
        && InspectionHistory::is_within_campaign_window(older.date, newer.date);
    is_within_gate.then_some(distance_m)
}
