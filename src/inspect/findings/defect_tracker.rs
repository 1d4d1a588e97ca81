//! Assigns each frame's defect detections to tracks: high-score detections first, then low-score ones (ByteTrack).

use nalgebra::Point2;

use super::defect_track::DefectTrack;
use crate::inspect::tracking::assignment::solve_assignment;
use crate::inspect::tracking::kalman::FrameStep;
use crate::inspect::tracking::string_tracker::{MAX_AGE_S, MAX_TRACKS};
use crate::inspect::{FramePlan, Track};
use crate::types::{BoundingBox, CameraMotion, Detection};

/// Below this match cost, in defect sizes, a confirmed track is matched before all other tracks.
const MAX_PRIORITY_MATCH_COST: f32 = 0.6;
/// A detection is ambiguous if an unmatched confirmed track is nearer than this many of its box sizes.
const AMBIGUITY_RADIUS_IN_BOX_SIZES: f32 = 2.0;

#[derive(Default)]
pub struct DefectTracker {
    /// Sorted by id.
    tracks: Vec<DefectTrack>,
    /// Ids start at 1 and are never reused.
    last_track_id: u64,
}

/// A high-score detection with the track that it was assigned to.
pub struct TrackedDetection {
    pub track_id: u64,
    pub detection: Detection,
    /// `None` if the track has no string, or if its string was not detected in this frame.
    pub parent_string: Option<ParentString>,
    /// Whether the detection could belong to a nearby confirmed track that is unmatched in this frame.
    pub is_ambiguous: bool,
    /// Set only in the frame that confirms the track: this box, with the majority class and mean score of its hits.
    pub confirmed_detection: Option<Detection>,
}

/// The string that a defect is on.
#[derive(Clone, Copy)]
pub struct ParentString {
    pub track_id: u64,
    /// The string's detected box in this frame.
    pub bbox: BoundingBox,
}

/// The result of data association. Tracks are identified by their index in [`DefectTracker::tracks`].
struct Association {
    high_score_matches: Vec<(usize, Detection)>,
    low_score_matches: Vec<(usize, Detection)>,
    unmatched_track_indices: Vec<usize>,
    unmatched_high_score: Vec<Detection>,
}

impl DefectTracker {
    /// The predicted boxes of the tracks that have hits but are not confirmed yet.
    pub fn predict_tentative_boxes(&self, string_tracks: &[Track]) -> Vec<BoundingBox> {
        self.tracks
            .iter()
            .filter(|track| track.is_tentative())
            .map(|track| BoundingBox::from_centre_size(track.predict_centre(string_tracks), track.filter.bbox().size()))
            .collect()
    }

    pub fn has_track(&self, track_id: u64) -> bool {
        self.tracks.binary_search_by_key(&track_id, |track| track.id).is_ok()
    }

    /// Whether the centre of `bbox` is within one box size of a confirmed track's box.
    pub fn is_near_confirmed_track(&self, bbox: BoundingBox) -> bool {
        self.tracks
            .iter()
            .any(|track| track.is_confirmed && track.filter.bbox().padded(bbox.size().max()).contains(bbox.centre()))
    }

    /// Advances the tracks by one frame. `low_score` detections keep a track alive, but only `high_score` ones start
    /// a track, count as hits and are returned.
    pub fn update(
        &mut self,
        plan: &FramePlan,
        high_score: Vec<Detection>,
        low_score: Vec<Detection>,
    ) -> Vec<TrackedDetection> {
        let string_tracks = &plan.string_tracks;
        let now = plan.step.now;
        self.remove_expired_tracks(plan.step, string_tracks);
        for track in &mut self.tracks {
            track.predict(plan.step, string_tracks);
        }

        let association = self.associate_detections(plan, high_score, low_score);
        for &(index, detection) in association.low_score_matches.iter().chain(&association.high_score_matches) {
            self.tracks[index].update(detection.bbox, string_tracks, now);
        }
        let unmatched_confirmed_centres: Vec<_> = association
            .unmatched_track_indices
            .iter()
            .map(|&index| &self.tracks[index])
            .filter(|track| track.is_confirmed)
            .map(|track| track.predict_centre(string_tracks))
            .collect();
        for index in association.unmatched_track_indices {
            let track = &mut self.tracks[index];
            track.filter.zero_size_velocity();
            if plan.is_examined(track.predict_centre(string_tracks)) {
                track.record_miss();
            }
        }

        let mut hits = association.high_score_matches;
        for detection in association.unmatched_high_score.into_iter().take(MAX_TRACKS - self.tracks.len()) {
            hits.push((self.tracks.len(), detection));
            self.last_track_id += 1;
            self.tracks.push(DefectTrack::new(self.last_track_id, detection.bbox, string_tracks, now));
        }

        let mut tracked_detections = Vec::with_capacity(hits.len());
        for (index, detection) in hits {
            let track = &mut self.tracks[index];
            let confirmed_detection = track.record_hit(detection, now, plan.frame.is_still);
            tracked_detections.push(TrackedDetection {
                track_id: track.id,
                detection,
                parent_string: find_parent_string(track, string_tracks),
                is_ambiguous: is_ambiguous(detection.bbox, &unmatched_confirmed_centres),
                confirmed_detection,
            });
        }
        tracked_detections
    }

    /// A confirmed track lives as long as its string track, so that intermittent detection cannot report it twice.
    fn remove_expired_tracks(&mut self, step: FrameStep, string_tracks: &[Track]) {
        if step.motion == CameraMotion::SceneCut {
            self.tracks.clear();
            return;
        }
        let previous_frame_time = step.now + -f64::from(step.elapsed_s);
        self.tracks.retain(|track| {
            (track.is_confirmed && track.find_string_track(string_tracks).is_some())
                || previous_frame_time - track.last_observed_at <= MAX_AGE_S
        });
    }

    fn associate_detections(
        &self,
        plan: &FramePlan,
        high_score: Vec<Detection>,
        mut low_score: Vec<Detection>,
    ) -> Association {
        // Overlapping boxes in one frame are the same defect, regardless of their classes.
        let mut unmatched_high_score: Vec<_> =
            Detection::non_max_suppression(high_score, |a, b| a.bbox.is_same_defect(&b.bbox)).collect();
        let mut unmatched_track_indices: Vec<_> = (0..self.tracks.len()).collect();
        let compute_cost = |index: usize, detection: Detection| {
            self.tracks[index].compute_match_cost(detection.bbox, &plan.string_tracks, plan.step.now)
        };
        // Without this priority, a track that started while a confirmed defect was undetected would take over that
        // defect's detections and report it again.
        let compute_priority_cost = |index: usize, detection: Detection| {
            compute_cost(index, detection)
                .filter(|&cost| self.tracks[index].is_confirmed && cost < MAX_PRIORITY_MATCH_COST)
        };

        let mut high_score_matches =
            solve_assignment(&mut unmatched_track_indices, &mut unmatched_high_score, compute_priority_cost);
        let remaining_matches = solve_assignment(&mut unmatched_track_indices, &mut unmatched_high_score, compute_cost);
        high_score_matches.extend(remaining_matches);
        let low_score_matches = solve_assignment(&mut unmatched_track_indices, &mut low_score, compute_cost);
        Association { high_score_matches, low_score_matches, unmatched_track_indices, unmatched_high_score }
    }
}

fn find_parent_string(track: &DefectTrack, string_tracks: &[Track]) -> Option<ParentString> {
    let string_track = track.find_string_track(string_tracks)?;
    Some(ParentString { track_id: string_track.id, bbox: string_track.detection?.bbox })
}

fn is_ambiguous(bbox: BoundingBox, unmatched_confirmed_centres: &[Point2<f32>]) -> bool {
    let radius_px = AMBIGUITY_RADIUS_IN_BOX_SIZES * bbox.size().max();
    unmatched_confirmed_centres.iter().any(|centre| (centre - bbox.centre()).norm() < radius_px)
}
