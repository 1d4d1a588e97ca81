//! The state of one defect, and the policy for reporting and revising it.

use std::collections::BTreeSet;

use uuid::Uuid;

use super::defect_tracker::{DefectTracker, TrackedDetection};
use super::detection_history::DetectionHistory;
use super::keyframe::Keyframe;
use super::offset_history::OutlierIntervals;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::geolocation::ray_bundle::RayBundle;
use crate::inspect::mapping::tracklets::StringTracklets;
use crate::inspect::{FramePlan, Observation};
use crate::types::{CameraMotion, Detection, LocalizationMethod, MonotonicTime, Position};

/// The minimum interval between revision checks, because each revision uses radio bandwidth.
const REVISION_CHECK_INTERVAL_S: f64 = 1.0;
/// While a defect is in view, its error radius must fall below this fraction of the reported one for a revision.
const REVISION_ERROR_RATIO: f32 = 0.6;
/// A frame's view quality must exceed the keyframe's by this factor to replace it.
const REVISION_QUALITY_RATIO: f32 = 1.3;
/// How long after a defect's last detection a new track may be re-identified as that defect. After that, GNSS drift
/// makes their rays incomparable.
const REIDENTIFICATION_TIMEOUT_S: f64 = 6.0;

/// All that is known about one defect, from its first high-score detection until it is retired and its last submap
/// is finished.
pub struct DefectState {
    /// The id of the defect track that created this state.
    id: u64,
    /// The track of the latest detection: `id`, or a track that was re-identified as this defect.
    last_track_id: u64,
    first_observed_at: MonotonicTime,
    last_observed_at: MonotonicTime,
    /// The rays from all submaps, which give the finding's position.
    ray_bundle: RayBundle,
    /// `None` until the defect is detected in a frame of the current submap that has a GNSS fix.
    submap_history: Option<DetectionHistory>,
    /// The class and score with which the tracker confirmed the defect.
    confirmed_detection: Option<Detection>,
    /// The classes of all its detections. A model may alternate between two classes on one defect.
    detected_classes: BTreeSet<usize>,
    /// `None` while the defect is unconfirmed, or is re-identified as another defect.
    reported: Option<ReportedState>,
    /// Assigned by the finding registry in the frame that first reports the defect.
    finding_id: Option<Uuid>,
    /// Whether it can receive no more detections. A retired state is kept only for its `submap_history`.
    is_retired: bool,
}

/// The values that were last passed to the finding registry.
struct ReportedState {
    position: Option<Position>,
    keyframe: Keyframe,
    /// The time of the first report or of the last revision check.
    checked_at: MonotonicTime,
    /// Whether it has been detected since the first report or the last position refresh.
    has_new_observations: bool,
}

/// A change to apply to a defect's finding. The first update of a defect creates the finding.
pub struct DefectUpdate {
    pub defect_id: u64,
    /// Set if the current frame becomes the keyframe, which it always does in the first update.
    pub keyframe: Option<Keyframe>,
    pub position: Option<Position>,
}

/// The inputs that all detections of one frame share.
pub struct FrameContext<'a> {
    pub plan: &'a FramePlan,
    /// Must already include `plan.frame`.
    pub tracklets: &'a StringTracklets,
    pub geolocator: &'a Geolocator,
}

impl DefectState {
    pub fn new(track_id: u64, now: MonotonicTime) -> Self {
        Self {
            id: track_id,
            last_track_id: track_id,
            first_observed_at: now,
            last_observed_at: now,
            ray_bundle: RayBundle::default(),
            submap_history: None,
            confirmed_detection: None,
            detected_classes: BTreeSet::new(),
            reported: None,
            finding_id: None,
            is_retired: false,
        }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn finding_id(&self) -> Option<Uuid> {
        self.finding_id
    }

    pub fn set_finding_id(&mut self, finding_id: Uuid) {
        self.finding_id = Some(finding_id);
    }

    pub fn submap_history(&self) -> Option<&DetectionHistory> {
        self.submap_history.as_ref()
    }

    pub fn take_submap_history(&mut self) -> Option<DetectionHistory> {
        self.submap_history.take()
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired
    }

    /// Whether the tracker has confirmed the defect but it has no report of its own.
    pub fn is_awaiting_report(&self) -> bool {
        self.confirmed_detection.is_some() && self.reported.is_none()
    }

    /// Retires the defect if its tracks have ended and it can no longer be re-identified. Returns its final position
    /// update, if there is one.
    pub fn retire_if_lost(
        &mut self,
        frame: &Observation,
        tracker: &DefectTracker,
        geolocator: &Geolocator,
    ) -> Option<DefectUpdate> {
        if self.is_retired {
            return None;
        }
        let is_tracked = tracker.has_track(self.id) || tracker.has_track(self.last_track_id);
        let can_be_reidentified = self.reported.is_some()
            && frame.motion != CameraMotion::SceneCut
            && frame.time - self.last_observed_at < REIDENTIFICATION_TIMEOUT_S;
        if is_tracked || can_be_reidentified {
            return None;
        }
        self.is_retired = true;
        self.refresh_position(geolocator)
    }

    /// Adds the ray of `tracked`, updates the last track and time, and keeps the first `confirmed_detection`.
    pub fn add_ray(&mut self, tracked: &TrackedDetection, context: &FrameContext) {
        let frame = &context.plan.frame;
        let string_bbox = tracked.parent_string.map(|string| string.bbox);
        context.geolocator.add_observation(&mut self.ray_bundle, frame, tracked.detection.bbox, string_bbox);
        self.last_observed_at = frame.time;
        self.last_track_id = tracked.track_id;
        self.detected_classes.insert(tracked.detection.class);
        self.confirmed_detection = self.confirmed_detection.or(tracked.confirmed_detection);
    }

    /// Whether `candidate`, a confirmed state of a newer track, is this defect detected again.
    pub fn is_reidentified_by(&self, candidate: &Self) -> bool {
        if self.is_retired || self.reported.is_none() || self.detected_classes.is_disjoint(&candidate.detected_classes)
        {
            return false;
        }
        let was_matched_before = self.last_track_id == candidate.id;
        let was_lost = self.last_observed_at < candidate.first_observed_at;
        let is_match_final = was_matched_before && candidate.ray_bundle.has_enough_rays_to_reidentify();
        is_match_final || ((was_lost || was_matched_before) && self.ray_bundle.is_continued_by(&candidate.ray_bundle))
    }

    /// Stores `tracked` as a detection of this defect, and returns the first report or the revision that it causes.
    /// [`Self::add_ray`] must be called first.
    pub fn record_detection(&mut self, tracked: &TrackedDetection, context: &FrameContext) -> Option<DefectUpdate> {
        let FrameContext { plan, tracklets, geolocator } = *context;
        let frame = &plan.frame;
        if frame.pose.fix.is_some() {
            self.submap_history.get_or_insert_default().add_detection(plan, tracked, tracklets, geolocator);
        }
        let update = if self.reported.is_some() {
            self.check_for_revision(frame, tracked, geolocator)?
        } else {
            self.report_if_confirmed(frame, tracked, geolocator)?
        };
        if update.keyframe.is_some()
            && let Some(history) = &mut self.submap_history
        {
            history.set_keyframe_time(frame.time);
        }
        Some(update)
    }

    /// Discards the rays in outlier intervals (identity switches), and recomputes a reported defect's position.
    /// Returns an update if that improves on the reported position.
    pub fn refresh_position(&mut self, geolocator: &Geolocator) -> Option<DefectUpdate> {
        let reported = self.reported.as_mut()?;
        if !reported.has_new_observations {
            return None;
        }
        reported.has_new_observations = false;
        let outlier_intervals = match &self.submap_history {
            Some(history) => history.to_offset_history().find_inlier_segment().outlier_intervals,
            None => OutlierIntervals::default(),
        };
        self.ray_bundle = self.ray_bundle.exclude_intervals(&outlier_intervals);

        let position = geolocator.compute_position(&self.ray_bundle)?;
        let is_improvement = reported.position.is_none_or(|previous| {
            position != previous
                && (position.method == LocalizationMethod::Triangulated || position.error_m < previous.error_m)
        });
        if position.method == LocalizationMethod::Camera || !is_improvement {
            return None;
        }
        reported.position = Some(position);
        Some(DefectUpdate { defect_id: self.id, keyframe: None, position: reported.position })
    }

    fn report_if_confirmed(
        &mut self,
        frame: &Observation,
        tracked: &TrackedDetection,
        geolocator: &Geolocator,
    ) -> Option<DefectUpdate> {
        let detection = Detection { bbox: tracked.detection.bbox, ..self.confirmed_detection? };
        let keyframe = Keyframe { detection, ..Keyframe::new(frame, tracked, geolocator) };
        let position = geolocator.compute_position(&self.ray_bundle);
        self.reported = Some(ReportedState {
            position,
            keyframe: keyframe.clone(),
            checked_at: frame.time,
            has_new_observations: false,
        });
        Some(DefectUpdate { defect_id: self.id, keyframe: Some(keyframe), position })
    }

    /// Returns an update if the position error or the view quality has improved enough since the last report.
    fn check_for_revision(
        &mut self,
        frame: &Observation,
        tracked: &TrackedDetection,
        geolocator: &Geolocator,
    ) -> Option<DefectUpdate> {
        let reported = self.reported.as_mut()?;
        reported.has_new_observations = true;
        if tracked.is_ambiguous || frame.time - reported.checked_at < REVISION_CHECK_INTERVAL_S {
            return None;
        }
        reported.checked_at = frame.time;

        let keyframe = Keyframe::new(frame, tracked, geolocator);
        let position = geolocator.compute_position(&self.ray_bundle);
        let has_smaller_error = position.is_some_and(|current| {
            reported.position.is_none_or(|previous| current.error_m < REVISION_ERROR_RATIO * previous.error_m)
        });
        // A neighbouring defect with a larger box would otherwise become the evidence after one identity switch.
        let is_at_keyframe_offset =
            |history: &DetectionHistory| history.to_offset_history().is_at_keyframe_offset(frame.time);
        let has_better_view = keyframe.view_quality > REVISION_QUALITY_RATIO * reported.keyframe.view_quality
            && self.submap_history.as_ref().is_none_or(is_at_keyframe_offset)
            && (position.is_some() || reported.position.is_none());
        if !has_smaller_error && !has_better_view {
            return None;
        }

        // A camera position is valid only with the line of sight of the same frame, so the two change together.
        let should_replace_keyframe = has_better_view || is_camera_position(position);
        let should_replace_position = has_smaller_error || is_camera_position(reported.position);
        if should_replace_keyframe {
            reported.keyframe = keyframe.clone();
        }
        if should_replace_position {
            reported.position = position;
        }
        Some(DefectUpdate {
            defect_id: self.id,
            keyframe: should_replace_keyframe.then_some(keyframe),
            position: reported.position,
        })
    }
}

/// Whether `position` is the fallback that gives the camera's position instead of the defect's.
fn is_camera_position(position: Option<Position>) -> bool {
    position.is_some_and(|position| position.method == LocalizationMethod::Camera)
}
