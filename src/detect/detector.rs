//! The detection cascade: a full-frame pass on the downscaled image finds insulator strings, then a tiled pass
//! (sliced inference) finds the defects on them at higher resolution.

use anyhow::Result;

use super::letterbox::Letterbox;
use super::network::Network;
use super::rescore::Rescorer;
use super::roi_refinement::RoiPlanner;
use super::{nms, self_similarity};
use crate::imaging::{Filter, Resampler};
use crate::types::{BoundingBox, Class, ClassRole, Classes, Detection, Image, Size, Tile, Tiling};

/// Of two strings whose IoU exceeds this, only the higher-scoring one is tiled.
const STRING_NMS_IOU: f32 = 0.5;

/// Selects one of the two score thresholds that ByteTrack uses for each class.
#[derive(Clone, Copy, Debug)]
pub enum ThresholdLevel {
    /// [`Class::threshold`].
    High,
    /// [`Class::low_threshold`], which also admits detections that may continue a track but not start one.
    Low,
}

/// The networks and parameters of the tiled pass.
///
/// Both threshold lists are indexed by class, and are infinite for classes that are not strings. They come from the
/// model alone, so that `model.confidence` changes what is reported but not which regions are searched.
#[derive(Clone)]
pub struct TileStage {
    pub network: Network,
    pub rescorer: Option<Rescorer>,
    pub tiling: Tiling,
    /// The low thresholds: a string is tiled from this score.
    pub min_string_scores: Vec<f32>,
    /// The high thresholds: if no string reaches this score, all of a still image is tiled as well.
    pub confident_string_scores: Vec<f32>,
}

impl TileStage {
    /// Returns the tiles for an image whose full-frame pass returned `detections`.
    fn plan_tiles(&self, detections: &[Detection], image_size: Size, is_still_image: bool) -> Vec<Tile> {
        let is_string = |detection: &Detection| detection.score >= self.min_string_scores[detection.class];
        let strings = detections.iter().copied().filter(is_string).collect();
        let strings = nms::suppress_duplicates(strings, |a, b| a.iou(b) > STRING_NMS_IOU);
        let has_confident_string =
            strings.iter().any(|string| string.score >= self.confident_string_scores[string.class]);
        let image_tiles =
            if is_still_image && !has_confident_string { self.tiling.tile_image(image_size) } else { Vec::new() };
        let string_tiles = strings.iter().flat_map(|string| self.tiling.tile_string(string.bbox, image_size));
        image_tiles.into_iter().chain(string_tiles).take(Tiling::MAX_TILES).collect()
    }
}

/// One worker's networks and buffers. A clone shares the inference sessions.
#[derive(Clone)]
pub struct Detector {
    classes: Classes,
    /// Indexed by class. See [`self_similarity::apply_penalty`].
    similarity_penalties: Vec<f32>,
    full_frame_network: Network,
    /// A second full-frame network, for classes that are not on a string.
    object_network: Option<Network>,
    /// `None` if the tiled pass is disabled.
    tile_stage: Option<TileStage>,
    resampler: Resampler,
}

impl Detector {
    pub(super) fn new(
        classes: Classes,
        similarity_penalties: Vec<f32>,
        full_frame_network: Network,
        object_network: Option<Network>,
        tile_stage: Option<TileStage>,
    ) -> Self {
        Self {
            classes,
            similarity_penalties,
            full_frame_network,
            object_network,
            tile_stage,
            resampler: Resampler::default(),
        }
    }

    /// Replaces the threshold of every class with `score`.
    pub fn set_min_score(&mut self, score: f32) {
        for class in &mut self.classes {
            class.threshold = score;
        }
    }

    pub fn full_frame_input_size(&self) -> Size {
        self.full_frame_network.input_size()
    }

    /// `None` if the tiled pass is disabled.
    pub fn tiling(&self) -> Option<Tiling> {
        self.tile_stage.as_ref().map(|stage| stage.tiling)
    }

    /// Runs the full-frame pass, then the tiled pass on every string. Returns detections, highest score first.
    pub fn detect(&mut self, image: &Image, is_still_image: bool) -> Result<Vec<Detection>> {
        let min_scores = self.collect_score_thresholds(ThresholdLevel::High);
        let mut full_frame_min_scores = min_scores.clone();
        if let Some(stage) = &self.tile_stage {
            // A string is tiled even if its score is too low for it to be reported.
            for (min_score, &min_string_score) in full_frame_min_scores.iter_mut().zip(&stage.min_string_scores) {
                *min_score = min_score.min(min_string_score);
            }
        }
        let mut detections = self.run_full_frame_pass(image, is_still_image, &full_frame_min_scores, |_, _| {})?;
        let Some(stage) = &self.tile_stage else { return Ok(detections) };

        let tiles = stage.plan_tiles(&detections, image.size(), is_still_image);
        let tile_defects = self.detect_tiles(image, tiles, ThresholdLevel::High)?;
        detections.retain(|detection| detection.score >= min_scores[detection.class]);
        Ok(self.merge_tile_defects(detections, tile_defects))
    }

    /// Runs only the full-frame pass, with the low thresholds. `on_downscaled_image` receives the RGBA pixels and the
    /// size of the image as resized for the network.
    pub fn detect_full_frame(
        &mut self,
        image: &Image,
        is_still_image: bool,
        on_downscaled_image: impl FnOnce(&[u8], Size),
    ) -> Result<Vec<Detection>> {
        let min_scores = self.collect_score_thresholds(ThresholdLevel::Low);
        self.run_full_frame_pass(image, is_still_image, &min_scores, on_downscaled_image)
    }

    /// Runs only the tiled pass, and returns the defects in `tiles`. Duplicates from overlapping tiles are not merged.
    pub fn detect_tiles(
        &mut self,
        image: &Image,
        tiles: impl IntoIterator<Item = Tile>,
        threshold_level: ThresholdLevel,
    ) -> Result<Vec<Detection>> {
        let min_scores = self.collect_score_thresholds(threshold_level);
        let Some(TileStage { network, rescorer, .. }) = &mut self.tile_stage else { return Ok(Vec::new()) };
        let candidate_min_scores =
            if rescorer.is_some() { Rescorer::compute_candidate_thresholds(&min_scores) } else { min_scores.clone() };
        let mut defects = Vec::new();
        for tile in tiles {
            let mut detections =
                network.infer_region(tile.window, &candidate_min_scores, image, &mut self.resampler)?;
            self_similarity::apply_penalty(
                &mut detections,
                &self.similarity_penalties,
                &candidate_min_scores,
                image,
                &mut self.resampler,
            )?;
            detections.retain(|detection| {
                self.classes[detection.class].role == ClassRole::Defect
                    && tile.valid_region.contains(detection.bbox.centre())
            });
            if let Some(rescorer) = rescorer {
                let tile_scale = network.input_size().width as f32 / tile.window.width();
                rescorer.rescore_detections(&mut detections, tile_scale, &min_scores, image, &mut self.resampler)?;
            }
            defects.extend(detections);
        }
        Ok(defects)
    }

    fn run_full_frame_pass(
        &mut self,
        image: &Image,
        is_still_image: bool,
        min_scores: &[f32],
        on_downscaled_image: impl FnOnce(&[u8], Size),
    ) -> Result<Vec<Detection>> {
        let letterbox = Letterbox::from_full_frame(image.size(), self.full_frame_network.input_size());
        let rgba = self.resampler.crop_resize_rgba(image, letterbox.region, letterbox.size, Filter::Bilinear)?;
        on_downscaled_image(rgba, letterbox.size);
        let mut detections = self.full_frame_network.infer(rgba, letterbox, min_scores)?;
        self_similarity::apply_penalty(
            &mut detections,
            &self.similarity_penalties,
            min_scores,
            image,
            &mut self.resampler,
        )?;
        self.refine_small_strings(image, is_still_image, &mut detections)?;
        if let Some(network) = &mut self.object_network {
            let letterbox = Letterbox::from_full_frame(image.size(), network.input_size());
            let rgba = self.resampler.crop_resize_rgba(image, letterbox.region, letterbox.size, Filter::Antialiased)?;
            detections.extend(network.infer(rgba, letterbox, min_scores)?);
        }
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(detections)
    }

    /// Runs the full-frame network again at a larger scale, to find the strings that downscaling made too thin: on a
    /// grid of tiles for a large still image, and otherwise on one window around the thin strings in `detections`.
    /// In video, background strings do not trigger this; they are refined once the aircraft is closer.
    fn refine_small_strings(
        &mut self,
        image: &Image,
        is_still_image: bool,
        detections: &mut Vec<Detection>,
    ) -> Result<()> {
        let Some(stage) = &self.tile_stage else { return Ok(()) };
        let min_scores = stage.min_string_scores.clone();
        let planner = RoiPlanner::new(image.size(), self.full_frame_network.input_size());
        let mut strings: Vec<_> =
            detections.extract_if(.., |detection| detection.score >= min_scores[detection.class]).collect();
        if is_still_image && let Some(tiles) = planner.plan_tiles() {
            let mut tile_strings = Vec::new();
            for tile in tiles {
                let mut window_strings = self.detect_strings_in_window(image, tile.window, &min_scores)?;
                window_strings.retain(|string| tile.valid_region.contains(string.bbox.centre()));
                tile_strings.extend(window_strings);
            }
            strings = planner.merge_tile_detections(strings, tile_strings);
        } else if (is_still_image || planner.has_thin_foreground_string(&strings))
            && let Some(window) = planner.select_window(&strings)
        {
            let window_strings = self.detect_strings_in_window(image, window, &min_scores)?;
            strings = planner.merge_window_detections(strings, window, window_strings);
        }
        detections.extend(strings);
        Ok(())
    }

    /// Transposes `window` if it is portrait and the network's input is landscape, or the reverse.
    fn detect_strings_in_window(
        &mut self,
        image: &Image,
        window: BoundingBox,
        min_scores: &[f32],
    ) -> Result<Vec<Detection>> {
        let input_size = self.full_frame_network.input_size();
        let is_input_square = input_size.width == input_size.height;
        let is_input_portrait = input_size.width < input_size.height;
        let is_window_portrait = window.width() < window.height();
        let needs_transpose = !is_input_square && is_window_portrait != is_input_portrait;

        let target_size = if needs_transpose { input_size.transposed() } else { input_size };
        let letterbox = Letterbox::from_window(window, image.size(), target_size);
        let rgba = self.resampler.crop_resize_rgba(image, letterbox.region, letterbox.size, Filter::Bilinear)?;
        if needs_transpose {
            self.full_frame_network.infer_transposed(rgba, letterbox, min_scores)
        } else {
            self.full_frame_network.infer(rgba, letterbox, min_scores)
        }
    }

    /// Adds `tile_defects` to the full-frame `detections`, and suppresses duplicates among the defects of both.
    fn merge_tile_defects(&self, mut detections: Vec<Detection>, tile_defects: Vec<Detection>) -> Vec<Detection> {
        if tile_defects.is_empty() {
            return detections;
        }
        // An object such as a nest may contain a defect, which is then not its duplicate.
        let is_object = |class: usize| self.object_network.as_ref().is_some_and(|network| network.has_class(class));
        let is_defect = |detection: &mut Detection| {
            self.classes[detection.class].role == ClassRole::Defect && !is_object(detection.class)
        };
        let defects = detections.extract_if(.., is_defect).chain(tile_defects).collect();
        detections.extend(nms::suppress_duplicates(defects, BoundingBox::is_same_defect));
        nms::select_top_detections(detections)
    }

    /// Returns the threshold of each class.
    fn collect_score_thresholds(&self, level: ThresholdLevel) -> Vec<f32> {
        let get_threshold = |class: &Class| match level {
            ThresholdLevel::High => class.threshold,
            ThresholdLevel::Low => class.low_threshold(),
        };
        self.classes.iter().map(get_threshold).collect()
    }
}
