//! Decides which of the known towers a defect or an observation belongs to.

use std::collections::BTreeMap;
use std::path::Path;

use uuid::Uuid;

use super::known_towers::{KnownTowers, MAX_MENTION_DISTANCE_M};
use crate::inspect::locate_landmark;
use crate::types::{Finding, GeoPoint, ObservationRecord, Tower, TowerId, TowerIndex};

/// An observation that was made without a tower list, and shows no string of any tower, is a visit to the nearest
/// tower within this distance of the camera.
const MAX_VISIT_DISTANCE_M: f64 = 50.0;
/// A defect that is near no known tower belongs to the one that it names, unless that is so far away that it is
/// another line's tower of the same name.
const MAX_NAMED_TOWER_DISTANCE_M: f64 = 5_000.0;
/// A defect without a position may be on any tower that was observed in the same or an adjacent interval.
const OCCASION_INTERVAL_S: i64 = 600;

/// A record that belongs to towers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    Finding(Uuid),
    Observation(Uuid),
    TowerResult(i64),
}

/// The towers that can change an assignment: those within one of `circles`, and those with one of `name_keys`.
#[derive(Default)]
pub struct Dependencies {
    /// Each is a centre and a radius in metres.
    pub circles: Vec<(GeoPoint, f64)>,
    pub name_keys: Vec<String>,
}

/// The circumstances that tie a defect without a position or a tower to the observations of the same flight.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Occasion {
    /// In units of `OCCASION_INTERVAL_S`.
    Interval(i64),
    Inspection(String),
    SourceDirectory(String),
}

pub struct DefectAssignment<'a> {
    /// `None` unless the other towers are ruled out, or the drone named it.
    pub tower: Option<&'a Tower>,
    /// All towers that the defect could be on, including `tower`.
    pub candidates: Vec<&'a Tower>,
}

impl Dependencies {
    pub fn of_defect(defect: &Finding) -> Self {
        let mut dependencies = Self::of_source(defect.source.as_deref().filter(|_| defect.position.is_none()));
        dependencies.name_keys.extend(defect.tower.as_deref().map(TowerIndex::to_name_key));
        dependencies.circles.extend(defect.tower_position.map(|point| (point, MAX_MENTION_DISTANCE_M)));
        if let Some(position) = defect.position {
            dependencies.circles.push((position.point, Tower::MAX_STRING_DISTANCE_M + f64::from(position.error_m)));
        }
        dependencies
    }

    pub fn of_observation(observation: &ObservationRecord) -> Self {
        let ObservationRecord { source, camera_position, visited_towers, submap, .. } = observation;
        let mut dependencies = Self::of_source(source.as_deref().filter(|_| camera_position.is_none()));
        dependencies.circles.extend(camera_position.map(|point| (point, MAX_VISIT_DISTANCE_M)));
        dependencies.circles.extend(visited_towers.iter().map(|tower| (tower.position, MAX_MENTION_DISTANCE_M)));
        for position in submap.landmarks.iter().map(|landmark| locate_landmark(submap, landmark)) {
            dependencies.circles.push((position.point, Tower::MAX_STRING_DISTANCE_M + f64::from(position.error_m)));
        }
        dependencies
    }

    pub fn of_mention(position: GeoPoint) -> Self {
        Self { circles: vec![(position, MAX_MENTION_DISTANCE_M)], name_keys: Vec::new() }
    }

    fn of_source(source: Option<&str>) -> Self {
        let directory_names = source.into_iter().flat_map(TowerIndex::iter_directory_names);
        Self { circles: Vec::new(), name_keys: directory_names.map(TowerIndex::to_name_key).collect() }
    }

    /// A circle that contains all `circles`.
    pub fn compute_enclosing_circle(&self) -> Option<(GeoPoint, f64)> {
        let &(centre, _) = self.circles.first()?;
        let extents_m = self.circles.iter().map(|(point, radius_m)| centre.ned_to(point).xy().norm() + radius_m);
        Some((centre, extents_m.fold(0.0, f64::max)))
    }
}

impl Occasion {
    pub fn list_for_observation(observation: &ObservationRecord) -> Vec<Self> {
        let interval = observation.compute_sort_key().map(|key| Self::Interval(key.div_euclid(OCCASION_INTERVAL_S)));
        let mut occasions = Self::list_untimed(observation.inspection.clone(), observation.source.as_deref());
        occasions.extend(interval);
        occasions
    }

    pub fn list_for_finding(finding: &Finding) -> Vec<Self> {
        match finding.get_capture_time().and(finding.compute_sort_key()) {
            Some(key) => (-1..=1).map(|step| Self::Interval(key.div_euclid(OCCASION_INTERVAL_S) + step)).collect(),
            None => Self::list_untimed(finding.get_inspection_name(), finding.source.as_deref()),
        }
    }

    fn list_untimed(inspection: String, source: Option<&str>) -> Vec<Self> {
        // All flights of a camera have the same address, so only a file's directory ties them together.
        let file_path = source.filter(|source| !source.contains("://")).map(Path::new);
        let directory = file_path.filter(|path| path.extension().is_some()).and_then(|path| path.parent()?.to_str());
        let directory_occasion = directory.map(|directory| Self::SourceDirectory(directory.to_owned()));
        [Self::Inspection(inspection)].into_iter().chain(directory_occasion).collect()
    }
}

/// `defect` has the best position of the defect's members.
pub fn assign_defect<'a>(defect: &Finding, known_towers: &'a KnownTowers) -> DefectAssignment<'a> {
    let index = known_towers.index();
    let named_tower = defect.tower_position.and_then(|position| known_towers.resolve_mention(&position));
    let mut candidates = match (&defect.position, &defect.tower, &defect.source) {
        (Some(position), _, _) => Tower::find_candidate_towers(index.find_in_range(position), position),
        (None, _, _) if named_tower.is_some() => Vec::new(),
        (None, Some(name), _) => index.find_by_name(name),
        (None, None, Some(source)) => index.find_by_directory(source),
        (None, None, None) => Vec::new(),
    };
    if candidates.is_empty() {
        candidates.extend(named_tower);
    }
    if let (true, Some(position), Some(name)) = (candidates.is_empty(), &defect.position, &defect.tower) {
        candidates = index.find_by_name(name);
        candidates.retain(|tower| tower.horizontal_distance_m(&position.point) <= MAX_NAMED_TOWER_DISTANCE_M);
    }
    let is_named = |tower: &&Tower| match named_tower {
        Some(named_tower) => tower.id() == named_tower.id(),
        None => defect.tower.as_ref() == Some(&tower.name),
    };
    let named_candidates: Vec<_> = candidates.iter().copied().filter(is_named).collect();
    let tower = match (&candidates[..], &named_candidates[..]) {
        ([tower], _) | (_, [tower]) => Some(*tower),
        _ => None,
    };
    DefectAssignment { tower, candidates }
}

/// The towers that `observation` is a view of, each with the indices of its landmarks.
pub fn assign_observation(
    observation: &ObservationRecord,
    known_towers: &KnownTowers,
) -> BTreeMap<TowerId, Vec<usize>> {
    let index = known_towers.index();
    let mut indices_by_tower = BTreeMap::<_, Vec<_>>::new();
    for (landmark_index, landmark) in observation.submap.landmarks.iter().enumerate() {
        let position = locate_landmark(&observation.submap, landmark);
        if let Some(tower) = Tower::find_tower_for_string(index.find_in_range(&position), &position) {
            indices_by_tower.entry(tower.id()).or_default().push(landmark_index);
        }
    }
    for tower in observation.visited_towers.iter().filter_map(|tower| known_towers.resolve_mention(&tower.position)) {
        indices_by_tower.entry(tower.id()).or_default();
    }
    if indices_by_tower.is_empty() {
        indices_by_tower.extend(find_unlisted_visit(observation, index).map(|tower| (tower.id(), Vec::new())));
    }
    indices_by_tower
}

/// The tower that an observation without `visited_towers` would have had with the present list.
fn find_unlisted_visit<'a>(observation: &ObservationRecord, index: &'a TowerIndex) -> Option<&'a Tower> {
    match observation.camera_position {
        Some(position) => index.find_within(&position, MAX_VISIT_DISTANCE_M).first().copied(),
        None => match index.find_by_directory(observation.source.as_deref()?)[..] {
            [tower] => Some(tower),
            _ => None,
        },
    }
}
