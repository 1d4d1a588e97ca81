//! Tracks insulator strings in the manner of ByteTrack: high-score detections are matched first, and low-score
//! detections only with the remaining tracks.

use super::assignment::solve_assignment;
use super::kalman::{FrameStep, KalmanBoxFilter};
use crate::types::{BoundingBox, CameraMotion, Detection, MonotonicTime};

/// The longest time for which an unobserved track is kept.
pub const MAX_AGE_S: f64 = 2.0;
/// The same for a static track, whose position the poses predict. A string can be behind its tower for this long.
const MAX_STATIC_AGE_S: f64 = 6.0;
/// The gate on a static track's negative log-likelihood, including [`NEW_TRACK_PENALTY`].
const MAX_STATIC_MATCH_COST: f32 = 12.0;
/// Added to the match cost of a new static track, so that a duplicate does not replace an established track.
const NEW_TRACK_PENALTY: f32 = 3.0;
/// The penalty falls linearly to 0 over this time of observation.
const NEW_TRACK_DURATION_S: f64 = 2.0;
/// With poses, a detection with this fraction of its box inside a tracked string is a fragment, and starts no track.
const MIN_FRAGMENT_OVERLAP: f32 = 0.6;
/// The fraction of a track's peak score below which its string counts as occluded.
const OCCLUDED_SCORE_RATIO: f32 = 0.65;
const PEAK_SCORE_DECAY_TIME_S: f32 = 30.0;
/// The time constant of [`Track::mean_score`], which spans several bursts of missed detections.
const MEAN_SCORE_TIME_CONSTANT_S: f32 = 2.0;
/// IoU fails once a box moves further than its width, so tracks observed this recently also match by distance.
pub const MAX_RECENT_AGE_S: f64 = 0.7;
pub const MAX_TRACKS: usize = 1000;
/// An unobserved track is kept for at most this multiple of the time over which it was observed. A velocity measured
/// over a short time is imprecise, and extrapolating it for long would move the track onto a neighbour.
const MAX_EXTRAPOLATION_RATIO: f64 = 3.0;
const MIN_HIGH_SCORE_IOU: f32 = 0.2;
const MIN_LOW_SCORE_IOU: f32 = 0.5;
/// Poses give a reliable prediction, so less overlap is required.
const MIN_LOW_SCORE_IOU_WITH_POSE: f32 = 0.3;

#[derive(Clone, Debug)]
pub struct Track {
    /// From 1, in order of creation.
    pub id: u64,
    /// The detection that was matched in the latest frame.
    pub detection: Option<Detection>,
    /// Whether `detection` is clear of the image border. The caller sets this, as the tracker has no image size.
    pub is_fully_visible: bool,
    pub filter: KalmanBoxFilter,
    /// The highest score of its detections, each decayed with [`PEAK_SCORE_DECAY_TIME_S`].
    pub peak_score: f32,
    /// The exponential moving average of its score, which is 0 in a frame without a detection.
    pub mean_score: f32,
    pub first_observed_at: MonotonicTime,
    last_observed_at: MonotonicTime,
}

impl Track {
    /// `tracks` must be sorted by id, as [`Tracker::tracks`] is.
    pub fn find_by_id(tracks: &[Self], id: u64) -> Option<&Self> {
        let index = tracks.binary_search_by_key(&id, |track| track.id).ok()?;
        Some(&tracks[index])
    }

    /// The filtered box, or the predicted box while the track is unobserved.
    pub fn bbox(&self) -> BoundingBox {
        self.filter.bbox()
    }

    /// Whether the track has been observed in more than one frame. Until then it is tentative.
    pub fn is_confirmed(&self) -> bool {
        self.last_observed_at > self.first_observed_at
    }

    /// Whether the track has been observed for long enough not to be a false detection on the lattice.
    pub fn is_established(&self) -> bool {
        self.observed_duration_s() >= NEW_TRACK_DURATION_S
    }

    /// Whether a static track's detection scores far below its usual ones. That box may be a part of the lattice in
    /// front of the string, so it keeps the track alive but does not locate it.
    pub fn is_occluded(&self) -> bool {
        self.filter.is_static()
            && self.detection.is_some_and(|detection| detection.score < OCCLUDED_SCORE_RATIO * self.peak_score)
    }

    /// Until the track is older than [`MEAN_SCORE_TIME_CONSTANT_S`], all its frames have the same weight.
    fn update_mean_score(&mut self, step: FrameStep) {
        let window_s = ((step.now - self.first_observed_at) as f32).min(MEAN_SCORE_TIME_CONSTANT_S) + step.elapsed_s;
        if window_s > 0.0 {
            let score = self.detection.map_or(0.0, |detection| detection.score);
            self.mean_score += (score - self.mean_score) * step.elapsed_s / window_s;
        }
    }

    fn max_age_s(&self) -> f64 {
        let limit_s = if self.filter.is_static() { MAX_STATIC_AGE_S } else { MAX_AGE_S };
        (MAX_EXTRAPOLATION_RATIO * self.observed_duration_s()).min(limit_s)
    }

    fn observed_duration_s(&self) -> f64 {
        self.last_observed_at - self.first_observed_at
    }

    /// From 0 to 1. `None` if the track is not static, or if `bbox` is outside its gate.
    fn compute_static_match_cost(&self, bbox: BoundingBox) -> Option<f32> {
        if !self.filter.is_static() {
            return None;
        }
        let penalty = NEW_TRACK_PENALTY * (1.0 - self.observed_duration_s() / NEW_TRACK_DURATION_S).max(0.0) as f32;
        let cost = (self.filter.compute_negative_log_likelihood(bbox) + penalty) / MAX_STATIC_MATCH_COST;
        (cost <= 1.0).then_some(cost)
    }

    /// Whether `bbox` is mostly inside this static track's box, in a frame in which the track has a detection.
    fn contains_fragment(&self, bbox: BoundingBox) -> bool {
        self.filter.is_static()
            && self.detection.is_some_and(|detection| {
                self.bbox().union(&detection.bbox).intersection(&bbox).area() >= MIN_FRAGMENT_OVERLAP * bbox.area()
            })
    }

    fn is_recently_observed(&self, now: MonotonicTime) -> bool {
        self.detection.is_some() || now - self.last_observed_at <= MAX_RECENT_AGE_S
    }
}

#[derive(Default)]
pub struct Tracker {
    tracks: Vec<Track>,
    last_id: u64,
    last_frame_time: Option<MonotonicTime>,
}

impl Tracker {
    /// Sorted by id.
    pub fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    /// Processes the frame captured at `now`. Only `high_score_detections` start new tracks.
    pub fn update(
        &mut self,
        now: MonotonicTime,
        motion: CameraMotion,
        high_score_detections: &[Detection],
        low_score_detections: &[Detection],
    ) -> FrameStep {
        let previous_frame_time = self.last_frame_time.unwrap_or(now);
        self.last_frame_time = Some(now);
        let step = FrameStep { now, elapsed_s: (now - previous_frame_time).max(0.0) as f32, motion };

        if motion == CameraMotion::SceneCut {
            self.tracks.clear();
        }
        // Age is measured at the previous frame, so a track observed there survives at any frame rate.
        self.tracks.retain(|track| previous_frame_time - track.last_observed_at <= track.max_age_s());
        self.predict_tracks(step);

        let mut unmatched_detections: Vec<_> = high_score_detections.iter().collect();
        let matches = self.associate_detections(step, &mut unmatched_detections, low_score_detections);
        self.apply_matches(now, &matches);
        for track in &mut self.tracks {
            track.update_mean_score(step);
        }
        unmatched_detections
            .retain(|detection| !self.tracks.iter().any(|track| track.contains_fragment(detection.bbox)));
        self.start_tracks(now, &unmatched_detections);
        step
    }

    fn predict_tracks(&mut self, step: FrameStep) {
        for track in &mut self.tracks {
            if track.detection.is_none() {
                track.filter.zero_size_velocity();
            }
            track.peak_score *= (-step.elapsed_s / PEAK_SCORE_DECAY_TIME_S).exp();
            track.filter.predict(step, |ego_motion| ego_motion.string_length_m, None);
        }
    }

    /// Runs the matching cascade. Returns pairs of track index and detection, and removes the matched detections from
    /// `high_score_detections`.
    fn associate_detections<'a>(
        &self,
        step: FrameStep,
        high_score_detections: &mut Vec<&'a Detection>,
        low_score_detections: &'a [Detection],
    ) -> Vec<(usize, &'a Detection)> {
        let tracks = &self.tracks;
        let has_pose = matches!(step.motion, CameraMotion::FromPose(_));
        let predicted_bboxes: Vec<_> = tracks.iter().map(Track::bbox).collect();
        let compute_iou_cost = |index: usize, detection: &Detection, min_iou: f32| {
            let iou = if has_pose {
                compute_length_weighted_iou(predicted_bboxes[index], detection.bbox)
            } else {
                predicted_bboxes[index].iou(&detection.bbox)
            };
            (iou >= min_iou).then_some(1.0 - iou * detection.score)
        };

        // High-score detections and static tracks, by likelihood. The later rounds match what this one leaves, as when
        // the poses are worse than their stated errors.
        let mut track_indices: Vec<_> = (0..tracks.len()).collect();
        let mut matches = solve_assignment(&mut track_indices, high_score_detections, |index, detection| {
            tracks[index].compute_static_match_cost(detection.bbox)
        });
        track_indices.retain(|&index| !has_pose || tracks[index].is_recently_observed(step.now));

        // High-score detections, by IoU. Confirmed tracks go first: a tentative track may be a duplicate detection,
        // and must not replace a track that has a history.
        let compute_high_score_cost =
            |index: usize, detection: &Detection| compute_iou_cost(index, detection, MIN_HIGH_SCORE_IOU);
        let (mut unmatched_indices, mut tentative_indices): (Vec<_>, Vec<_>) =
            track_indices.into_iter().partition(|&index| tracks[index].is_confirmed());
        matches.extend(solve_assignment(&mut unmatched_indices, high_score_detections, compute_high_score_cost));
        matches.extend(solve_assignment(&mut tentative_indices, high_score_detections, compute_high_score_cost));
        unmatched_indices.extend(tentative_indices);
        unmatched_indices.retain(|&index| tracks[index].is_recently_observed(step.now));

        // Low-score detections, by IoU. Without poses, only tracks that were observed in the previous frame qualify.
        let compute_low_score_cost = |index: usize, detection: &Detection| {
            if has_pose {
                compute_iou_cost(index, detection, MIN_LOW_SCORE_IOU_WITH_POSE)
            } else if tracks[index].detection.is_some() {
                compute_iou_cost(index, detection, MIN_LOW_SCORE_IOU)
            } else {
                None
            }
        };
        let mut low_score_detections: Vec<_> = low_score_detections.iter().collect();
        matches.extend(solve_assignment(&mut unmatched_indices, &mut low_score_detections, compute_low_score_cost));

        // The remaining high-score detections, by Mahalanobis distance within the 95% gate.
        let compute_distance_cost = |index: usize, detection: &Detection| {
            let distance = tracks[index].filter.compute_gating_distance(detection.bbox);
            (distance <= 1.0).then_some(distance)
        };
        matches.extend(solve_assignment(&mut unmatched_indices, high_score_detections, compute_distance_cost));
        matches
    }

    fn apply_matches(&mut self, now: MonotonicTime, matches: &[(usize, &Detection)]) {
        for track in &mut self.tracks {
            track.detection = None;
        }
        for &(index, detection) in matches {
            let track = &mut self.tracks[index];
            track.detection = Some(*detection);
            track.peak_score = track.peak_score.max(detection.score);
            if !track.is_occluded() {
                track.filter.update(detection.bbox);
            }
            track.last_observed_at = now;
        }
    }

    fn start_tracks(&mut self, now: MonotonicTime, detections: &[&Detection]) {
        for &detection in detections.iter().take(MAX_TRACKS - self.tracks.len()) {
            self.last_id += 1;
            self.tracks.push(Track {
                id: self.last_id,
                detection: Some(*detection),
                is_fully_visible: false,
                filter: KalmanBoxFilter::new(detection.bbox),
                peak_score: detection.score,
                mean_score: detection.score,
                first_observed_at: now,
                last_observed_at: now,
            });
        }
    }
}

/// The IoU of the padded boxes, multiplied by the cube of the ratio of the shorter length to the longer.
///
/// In flight a near string passes in front of a far one. Pose errors displace a thin box by a large fraction of its
/// width, so overlap alone cannot distinguish the two strings, but length can.
fn compute_length_weighted_iou(predicted_bbox: BoundingBox, detected_bbox: BoundingBox) -> f32 {
    let predicted_length = predicted_bbox.size().max();
    let detected_length = detected_bbox.size().max();
    let length_ratio = (predicted_length / detected_length).min(detected_length / predicted_length);
    let margin = predicted_bbox.size().min().min(predicted_length / 6.0);
    predicted_bbox.padded(margin).iou(&detected_bbox.padded(margin)) * length_ratio.powi(3)
}
