//! Decides whether two stored findings, such as those of two inspections, are the same defect.

use super::duplicates::compute_gated_distance_m;
use crate::inspect::mapping::association::{MatchResult, match_observation_pair};
use crate::types::{DefectObservation, Finding, Submap};

/// `first_submaps` and `second_submaps` are those that observe each finding. The result is symmetric, and does not
/// depend on the order of the submaps. It is false if the evidence is ambiguous or conflicting.
pub fn is_same_defect(
    first: &Finding,
    first_submaps: &[&Submap],
    second: &Finding,
    second_submaps: &[&Submap],
) -> bool {
    // Registration is a beam search, whose result depends slightly on the order of its arguments.
    if first.id > second.id {
        return is_same_defect(second, second_submaps, first, first_submaps);
    }
    if first.class != second.class || compute_gated_distance_m(first, second).is_none() {
        return false;
    }
    let second_observations = collect_observations(second, second_submaps);
    let pairs: Vec<_> = collect_observations(first, first_submaps)
        .into_iter()
        .flat_map(|a| second_observations.iter().map(move |&b| (a, b)))
        .collect();
    let were_covisible = pairs
        .iter()
        .any(|((_, a), (_, b))| a.covisible_findings.contains(&second.id) || b.covisible_findings.contains(&first.id));
    let has_similar_offset = pairs
        .iter()
        .filter_map(|((_, a), (_, b))| a.string_offset.zip(b.string_offset))
        .any(|(a, b)| !a.is_over_one_disc_from(&b));
    if were_covisible || !has_similar_offset {
        return false;
    }
    let results: Vec<_> = pairs.into_iter().map(|(a, b)| match_observation_pair(a, b)).collect();
    results.contains(&MatchResult::Same) && !results.contains(&MatchResult::Different)
}

fn collect_observations<'a>(finding: &Finding, submaps: &[&'a Submap]) -> Vec<(&'a Submap, &'a DefectObservation)> {
    submaps
        .iter()
        .flat_map(|&submap| submap.observations.iter().map(move |observation| (submap, observation)))
        .filter(|(_, observation)| observation.finding_id == finding.id)
        .collect()
}
