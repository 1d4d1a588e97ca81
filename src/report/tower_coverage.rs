//! Decides whether a tower's latest inspection saw every one of its strings well.

use std::collections::BTreeMap;

use crate::inspect::{TowerLandmarks, count_strings};
use crate::types::{
    CaptureTime, EvidenceRevisions, IncompleteReason, ObservationRecord, RecordDetail, TowerResult,
    format_inspection_name,
};

#[derive(Clone, Debug, PartialEq)]
pub struct TowerCoverage {
    pub inspection: String,
    /// That of the inspection's latest observation of the tower.
    pub captured_at: Option<CaptureTime>,
    /// The number of distinct strings that were observed with sufficient quality.
    pub strings_seen: u32,
    /// `None` if the tower's string count is unknown.
    pub strings_expected: Option<u32>,
    /// Whether a string that was seen well was not also seen from its far side.
    pub is_one_side_only: bool,
    /// `None` if coverage is complete.
    pub incomplete_reason: Option<IncompleteReason>,
}

/// What the user has stated about the number of a tower's strings.
#[derive(Clone, Copy)]
pub struct StatedStringCount {
    /// From a tower list. It is exact.
    pub listed: Option<u32>,
    /// From `line.strings_per_tower`. It is a minimum: more strings may be detected.
    pub configured: Option<u32>,
}

/// The records of one tower in one inspection.
#[derive(Default)]
pub struct TowerInspection<'a> {
    /// Each with the indices of its landmarks that are on the tower.
    pub observations: Vec<(&'a ObservationRecord, Vec<usize>)>,
    /// Those without `has_observations`.
    pub results: Vec<&'a TowerResult>,
}

/// The records of one tower, by inspection name.
#[derive(Default)]
pub struct TowerHistory<'a>(BTreeMap<String, TowerInspection<'a>>);

impl<'a> TowerHistory<'a> {
    pub fn add_observation(&mut self, observation: &'a ObservationRecord, landmark_indices: Vec<usize>) {
        self.0.entry(observation.inspection.clone()).or_default().observations.push((observation, landmark_indices));
    }

    pub fn add_result(&mut self, result: &'a TowerResult) {
        self.0.entry(get_result_inspection_name(result)).or_default().results.push(result);
    }

    pub fn iter_observations(&self) -> impl Iterator<Item = &'a ObservationRecord> {
        self.0.values().flat_map(|inspection| &inspection.observations).map(|(observation, _)| *observation)
    }

    /// The inspection `name` if one is given. Otherwise every inspection that may be the latest: one without a time
    /// cannot be ordered, unless only an earlier version of the program can have recorded it.
    pub fn select_inspections(&self, name: Option<&str>) -> Vec<(&str, &TowerInspection<'a>)> {
        let latest_key = self.0.values().filter_map(TowerInspection::compute_sort_key).max();
        let may_be_latest = |inspection: &TowerInspection| {
            let sort_key = inspection.compute_sort_key();
            let is_current_format =
                inspection.observations.iter().any(|(observation, _)| observation.detail != RecordDetail::Migrated);
            sort_key == latest_key || (sort_key.is_none() && is_current_format)
        };
        self.0
            .iter()
            .map(|(own_name, inspection)| (own_name.as_str(), inspection))
            .filter(|(own_name, inspection)| name.map_or_else(|| may_be_latest(inspection), |name| name == *own_name))
            .collect()
    }
}

pub fn get_result_inspection_name(result: &TowerResult) -> String {
    format_inspection_name(result.utc.map(|utc| CaptureTime::from_utc(utc).local.date()))
}

impl TowerInspection<'_> {
    /// That of its latest record.
    pub fn compute_sort_key(&self) -> Option<i64> {
        let observation_keys = self.observations.iter().map(|(observation, _)| observation.compute_sort_key());
        observation_keys.chain(self.results.iter().map(|result| result.utc.map(|utc| utc.as_second()))).flatten().max()
    }

    pub fn collect_evidence(&self) -> EvidenceRevisions {
        self.observations.iter().map(|(observation, _)| (observation.id, observation.revision)).collect()
    }

    pub fn compute_coverage(&self, name: &str, stated_count: StatedStringCount) -> TowerCoverage {
        let tally = self.tally_strings();
        let recorded_minimum =
            self.observations.iter().filter_map(|(observation, _)| observation.strings_per_tower).max();
        let minimum_count = stated_count.configured.or(recorded_minimum);
        let known_count = stated_count.listed.or(minimum_count.map(|count| count.max(tally.detected_count)));

        let incomplete_reason = if tally.well_seen_count < known_count.unwrap_or(tally.detected_count).max(1) {
            let has_orientation = self
                .observations
                .iter()
                .any(|(observation, _)| observation.has_orientation || !observation.unlocated_strings.is_empty());
            let is_unassignable = !has_orientation && self.results.is_empty();
            let default_reason =
                if is_unassignable { IncompleteReason::NoOrientation } else { IncompleteReason::TooFewStrings };
            Some(tally.reason.unwrap_or(default_reason))
        } else if let Some(reason) = self.find_reason_despite_count() {
            Some(reason)
        } else if known_count.is_none() {
            Some(IncompleteReason::UnknownStringCount)
        } else {
            None
        };
        // A result's own count may be an assumed one, so it is shown only if it was not reached.
        let result_counts = self.results.iter().filter_map(|result| result.strings_expected);
        let unmet_result_count = result_counts.max().filter(|&count| count > tally.well_seen_count);
        TowerCoverage {
            inspection: name.to_owned(),
            captured_at: self.find_latest_capture_time(),
            strings_seen: tally.well_seen_count,
            strings_expected: known_count.or(unmet_result_count),
            is_one_side_only: tally.is_one_side_only,
            incomplete_reason,
        }
    }

    /// Strings without positions cannot be matched with others, so each such record counts on its own, and the best
    /// count prevails.
    fn tally_strings(&self) -> StringTally {
        let landmarks: Vec<_> = self
            .observations
            .iter()
            .map(|(observation, landmark_indices)| TowerLandmarks {
                observation_id: observation.id,
                submap: &observation.submap,
                landmark_indices: landmark_indices.clone(),
            })
            .collect();
        let located = count_strings(&landmarks);
        let mut tallies = vec![StringTally {
            well_seen_count: located.well_seen_count,
            reason: located.most_frequent_reason,
            detected_count: located.detected_count,
            is_one_side_only: located.is_one_side_only,
        }];
        for (ObservationRecord { unlocated_strings, .. }, _) in &self.observations {
            let count_reason = |reason| unlocated_strings.iter().filter(|&&other| other == reason).count() as u32;
            tallies.push(StringTally {
                well_seen_count: count_reason(None),
                reason: unlocated_strings.iter().flatten().copied().max_by_key(|&it| (count_reason(Some(it)), it)),
                detected_count: unlocated_strings.len() as u32,
                is_one_side_only: false,
            });
        }
        tallies.extend(self.results.iter().map(|result| StringTally {
            well_seen_count: result.strings_seen,
            reason: result.incomplete_reason.filter(|&reason| reason != IncompleteReason::DefectNearby),
            detected_count: result.strings_expected.unwrap_or(0),
            is_one_side_only: false,
        }));
        let detected_count = tallies.iter().map(|tally| tally.detected_count).max().unwrap_or(0);
        StringTally { detected_count, ..tallies.into_iter().max().unwrap_or_default() }
    }

    /// The reason of a result whose sender failed the tower although its own string count was reached.
    fn find_reason_despite_count(&self) -> Option<IncompleteReason> {
        let complete_results =
            self.results.iter().filter(|result| Some(result.strings_seen) >= result.strings_expected);
        let reasons = complete_results.filter_map(|result| result.incomplete_reason);
        reasons.filter(|&reason| reason != IncompleteReason::DefectNearby).max()
    }

    fn find_latest_capture_time(&self) -> Option<CaptureTime> {
        let observation_times = self.observations.iter().filter_map(|(observation, _)| observation.captured_at);
        let result_times = self.results.iter().filter_map(|result| result.utc.map(CaptureTime::from_utc));
        observation_times.chain(result_times).max_by_key(|&time| CaptureTime::compute_sort_key(Some(time), None))
    }
}

/// Ordered by `well_seen_count` first.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct StringTally {
    well_seen_count: u32,
    /// Why the other strings were not seen well.
    reason: Option<IncompleteReason>,
    detected_count: u32,
    is_one_side_only: bool,
}
