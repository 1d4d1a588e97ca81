//! Accumulates the string detections of the current submap into tracklets.
//!
//! A tracklet is a segment of a string track. A track is split wherever it may have switched to another string.

use std::collections::BTreeMap;

use nalgebra::Vector3;

use super::box_history::BoxHistory;
use crate::inspect::coverage::string_coverage::{MIN_THICKNESS_PX, StringCoverage, UnconfirmedDetection};
use crate::inspect::coverage::view_sectors::compute_view_sector;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::geolocation::ray_bundle::RayBundle;
use crate::inspect::geolocation::single_ray::DISC_DIAMETER_M;
use crate::inspect::{FramePlan, Track};
use crate::types::BoundingBox;

/// Bounds the time to build a submap. A tower has up to a few dozen strings.
const MAX_STRINGS_PER_FRAME: usize = 48;
/// Two strings cross in the image if the intersection of their boxes exceeds this fraction of the smaller box.
const CROSSING_OVERLAP_THRESHOLD: f32 = 0.2;
/// A tracklet id holds the track id in this many low bits, and the track's split count above them.
const TRACK_ID_BITS: u32 = 40;

/// The frames of one track segment in which its string was fully visible.
#[derive(Default)]
pub struct Tracklet {
    pub track_id: u64,
    pub ray_bundle: RayBundle,
    pub box_history: BoxHistory,
    pub coverage: StringCoverage,
    /// The longest focal length of those frames, in input pixels of the defect detector.
    pub max_focal_px: f64,
    /// As in `Landmark::view_sectors`.
    pub view_sectors: u8,
    /// These two include the frames in which the string was occluded.
    score_sum: f32,
    detection_count: u32,
}

impl Tracklet {
    pub fn compute_mean_score(&self) -> f32 {
        self.score_sum / self.detection_count as f32
    }

    /// Whether a standard disc at `point`, in the local frame of `ray_bundle`, is too small for the defect detector in
    /// every frame. The box of a distant string is much wider than the string, so its thickness is not sufficient.
    pub fn is_too_far_from(&self, point: Vector3<f64>) -> bool {
        DISC_DIAMETER_M * self.max_focal_px / self.ray_bundle.compute_min_range_m(point) < f64::from(MIN_THICKNESS_PX)
    }
}

#[derive(Default)]
pub struct StringTracklets {
    tracklets_by_id: BTreeMap<u64, Tracklet>,
    split_counts_by_track_id: BTreeMap<u64, u64>,
}

impl StringTracklets {
    /// Adds the fully visible strings of a photo or of a frame that has a GNSS fix, and returns their number.
    ///
    /// `inference_scale` is the defect detector's input resolution relative to the frame's.
    pub fn add_frame(
        &mut self,
        plan: &FramePlan,
        unconfirmed_detections: &[UnconfirmedDetection],
        inference_scale: f32,
        geolocator: &Geolocator,
    ) -> usize {
        let frame = &plan.frame;
        let input_width_px = f64::from(frame.size.width as f32 * inference_scale);
        let focal_px = geolocator
            .get_intrinsics(frame)
            .map_or(0.0, |intrinsics| intrinsics.focal_length_normalized.x * input_width_px);
        let visible_strings = plan
            .string_tracks
            .iter()
            .filter_map(|track| Some((track, track.detection?)))
            .filter(|(_, detection)| frame.is_fully_visible(detection.bbox))
            .take(MAX_STRINGS_PER_FRAME);

        let mut string_count = 0;
        for (track, detection) in visible_strings {
            let (track_id, bbox) = (track.id, detection.bbox);
            if self.should_split_track(track, bbox, &plan.string_tracks) {
                *self.split_counts_by_track_id.entry(track_id).or_default() += 1;
            }
            let tracklet_id = self.get_current_tracklet_id(track_id);
            let tracklet =
                self.tracklets_by_id.entry(tracklet_id).or_insert_with(|| Tracklet { track_id, ..Tracklet::default() });
            if !track.is_occluded() {
                geolocator.add_observation(&mut tracklet.ray_bundle, frame, bbox, Some(bbox));
                tracklet.box_history.add_box(frame.time, bbox);
            }
            tracklet.score_sum += detection.score;
            tracklet.detection_count += 1;
            if tracklet.coverage.add_observation(plan, track, bbox, unconfirmed_detections, inference_scale) {
                tracklet.view_sectors |= geolocator.compute_line_of_sight(frame, bbox).map_or(0, compute_view_sector);
            }
            tracklet.max_focal_px = tracklet.max_focal_px.max(focal_px);
            string_count += 1;
        }
        string_count
    }

    pub fn tracklets_by_id(&self) -> &BTreeMap<u64, Tracklet> {
        &self.tracklets_by_id
    }

    /// The id of the latest tracklet of the string track `track_id`.
    pub fn get_current_tracklet_id(&self, track_id: u64) -> u64 {
        let split_count = self.split_counts_by_track_id.get(&track_id).copied().unwrap_or(0);
        track_id | (split_count << TRACK_ID_BITS)
    }

    fn should_split_track(&self, track: &Track, bbox: BoundingBox, string_tracks: &[Track]) -> bool {
        let Some(tracklet) = self.tracklets_by_id.get(&self.get_current_tracklet_id(track.id)) else { return false };
        // Two tracks may swap identities where their strings cross. Over a full orbit, triangulation would explain
        // that as a compass error and locate both strings at the centre of the tower.
        let may_swap =
            is_crossing_other_string(track.id, bbox, string_tracks) && tracklet.ray_bundle.has_wide_parallax();
        // A static track is matched by its length, so a change in the length of its boxes is an occlusion.
        may_swap || (!track.filter.is_static() && tracklet.box_history.has_scale_jump())
    }
}

fn is_crossing_other_string(track_id: u64, bbox: BoundingBox, string_tracks: &[Track]) -> bool {
    string_tracks.iter().any(|other| {
        other.id != track_id
            && other.is_established()
            && other.bbox().intersection_over_smaller(&bbox) > CROSSING_OVERLAP_THRESHOLD
    })
}
