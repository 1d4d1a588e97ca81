//! Data association across the submaps of one location: which strings and which findings are the same.

use std::cell::OnceCell;

use nalgebra::Matrix3;
use uuid::Uuid;

use super::registration::{GaussianOffset, Registration};
use crate::inspect::findings::finding_table::FindingTable;
use crate::inspect::geolocation::error_model::compute_gnss_drift_fraction;
use crate::types::{DefectObservation, GeoPoint, InspectionHistory, Submap};

/// Each pair of submaps may need a registration, so only this many of the latest are used.
const MAX_SUBMAPS: usize = 8;
/// Two strings count as the same from this probability.
const MIN_SAME_STRING_PROBABILITY: f32 = 0.8;
/// The same, for strings with a defect at the same offset if neither is likely to be any other string of the other
/// submap. A submap with few strings, such as a photo, cannot reach `MIN_SAME_STRING_PROBABILITY` by geometry alone,
/// and a second defect at the same offset is far rarer than one defect that is still there.
const MIN_UNCONTESTED_STRING_PROBABILITY: f32 = 0.2;
/// Two strings count as different below this probability of being the same.
const MAX_DIFFERENT_STRING_PROBABILITY: f32 = 0.005;
/// Two findings are the same if this many pairs of their observations match for each pair that differs.
const MIN_SAME_VOTE_RATIO: u32 = 2;
/// The assumed time over which the GNSS bias drifts between two observations in one submap.
const GNSS_DRIFT_DURATION_S: f64 = 30.0;
/// Two submaps may share strings if a position of one is within this horizontal distance of a position of the other.
const MAX_OVERLAP_DISTANCE_M: f64 = 30.0;
/// No submap is this wide, so comparing one position of each rejects most pairs of submaps.
const PREFILTER_DISTANCE_M: f64 = 1000.0;

/// Whether two findings or observations are the same defect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchResult {
    Same,
    Ambiguous,
    Different,
}

/// The submaps of one location, with their pairwise registrations.
pub struct SubmapSet<'a> {
    /// Latest first.
    submaps: Vec<&'a Submap>,
    /// Computed on first use. Indexed by the later submap, then by the earlier one.
    registrations: [[OnceCell<Registration>; MAX_SUBMAPS]; MAX_SUBMAPS],
}

/// Identifies a landmark within a [`SubmapSet`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LandmarkKey {
    submap_index: usize,
    landmark_index: usize,
}

/// A defect observation with the index of its submap in a [`SubmapSet`].
#[derive(Clone, Copy)]
struct IndexedObservation<'a> {
    submap_index: usize,
    observation: &'a DefectObservation,
}

impl<'a> SubmapSet<'a> {
    fn new(submaps_latest_first: impl Iterator<Item = &'a Submap>) -> Self {
        Self { submaps: submaps_latest_first.take(MAX_SUBMAPS).collect(), registrations: Default::default() }
    }

    /// The set of `current` and those `earlier_submaps` (oldest first) that overlap it within the campaign window.
    /// It is empty if `current` is `None`.
    pub fn from_overlapping(
        current: Option<&'a Submap>,
        earlier_submaps: impl DoubleEndedIterator<Item = &'a Submap>,
    ) -> Self {
        let Some(current) = current else { return Self::new(std::iter::empty()) };
        let current_positions: Vec<_> = iter_positions(current).collect();
        let overlapping_submaps = earlier_submaps.rev().filter(|earlier| {
            InspectionHistory::is_within_campaign_window(earlier.date, current.date)
                && is_overlapping(earlier, &current_positions)
        });
        Self::new(std::iter::once(current).chain(overlapping_submaps))
    }

    /// Whether two unmerged findings are the same defect. The observations of each include those of the findings
    /// that are merged into it in `findings`.
    pub fn match_findings(&self, first_id: Uuid, second_id: Uuid, findings: &FindingTable) -> MatchResult {
        let first_observations = self.collect_observations(first_id, findings);
        let second_observations = self.collect_observations(second_id, findings);
        let were_covisible = first_observations
            .iter()
            .flat_map(|first| &first.observation.covisible_findings)
            .any(|&covisible_id| findings.get_canonical_id(covisible_id) == second_id);

        let mut same_count = 0;
        let mut different_count = 0;
        for &first in &first_observations {
            for &second in &second_observations {
                match self.match_observations(first, second) {
                    MatchResult::Same => same_count += 1,
                    MatchResult::Different => different_count += 1,
                    MatchResult::Ambiguous => {}
                }
            }
        }
        if same_count == 0 {
            if were_covisible || different_count > 0 { MatchResult::Different } else { MatchResult::Ambiguous }
        } else if !were_covisible && same_count >= MIN_SAME_VOTE_RATIO * different_count {
            MatchResult::Same
        } else {
            // Conflicting evidence indicates that a track switched to a neighbouring defect.
            MatchResult::Ambiguous
        }
    }

    fn collect_observations(&self, canonical_id: Uuid, findings: &FindingTable) -> Vec<IndexedObservation<'a>> {
        let mut observations = Vec::new();
        for (submap_index, &submap) in self.submaps.iter().enumerate() {
            for observation in &submap.observations {
                if findings.get_canonical_id(observation.finding_id) == canonical_id {
                    observations.push(IndexedObservation { submap_index, observation });
                }
            }
        }
        observations
    }

    fn match_observations(&self, first: IndexedObservation, second: IndexedObservation) -> MatchResult {
        let same_string_probability = self.compute_same_string_probability(first, second);
        let are_positions_distinct = self.are_positions_distinct(first, second);
        if let Some(first_offset) = first.observation.string_offset
            && let Some(second_offset) = second.observation.string_offset
        {
            if first_offset.is_far_from(&second_offset) {
                return MatchResult::Different;
            }
            // One submap shows two nearby defects of a string together, which `covisible_findings` records. Without
            // that evidence, a small difference in offset is an error of the string's box.
            let is_same_offset =
                first.submap_index == second.submap_index || first_offset.is_same_position(&second_offset);
            if is_same_offset && same_string_probability >= MIN_SAME_STRING_PROBABILITY && !are_positions_distinct {
                return MatchResult::Same;
            }
        }
        // A string that is none of its submap's landmarks could be any string.
        let unassigned_probability = first.compute_unassigned_probability() + second.compute_unassigned_probability();
        let are_strings_distinct = same_string_probability + unassigned_probability < MAX_DIFFERENT_STRING_PROBABILITY;
        if are_strings_distinct || (are_positions_distinct && same_string_probability < MIN_SAME_STRING_PROBABILITY) {
            MatchResult::Different
        } else {
            MatchResult::Ambiguous
        }
    }

    /// Whether two observations of different submaps have compatible offsets, on strings that match each other or
    /// nothing.
    fn is_only_plausible_match(&self, first: IndexedObservation, second: IndexedObservation) -> bool {
        let probability = self.compute_same_string_probability(first, second);
        let is_uncontested = |observation: IndexedObservation, submap_index: usize| {
            let mut any_match_probability = 0.0;
            for (key, key_probability) in observation.iter_possible_landmarks() {
                for landmark_index in 0..self.submaps[submap_index].landmarks.len() {
                    let other_key = LandmarkKey { submap_index, landmark_index };
                    any_match_probability += key_probability * self.compute_landmark_match_probability(key, other_key);
                }
            }
            probability >= MIN_SAME_STRING_PROBABILITY * any_match_probability
        };
        first.submap_index != second.submap_index
            && self.are_offsets_compatible(first, second)
            && probability >= MIN_UNCONTESTED_STRING_PROBABILITY
            && is_uncontested(first, second.submap_index)
            && is_uncontested(second, first.submap_index)
    }

    /// Whether two offsets are the same, or within one disc of each other while no other defect matches either.
    fn are_offsets_compatible(&self, first: IndexedObservation, second: IndexedObservation) -> bool {
        let Some(first_offset) = first.observation.string_offset else { return false };
        let Some(second_offset) = second.observation.string_offset else { return false };
        let has_better_match = |target: IndexedObservation, candidate: IndexedObservation| {
            let submap_index = candidate.submap_index;
            self.submaps[submap_index]
                .observations
                .iter()
                .filter(|other| candidate.observation.covisible_findings.contains(&other.finding_id))
                .map(|observation| IndexedObservation { submap_index, observation })
                .any(|other| self.match_observations(target, other) == MatchResult::Same)
        };
        first_offset.is_same_position(&second_offset)
            || !(first_offset.is_over_one_disc_from(&second_offset)
                || has_better_match(first, second)
                || has_better_match(second, first))
    }

    /// The probability that two observations are on the same string.
    fn compute_same_string_probability(&self, first: IndexedObservation, second: IndexedObservation) -> f32 {
        let is_same_tracklet = first.submap_index == second.submap_index
            && first.observation.track_id.is_some()
            && first.observation.track_id == second.observation.track_id;
        if is_same_tracklet {
            return 1.0;
        }
        let mut probability = 0.0;
        for (first_key, first_probability) in first.iter_possible_landmarks() {
            for (second_key, second_probability) in second.iter_possible_landmarks() {
                let match_probability = self.compute_landmark_match_probability(first_key, second_key);
                probability += first_probability * second_probability * match_probability;
            }
        }
        probability
    }

    /// Whether two observations are in the same submap, and further apart than their errors and GNSS drift allow.
    fn are_positions_distinct(&self, first: IndexedObservation, second: IndexedObservation) -> bool {
        if first.submap_index != second.submap_index {
            return false;
        }
        let Some(first_position) = first.observation.position else { return false };
        let Some(second_position) = second.observation.position else { return false };
        let drift_fraction = compute_gnss_drift_fraction(GNSS_DRIFT_DURATION_S);
        let drift_variances =
            self.submaps[first.submap_index].gnss_bias_sigma_m.map(|sigma| (sigma * drift_fraction).powi(2));
        GaussianOffset::from_estimates(&first_position, &second_position)
            .with_added_covariance(Matrix3::from_diagonal(&drift_variances))
            .is_outside_gate()
    }

    /// The probability that two landmarks are the same string.
    fn compute_landmark_match_probability(&self, first: LandmarkKey, second: LandmarkKey) -> f32 {
        if first.submap_index == second.submap_index {
            return f32::from(first.landmark_index == second.landmark_index);
        }
        let later = first.min(second);
        let earlier = first.max(second);
        self.registrations[later.submap_index][earlier.submap_index]
            .get_or_init(|| Registration::new(self.submaps[later.submap_index], self.submaps[earlier.submap_index]))
            .compute_match_probability(later.landmark_index, earlier.landmark_index)
    }
}

/// Whether two observations, each with its submap, are the same defect, whatever the time between them.
pub fn match_observation_pair(
    (first_submap, first): (&Submap, &DefectObservation),
    (second_submap, second): (&Submap, &DefectObservation),
) -> MatchResult {
    let submap_set = SubmapSet::new([first_submap, second_submap].into_iter());
    let first = IndexedObservation { submap_index: 0, observation: first };
    let second = IndexedObservation { submap_index: usize::from(first_submap != second_submap), observation: second };
    match submap_set.match_observations(first, second) {
        MatchResult::Ambiguous if submap_set.is_only_plausible_match(first, second) => MatchResult::Same,
        match_result => match_result,
    }
}

impl IndexedObservation<'_> {
    /// Each landmark that may be the observation's string, with its probability.
    fn iter_possible_landmarks(&self) -> impl Iterator<Item = (LandmarkKey, f32)> {
        let submap_index = self.submap_index;
        let probabilities = self.observation.landmark_probabilities.iter().copied().enumerate();
        probabilities
            .filter(|(_, probability)| *probability > 0.0)
            .map(move |(landmark_index, probability)| (LandmarkKey { submap_index, landmark_index }, probability))
    }

    /// The probability that the observation's string is none of its submap's landmarks.
    fn compute_unassigned_probability(&self) -> f32 {
        1.0 - self.observation.landmark_probabilities.iter().sum::<f32>()
    }
}

/// The positions of a submap's landmarks, then those of its defect observations.
fn iter_positions(submap: &Submap) -> impl Iterator<Item = GeoPoint> {
    let landmark_estimates = submap.landmarks.iter().map(|landmark| landmark.position);
    let defect_estimates = submap.observations.iter().filter_map(|observation| observation.position);
    landmark_estimates.chain(defect_estimates).map(|estimate| estimate.point)
}

/// Whether `submap` has a position within [`MAX_OVERLAP_DISTANCE_M`] of one of `other_positions`.
fn is_overlapping(submap: &Submap, other_positions: &[GeoPoint]) -> bool {
    let horizontal_distance_m = |from: &GeoPoint, to: &GeoPoint| from.ned_to(to).xy().norm();
    let Some(first_position) = iter_positions(submap).next() else { return false };
    let Some(other_first_position) = other_positions.first() else { return false };
    horizontal_distance_m(other_first_position, &first_position) < PREFILTER_DISTANCE_M
        && iter_positions(submap).any(|position| {
            other_positions.iter().any(|other| horizontal_distance_m(&position, other) < MAX_OVERLAP_DISTANCE_M)
        })
}
