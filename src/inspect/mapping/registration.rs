//! Point-set registration of two submaps' landmarks by beam search.
//!
//! With uncorrected GNSS, the offset between two submaps may exceed the spacing between two phases, but it is the
//! same for all their landmarks. Each assignment of landmarks is weighted by how well one translation explains it.

use nalgebra::{Matrix3, Vector3};

use crate::types::{PositionEstimate, Submap};

/// The prior density, around a tower, of strings that one submap contains and the other does not.
pub const UNMATCHED_STRINGS_PER_M3: f64 = 0.001;
/// Errors that the covariances omit, such as wind and the offset between a box's centre and its string's.
const UNMODELLED_SIGMA_M: f64 = 0.2;
/// The height difference between two flights' take-off points. It applies if a landmark has no altitude above sea
/// level.
pub const HOME_ALTITUDE_SIGMA_M: f64 = 10.0;
/// The chi-squared gate for 3 degrees of freedom. A true match exceeds it once in 65,000 times.
const MAX_SQUARED_MAHALANOBIS: f64 = 25.0;
/// The number of hypotheses that are kept after each landmark.
const BEAM_WIDTH: usize = 256;

/// A displacement in metres north, east and down, with its covariance.
#[derive(Clone, Copy)]
pub struct GaussianOffset {
    offset: Vector3<f64>,
    covariance: Matrix3<f64>,
}

impl GaussianOffset {
    pub fn from_estimates(from: &PositionEstimate, to: &PositionEstimate) -> Self {
        let unmodelled_covariance = Matrix3::identity() * UNMODELLED_SIGMA_M.powi(2);
        Self {
            offset: from.point.ned_to(&to.point),
            covariance: from.covariance + to.covariance + unmodelled_covariance,
        }
    }

    pub fn with_added_covariance(self, covariance: Matrix3<f64>) -> Self {
        Self { covariance: self.covariance + covariance, ..self }
    }

    /// Whether the offset is too large to be between two estimates of the same position.
    pub fn is_outside_gate(&self) -> bool {
        self.compute_squared_mahalanobis() > MAX_SQUARED_MAHALANOBIS
    }

    /// The probability density, per cubic metre, of this offset between two estimates of the same position.
    pub fn compute_density(&self) -> f64 {
        (-self.compute_squared_mahalanobis() / 2.0).exp()
            / (std::f64::consts::TAU.powi(3) * self.covariance.determinant()).sqrt()
    }

    pub fn compute_squared_mahalanobis(&self) -> f64 {
        self.offset.dot(&(self.compute_information_matrix() * self.offset))
    }

    fn compute_information_matrix(&self) -> Matrix3<f64> {
        self.covariance.try_inverse().unwrap_or_default()
    }
}

/// The most probable assignments between the landmarks of two submaps.
pub struct Registration {
    /// Their probabilities sum to 1.
    hypotheses: Vec<Hypothesis>,
}

struct Hypothesis {
    /// For each landmark of the first submap that has been processed, the index of its match in the second.
    assignments: Vec<Option<usize>>,
    /// The estimated translation from the first submap to the second, given `assignments`.
    translation: GaussianOffset,
    probability: f64,
}

impl Registration {
    pub fn new(first: &Submap, second: &Submap) -> Self {
        let translation = compute_translation_prior(first, second);
        let mut hypotheses = vec![Hypothesis { assignments: Vec::new(), translation, probability: 1.0 }];
        for landmark in &first.landmarks {
            let candidate_offsets: Vec<_> = second
                .landmarks
                .iter()
                .map(|candidate| GaussianOffset::from_estimates(&landmark.position, &candidate.position))
                .collect();
            hypotheses =
                hypotheses.iter().flat_map(|hypothesis| hypothesis.generate_successors(&candidate_offsets)).collect();
            hypotheses.sort_by(|a, b| b.probability.total_cmp(&a.probability));
            hypotheses.truncate(BEAM_WIDTH);
            let total_probability: f64 = hypotheses.iter().map(|hypothesis| hypothesis.probability).sum();
            for hypothesis in &mut hypotheses {
                hypothesis.probability /= total_probability;
            }
        }
        Self { hypotheses }
    }

    /// The probability that landmark `first_index` of the first submap is landmark `second_index` of the second.
    pub fn compute_match_probability(&self, first_index: usize, second_index: usize) -> f32 {
        self.hypotheses
            .iter()
            .filter(|hypothesis| hypothesis.assignments[first_index] == Some(second_index))
            .map(|hypothesis| hypothesis.probability as f32)
            .sum()
    }
}

/// A zero translation with the covariance of both submaps' GNSS biases.
fn compute_translation_prior(first: &Submap, second: &Submap) -> GaussianOffset {
    let mut variances =
        first.gnss_bias_sigma_m.map(|sigma| sigma * sigma) + second.gnss_bias_sigma_m.map(|sigma| sigma * sigma);
    let mut landmarks = first.landmarks.iter().chain(&second.landmarks);
    if landmarks.any(|landmark| landmark.position.point.altitude_msl_m.is_none()) {
        variances.z += HOME_ALTITUDE_SIGMA_M.powi(2);
    }
    GaussianOffset { offset: Vector3::zeros(), covariance: Matrix3::from_diagonal(&variances) }
}

impl Hypothesis {
    /// One successor for each unassigned candidate that the next landmark can match, then one in which it has no
    /// match. `candidate_offsets` lead from that landmark to each landmark of the second submap.
    fn generate_successors(&self, candidate_offsets: &[GaussianOffset]) -> impl Iterator<Item = Self> {
        candidate_offsets
            .iter()
            .enumerate()
            .filter(|(index, _)| !self.assignments.contains(&Some(*index)))
            .filter_map(|(index, candidate_offset)| self.create_matched_successor(index, candidate_offset))
            .chain([self.create_successor(None, self.translation, 1.0)])
    }

    /// Applies `candidate_offset` to the translation as a Kalman update. `None` if it is outside the gate.
    fn create_matched_successor(&self, candidate_index: usize, candidate_offset: &GaussianOffset) -> Option<Self> {
        let prior = self.translation;
        let innovation = GaussianOffset {
            offset: candidate_offset.offset - prior.offset,
            covariance: candidate_offset.covariance + prior.covariance,
        };
        if innovation.is_outside_gate() {
            return None;
        }
        let gain = prior.covariance * innovation.compute_information_matrix();
        let posterior = GaussianOffset {
            offset: prior.offset + gain * innovation.offset,
            covariance: prior.covariance - gain * prior.covariance,
        };
        let likelihood_ratio = innovation.compute_density() / UNMATCHED_STRINGS_PER_M3;
        Some(self.create_successor(Some(candidate_index), posterior, likelihood_ratio))
    }

    fn create_successor(&self, assignment: Option<usize>, translation: GaussianOffset, likelihood_ratio: f64) -> Self {
        Self {
            assignments: [&self.assignments[..], &[assignment]].concat(),
            translation,
            probability: self.probability * likelihood_ratio,
        }
    }
}
