//! Accumulates the rays to one defect or string over the frames of its track.

use nalgebra::Vector3;

use super::ray::Ray;
use super::single_ray::{ApparentSize, SingleRayEstimate};
use super::triangulate::has_common_intersection;
use crate::inspect::findings::offset_history::OutlierIntervals;
use crate::types::{GeoPoint, Position};

/// Rays whose origins are closer than this have correlated errors and add no baseline.
const MIN_SPACING_M: f64 = 0.25;
/// Above this count, every second ray is dropped and the required spacing doubles.
const MAX_RAYS: usize = 48;
const SUFFICIENT_BASELINE_M: f64 = 15.0;
/// The cosine of 60 degrees, which is more parallax than a single pass gives.
const WIDE_PARALLAX_COSINE: f64 = 0.5;
/// Re-identification compares this many rays from each bundle.
const REIDENTIFICATION_RAY_COUNT: usize = 10;

/// The observations of one object. [`Geolocator`](super::geolocator::Geolocator) adds them and computes the position.
#[derive(Default)]
pub struct RayBundle {
    /// The origin of the north-east-down frame of the rays and estimates: the first camera position.
    pub(super) local_origin: Option<GeoPoint>,
    /// Sorted by time.
    pub(super) rays: Vec<Ray>,
    /// How many times `rays` has been halved.
    decimation_level: i32,
    /// That of the object's string.
    pub(super) apparent_size: ApparentSize,
    /// Used if the rays cannot be triangulated.
    pub(super) single_ray_estimate: Option<SingleRayEstimate>,
    /// The camera position in the latest frame. Used if there is no other estimate.
    pub(super) camera_fallback: Option<Position>,
}

impl RayBundle {
    /// Returns a copy without the rays that were observed during `outlier_intervals`.
    pub fn exclude_intervals(&self, outlier_intervals: &OutlierIntervals) -> Self {
        let rays = self.rays.iter().copied().filter(|ray| !outlier_intervals.contains(ray.time)).collect();
        Self { rays, ..*self }
    }

    /// Whether the bundle has all the rays that [`Self::is_continued_by`] needs. Later rays only add GNSS drift.
    pub fn has_enough_rays_to_reidentify(&self) -> bool {
        self.rays.len() > REIDENTIFICATION_RAY_COUNT
    }

    /// The minimum distance from a camera position to `point`, which is in the bundle's local frame.
    pub fn compute_min_range_m(&self, point: Vector3<f64>) -> f64 {
        self.rays.iter().map(|ray| (point - ray.origin).norm()).fold(point.norm(), f64::min)
    }

    /// Whether the viewing directions differ by more than they can on a single pass.
    pub fn has_wide_parallax(&self) -> bool {
        self.rays.iter().any(|ray| ray.direction().dot(&self.rays[0].direction()) < WIDE_PARALLAX_COSINE)
    }

    /// Whether the baseline is long enough that triangulation must succeed if all rays are of one object.
    pub fn has_sufficient_baseline(&self) -> bool {
        self.rays.iter().any(|ray| (ray.origin - self.rays[0].origin).norm() > SUFFICIENT_BASELINE_M)
    }

    /// Whether the rays of `later`, from a later track, intersect this bundle's rays at one point.
    ///
    /// The biases change little within seconds, so the rays are compared without estimating them.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        let (Some(local_origin), Some(later_origin)) = (self.local_origin, later.local_origin) else { return false };
        let Some(first_later_ray) = later.rays.first() else { return false };
        // This bundle may already contain rays of the later track, which would trivially intersect their copies.
        let earlier_rays = &self.rays[..self.rays.partition_point(|ray| ray.time < first_later_ray.time)];
        if earlier_rays.is_empty() {
            return false;
        }
        let origin_offset = local_origin.ned_to(&later_origin);
        let mut rays = get_latest_rays(earlier_rays).to_vec();
        rays.extend(get_latest_rays(&later.rays).iter().map(|ray| ray.translate(origin_offset)));
        has_common_intersection(&rays)
    }

    /// Appends `ray` unless its origin is too close to that of the previous ray.
    pub(super) fn add_ray(&mut self, ray: Ray) {
        let min_spacing_m = MIN_SPACING_M * 2f64.powi(self.decimation_level);
        if self.rays.last().is_none_or(|last| (ray.origin - last.origin).norm() >= min_spacing_m) {
            self.rays.push(ray);
        }
        if self.rays.len() > MAX_RAYS {
            self.rays = self.rays.iter().copied().step_by(2).collect();
            self.decimation_level += 1;
        }
    }
}

fn get_latest_rays(rays: &[Ray]) -> &[Ray] {
    &rays[rays.len().saturating_sub(REIDENTIFICATION_RAY_COUNT)..]
}
