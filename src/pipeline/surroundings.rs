//! Selects the towers and stored records that the inspection engine needs at each frame. The event log records only
//! these, so it does not disclose the rest of the network.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::civil::Date;

use crate::inspect::{Observation, Surroundings};
use crate::types::{Finding, GeoPoint, InspectionHistory, Record, SpatialIndex, Submap, Tower, TowerId, TowerIndex};

/// The search radius is `BASE_RADIUS_M` plus this multiple of `camera.max_range_m`. It covers the engine's approach
/// radius, and the strings of the next tower in the background.
const RADIUS_RANGE_FACTOR: f64 = 4.0;
const BASE_RADIUS_M: f64 = 300.0;
/// The search is repeated when the aircraft has moved this far.
const SEARCH_STEP_M: f64 = 20.0;

/// Yields each tower, finding and submap at most once.
pub struct SurroundingsProvider {
    pub towers: TowerIndex,
    taken_tower_ids: HashSet<TowerId>,
    /// Oldest first. An entry is `None` once it has been taken.
    findings: Vec<Option<Finding>>,
    finding_positions: SpatialIndex<usize>,
    finding_indices_by_source: HashMap<String, Vec<usize>>,
    unlocated_finding_indices: Vec<usize>,
    /// Oldest first. An entry is `None` once it has been taken.
    submaps: Vec<Option<Submap>>,
    /// The key is the index of a submap and that of a point in it.
    submap_positions: SpatialIndex<(usize, usize)>,
    radius_m: f64,
    last_search: Option<(GeoPoint, Option<Date>)>,
}

impl SurroundingsProvider {
    pub fn new(towers: Vec<Tower>, records: &[Record], max_range_m: f64) -> Self {
        let mut findings = Vec::new();
        let mut observations = Vec::new();
        let mut ids_with_images = HashSet::new();
        for record in records {
            match record {
                Record::Finding(finding) => findings.push(&**finding),
                Record::Observation(observation) => observations.push(&**observation),
                Record::Image { image, .. } => {
                    ids_with_images.insert(image.finding_id);
                }
                _ => {}
            }
        }
        findings.sort_by_key(|finding| (finding.number, finding.id));
        observations.sort_by_cached_key(|observation| (observation.compute_sort_key(), observation.id));

        let mut finding_points = Vec::new();
        let mut finding_indices_by_source = HashMap::<_, Vec<_>>::new();
        let mut unlocated_finding_indices = Vec::new();
        for (index, finding) in findings.iter().enumerate() {
            match finding.position {
                Some(position) => finding_points.push((index, position.point)),
                None => unlocated_finding_indices.push(index),
            }
            if let Some(source) = &finding.source {
                finding_indices_by_source.entry(source.clone()).or_default().push(index);
            }
        }
        let submap_points = observations.iter().enumerate().flat_map(|(index, observation)| {
            iter_points(&observation.submap).enumerate().map(move |(point_index, point)| ((index, point_index), point))
        });
        // An interrupted replay can store a finding without its images. Any view is then a better one for the rerun.
        let to_history_entry = |finding: &Finding| {
            let has_images = ids_with_images.contains(&finding.id);
            Finding { view_quality: if has_images { finding.view_quality } else { 0.0 }, ..finding.clone() }
        };
        Self {
            towers: TowerIndex::new(towers),
            taken_tower_ids: HashSet::new(),
            findings: findings.into_iter().map(|finding| Some(to_history_entry(finding))).collect(),
            finding_positions: SpatialIndex::from_points(finding_points),
            finding_indices_by_source,
            unlocated_finding_indices,
            submap_positions: SpatialIndex::from_points(submap_points),
            submaps: observations.iter().map(|observation| Some(observation.submap.clone())).collect(),
            radius_m: BASE_RADIUS_M + RADIUS_RANGE_FACTOR * max_range_m,
            last_search: None,
        }
    }

    /// Returns what `frame` needs and has not been returned before, or `None` if there is nothing.
    pub fn take_surroundings(&mut self, frame: &Observation) -> Option<Surroundings> {
        let replayed_source = frame.source_id.map(|_| &*frame.source);
        self.take_near(frame.pose.fix.map(|fix| fix.point), frame.pose.date(), replayed_source)
    }

    fn take_near(
        &mut self,
        position: Option<GeoPoint>,
        date: Option<Date>,
        replayed_source: Option<&str>,
    ) -> Option<Surroundings> {
        let mut towers = Vec::new();
        let mut finding_indices = BTreeSet::new();
        let mut submap_indices = BTreeSet::new();
        if let Some(source) = replayed_source {
            finding_indices.extend(self.finding_indices_by_source.remove(source).into_iter().flatten());
            // The file may have been renamed since its last replay.
            finding_indices.extend(self.unlocated_finding_indices.drain(..));
        }
        if let Some(position) = position
            && self.last_search.is_none_or(|(last_position, last_date)| {
                last_date != date || last_position.ned_to(&position).xy().norm() > SEARCH_STEP_M
            })
        {
            self.last_search = Some((position, date));
            let near_towers = self.towers.find_within(&position, self.radius_m).into_iter();
            towers.extend(near_towers.filter(|tower| self.taken_tower_ids.insert(tower.id())).cloned());

            let is_recent = |record_date| InspectionHistory::is_within_campaign_window(record_date, date);
            let is_recent_finding = |&index: &usize| {
                self.findings[index].as_ref().is_some_and(|finding| is_recent(finding.get_capture_date()))
            };
            finding_indices.extend(self.finding_positions.query(&position, self.radius_m).filter(is_recent_finding));
            let is_recent_submap =
                |&index: &usize| self.submaps[index].as_ref().is_some_and(|submap| is_recent(submap.date));
            let near_submap_indices = self.submap_positions.query(&position, self.radius_m).map(|(index, _)| index);
            submap_indices.extend(near_submap_indices.filter(is_recent_submap));
        }
        let history = InspectionHistory {
            findings: finding_indices.into_iter().filter_map(|index| self.findings[index].take()).collect(),
            submaps: submap_indices.into_iter().filter_map(|index| self.submaps[index].take()).collect(),
        };
        let is_empty = towers.is_empty() && history.findings.is_empty() && history.submaps.is_empty();
        (!is_empty).then_some(Surroundings { towers, history })
    }
}

fn iter_points(submap: &Submap) -> impl Iterator<Item = GeoPoint> {
    let landmark_positions = submap.landmarks.iter().map(|landmark| landmark.position);
    let defect_positions = submap.observations.iter().filter_map(|observation| observation.position);
    landmark_positions.chain(defect_positions).map(|position| position.point)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;
    use nalgebra::{Matrix3, Vector3};
    use uuid::Uuid;

    use super::*;
    use crate::types::{Landmark, ObservationRecord, Position, PositionEstimate, RecordDetail};

    fn make_point(north_m: f64) -> GeoPoint {
        GeoPoint::from_e7(0, 0).offset_by_ned(Vector3::x() * north_m)
    }

    fn make_finding(number: u32, north_m: Option<f64>, day: i8) -> Record {
        let example = Finding::example();
        Record::Finding(Box::new(Finding {
            id: Uuid::from_u128(number.into()),
            number,
            position: north_m.map(|north_m| Position { point: make_point(north_m), ..example.position.unwrap() }),
            date: Some(date(2027, 1, day)),
            source: Some(format!("{number}.mp4")),
            ..example
        }))
    }

    fn make_observation(north_m: f64, day: i8) -> Record {
        let position = PositionEstimate { point: make_point(north_m), covariance: Matrix3::identity() };
        let submap = Submap {
            date: Some(date(2027, 1, day)),
            gnss_bias_sigma_m: Vector3::zeros(),
            landmarks: vec![Landmark { position, view_sectors: 0, incomplete_reason: None }; 2],
            observations: Vec::new(),
        };
        Record::Observation(Box::new(ObservationRecord::from_submap(Uuid::nil(), submap, RecordDetail::Complete)))
    }

    #[test]
    fn near_and_recent_records_are_provided_once() {
        let towers = vec![Tower::new("near", make_point(100.0)), Tower::new("far", make_point(2000.0))];
        let records = [
            make_finding(5, Some(90.0), 20),
            make_finding(1, Some(100.0), 13),
            make_finding(2, Some(100.0), 12),
            make_finding(3, Some(2000.0), 20),
            make_finding(4, None, 20),
            make_finding(6, Some(9000.0), 1),
            make_observation(100.0, 13),
            make_observation(100.0, 12),
            make_observation(2000.0, 20),
        ];
        let mut provider = SurroundingsProvider::new(towers, &records, 30.0);
        let mut take_near = |north_m, source| {
            let Surroundings { towers, history } =
                provider.take_near(Some(make_point(north_m)), Some(date(2027, 1, 20)), source)?;
            let names: Vec<_> = towers.into_iter().map(|tower| tower.name).collect();
            let numbers: Vec<_> = history.findings.iter().map(|finding| finding.number).collect();
            Some((names.join(" "), numbers, history.submaps.len()))
        };
        assert_eq!(take_near(0.0, None), Some(("near".into(), vec![1, 5], 1)));
        assert_eq!(take_near(100.0, None), None);
        assert_eq!(take_near(1800.0, None), Some(("far".into(), vec![3], 1)));
        assert_eq!(take_near(1800.0, Some("6.mp4")), Some((String::new(), vec![4, 6], 0)));
    }
}
