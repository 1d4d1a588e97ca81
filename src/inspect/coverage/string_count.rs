//! Counts the physical strings among the landmarks that several observations have on one tower.
//!
//! The count is the size of the largest set of landmarks that are pairwise certainly different strings. That relation
//! depends only on the two observations, so the count is independent of their order and never falls when one is added.
//! It is a lower bound, because a string that is counted twice could pass a tower with an unobserved string.

use std::collections::{BTreeMap, HashMap};

use nalgebra::{Matrix3, Vector3};
use uuid::Uuid;

use super::maximum_clique::Graph;
use super::string_coverage::find_most_frequent_reason;
use super::view_sectors::has_opposite_views;
use crate::inspect::geolocation::error_model::LEVER_ARM_SIGMA_M;
use crate::inspect::geolocation::local_estimate::LocalEstimate;
use crate::inspect::mapping::registration::{GaussianOffset, HOME_ALTITUDE_SIGMA_M, Registration};
use crate::types::{IncompleteReason, Landmark, LocalizationMethod, Position, PositionEstimate, Submap};

/// The chi-squared gate for 3 degrees of freedom. Two landmarks of one string exceed it once in 13 million times,
/// which leaves a margin for the pairs among hundreds of photos.
const MIN_DIFFERENT_SQUARED_MAHALANOBIS: f64 = 36.0;
/// A single ray's range rests on an assumed string length or cross-arm, whose errors have heavy tails. The variance
/// along a landmark's least certain axis is therefore increased by about this fraction.
const RANGE_VARIANCE_MARGIN: f64 = 1.25;
/// Two registered landmarks are different strings below this probability of being the same.
const MAX_DIFFERENT_STRING_PROBABILITY: f32 = 0.01;
/// The limits on a landmark with a measured range: its total standard deviation, and the ratio of that to the
/// standard deviation along its most certain axis.
const MAX_MEASURED_SIGMA_M: f64 = 2.5;
const MAX_MEASURED_SIGMA_RATIO: f64 = 8.0;
/// The height difference of two landmarks that have no vertical datum in common.
const UNKNOWN_HEIGHT_SIGMA_M: f64 = 1000.0;

/// The landmarks of one observation that are on a tower.
pub struct TowerLandmarks<'a> {
    pub observation_id: Uuid,
    pub submap: &'a Submap,
    pub landmark_indices: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StringCount {
    pub well_seen_count: u32,
    /// Includes the strings that were observed with insufficient quality.
    pub detected_count: u32,
    /// The most frequent `incomplete_reason` of the landmarks.
    pub most_frequent_reason: Option<IncompleteReason>,
    /// Whether a well-seen string is not known to have two views about 135° or more apart.
    pub is_one_side_only: bool,
}

/// A landmark as a vertex of the graph whose edges join different strings.
struct Vertex<'a> {
    observation_id: Uuid,
    submap: &'a Submap,
    landmark_index: usize,
    landmark: &'a Landmark,
    /// With the GNSS bias and [`RANGE_VARIANCE_MARGIN`].
    absolute_position: PositionEstimate,
    has_measured_range: bool,
}

/// The position of `landmark`, with an error radius that includes the GNSS bias of its `submap`. A landmark does not
/// record its method, so `method` only tells a measured range (`Triangulated`) from an assumed one (`StringLength`).
pub fn locate_landmark(submap: &Submap, landmark: &Landmark) -> Position {
    let PositionEstimate { point, covariance } = landmark.position;
    let method =
        if has_measured_range(landmark) { LocalizationMethod::Triangulated } else { LocalizationMethod::StringLength };
    LocalEstimate { point: Vector3::zeros(), covariance, receiver_covariance: compute_receiver_covariance(submap) }
        .to_position(point, method)
}

pub fn count_strings(observations: &[TowerLandmarks]) -> StringCount {
    let mut vertices: Vec<_> = observations
        .iter()
        .flat_map(|observation| observation.landmark_indices.iter().map(|&index| Vertex::new(observation, index)))
        .collect();
    vertices.sort_by_key(|vertex| (vertex.observation_id, vertex.landmark_index));
    vertices.dedup_by_key(|vertex| (vertex.observation_id, vertex.landmark_index));
    let mut registrations = HashMap::new();
    let graph = Graph::new(vertices.len(), |a, b| vertices[a].is_different_string(&vertices[b], &mut registrations));

    let all_indices: Vec<_> = (0..vertices.len()).collect();
    let well_seen_indices: Vec<_> =
        (0..vertices.len()).filter(|&index| vertices[index].landmark.incomplete_reason.is_none()).collect();
    let find_different_strings = |indices: &[usize]| {
        let best_observation = split_by_observation(indices, &vertices).max_by_key(|indices| indices.len());
        graph.find_maximum_clique(indices, best_observation.unwrap_or_default().to_vec())
    };
    let counted_indices = find_different_strings(&well_seen_indices);

    let mut counts_by_reason = BTreeMap::new();
    for reason in vertices.iter().filter_map(|vertex| vertex.landmark.incomplete_reason) {
        *counts_by_reason.entry(reason).or_default() += 1;
    }
    let view_sectors = collect_view_sectors(&counted_indices, &well_seen_indices, &vertices, &graph);
    StringCount {
        well_seen_count: counted_indices.len() as u32,
        detected_count: find_different_strings(&all_indices).len().max(counted_indices.len()) as u32,
        most_frequent_reason: find_most_frequent_reason(&counts_by_reason),
        is_one_side_only: !view_sectors.into_iter().all(has_opposite_views),
    }
}

/// `indices` are in ascending order.
fn split_by_observation<'a>(indices: &'a [usize], vertices: &[Vertex]) -> impl Iterator<Item = &'a [usize]> {
    indices.chunk_by(|&a, &b| vertices[a].observation_id == vertices[b].observation_id)
}

/// For each of `counted_indices`, the sectors of the well-seen landmarks that can be no other counted string.
fn collect_view_sectors(
    counted_indices: &[usize],
    well_seen_indices: &[usize],
    vertices: &[Vertex],
    graph: &Graph,
) -> Vec<u8> {
    let get_sectors = |&index: &usize| vertices[index].landmark.view_sectors;
    // An observation that shows all counted strings gives each one a view, even if it is unknown which is which.
    let common_sectors = split_by_observation(well_seen_indices, vertices)
        .filter(|indices| indices.len() == counted_indices.len())
        .map(|indices| indices.iter().map(get_sectors).fold(u8::MAX, |common, sectors| common & sectors))
        .fold(0, |union, sectors| union | sectors);
    let mut view_sectors = vec![common_sectors; counted_indices.len()];
    for index in well_seen_indices {
        let mut matches =
            counted_indices.iter().zip(&mut view_sectors).filter(|(counted, _)| !graph.is_adjacent(**counted, *index));
        if let (Some((_, sectors)), None) = (matches.next(), matches.next()) {
            *sectors |= get_sectors(index);
        }
    }
    view_sectors
}

impl<'a> Vertex<'a> {
    fn new(&TowerLandmarks { observation_id, submap, .. }: &TowerLandmarks<'a>, landmark_index: usize) -> Self {
        let landmark = &submap.landmarks[landmark_index];
        let PositionEstimate { point, covariance } = landmark.position;
        // The square of a matrix over its trace approximates its component along the dominant eigenvector.
        let range_covariance = covariance * covariance / covariance.trace().max(f64::MIN_POSITIVE);
        let covariance = covariance + range_covariance * RANGE_VARIANCE_MARGIN + compute_receiver_covariance(submap);
        Self {
            observation_id,
            submap,
            landmark_index,
            landmark,
            absolute_position: PositionEstimate { point, covariance },
            has_measured_range: has_measured_range(landmark),
        }
    }

    /// `registrations` is a cache, by pair of observation ids.
    fn is_different_string(&self, other: &Self, registrations: &mut HashMap<[Uuid; 2], Registration>) -> bool {
        if self.observation_id == other.observation_id || self.is_outside_gate(other) {
            return true;
        }
        // Registration cancels the GNSS bias by means of the other landmarks. It models a translation, so it does not
        // apply to assumed ranges, whose common error is a change of scale.
        let can_register = [self, other].iter().all(|vertex| {
            vertex.has_measured_range
                && vertex.submap.landmarks.len() > 1
                && vertex.landmark.position.point.has_height()
        });
        can_register
            && registrations
                .entry([self.observation_id, other.observation_id])
                .or_insert_with(|| Registration::new(self.submap, other.submap))
                .compute_match_probability(self.landmark_index, other.landmark_index)
                < MAX_DIFFERENT_STRING_PROBABILITY
    }

    fn is_outside_gate(&self, other: &Self) -> bool {
        let points = [self.absolute_position.point, other.absolute_position.point];
        let datum_sigma_m = if points.iter().all(|point| point.altitude_msl_m.is_some()) {
            0.0
        } else if points.iter().all(|point| point.height_above_home_m.is_some()) {
            HOME_ALTITUDE_SIGMA_M
        } else {
            UNKNOWN_HEIGHT_SIGMA_M
        };
        GaussianOffset::from_estimates(&self.absolute_position, &other.absolute_position)
            .with_added_covariance(Matrix3::from_diagonal(&(Vector3::z() * datum_sigma_m.powi(2))))
            .compute_squared_mahalanobis()
            > MIN_DIFFERENT_SQUARED_MAHALANOBIS
    }
}

fn compute_receiver_covariance(submap: &Submap) -> Matrix3<f64> {
    Matrix3::from_diagonal(&submap.gnss_bias_sigma_m.map(|sigma_m| sigma_m.powi(2) + LEVER_ARM_SIGMA_M.powi(2)))
}

/// Whether the covariance is as compact as triangulation or a rangefinder makes it.
fn has_measured_range(landmark: &Landmark) -> bool {
    let covariance = landmark.position.covariance;
    let min_variance = covariance.trace() / MAX_MEASURED_SIGMA_RATIO.powi(2);
    // A Cholesky factor exists if all eigenvalues are positive.
    covariance.trace() < MAX_MEASURED_SIGMA_M.powi(2)
        && (covariance - Matrix3::identity() * min_variance).cholesky().is_some()
}
