//! Selects the tiles on which each frame's second-stage inference runs.
//!
//! The tile budget goes to tentative (unconfirmed) defect tracks and to the least-inspected string. A string on which
//! nothing was detected becomes idle until its view changes.

use std::collections::BTreeMap;

use nalgebra::Point2;

use super::tracking::kalman::FrameStep;
use crate::types::{BoundingBox, CameraMotion, MonotonicTime, Tile};

/// Every frame gets one tile. At a low frame rate each frame gets more, up to this rate.
const TILES_PER_S: f32 = 30.0;
/// Bounds a feedback loop: tiles lower the live frame rate, which raises the budget of each frame.
const MAX_TILES_PER_FRAME: usize = 6;
/// The time constant with which pass counts decay, so that a string is inspected again as its view changes.
const DECAY_TIME_S: f32 = 2.0;
/// After this many passes over a string's tiles without a low-score detection, more of the same view add nothing.
const PASSES_PER_VIEW: usize = 3;
/// A new view starts when a string has moved or grown until its IoU with its initial region is below this.
const MIN_SAME_VIEW_IOU: f32 = 0.5;
/// A new view also starts after this time, as lighting and viewpoint change even while a gimbal holds a string still.
const MAX_VIEW_AGE_S: f64 = 1.0;
/// A tentative defect that spans more than this fraction of a fine tile gets a coarse tile, if there is one.
const MAX_TENTATIVE_BOX_FRACTION: f32 = 0.4;
/// However many tiles the background group has, it gets no more of the budget than a string with this many.
const MAX_BACKGROUND_TILES_PER_PASS: usize = 3;

/// The group that untracked and background strings share, with the tile budget of one string. Track ids start at 1.
pub const BACKGROUND_GROUP_ID: u64 = 0;

/// A string's track id, or [`BACKGROUND_GROUP_ID`], and the tiles that cover it.
pub type TileGroup = (u64, Vec<Tile>);

#[derive(Default)]
pub struct TileScheduler {
    /// By track id.
    schedules: BTreeMap<u64, TrackSchedule>,
    /// The round-robin counter over the tentative defects.
    tentative_cursor: usize,
    last_tile_was_tentative: bool,
}

impl TileScheduler {
    pub fn retain_tracks(&mut self, is_alive: impl Fn(u64) -> bool) {
        self.schedules.retain(|&track_id, _| is_alive(track_id));
    }

    /// Starts a new view for each track whose region contains one of `low_score_centres`, so that it is not idle.
    pub fn resume_near(&mut self, low_score_centres: &[Point2<f32>]) {
        for schedule in self.schedules.values_mut() {
            if let Some(view) = schedule.view
                && low_score_centres.iter().any(|&centre| view.region.contains(centre))
            {
                schedule.view = None;
            }
        }
    }

    /// The number of tiles that a video frame gets.
    pub fn compute_tile_budget(step: FrameStep) -> usize {
        ((step.elapsed_s * TILES_PER_S).round() as usize).clamp(1, MAX_TILES_PER_FRAME)
    }

    /// Returns up to `tile_budget` tiles from `groups`, and the valid regions of the tiles that were not selected.
    ///
    /// `tentative_bboxes` are the predicted boxes of the tentative defect tracks.
    pub fn select_tiles(
        &mut self,
        step: FrameStep,
        tile_budget: usize,
        groups: Vec<TileGroup>,
        tentative_bboxes: &[BoundingBox],
    ) -> (Vec<Tile>, Vec<BoundingBox>) {
        self.update_schedules(step, &groups);
        let mut candidates: Vec<_> = groups.into_iter().map(CandidateTiles::new).collect();
        let mut selected_tiles = Vec::new();
        while selected_tiles.len() < tile_budget
            && let Some(tile) = self.take_next_tile(&mut candidates, tentative_bboxes)
        {
            selected_tiles.push(tile);
        }
        let unselected_tiles = candidates.into_iter().flat_map(|group| group.slots).flatten();
        (selected_tiles, unselected_tiles.map(|tile| tile.valid_region).collect())
    }

    fn update_schedules(&mut self, step: FrameStep, groups: &[TileGroup]) {
        let decay_factor = (-step.elapsed_s / DECAY_TIME_S).exp();
        for schedule in self.schedules.values_mut() {
            schedule.pass_count *= decay_factor;
        }
        for (track_id, tiles) in groups {
            self.schedules.entry(*track_id).or_default().update_view(tiles, step);
        }
    }

    /// Tentative defects get at most every second tile, so that false positives cannot starve the search.
    fn take_next_tile(&mut self, candidates: &mut [CandidateTiles], tentative_bboxes: &[BoundingBox]) -> Option<Tile> {
        if !self.last_tile_was_tentative
            && let Some(tile) = self.take_tentative_tile(candidates, tentative_bboxes)
        {
            self.last_tile_was_tentative = true;
            return Some(tile);
        }
        self.last_tile_was_tentative = false;
        self.take_least_inspected_tile(candidates)
    }

    /// Takes the best tile that contains the centre of the next tentative defect.
    fn take_tentative_tile(
        &mut self,
        candidates: &mut [CandidateTiles],
        tentative_bboxes: &[BoundingBox],
    ) -> Option<Tile> {
        if tentative_bboxes.is_empty() {
            return None;
        }
        let defect_bbox = tentative_bboxes[self.tentative_cursor % tentative_bboxes.len()];
        self.tentative_cursor += 1;

        let best_slot = candidates
            .iter_mut()
            .flat_map(|group| &mut group.slots)
            .filter(|slot| slot.is_some_and(|tile| tile.valid_region.contains(defect_bbox.centre())))
            .min_by_key(|slot| slot.map(|tile| TileFit::classify(tile, defect_bbox)))?;
        best_slot.take()
    }

    /// Takes the next tile of the group that has the lowest pass count and is not idle.
    fn take_least_inspected_tile(&mut self, candidates: &mut [CandidateTiles]) -> Option<Tile> {
        let get_pass_count = |track_id: u64| self.schedules[&track_id].pass_count;
        let group = candidates
            .iter_mut()
            .filter(|group| group.slots.iter().any(Option::is_some) && !self.schedules[&group.track_id].is_idle())
            .min_by(|a, b| get_pass_count(a.track_id).total_cmp(&get_pass_count(b.track_id)))?;

        let tile_count = group.slots.len();
        let tiles_per_pass = if group.track_id == BACKGROUND_GROUP_ID {
            tile_count.min(MAX_BACKGROUND_TILES_PER_PASS)
        } else {
            tile_count
        };
        let schedule = self.schedules.entry(group.track_id).or_default();
        schedule.pass_count += 1.0 / tiles_per_pass as f32;
        if let Some(view) = &mut schedule.view {
            view.remaining_tile_count -= 1;
        }
        for _ in 0..tile_count {
            let index = schedule.tile_cursor % tile_count;
            schedule.tile_cursor += 1;
            if let Some(tile) = group.slots[index].take() {
                return Some(tile);
            }
        }
        None
    }
}

/// The scheduling state of one [`TileGroup`] across frames.
#[derive(Clone, Copy, Default)]
struct TrackSchedule {
    /// The number of complete passes over the tiles, decayed with [`DECAY_TIME_S`].
    pass_count: f32,
    /// The round-robin counter over the tiles.
    tile_cursor: usize,
    view: Option<ViewBudget>,
}

/// The tiles left for one view: a short period in which a string stays in about the same image region.
#[derive(Clone, Copy)]
struct ViewBudget {
    /// The union of the tiles' valid regions at `started_at`.
    region: BoundingBox,
    started_at: MonotonicTime,
    remaining_tile_count: usize,
}

impl TrackSchedule {
    /// Starts a new view unless `tiles` continue the current one.
    fn update_view(&mut self, tiles: &[Tile], step: FrameStep) {
        let Some(region) = tiles.iter().map(|tile| tile.valid_region).reduce(|a, b| a.union(&b)) else { return };
        let is_same_view = self.view.is_some_and(|view| {
            step.motion != CameraMotion::SceneCut
                && step.now - view.started_at < MAX_VIEW_AGE_S
                && view.region.iou(&region) >= MIN_SAME_VIEW_IOU
        });
        if !is_same_view {
            let remaining_tile_count = PASSES_PER_VIEW * tiles.len();
            self.view = Some(ViewBudget { region, started_at: step.now, remaining_tile_count });
        }
    }

    fn is_idle(&self) -> bool {
        self.view.is_some_and(|view| view.remaining_tile_count == 0)
    }
}

/// One [`TileGroup`] during the selection for a frame.
struct CandidateTiles {
    track_id: u64,
    /// A slot is `None` once its tile has been selected.
    slots: Vec<Option<Tile>>,
}

impl CandidateTiles {
    fn new((track_id, tiles): TileGroup) -> Self {
        Self { track_id, slots: tiles.into_iter().map(Some).collect() }
    }
}

/// How well a tile suits a tentative defect, best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TileFit {
    Fine,
    Coarse,
    FineButTooSmall,
}

impl TileFit {
    fn classify(tile: Tile, defect_bbox: BoundingBox) -> Self {
        if tile.is_coarse {
            Self::Coarse
        } else if defect_bbox.size().max() > MAX_TENTATIVE_BOX_FRACTION * tile.window.size().min() {
            Self::FineButTooSmall
        } else {
            Self::Fine
        }
    }
}
