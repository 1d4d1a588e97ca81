//! The detections of one defect within the current submap.

use super::defect_tracker::TrackedDetection;
use super::offset_history::{OffsetHistory, OffsetSample, OutlierIntervals, TrackletOffset, compute_string_offset};
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::geolocation::multi_view::Similarity;
use crate::inspect::geolocation::ray_bundle::RayBundle;
use crate::inspect::mapping::box_history::BoxHistory;
use crate::inspect::mapping::tracklets::StringTracklets;
use crate::inspect::{FramePlan, Track};
use crate::types::{BoundingBox, MonotonicTime, StringOffset};

/// Stores each detection once. The box history and the offset history are derived from that list.
#[derive(Default)]
pub struct DetectionHistory {
    /// In chronological order.
    records: Vec<DetectionRecord>,
    /// The class of the latest detection.
    class: usize,
    /// The rays of this submap only, which share one GNSS bias.
    ray_bundle: RayBundle,
    /// `None` if the defect has no keyframe, or if its keyframe precedes this history.
    keyframe_time: Option<MonotonicTime>,
}

struct DetectionRecord {
    time: MonotonicTime,
    bbox: BoundingBox,
    tracklet_offset: Option<TrackletOffset>,
}

impl DetectionHistory {
    /// `tracklets` must already include `plan.frame`.
    pub fn add_detection(
        &mut self,
        plan: &FramePlan,
        tracked: &TrackedDetection,
        tracklets: &StringTracklets,
        geolocator: &Geolocator,
    ) {
        let bbox = tracked.detection.bbox;
        let string_bbox = tracked.parent_string.map(|string| string.bbox);
        geolocator.add_observation(&mut self.ray_bundle, &plan.frame, bbox, string_bbox);
        self.class = tracked.detection.class;
        let tracklet_offset = compute_tracklet_offset(plan, tracked, tracklets);
        self.records.push(DetectionRecord { time: plan.frame.time, bbox, tracklet_offset });
    }

    pub fn set_keyframe_time(&mut self, time: MonotonicTime) {
        self.keyframe_time = Some(time);
    }

    pub fn ray_bundle(&self) -> &RayBundle {
        &self.ray_bundle
    }

    pub fn to_offset_history(&self) -> OffsetHistory {
        let samples = self
            .records
            .iter()
            .filter_map(|record| Some(OffsetSample { time: record.time, tracklet_offset: record.tracklet_offset? }))
            .collect();
        OffsetHistory::new(samples, self.keyframe_time)
    }

    /// The boxes outside `outlier_intervals`.
    pub fn collect_inlier_boxes(&self, outlier_intervals: &OutlierIntervals) -> BoxHistory {
        let mut box_history = BoxHistory::default();
        for record in self.records.iter().filter(|record| !outlier_intervals.contains(record.time)) {
            box_history.add_box(record.time, record.bbox);
        }
        box_history
    }

    /// Compares two defects from still images by class and by offset along their strings.
    pub fn compute_similarity(&self, other: &Self) -> Similarity {
        if self.class != other.class {
            return Similarity::DifferentClass;
        }
        match (self.find_first_offset(), other.find_first_offset()) {
            (Some(offset), Some(other_offset)) if offset.is_far_from(&other_offset) => Similarity::SameClass,
            _ => Similarity::SameClassAndOffset,
        }
    }

    fn find_first_offset(&self) -> Option<StringOffset> {
        self.records.iter().find_map(|record| Some(record.tracklet_offset?.offset))
    }
}

/// `None` unless the defect is on exactly one fully visible string and the camera orientation is known.
fn compute_tracklet_offset(
    plan: &FramePlan,
    tracked: &TrackedDetection,
    tracklets: &StringTracklets,
) -> Option<TrackletOffset> {
    let frame = &plan.frame;
    let defect_bbox = tracked.detection.bbox;
    let parent_string = tracked.parent_string?;
    // Where string boxes overlap, the defect could be on any of them.
    let enclosing_string_count = plan
        .string_tracks
        .iter()
        .filter(|track| (track.is_confirmed() || frame.is_still) && track.bbox().contains(defect_bbox.centre()))
        .count();
    if enclosing_string_count > 1 || !frame.is_fully_visible(parent_string.bbox) {
        return None;
    }
    let string_track = Track::find_by_id(&plan.string_tracks, parent_string.track_id)?;
    Some(TrackletOffset {
        tracklet_id: tracklets.get_current_tracklet_id(parent_string.track_id),
        offset: compute_string_offset(frame, defect_bbox, string_track.bbox())?,
    })
}
