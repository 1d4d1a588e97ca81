//! Runs string tracking, tile scheduling, defect tracking and finding aggregation on each frame.

use super::coverage::string_coverage::MIN_THICKNESS_PX;
use super::coverage::string_coverage::UnconfirmedDetection;
use super::findings::aggregator::FindingAggregator;
use super::findings::defect_tracker::DefectTracker;
use super::mapping::landmarks::MIN_LANDMARK_SCORE;
use super::tile_scheduler::{BACKGROUND_GROUP_ID, TileGroup, TileScheduler};
use super::tracking::ego_motion::EgoMotionEstimator;
use super::tracking::kalman::FrameStep;
use super::{Action, FramePlan, InspectionConfig, Observation, Surroundings, SurveyConfig, Track, Tracker};
use crate::types::{BoundingBox, CameraMotion, ClassRole, Classes, Detection, Tiling, estimate_thickness_px};

/// A string shorter than this fraction of the longest tracked string in the frame is on another tower.
const BACKGROUND_LENGTH_RATIO: f32 = 0.45;
/// A string thinner than this is too far away for coverage, even allowing for the error of its box.
const MAX_BACKGROUND_THICKNESS_PX: f32 = 0.75 * MIN_THICKNESS_PX;
/// A low-score string box with at least this intersection over the smaller area duplicates a tracked string.
const MIN_DUPLICATE_STRING_OVERLAP: f32 = 0.5;
/// From this fraction of its class threshold, an unconfirmed defect detection counts against its string's coverage.
const LOW_SCORE_THRESHOLD_RATIO: f32 = 0.55;

/// The deterministic core of an inspection.
///
/// Each frame takes two calls: [`Self::begin_frame`] selects the tiles for the tiled pass, and
/// [`Self::complete_frame`] takes the detections from those tiles. Later frames may begin in between, but each of
/// the two methods must receive the frames in order.
pub struct InspectionEngine {
    classes: Classes,
    tiling: Option<Tiling>,
    survey_config: SurveyConfig,
    ego_motion_estimator: EgoMotionEstimator,
    string_tracker: Tracker,
    tile_scheduler: TileScheduler,
    defect_tracker: DefectTracker,
    aggregator: FindingAggregator,
}

/// The detections of one class role, split at their class thresholds as in ByteTrack.
struct ScorePartition {
    high_score: Vec<Detection>,
    low_score: Vec<Detection>,
}

impl InspectionEngine {
    pub fn new(config: InspectionConfig) -> Self {
        Self {
            classes: config.detector_info.classes.clone(),
            tiling: config.detector_info.tiling,
            survey_config: config.survey_config,
            ego_motion_estimator: EgoMotionEstimator::default(),
            string_tracker: Tracker::default(),
            tile_scheduler: TileScheduler::default(),
            defect_tracker: DefectTracker::default(),
            aggregator: FindingAggregator::new(config),
        }
    }

    /// Adds towers and stored records. Those near a frame must be added before that frame is completed.
    pub fn add_surroundings(&mut self, surroundings: Surroundings) {
        self.aggregator.add_surroundings(surroundings);
    }

    /// Tracks the strings in `frame` and selects the tiles for its tiled pass.
    pub fn begin_frame(&mut self, mut frame: Observation) -> FramePlan {
        if frame.is_blank {
            frame.detections.clear();
            frame.image_qualities.clear();
        }
        if frame.is_still {
            // A photo's records must not depend on the frames before it.
            frame.motion = CameraMotion::SceneCut;
            self.ego_motion_estimator = EgoMotionEstimator::default();
        }
        let strings = self.partition_by_score(ClassRole::InsulatorString, &frame.detections);
        let motion = self.ego_motion_estimator.estimate_motion(&frame, &self.survey_config);
        let step = self.string_tracker.update(frame.time, motion, &strings.high_score, &strings.low_score);
        let mut string_tracks = self.string_tracker.tracks().to_vec();
        for track in &mut string_tracks {
            track.is_fully_visible = track.detection.is_some_and(|detection| frame.is_fully_visible(detection.bbox));
        }
        self.tile_scheduler
            .retain_tracks(|id| id == BACKGROUND_GROUP_ID || Track::find_by_id(&string_tracks, id).is_some());

        let (tiles, unexamined_regions) = match self.tiling {
            _ if frame.is_blank => (Vec::new(), vec![frame.size.to_bbox()]),
            Some(tiling) => {
                let tile_groups = create_tile_groups(tiling, &frame, step, &string_tracks, &strings);
                let tile_budget = compute_tile_budget(&frame, step);
                let tentative_boxes = self.defect_tracker.predict_tentative_boxes(&string_tracks);
                self.tile_scheduler.select_tiles(step, tile_budget, tile_groups, &tentative_boxes)
            }
            None => (Vec::new(), Vec::new()),
        };
        FramePlan { tiles, frame, step, string_tracks, unexamined_regions }
    }

    /// Tracks the defects in `plan.frame`. `tile_detections` are the detections from `plan.tiles`.
    pub fn complete_frame(&mut self, plan: &FramePlan, tile_detections: &[Detection]) -> Vec<Action> {
        let tile_detections = if plan.frame.is_blank { &[] } else { tile_detections };
        let detections = [&plan.frame.detections, tile_detections].concat();
        let defects = self.partition_by_score(ClassRole::Defect, &detections);
        let tracked_detections = self.defect_tracker.update(plan, defects.high_score, defects.low_score);
        let unconfirmed_detections = self.collect_unconfirmed_detections(&detections);
        let unconfirmed_centres: Vec<_> = unconfirmed_detections.iter().map(|detection| detection.centre).collect();
        self.tile_scheduler.resume_near(&unconfirmed_centres);
        self.aggregator.update(plan, &self.defect_tracker, &tracked_detections, &unconfirmed_detections)
    }

    /// Finishes the current submap, emits the findings of a repeated replay that have changed, and requests the
    /// evaluation of the towers that the aircraft has not departed from yet.
    pub fn flush(&mut self) -> Vec<Action> {
        self.aggregator.flush()
    }

    fn partition_by_score(&self, role: ClassRole, detections: &[Detection]) -> ScorePartition {
        let (high_score, low_score) = detections
            .iter()
            .filter(|detection| self.classes[detection.class].role == role)
            .partition(|detection| detection.score >= self.classes[detection.class].threshold);
        ScorePartition { high_score, low_score }
    }

    /// The defect detections that pass [`LOW_SCORE_THRESHOLD_RATIO`] and that no confirmed track explains.
    fn collect_unconfirmed_detections(&self, detections: &[Detection]) -> Vec<UnconfirmedDetection> {
        let is_unconfirmed_defect = |detection: &&Detection| {
            let class = &self.classes[detection.class];
            class.role == ClassRole::Defect
                && detection.score >= LOW_SCORE_THRESHOLD_RATIO * class.threshold
                && !self.defect_tracker.is_near_confirmed_track(detection.bbox)
        };
        detections
            .iter()
            .filter(is_unconfirmed_defect)
            .map(|detection| UnconfirmedDetection {
                centre: detection.bbox.centre(),
                is_high_score: detection.score >= self.classes[detection.class].threshold,
            })
            .collect()
    }
}

fn compute_tile_budget(frame: &Observation, step: FrameStep) -> usize {
    if frame.is_still { Tiling::MAX_TILES } else { TileScheduler::compute_tile_budget(step) }
}

/// False for a track that may be a part of the lattice, and for a distant string.
fn can_gain_coverage(track: &Track) -> bool {
    track.is_confirmed()
        && track.peak_score >= MIN_LANDMARK_SCORE
        && estimate_thickness_px(track.bbox()) >= MAX_BACKGROUND_THICKNESS_PX
}

/// The candidate tiles of `frame`: one group for each foreground string track, then the background group.
fn create_tile_groups(
    tiling: Tiling,
    frame: &Observation,
    step: FrameStep,
    string_tracks: &[Track],
    strings: &ScorePartition,
) -> Vec<TileGroup> {
    let mut tracked_boxes: Vec<(u64, BoundingBox)> =
        string_tracks.iter().filter_map(|track| Some((track.id, track.detection?.bbox))).collect();
    let is_untracked = |bbox: &BoundingBox| {
        tracked_boxes.iter().all(|(_, tracked)| tracked.intersection_over_smaller(bbox) < MIN_DUPLICATE_STRING_OVERLAP)
    };
    let mut background_boxes: Vec<_> =
        strings.low_score.iter().map(|detection| detection.bbox).filter(is_untracked).collect();

    let max_length_px = tracked_boxes.iter().map(|(_, bbox)| bbox.size().norm()).fold(0.0, f32::max);
    let min_foreground_length_px = BACKGROUND_LENGTH_RATIO * max_length_px;
    // Without poses, a new track is more often a real string whose track broke, and there is no coverage to gain.
    let has_pose = matches!(step.motion, CameraMotion::FromPose(_));
    let is_background = |&mut (track_id, bbox): &mut (u64, BoundingBox)| {
        bbox.size().norm() < min_foreground_length_px
            || (has_pose && Track::find_by_id(string_tracks, track_id).is_some_and(|track| !can_gain_coverage(track)))
    };
    background_boxes.extend(tracked_boxes.extract_if(.., is_background).map(|(_, bbox)| bbox));

    let should_tile_full_image = frame.is_still && strings.high_score.is_empty();
    let mut background_tiles = if should_tile_full_image { tiling.tile_image(frame.size) } else { Vec::new() };
    background_tiles.extend(background_boxes.into_iter().flat_map(|bbox| tiling.tile_string(bbox, frame.size)));

    tracked_boxes
        .iter()
        .map(|&(track_id, bbox)| (track_id, tiling.tile_string(bbox, frame.size).collect()))
        .chain([(BACKGROUND_GROUP_ID, background_tiles)])
        .collect()
}
