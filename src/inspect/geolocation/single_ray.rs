//! Estimates a position from one ray and a range: by rangefinder, from the tower list, or from a string's length.

use super::local_estimate::LocalEstimate;
use super::ray::Ray;
use crate::inspect::{Observation, SurveyConfig};
use crate::types::{BoundingBox, CameraIntrinsics, GeoPoint, LocalizationMethod, Tower, estimate_thickness_px};

/// The diameter of a standard insulator disc.
pub const DISC_DIAMETER_M: f64 = 0.255;
/// A range estimate beyond this multiple of `max_range_m` is rejected.
pub const MAX_RANGE_FACTOR: f64 = 4.0;
/// Strings are from one to several metres long, depending on the line's voltage.
const STRING_LENGTH_RELATIVE_SIGMA: f64 = 0.3;
/// The standard deviation of a string's offset from its tower's listed position: the cross-arm and the list's error.
const TOWER_OFFSET_SIGMA_M: f64 = 3.8;
/// A tower is a candidate if the ray passes within this horizontal distance of it.
const MAX_TOWER_OFFSET_M: f64 = 3.5 * TOWER_OFFSET_SIGMA_M;
/// The cosine of 60 degrees. Along a steeper ray, the horizontal distance to a tower hardly constrains the range.
const MIN_ELEVATION_COSINE: f64 = 0.5;
/// The best candidate tower must fit the string's size better than every other by this, in squared standard deviations.
const CHI_SQUARED_MARGIN: f64 = 3.0;
/// Added to the misfit of a tower beyond [`DISTANT_RANGE_FACTOR`] times `max_range_m`, for a defect. Strings are
/// detected at that range, but their defects seldom are.
const DISTANT_TOWER_CHI_SQUARED: f64 = 12.0;
const DISTANT_RANGE_FACTOR: f64 = 1.5;
/// The standard deviation of the logarithm of the range by thickness and length.
const SIZE_RANGE_RELATIVE_SIGMA: f64 = 0.22;
/// The weight of the range by thickness against that by length. Discs vary less in size than strings do.
const THICKNESS_WEIGHT: f64 = 0.65;
/// The mean size of this many boxes is final for a range estimate. Later boxes keep the mean up to date.
const MAX_SIZE_SAMPLE_COUNT: f64 = 15.0;
/// The rangefinder measures one point of a string, and the defect is elsewhere along it.
const RANGEFINDER_SIGMA_M: f64 = 0.5;
/// A measured range that differs by this factor from the range by string length is to another object.
const MAX_RANGE_RATIO: f64 = 2.5;

#[derive(Clone, Copy)]
pub struct SingleRayEstimate {
    pub estimate: LocalEstimate,
    pub method: LocalizationMethod,
}

/// The running mean of a string's apparent size over the frames in which it is fully visible.
#[derive(Clone, Copy, Default)]
pub struct ApparentSize {
    /// The angle that the diagonal of its box subtends.
    length_rad: f64,
    thickness_rad: f64,
    sample_count: f64,
}

impl ApparentSize {
    /// Ignores a `string_bbox` that an image border truncates.
    pub fn add_box(&mut self, string_bbox: BoundingBox, frame: &Observation, intrinsics: CameraIntrinsics) {
        if !frame.is_fully_visible(string_bbox) {
            return;
        }
        let top_left = intrinsics.unproject([string_bbox.left, string_bbox.top].into(), frame.size);
        let bottom_right = intrinsics.unproject([string_bbox.right, string_bbox.bottom].into(), frame.size);
        let thickness_rad = compute_thickness_rad(string_bbox, frame, intrinsics);
        self.sample_count = (self.sample_count + 1.0).min(MAX_SIZE_SAMPLE_COUNT);
        self.length_rad += (top_left.angle(&bottom_right) - self.length_rad) / self.sample_count;
        self.thickness_rad += (thickness_rad - self.thickness_rad) / self.sample_count;
    }
}

fn compute_thickness_rad(string_bbox: BoundingBox, frame: &Observation, intrinsics: CameraIntrinsics) -> f64 {
    let focal_px = intrinsics.focal_length_normalized.x * f64::from(frame.size.width);
    f64::from(estimate_thickness_px(string_bbox)) / focal_px
}

/// One observation of an object, with everything from which its range can be estimated.
pub struct SingleRayEstimator<'a> {
    pub survey_config: &'a SurveyConfig,
    pub nearby_towers: &'a [Tower],
    pub frame: &'a Observation,
    pub intrinsics: CameraIntrinsics,
    /// The origin of the north-east-down frame of `ray`.
    pub local_origin: GeoPoint,
    pub ray: Ray,
    /// The box of the object's insulator string in `frame`, if it has one.
    pub string_bbox: Option<BoundingBox>,
    /// False if the object is the string itself.
    pub is_defect: bool,
    /// Includes `string_bbox`.
    pub apparent_size: ApparentSize,
}

impl SingleRayEstimator<'_> {
    /// Returns the estimate to keep, given the `previous` one from earlier frames.
    ///
    /// A rangefinder measurement stays. Another estimate is replaced until the apparent size is a mean of enough
    /// boxes. Keeping the one with the smallest error radius would select the frame that most underestimates the range.
    pub fn select_estimate(&self, previous: Option<SingleRayEstimate>) -> Option<SingleRayEstimate> {
        if previous.is_some_and(|previous| previous.method == LocalizationMethod::Rangefinder) {
            return previous;
        }
        let range_by_length_m = self.estimate_range_from_length();
        if let Some(estimate) = self.estimate_from_rangefinder(range_by_length_m) {
            return Some(SingleRayEstimate { estimate, method: LocalizationMethod::Rangefinder });
        }
        if previous.is_some() && self.apparent_size.sample_count >= MAX_SIZE_SAMPLE_COUNT {
            return previous;
        }
        if let Some(estimate) = self.estimate_from_tower_list(self.estimate_range_from_size()) {
            return Some(SingleRayEstimate { estimate, method: LocalizationMethod::TowerList });
        }
        let Some(range_m) = range_by_length_m.filter(|&range_m| range_m < self.range_limit_m()) else {
            return previous;
        };
        let estimate = self.ray.estimate_point_at_range(range_m, range_m * STRING_LENGTH_RELATIVE_SIGMA);
        Some(SingleRayEstimate { estimate, method: LocalizationMethod::StringLength })
    }

    fn range_limit_m(&self) -> f64 {
        MAX_RANGE_FACTOR * self.survey_config.max_range_m
    }

    /// The range in metres from the string's apparent length. The string must have been fully visible.
    fn estimate_range_from_length(&self) -> Option<f64> {
        let ApparentSize { length_rad, sample_count, .. } = self.apparent_size;
        (sample_count > 0.0).then(|| self.survey_config.string_length_m / length_rad)
    }

    /// The weighted geometric mean of the ranges by thickness and by length. Either alone is too imprecise to
    /// distinguish two parallel lines. A truncated string gives only its thickness.
    fn estimate_range_from_size(&self) -> Option<f64> {
        let Some(range_by_length_m) = self.estimate_range_from_length() else {
            return Some(DISC_DIAMETER_M / compute_thickness_rad(self.string_bbox?, self.frame, self.intrinsics));
        };
        let range_by_thickness_m = DISC_DIAMETER_M / self.apparent_size.thickness_rad;
        Some(range_by_thickness_m.powf(THICKNESS_WEIGHT) * range_by_length_m.powf(1.0 - THICKNESS_WEIGHT))
    }

    /// Requires that the beam, which is at the image centre, hits the object's string.
    fn estimate_from_rangefinder(&self, range_by_length_m: Option<f64>) -> Option<LocalEstimate> {
        let depth_m = f64::from(self.frame.pose.range_m?);
        let is_beam_on_string = self.string_bbox?.contains(self.frame.size.to_bbox().centre());
        let is_plausible =
            range_by_length_m.is_none_or(|expected_m| (depth_m / expected_m).ln().abs() < MAX_RANGE_RATIO.ln());
        if !(is_beam_on_string && is_plausible) {
            return None;
        }
        Some(self.ray.estimate_point_at_range(depth_m * self.ray.camera_vector.norm(), RANGEFINDER_SIGMA_M))
    }

    /// Requires that the ray passes only one tower, or that one fits `range_by_size_m` much better than the others.
    fn estimate_from_tower_list(&self, range_by_size_m: Option<f64>) -> Option<LocalEstimate> {
        let elevation_cosine = self.ray.direction().xy().norm();
        if elevation_cosine <= MIN_ELEVATION_COSINE {
            return None;
        }
        let compute_chi_squared = |range_m: f64| match range_by_size_m {
            Some(expected_m) => {
                let is_distant = self.is_defect && range_m > DISTANT_RANGE_FACTOR * self.survey_config.max_range_m;
                let prior_term = if is_distant { DISTANT_TOWER_CHI_SQUARED } else { 0.0 };
                ((range_m / expected_m).ln() / SIZE_RANGE_RELATIVE_SIGMA).powi(2) + prior_term
            }
            None => 0.0,
        };
        let mut ranges_m: Vec<_> =
            self.nearby_towers.iter().filter_map(|tower| self.compute_range_to_tower(tower)).collect();
        let min_chi_squared = ranges_m.iter().map(|&range_m| compute_chi_squared(range_m)).fold(f64::MAX, f64::min);
        ranges_m.retain(|&range_m| compute_chi_squared(range_m) < min_chi_squared + CHI_SQUARED_MARGIN);
        let [range_m] = ranges_m[..] else { return None };
        Some(self.ray.estimate_point_at_range(range_m, TOWER_OFFSET_SIGMA_M / elevation_cosine))
    }

    /// The range in metres at which the ray is horizontally closest to `tower`, if `tower` is a candidate.
    fn compute_range_to_tower(&self, tower: &Tower) -> Option<f64> {
        let horizontal_direction = self.ray.direction().xy();
        let tower_offset = (self.local_origin.ned_to(&tower.position) - self.ray.origin).xy();
        let range_m = tower_offset.dot(&horizontal_direction) / horizontal_direction.norm_squared();
        let closest_distance_m = (tower_offset - horizontal_direction * range_m).norm();
        let is_in_range = (TOWER_OFFSET_SIGMA_M..self.range_limit_m()).contains(&range_m);
        (closest_distance_m < MAX_TOWER_OFFSET_M && is_in_range).then_some(range_m)
    }
}
