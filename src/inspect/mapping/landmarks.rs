//! Clusters the tracklets of one video submap into landmarks, one for each physical string.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nalgebra::{Matrix3, Vector3};

use super::registration::{GaussianOffset, UNMATCHED_STRINGS_PER_M3};
use super::tracklets::Tracklet;
use crate::inspect::coverage::string_coverage::StringCoverage;
use crate::inspect::geolocation::error_model::compute_gnss_drift_fraction;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::geolocation::local_estimate::LocalEstimate;
use crate::types::{GeoPoint, IncompleteReason, Landmark, LocalizationMethod, PositionEstimate};

/// A shorter tracklet may join a landmark, but cannot create one.
const MIN_TRACKLET_DURATION_S: f64 = 0.5;
/// A tracklet with a lower mean score cannot create a landmark: a class threshold that is low enough for
/// distant strings also accepts parts of the tower's lattice.
pub const MIN_LANDMARK_SCORE: f32 = 0.35;
/// The probability from which a tracklet joins a landmark.
const MIN_ASSOCIATION_PROBABILITY: f32 = 0.8;
/// In a mean over tracklets, one that matches no landmark has this weight relative to one that does.
const MIN_TRACKLET_WEIGHT: f32 = 0.5;
/// The prior odds that a track has stayed on its string where it was split.
const SAME_TRACK_PRIOR_RATIO: f64 = 10.0;
/// The tracklets of one string share their biases, so they count as at most this many independent measurements.
const MAX_INDEPENDENT_TRACKLETS: f64 = 2.0;
/// The standard deviation of a defect's distance from the centre of its string, on each axis.
const DEFECT_OFFSET_SIGMA_M: f64 = 0.4;
/// The assumed time over which the GNSS bias drifts between the rays of a defect and those of its landmark.
const DEFECT_DRIFT_DURATION_S: f64 = 10.0;
/// Added to the density of a defect's position, which is an outlier if its track has switched to another defect.
const OUTLIER_DENSITY_PER_M3: f64 = 0.001;

pub struct Clustering {
    pub landmarks: Vec<Landmark>,
    /// For each tracklet that has a position, the probability that it is each landmark, by landmark index. Landmarks
    /// that were created after the tracklet was clustered have no entry.
    pub probabilities_by_tracklet_id: BTreeMap<u64, Vec<f32>>,
}

impl Clustering {
    /// The weighted mean of the landmark probabilities of those tracklets that have a position.
    pub fn average_probabilities(&self, weights_by_tracklet_id: &BTreeMap<u64, usize>) -> Vec<f32> {
        let mut sums = vec![0.0; self.landmarks.len()];
        let mut total_weight = 0.0;
        for (tracklet_id, &weight) in weights_by_tracklet_id {
            let Some(probabilities) = self.probabilities_by_tracklet_id.get(tracklet_id) else { continue };
            total_weight += weight as f32 * probabilities.iter().sum::<f32>().max(MIN_TRACKLET_WEIGHT);
            for (sum, probability) in sums.iter_mut().zip(probabilities) {
                *sum += weight as f32 * probability;
            }
        }
        if total_weight == 0.0 { Vec::new() } else { sums.into_iter().map(|sum| sum / total_weight).collect() }
    }

    /// Updates a defect's landmark probabilities `priors`, which are those of its string's tracklets, with its own
    /// triangulated position. The string's track may have switched to another string while the defect's did not.
    pub fn condition_on_defect_position(&self, priors: &[f32], origin: GeoPoint, estimate: &LocalEstimate) -> Vec<f32> {
        let position = estimate.to_position_estimate(origin);
        let added_covariance = Matrix3::identity() * DEFECT_OFFSET_SIGMA_M.powi(2)
            + estimate.receiver_covariance * compute_gnss_drift_fraction(DEFECT_DRIFT_DURATION_S).powi(2);
        // A tracklet that matches no landmark may be on any of them, or on a string that has none.
        let unassigned_prior = f64::from(1.0 - priors.iter().sum::<f32>()).max(0.0);
        let compute_weight = |(index, landmark): (usize, &Landmark)| {
            let prior = priors.get(index).copied().map_or(0.0, f64::from);
            let offset = GaussianOffset::from_estimates(&position, &landmark.position);
            let density = offset.with_added_covariance(added_covariance).compute_density();
            prior * (density + OUTLIER_DENSITY_PER_M3) + unassigned_prior / self.landmarks.len() as f64 * density
        };
        let weights: Vec<_> = self.landmarks.iter().enumerate().map(compute_weight).collect();
        let total_weight = weights.iter().sum::<f64>() + unassigned_prior * UNMATCHED_STRINGS_PER_M3;
        weights.into_iter().map(|weight| (weight / total_weight) as f32).collect()
    }
}

/// A tracklet with its position estimate.
struct LocatedTracklet<'a> {
    id: u64,
    tracklet: &'a Tracklet,
    /// The origin of the local frame of `estimate`.
    origin: GeoPoint,
    estimate: LocalEstimate,
    method: LocalizationMethod,
    /// The midpoint of its time range.
    mid_time_s: f64,
    has_min_duration: bool,
}

/// Greedy clustering, starting with the tracklet that has the most frames.
pub fn cluster_tracklets(tracklets_by_id: &BTreeMap<u64, Tracklet>, geolocator: &Geolocator) -> Clustering {
    let mut located_tracklets: Vec<_> =
        tracklets_by_id.iter().filter_map(|(&id, tracklet)| LocatedTracklet::new(id, tracklet, geolocator)).collect();
    located_tracklets.sort_by_key(|located| Reverse(located.tracklet.box_history.frame_count()));

    let mut clusters: Vec<Vec<&LocatedTracklet>> = Vec::new();
    let mut probabilities_by_tracklet_id = BTreeMap::new();
    for located in &located_tracklets {
        let likelihoods: Vec<_> = clusters.iter().map(|members| located.compute_cluster_likelihood(members)).collect();
        let total_likelihood = likelihoods.iter().sum::<f64>() + UNMATCHED_STRINGS_PER_M3;
        let mut probabilities: Vec<_> =
            likelihoods.iter().map(|likelihood| (likelihood / total_likelihood) as f32).collect();
        let matching_index = probabilities.iter().position(|&probability| probability >= MIN_ASSOCIATION_PROBABILITY);
        // A new landmark must be distinct from all others: a string that is counted twice could give a tower with an
        // unobserved string the status `NoDefect`.
        let is_distinct = likelihoods.iter().all(|&likelihood| likelihood == 0.0);
        if let Some(index) = matching_index {
            clusters[index].push(located);
        } else if is_distinct && located.can_create_landmark() {
            probabilities.push(1.0);
            clusters.push(vec![located]);
        }
        probabilities_by_tracklet_id.insert(located.id, probabilities);
    }
    let landmarks = clusters.iter().map(|members| create_landmark(members)).collect();
    Clustering { landmarks, probabilities_by_tracklet_id }
}

/// `members` is not empty, and starts with the tracklet that has the most frames.
fn create_landmark(members: &[&LocatedTracklet]) -> Landmark {
    let mut coverage = StringCoverage::default();
    for member in members {
        coverage.merge(&member.tracklet.coverage);
    }
    let is_too_far = members.iter().all(|member| member.tracklet.is_too_far_from(member.estimate.point));
    let incomplete_reason = if is_too_far { Some(IncompleteReason::TooFar) } else { coverage.find_incomplete_reason() };
    let view_sectors = members.iter().fold(0, |sectors, member| sectors | member.tracklet.view_sectors);
    Landmark { position: fuse_positions(members), view_sectors, incomplete_reason }
}

/// The inverse-covariance weighted mean of the triangulated `members`, or the first member's position if there is
/// none.
fn fuse_positions(members: &[&LocatedTracklet]) -> PositionEstimate {
    let reference = members[0].to_position_estimate();
    let mut information_matrix = Matrix3::<f64>::zeros();
    let mut information_vector = Vector3::<f64>::zeros();
    let mut triangulated_count = 0_u32;
    for member in members.iter().filter(|member| member.method == LocalizationMethod::Triangulated) {
        let estimate = member.to_position_estimate();
        let weight = estimate.covariance.try_inverse().unwrap_or_default();
        information_matrix += weight;
        information_vector += weight * reference.point.ned_to(&estimate.point);
        triangulated_count += 1;
    }
    let Some(covariance) = information_matrix.try_inverse() else { return reference };
    let covariance_inflation = (f64::from(triangulated_count) / MAX_INDEPENDENT_TRACKLETS).max(1.0);
    PositionEstimate {
        point: reference.point.offset_by_ned(covariance * information_vector),
        covariance: covariance * covariance_inflation,
    }
}

impl<'a> LocatedTracklet<'a> {
    /// `None` if the tracklet has no usable position.
    fn new(id: u64, tracklet: &'a Tracklet, geolocator: &Geolocator) -> Option<Self> {
        let (origin, estimate, method) = geolocator.compute_local_estimate(&tracklet.ray_bundle)?;
        let [start_time, end_time] = tracklet.box_history.time_range()?;
        // Rays that do not intersect despite a sufficient baseline indicate an identity switch between strings.
        if method != LocalizationMethod::Triangulated && tracklet.ray_bundle.has_sufficient_baseline() {
            return None;
        }
        Some(Self {
            id,
            tracklet,
            origin,
            estimate,
            method,
            mid_time_s: (start_time.0 + end_time.0) / 2.0,
            has_min_duration: end_time - start_time >= MIN_TRACKLET_DURATION_S,
        })
    }

    fn can_create_landmark(&self) -> bool {
        self.has_min_duration && self.tracklet.compute_mean_score() >= MIN_LANDMARK_SCORE
    }

    fn to_position_estimate(&self) -> PositionEstimate {
        self.estimate.to_position_estimate(self.origin)
    }

    /// The probability density, per cubic metre, of this tracklet's position if it is the string of `members`. Zero
    /// if it is outside their gate or covisible with one of them.
    fn compute_cluster_likelihood(&self, members: &[&Self]) -> f64 {
        let time_difference_s = (self.mid_time_s - members[0].mid_time_s).abs();
        let drift_covariance =
            self.estimate.receiver_covariance * compute_gnss_drift_fraction(time_difference_s).powi(2);
        let offset = GaussianOffset::from_estimates(&self.to_position_estimate(), &fuse_positions(members))
            .with_added_covariance(drift_covariance);
        let is_covisible =
            |member: &&Self| member.tracklet.box_history.is_covisible_with_string(&self.tracklet.box_history, false);
        if offset.is_outside_gate() || members.iter().any(is_covisible) {
            return 0.0;
        }
        let has_same_track = members.iter().any(|member| member.tracklet.track_id == self.tracklet.track_id);
        offset.compute_density() * if has_same_track { SAME_TRACK_PRIOR_RATIO } else { 1.0 }
    }
}
