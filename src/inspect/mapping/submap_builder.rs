//! Decides when a submap ends, and builds it from the string tracklets and the defect states.

use jiff::civil::Date;
use nalgebra::Vector3;
use uuid::Uuid;

use super::box_history::BoxHistory;
use super::landmarks::{Clustering, cluster_tracklets};
use super::photo_strings::locate_photo_strings;
use super::tracklets::StringTracklets;
use crate::inspect::Observation;
use crate::inspect::findings::defect_states::DefectStates;
use crate::inspect::findings::detection_history::DetectionHistory;
use crate::inspect::findings::offset_history::{InlierSegment, OffsetHistory, TrackletOffset};
use crate::inspect::frame_stamp::create_empty_submap;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::geolocation::ray_bundle::RayBundle;
use crate::types::{DefectObservation, GnssFix, LocalizationMethod, MonotonicTime, Submap};

/// A submap ends after this long without a string or a defect in view.
const IDLE_TIMEOUT_S: f64 = 6.0;
/// After this long, the GNSS bias may have changed. A slow orbit with its approach and departure takes 80 s, and a
/// remainder of it would have too little baseline for registration.
const MAX_DURATION_S: f64 = 90.0;
/// Further than this from the submap's start, the aircraft is at another tower.
pub const MAX_RADIUS_M: f64 = 150.0;
/// The limit on tracklets plus defects, which bounds the time that [`SubmapBuilder::build`] takes.
pub const MAX_TRACKS: usize = 400;

/// The extent of the current submap in time and space.
#[derive(Default)]
pub struct SubmapBuilder {
    /// `None` until the first frame is added.
    start: Option<SubmapStart>,
    last_observed_at: MonotonicTime,
}

/// The properties of a submap's first frame.
struct SubmapStart {
    time: MonotonicTime,
    fix: GnssFix,
    date: Option<Date>,
    is_still: bool,
}

/// A defect that has a finding, without the detections that its track made of other defects.
struct ConfirmedDefect<'a> {
    finding_id: Uuid,
    ray_bundle: RayBundle,
    box_history: BoxHistory,
    offset_history: OffsetHistory,
    parent_string: Option<TrackletOffset>,
    /// The boxes of the parent string's tracklet, if that tracklet has a position.
    string_box_history: Option<&'a BoxHistory>,
    /// The probability that the parent string is each landmark. Empty if none of its tracklets has a position.
    landmark_probabilities: Vec<f32>,
}

impl SubmapBuilder {
    /// Whether the current submap must end before `frame`. A photo is a submap of its own.
    pub fn should_start_new_submap(
        &self,
        frame: &Observation,
        tracklets: &StringTracklets,
        defect_states: &DefectStates,
    ) -> bool {
        let Some(start) = &self.start else { return false };
        // The time between two videos is unknown.
        let is_new_video = frame.index == 0 && !frame.is_still;
        let track_count = tracklets.tracklets_by_id().len() + defect_states.iter_submap_defects().count();
        frame.is_still
            || is_new_video
            || frame.time - self.last_observed_at > IDLE_TIMEOUT_S
            || frame.time - start.time > MAX_DURATION_S
            || frame.pose.fix.is_some_and(|fix| start.fix.point.ned_to(&fix.point).norm() > MAX_RADIUS_M)
            || track_count > MAX_TRACKS
    }

    /// Starts or extends the submap with a frame in which a string or a defect was observed.
    pub fn add_frame(&mut self, frame: &Observation, fix: GnssFix) {
        self.last_observed_at = frame.time;
        if self.start.is_none() {
            self.start = Some(SubmapStart { time: frame.time, fix, date: frame.pose.date(), is_still: frame.is_still });
        }
    }

    /// The submap of the frames so far, or `None` if no frame was added.
    pub fn build(
        &self,
        tracklets: &StringTracklets,
        defect_states: &DefectStates,
        geolocator: &Geolocator,
    ) -> Option<Submap> {
        let &SubmapStart { fix, date, is_still, .. } = self.start.as_ref()?;
        let create_landmarks = if is_still { locate_photo_strings } else { cluster_tracklets };
        let clustering = create_landmarks(tracklets.tracklets_by_id(), geolocator);
        let defects: Vec<_> = defect_states
            .iter_submap_defects()
            .filter_map(|(state, history)| {
                Some(ConfirmedDefect::new(state.finding_id()?, history, tracklets, &clustering))
            })
            .collect();
        let observations =
            defects.iter().map(|defect| defect.to_observation(&defects, &clustering, geolocator, is_still)).collect();
        let gnss_bias_sigma_m =
            Vector3::new(fix.horizontal_sigma_m, fix.horizontal_sigma_m, fix.vertical_sigma_m).cast();
        Some(Submap { date, gnss_bias_sigma_m, landmarks: clustering.landmarks, observations })
    }
}

/// The submap of a photo without a position, which only lists its `finding_ids`.
pub fn create_unlocated_submap(finding_ids: &[Uuid]) -> Submap {
    let create_observation = |&finding_id: &Uuid| DefectObservation {
        finding_id,
        position: None,
        track_id: None,
        landmark_probabilities: Vec::new(),
        string_offset: None,
        covisible_findings: finding_ids.iter().copied().filter(|&other_id| other_id != finding_id).collect(),
    };
    Submap { observations: finding_ids.iter().map(create_observation).collect(), ..create_empty_submap() }
}

impl<'a> ConfirmedDefect<'a> {
    fn new(
        finding_id: Uuid,
        history: &DetectionHistory,
        tracklets: &'a StringTracklets,
        clustering: &Clustering,
    ) -> Self {
        let offset_history = history.to_offset_history();
        let InlierSegment { parent_string, sample_counts_by_tracklet_id, outlier_intervals } =
            offset_history.find_inlier_segment();
        let mut defect = Self {
            finding_id,
            ray_bundle: history.ray_bundle().exclude_intervals(&outlier_intervals),
            box_history: history.collect_inlier_boxes(&outlier_intervals),
            offset_history,
            parent_string,
            string_box_history: None,
            landmark_probabilities: clustering.average_probabilities(&sample_counts_by_tracklet_id),
        };
        if let Some(TrackletOffset { tracklet_id, .. }) = parent_string
            && clustering.probabilities_by_tracklet_id.contains_key(&tracklet_id)
        {
            defect.string_box_history = Some(&tracklets.tracklets_by_id()[&tracklet_id].box_history);
        }
        defect
    }

    /// `submap_defects` are all confirmed defects of the submap.
    fn to_observation(
        &self,
        submap_defects: &[Self],
        clustering: &Clustering,
        geolocator: &Geolocator,
        is_still: bool,
    ) -> DefectObservation {
        let local_estimate = if is_still { None } else { geolocator.compute_local_estimate(&self.ray_bundle) };
        let landmark_probabilities = match &local_estimate {
            Some((origin, estimate, LocalizationMethod::Triangulated)) => {
                clustering.condition_on_defect_position(&self.landmark_probabilities, *origin, estimate)
            }
            _ => self.landmark_probabilities.clone(),
        };
        DefectObservation {
            finding_id: self.finding_id,
            position: local_estimate.map(|(origin, estimate, _)| estimate.to_position_estimate(origin)),
            track_id: self.parent_string.map(|parent| parent.tracklet_id),
            landmark_probabilities,
            string_offset: self.parent_string.map(|parent| parent.offset),
            covisible_findings: submap_defects
                .iter()
                .filter(|other| self.is_covisible_with(other, is_still))
                .map(|other| other.finding_id)
                .collect(),
        }
    }

    /// Whether the two defects, or their strings, were in the same frames at different positions.
    fn is_covisible_with(&self, other: &Self, is_still: bool) -> bool {
        if self.box_history.is_covisible_with(&other.box_history, is_still)
            || self.offset_history.is_interleaved_with(&other.offset_history)
        {
            return true;
        }
        match (self.string_box_history, other.string_box_history) {
            (Some(string_boxes), Some(other_string_boxes)) => {
                string_boxes.is_covisible_with_string(other_string_boxes, is_still)
            }
            _ => false,
        }
    }
}
