//! Computes the position of a defect or string from its observations, by the best method that they allow.
//!
//! In order of preference: triangulation, one ray with a range estimate, and the camera's own position.

use nalgebra::Vector3;

use super::local_estimate::LocalEstimate;
use super::multi_view::{RayGroup, Similarity, associate_rays};
use super::ray::Ray;
use super::ray_bundle::RayBundle;
use super::single_ray::{MAX_RANGE_FACTOR, SingleRayEstimate, SingleRayEstimator};
use super::triangulate::triangulate_rays;
use crate::inspect::{Observation, SurveyConfig};
use crate::types::{
    BoundingBox, CameraIntrinsics, GeoPoint, GnssFix, LineOfSight, LocalizationMethod, Position, Tower,
};

/// Used if the intrinsics are unknown. It is typical of drone cameras at their widest zoom.
const DEFAULT_FOV_DEG: f64 = 70.0;
/// The combined angular noise of a box's centre and the attitude.
const NOISE_SIGMA_DEG: f64 = 0.15;
/// The standard deviation of the time from a frame's exposure to its arrival, if `camera.delay_s` is set.
const CONFIGURED_DELAY_SIGMA_S: f64 = 0.02;
/// The same, if it is not set.
const UNKNOWN_DELAY_SIGMA_S: f64 = 0.15;
/// The nearby towers are selected again when the aircraft has moved this far.
const TOWER_REFRESH_DISTANCE_M: f64 = 500.0;

/// Holds the prior knowledge of the camera and the line. The observations of each object are in its [`RayBundle`].
pub struct Geolocator {
    pub survey_config: SurveyConfig,
    all_towers: Vec<Tower>,
    /// The towers near either of the last two refresh positions, as consecutive still images may be far apart.
    nearby_towers: Vec<Tower>,
    last_refresh_position: Option<GeoPoint>,
}

impl Geolocator {
    pub fn new(survey_config: SurveyConfig, all_towers: Vec<Tower>) -> Self {
        Self { survey_config, all_towers, nearby_towers: Vec::new(), last_refresh_position: None }
    }

    /// Adds `towers` near the aircraft, except those that are already among the nearby ones.
    pub fn add_towers(&mut self, mut towers: Vec<Tower>) {
        towers.retain(|tower| self.nearby_towers.iter().all(|nearby| nearby.id() != tower.id()));
        self.nearby_towers.extend_from_slice(&towers);
        self.all_towers.append(&mut towers);
    }

    pub fn update_nearby_towers(&mut self, aircraft_position: GeoPoint) {
        let is_refresh_due = self
            .last_refresh_position
            .is_none_or(|position| position.ned_to(&aircraft_position).norm() > TOWER_REFRESH_DISTANCE_M);
        if !is_refresh_due {
            return;
        }
        let search_centres = [self.last_refresh_position.unwrap_or(aircraft_position), aircraft_position];
        let search_radius_m = 2.0 * TOWER_REFRESH_DISTANCE_M + MAX_RANGE_FACTOR * self.survey_config.max_range_m;
        let is_nearby =
            |tower: &&Tower| search_centres.iter().any(|centre| tower.horizontal_distance_m(centre) < search_radius_m);
        self.nearby_towers = self.all_towers.iter().filter(is_nearby).cloned().collect();
        self.last_refresh_position = Some(aircraft_position);
    }

    /// The towers near the aircraft, as of [`Self::update_nearby_towers`].
    pub fn nearby_towers(&self) -> &[Tower] {
        &self.nearby_towers
    }

    /// The direction from the camera to the centre of `bbox`, or `None` if `frame` has no orientation.
    pub fn compute_line_of_sight(&self, frame: &Observation, bbox: BoundingBox) -> Option<LineOfSight> {
        let orientation = frame.pose.orientation?;
        let camera_vector = self.get_intrinsics_or_default(frame).unproject(bbox.centre(), frame.size);
        // A camera with unknown intrinsics may be fully zoomed in, which would put every pixel on the optical axis.
        let intrinsics_error_deg = match self.get_intrinsics(frame) {
            Some(_) => 0.0,
            None => camera_vector.yz().norm().atan().to_degrees(),
        };
        let ned = orientation.ned_from_camera * camera_vector;
        Some(LineOfSight {
            bearing_deg: ned.y.atan2(ned.x).to_degrees().rem_euclid(360.0) as f32,
            elevation_deg: (-ned.z).atan2(ned.xy().norm()).to_degrees() as f32,
            error_deg: 2.0 * (orientation.heading_sigma_deg + orientation.jitter_sigma_deg)
                + intrinsics_error_deg as f32,
        })
    }

    /// Adds the observation of an object at `object_bbox` to its `bundle`.
    ///
    /// `string_bbox` is the box of the object's insulator string in `frame`, if it has one.
    pub fn add_observation(
        &self,
        bundle: &mut RayBundle,
        frame: &Observation,
        object_bbox: BoundingBox,
        string_bbox: Option<BoundingBox>,
    ) {
        // A camera position is meaningful only with the line of sight of the same frame, so an old one is never kept.
        bundle.camera_fallback = frame.pose.fix.map(|fix| self.compute_camera_fallback(fix, frame, object_bbox));
        let Some(fix) = frame.pose.fix else { return };
        let local_origin = *bundle.local_origin.get_or_insert(fix.point);
        let (Some(orientation), Some(intrinsics)) = (frame.pose.orientation, self.get_intrinsics(frame)) else {
            return;
        };

        let ray = Ray {
            time: frame.time,
            origin: local_origin.ned_to(&fix.point),
            origin_sigma_m: Vector3::new(fix.horizontal_sigma_m, fix.horizontal_sigma_m, fix.vertical_sigma_m).cast(),
            ned_from_camera: orientation.ned_from_camera,
            camera_vector: intrinsics.unproject(object_bbox.centre(), frame.size),
            heading_sigma_rad: f64::from(orientation.heading_sigma_deg).to_radians(),
            noise_sigma_rad: NOISE_SIGMA_DEG.hypot(orientation.jitter_sigma_deg.into()).to_radians(),
        };
        if let Some(string_bbox) = string_bbox {
            bundle.apparent_size.add_box(string_bbox, frame, intrinsics);
        }
        let estimator = SingleRayEstimator {
            survey_config: &self.survey_config,
            nearby_towers: &self.nearby_towers,
            frame,
            intrinsics,
            local_origin,
            ray,
            string_bbox,
            is_defect: string_bbox != Some(object_bbox),
            apparent_size: bundle.apparent_size,
        };
        bundle.single_ray_estimate = estimator.select_estimate(bundle.single_ray_estimate);
        if fix.point.has_height() {
            bundle.add_ray(ray);
        }
    }

    pub fn compute_position(&self, bundle: &RayBundle) -> Option<Position> {
        match self.compute_local_estimate(bundle) {
            Some((local_origin, estimate, method)) => Some(estimate.to_position(local_origin, method)),
            None => bundle.camera_fallback,
        }
    }

    /// Returns the origin of the bundle's local frame, the estimate in that frame, and its method.
    pub fn compute_local_estimate(&self, bundle: &RayBundle) -> Option<(GeoPoint, LocalEstimate, LocalizationMethod)> {
        let local_origin = bundle.local_origin?;
        if let Some(estimate) = self.triangulate_with_delay_error(&bundle.rays) {
            return Some((local_origin, estimate, LocalizationMethod::Triangulated));
        }
        let SingleRayEstimate { estimate, method } = bundle.single_ray_estimate?;
        Some((local_origin, estimate, method))
    }

    /// Groups defects that were each observed in one still image, and are the same physical defect.
    ///
    /// `defects` yields their ids and bundles in image order, and `compare` takes two ids. Returns the ids in each
    /// group, and the group's position if its rays can be triangulated.
    pub fn associate_across_stills<'a>(
        &self,
        defects: impl Iterator<Item = (u64, &'a RayBundle)>,
        compare: impl Fn(u64, u64) -> Similarity,
    ) -> Vec<(Vec<u64>, Option<Position>)> {
        let mut first_origin = None;
        let mut defect_ids = Vec::new();
        let mut rays = Vec::new();
        for (defect_id, bundle) in defects {
            let (Some(local_origin), Some(ray)) = (bundle.local_origin, bundle.rays.first()) else { continue };
            let common_origin = *first_origin.get_or_insert(local_origin);
            defect_ids.push(defect_id);
            rays.push(ray.translate(common_origin.ned_to(&local_origin)));
        }
        let Some(common_origin) = first_origin else { return Vec::new() };

        let groups =
            associate_rays(&rays, self.survey_config.max_range_m, |a, b| compare(defect_ids[a], defect_ids[b]));
        let resolve_group = |RayGroup { ray_indices, estimate }| {
            let member_ids = ray_indices.into_iter().map(|index| defect_ids[index]).collect();
            let position =
                estimate.map(|estimate| estimate.to_position(common_origin, LocalizationMethod::Triangulated));
            (member_ids, position)
        };
        groups.into_iter().map(resolve_group).collect()
    }

    /// The intrinsics at the zoom of `frame`, if they are known.
    pub fn get_intrinsics(&self, frame: &Observation) -> Option<CameraIntrinsics> {
        CameraIntrinsics::for_zoom(self.survey_config.intrinsics, frame.pose.zoom)
    }

    fn get_intrinsics_or_default(&self, frame: &Observation) -> CameraIntrinsics {
        self.get_intrinsics(frame)
            .unwrap_or_else(|| CameraIntrinsics::pinhole(CameraIntrinsics::fov_to_focal_length(DEFAULT_FOV_DEG)))
    }

    /// An error in the frame delay shifts every ray's origin along the flight path, so it adds to the covariance.
    fn triangulate_with_delay_error(&self, rays: &[Ray]) -> Option<LocalEstimate> {
        let mut estimate = triangulate_rays(rays)?;
        let first_ray = rays.first()?;
        let last_ray = rays.last()?;
        let velocity = (last_ray.origin - first_ray.origin) / (last_ray.time - first_ray.time).max(1e-3);
        let delay_sigma_s =
            if self.survey_config.delay_s.is_some() { CONFIGURED_DELAY_SIGMA_S } else { UNKNOWN_DELAY_SIGMA_S };
        let delay_error_m = velocity * delay_sigma_s;
        estimate.covariance += delay_error_m * delay_error_m.transpose();
        Some(estimate)
    }

    /// The camera's position, with an error radius that includes the object. At a depth of `max_range_m`, the range
    /// grows with the object's angle from the optical axis.
    fn compute_camera_fallback(&self, fix: GnssFix, frame: &Observation, object_bbox: BoundingBox) -> Position {
        let camera_vector = self.get_intrinsics_or_default(frame).unproject(object_bbox.centre(), frame.size);
        let range_m = self.survey_config.max_range_m * camera_vector.norm();
        // The range is a bound, not a standard deviation, so the receiver's error adds linearly.
        let error_m = range_m as f32 + 2.0 * fix.horizontal_sigma_m;
        Position { point: fix.point, method: LocalizationMethod::Camera, error_m }
    }
}
