//! One defect track: its motion model, its match cost and its M-of-N confirmation.
//!
//! Match costs are distances in defect sizes. The defect size is the longest side of the predicted and the detected
//! box, and at least the thickness of the defect's string, whose box locates a small defect no better than a large one.

use nalgebra::{Point2, Vector2};

use super::string_anchor::StringAnchor;
use crate::inspect::Track;
use crate::inspect::tracking::kalman::{FrameStep, KalmanBoxFilter};
use crate::inspect::tracking::string_tracker::{MAX_AGE_S, MAX_RECENT_AGE_S};
use crate::types::{BoundingBox, Detection, MonotonicTime, estimate_thickness_px};

/// A hit (a high-score detection) adds 1 to the hit score, and a miss subtracts [`MISS_PENALTY`].
const MIN_CONFIRMATION_HIT_SCORE: f32 = 3.0;
const MISS_PENALTY: f32 = 0.5;
/// Frames closer in time than this are correlated, so a hit adds only [`CORRELATED_HIT_WEIGHT`].
const MIN_INDEPENDENT_HIT_INTERVAL_S: f64 = 0.15;
const CORRELATED_HIT_WEIGHT: f32 = 0.6;
/// The gate of a track that has a string track. A defect two discs away is outside it.
const MAX_MATCH_COST: f32 = 0.9;
/// The gate of a track that has no string track.
const MAX_UNANCHORED_MATCH_COST: f32 = 1.0;
/// A string's box is stable if its size jitter is below this fraction of the defect size.
const MAX_STABLE_JITTER_RATIO: f32 = 0.2;
/// The anchor's weight against the Kalman prediction while the string's box is unstable or truncated: for a track
/// that was observed within [`MAX_RECENT_AGE_S`], and for one that was not.
const RECENT_TRACK_ANCHOR_WEIGHT: f32 = 0.4;
const STALE_TRACK_ANCHOR_WEIGHT: f32 = 0.7;
/// The same for a recently observed track while poses are known, which predict it better than a string's box does.
const STATIC_TRACK_ANCHOR_WEIGHT: f32 = 0.15;
/// Above this aspect ratio of a string's box, its short side is perpendicular to the string. No other defect can lie
/// in that direction, so the residual along it has the weight [`PERPENDICULAR_RESIDUAL_WEIGHT`].
const MIN_ELONGATED_ASPECT_RATIO: f32 = 2.5;
const PERPENDICULAR_RESIDUAL_WEIGHT: f32 = 0.4;
/// The typical diagonal of a defect's box.
const DEFECT_DIAGONAL_M: f32 = 0.3;

pub struct DefectTrack {
    pub id: u64,
    pub filter: KalmanBoxFilter,
    /// The time of the last matched detection of any score.
    pub last_observed_at: MonotonicTime,
    pub is_confirmed: bool,
    anchor: Option<StringAnchor>,
    /// The time of the first of `hits`.
    first_hit_at: MonotonicTime,
    last_hit_at: MonotonicTime,
    hit_score: f32,
    /// Emptied when the track is confirmed, and when `hit_score` falls to 0.
    hits: Vec<Hit>,
}

/// A high-score detection of an unconfirmed track.
struct Hit {
    class: usize,
    score: f32,
}

impl DefectTrack {
    pub fn new(id: u64, bbox: BoundingBox, string_tracks: &[Track], now: MonotonicTime) -> Self {
        Self {
            id,
            filter: KalmanBoxFilter::new(bbox),
            last_observed_at: now,
            is_confirmed: false,
            anchor: StringAnchor::find_for_pixel(bbox.centre(), string_tracks, None),
            first_hit_at: now,
            last_hit_at: now,
            hit_score: 0.0,
            hits: Vec::new(),
        }
    }

    /// Whether the track has hits but is not confirmed yet.
    pub fn is_tentative(&self) -> bool {
        !self.hits.is_empty()
    }

    /// The track of the string that the defect is anchored to.
    pub fn find_string_track<'a>(&self, string_tracks: &'a [Track]) -> Option<&'a Track> {
        Track::find_by_id(string_tracks, self.anchor?.string_track_id)
    }

    /// The anchor's pixel, or the Kalman filter's centre if the defect has no string track.
    pub fn predict_centre(&self, string_tracks: &[Track]) -> Point2<f32> {
        self.project_anchor(string_tracks).unwrap_or(self.filter.bbox().centre())
    }

    /// The Kalman prediction step. After [`MAX_AGE_S`] without a detection the filter's velocity is unreliable, so
    /// the filter is reset to the anchor.
    pub fn predict(&mut self, step: FrameStep, string_tracks: &[Track]) {
        let string_filter = self.find_string_track(string_tracks).map(|track| &track.filter);
        self.filter.predict(step, |_| DEFECT_DIAGONAL_M, string_filter);
        if step.now - self.last_observed_at > MAX_AGE_S
            && let Some(anchor_pixel) = self.project_anchor(string_tracks)
        {
            self.filter = KalmanBoxFilter::new(BoundingBox::from_centre_size(anchor_pixel, self.filter.bbox().size()));
        }
    }

    /// The cost of assigning a detection at `bbox` to this track, or `None` if it is outside the gate.
    pub fn compute_match_cost(&self, bbox: BoundingBox, string_tracks: &[Track], now: MonotonicTime) -> Option<f32> {
        let predicted_bbox = self.filter.bbox();
        let is_recent = now - self.last_observed_at < MAX_RECENT_AGE_S;
        let string_track = self.find_string_track(string_tracks);
        let string_thickness_px = string_track.map_or(0.0, |track| estimate_thickness_px(track.bbox()));
        let defect_size_px = predicted_bbox.size().max().max(bbox.size().max()).max(string_thickness_px);
        let compute_distance = |expected: Point2<f32>| (bbox.centre() - expected).norm() / defect_size_px;
        let successor_costs = self.project_anchor_onto_successors(string_tracks).map(compute_distance);

        let Some(string_track) = string_track else {
            let mut cost = successor_costs.fold(compute_distance(predicted_bbox.centre()), f32::min);
            if is_recent {
                // Without a string, the defect may be anywhere within the Kalman filter's gate.
                cost = cost.min(self.filter.compute_gating_distance(bbox).sqrt());
            }
            return (cost <= MAX_UNANCHORED_MATCH_COST).then_some(cost);
        };

        let string_margin_px = defect_size_px / 2.0 + 2.0 * string_track.filter.size_jitter_px;
        if string_track.detection.is_some() && !string_track.bbox().padded(string_margin_px).contains(bbox.centre()) {
            return None;
        }
        let anchor_pixel = self.predict_centre(string_tracks);
        // A box that an image border truncates has a different shape, which displaces the anchor.
        let is_anchor_usable =
            self.has_reliable_anchor() && (string_track.is_fully_visible || string_track.detection.is_none());
        let anchored_cost = if is_anchor_usable {
            // The Kalman prediction is precise but can drift. The anchor is noisy but cannot drift.
            let anchor_weight = select_anchor_weight(string_track, defect_size_px, is_recent);
            let residual = bbox.centre() - predicted_bbox.centre().lerp(&anchor_pixel, anchor_weight);
            residual.component_mul(&compute_residual_weights(string_track.bbox())).norm() / defect_size_px
        } else {
            compute_distance(predicted_bbox.centre()).min(compute_distance(anchor_pixel))
        };
        let cost = successor_costs.fold(anchored_cost, f32::min);
        (cost <= MAX_MATCH_COST).then_some(cost)
    }

    /// Updates the Kalman filter and the anchor with a matched detection at `bbox`.
    pub fn update(&mut self, bbox: BoundingBox, string_tracks: &[Track], now: MonotonicTime) {
        self.filter.update(bbox);
        if !self.should_keep_anchor(bbox, string_tracks)
            && let Some(anchor) = StringAnchor::find_for_pixel(bbox.centre(), string_tracks, self.anchor)
        {
            self.anchor = Some(anchor.average_with_previous(self.anchor));
        }
        self.last_observed_at = now;
    }

    /// Records that the track's position was examined and had no detection of any score.
    pub fn record_miss(&mut self) {
        self.hit_score = (self.hit_score - MISS_PENALTY).max(0.0);
        if self.hit_score == 0.0 {
            self.hits.clear();
        }
    }

    /// Records a high-score detection. If that confirms the track, returns the detection's box with the majority
    /// class and the mean score of all hits.
    pub fn record_hit(&mut self, detection: Detection, now: MonotonicTime, is_still: bool) -> Option<Detection> {
        if self.is_confirmed {
            return None;
        }
        let is_first_hit = self.hits.is_empty();
        if is_first_hit {
            self.first_hit_at = now;
        }
        let is_correlated = !is_first_hit && now - self.last_hit_at < MIN_INDEPENDENT_HIT_INTERVAL_S;
        self.hits.push(Hit { class: detection.class, score: detection.score });
        self.hit_score += if is_correlated { CORRELATED_HIT_WEIGHT } else { 1.0 };
        self.last_hit_at = now;

        let has_enough_hits =
            self.hit_score >= MIN_CONFIRMATION_HIT_SCORE && now - self.first_hit_at >= MIN_INDEPENDENT_HIT_INTERVAL_S;
        self.is_confirmed = is_still || has_enough_hits;
        if !self.is_confirmed {
            return None;
        }
        let hits = std::mem::take(&mut self.hits);
        let mean_score = hits.iter().map(|hit| hit.score).sum::<f32>() / hits.len() as f32;
        Some(Detection { class: find_majority_class(&hits)?, score: mean_score, bbox: detection.bbox })
    }

    /// The anchor's pixel in the filtered box of its string track.
    fn project_anchor(&self, string_tracks: &[Track]) -> Option<Point2<f32>> {
        let string_track = self.find_string_track(string_tracks)?;
        Some(self.anchor?.to_pixel(string_track.bbox()))
    }

    /// A lost string reappears as a new track. While the anchor's string is undetected, this yields the anchor's
    /// pixel in each nearby string track that started after the defect's last detection.
    fn project_anchor_onto_successors(&self, string_tracks: &[Track]) -> impl Iterator<Item = Point2<f32>> {
        let is_string_detected = self.find_string_track(string_tracks).is_some_and(|track| track.detection.is_some());
        let orphaned_anchor = if is_string_detected { None } else { self.anchor };
        string_tracks
            .iter()
            .filter(|track| track.first_observed_at > self.last_observed_at)
            .filter_map(|track| Some(track.detection?.bbox))
            .filter(|string_bbox| {
                string_bbox.padded(string_bbox.size().max() / 2.0).contains(self.filter.bbox().centre())
            })
            .filter_map(move |string_bbox| Some(orphaned_anchor?.to_pixel(string_bbox)))
    }

    /// Whether the anchor was measured on a fully visible string.
    fn has_reliable_anchor(&self) -> bool {
        self.anchor.is_some_and(|anchor| anchor.is_fully_visible)
    }

    /// A reliable anchor is kept through the frames in which its string is truncated or briefly undetected.
    fn should_keep_anchor(&self, bbox: BoundingBox, string_tracks: &[Track]) -> bool {
        self.has_reliable_anchor()
            && self.find_string_track(string_tracks).is_some_and(|track| {
                !track.is_fully_visible && track.bbox().padded(bbox.size().max()).contains(bbox.centre())
            })
            && self.project_anchor_onto_successors(string_tracks).next().is_none()
    }
}

/// The anchor's weight, from 0 to 1, in its blend with the Kalman prediction.
fn select_anchor_weight(string_track: &Track, defect_size_px: f32, is_recent: bool) -> f32 {
    let is_stable = string_track.filter.size_jitter_px < MAX_STABLE_JITTER_RATIO * defect_size_px;
    if string_track.filter.is_static() && is_recent {
        STATIC_TRACK_ANCHOR_WEIGHT
    } else if string_track.is_fully_visible && is_stable {
        1.0
    } else if is_recent {
        RECENT_TRACK_ANCHOR_WEIGHT
    } else {
        STALE_TRACK_ANCHOR_WEIGHT
    }
}

/// The weights of a residual's x and y components.
fn compute_residual_weights(string_bbox: BoundingBox) -> Vector2<f32> {
    let size = string_bbox.size();
    size.map(|side| if MIN_ELONGATED_ASPECT_RATIO * side < size.max() { PERPENDICULAR_RESIDUAL_WEIGHT } else { 1.0 })
}

/// The class with the highest sum of scores.
fn find_majority_class(hits: &[Hit]) -> Option<usize> {
    let sum_scores = |class: usize| hits.iter().filter(|hit| hit.class == class).map(|hit| hit.score).sum::<f32>();
    hits.iter().map(|hit| hit.class).max_by(|&a, &b| sum_scores(a).total_cmp(&sum_scores(b)))
}
