//! Simulates a detector without images: boxes with jitter, bursts of misses, and false positives that last seconds.

use nalgebra::Vector3;

use super::detector_errors::{DetectorErrors, Normal};
use super::noise::NoiseGenerator;
use super::world::{Camera, InsulatorString, Occlusion, Tower, World};
use crate::config::Degradation;
use crate::inspect::DetectorInfo;
use crate::types::{
    Affine, BoundingBox, CameraMotion, Class, ClassRole, Detection, ImageQuality, ModelId, Size, Tile, Tiling,
};

const STRING_CLASS: usize = 0;
const DEFECT_CLASS: usize = 1;
const FULL_FRAME_INPUT_SIZE: Size = Size::new(512, 288);
const STRING_THRESHOLD: f32 = 0.2;
const DEFECT_THRESHOLD: f32 = 0.55;
/// The string thickness below which the string is not detected.
const MIN_THICKNESS_FOR_STRING_PX: f64 = 7.0;
/// The string thickness below which its defects are not detected.
const MIN_THICKNESS_FOR_DEFECT_PX: f64 = 15.0;
/// The correlation time of the errors of a string's box.
const BOX_ERROR_CORRELATION_TIME_S: f64 = 0.22;
/// Keeps the two ends of a string's box in order. It is a fraction of the string's length.
const MAX_END_INSET: f64 = 0.4;
/// The standard deviation of each edge of a defect's box, as a fraction of its shorter side.
const DEFECT_EDGE_RELATIVE_SIGMA: f64 = 0.05;
const DEFECT_SCORE: Normal = Normal { mean: 0.71, sigma: 0.04 };
const LOW_DEFECT_SCORE: f32 = 0.35;
/// The fraction of frames in which a part of a tower's lattice is detected as a string.
const LATTICE_DETECTION_RATE: f64 = 0.28;
/// The score of a box on the lattice, or on a fragment of a string.
const FALSE_STRING_SCORE: Normal = Normal { mean: 0.3, sigma: 0.08 };

/// The mean time for which an object's miss state is held, which makes misses come in bursts.
const MISS_CORRELATION_TIME_S: f64 = 0.25;
const FALSE_POSITIVES_PER_S: f64 = 0.02;
const MEAN_FALSE_POSITIVE_DURATION_S: f64 = 1.5;
/// A false positive is detected in this fraction of the frames of its lifetime.
const FALSE_POSITIVE_FRAME_FRACTION: f64 = 0.3;

/// Motion that is estimated from images follows the terrain at this depth, not the tower.
const BACKGROUND_DEPTH_M: f64 = 150.0;
const IMAGE_MOTION_SIGMA_PX: f64 = 1.5;

/// The input sizes, thresholds and tiling are those of the built-in `fast` model.
pub fn build_detector_info() -> DetectorInfo {
    let classes =
        [("insulator", ClassRole::InsulatorString, STRING_THRESHOLD), ("missing", ClassRole::Defect, DEFECT_THRESHOLD)];
    DetectorInfo {
        model: ModelId(0),
        classes: classes.map(|(name, role, threshold)| Class { name: name.into(), role, threshold }).into(),
        full_frame_input_size: FULL_FRAME_INPUT_SIZE,
        tiling: Some(Tiling {
            input_size: Size::new(320, 320),
            trained_thickness_px: 128.0,
            reuses_full_frame_model: false,
            string_aspect: None,
        }),
    }
}

pub struct SimulatedDetector<'a> {
    /// For each of `World::defects`, false if it faces away from this flight.
    pub is_defect_visible: Vec<bool>,
    world: &'a World,
    /// The strings that no foliage covers.
    strings: Vec<StringState<'a>>,
    false_positives: Vec<FalsePositive<'a>>,
    previous_camera: Option<Camera>,
    noise: NoiseGenerator,
}

/// A string, with the detector's errors on it that persist between frames.
struct StringState<'a> {
    tower: &'a Tower,
    string: &'a InsulatorString,
    /// The index in `World::defects` of the string's first defect.
    first_defect_index: usize,
    /// For the string and then each defect, a uniform variate. The object is missed while it is below the miss rate.
    miss_variates: Vec<f64>,
    /// In standard deviations: the horizontal centre, the width, the top end and the bottom end.
    box_errors: [f64; 4],
}

/// A healthy part of a string that is intermittently detected as a defect.
struct FalsePositive<'a> {
    string: &'a InsulatorString,
    /// From the start of `string`, in disc pitches.
    disc_offset: f64,
}

pub struct FrameDetections {
    pub strings: Vec<Detection>,
    /// Each with the index of its detection in `strings`.
    pub image_qualities: Vec<(usize, ImageQuality)>,
    pub motion: CameraMotion,
    defects: Vec<Detection>,
}

impl FrameDetections {
    /// Returns the defects that are centred in `tiles`. As with the built-in model, only the tiled pass detects them.
    pub fn find_defects_in_tiles(&self, tiles: &[Tile]) -> Vec<Detection> {
        self.defects
            .iter()
            .copied()
            .filter(|detection| tiles.iter().any(|tile| tile.valid_region.contains(detection.bbox.centre())))
            .collect()
    }
}

impl<'a> SimulatedDetector<'a> {
    /// Each defect faces away from this flight with probability `occluded_defect_fraction`.
    pub fn new(world: &'a World, occluded_defect_fraction: f64, noise: &mut NoiseGenerator) -> Self {
        let mut noise = noise.fork();
        let mut strings = Vec::new();
        let mut defect_count = 0;
        for tower in &world.towers {
            for string in &tower.strings {
                if !world.is_occluded(string) {
                    let miss_variates = vec![1.0; 1 + string.defects.len()];
                    strings.push(StringState {
                        tower,
                        string,
                        first_defect_index: defect_count,
                        miss_variates,
                        box_errors: [0.0; 4],
                    });
                }
                defect_count += string.defects.len();
            }
        }
        let is_defect_visible: Vec<_> =
            world.defects().map(|_| !noise.sample_bernoulli(occluded_defect_fraction)).collect();
        Self { is_defect_visible, world, strings, false_positives: Vec::new(), previous_camera: None, noise }
    }

    pub fn detect_frame(&mut self, camera: &Camera, frame_interval_s: f64) -> FrameDetections {
        self.step_false_positives(camera, frame_interval_s);
        let mut strings = self.sample_lattice_detections(camera);
        let mut defects = self.sample_false_positive_detections(camera);
        for index in 0..self.strings.len() {
            let StringState { tower, string, .. } = self.strings[index];
            if string.project_thickness_px(camera) >= MIN_THICKNESS_FOR_STRING_PX {
                let errors = DetectorErrors::for_occlusion(Occlusion::classify(string, tower, camera));
                self.strings[index].step_errors(frame_interval_s, &mut self.noise);
                strings.extend(self.strings[index].sample_detections(errors, camera, &mut self.noise));
                defects.extend(self.sample_defect_detections(index, errors, camera));
            }
        }

        let image_qualities = (0..strings.len()).map(|index| (index, self.sample_image_quality())).collect();
        let motion = self.sample_camera_motion(camera);
        self.previous_camera = Some(*camera);
        FrameDetections { strings, image_qualities, motion, defects }
    }

    /// Randomly ends existing false positives, and randomly starts one on a string that is thick enough for a defect.
    fn step_false_positives(&mut self, camera: &Camera, frame_interval_s: f64) {
        let end_probability = frame_interval_s / MEAN_FALSE_POSITIVE_DURATION_S;
        self.false_positives.retain(|_| !self.noise.sample_bernoulli(end_probability));

        if !self.noise.sample_bernoulli(FALSE_POSITIVES_PER_S * frame_interval_s) {
            return;
        }
        let is_eligible =
            |string: &&InsulatorString| string.project_thickness_px(camera) >= MIN_THICKNESS_FOR_DEFECT_PX;
        let eligible_strings: Vec<_> = self.strings.iter().map(|state| state.string).filter(is_eligible).collect();
        if !eligible_strings.is_empty() {
            let string = self.noise.choose(&eligible_strings);
            self.false_positives.push(FalsePositive::sample(string, &mut self.noise));
        }
    }

    /// Returns the false string detections on the towers' bodies, at the heights of the strings.
    fn sample_lattice_detections(&mut self, camera: &Camera) -> Vec<Detection> {
        let mut detections = Vec::new();
        for tower in &self.world.towers {
            let string = &tower.strings[self.noise.sample_index(tower.strings.len())];
            if string.project_thickness_px(camera) < MIN_THICKNESS_FOR_STRING_PX
                || !self.noise.sample_bernoulli(LATTICE_DETECTION_RATE)
            {
                continue;
            }
            let on_axis = Vector3::new(tower.position.x, tower.position.y, string.start.z);
            let start = on_axis + Vector3::from_fn(|_, _| self.noise.sample_uniform(-1.0, 1.0));
            let exact_bbox = InsulatorString { start, ..string.clone() }.project_bbox(camera);
            let bbox = exact_bbox.and_then(|bbox| camera.clip_visible_bbox(bbox));
            detections.extend(bbox.map(|bbox| sample_string_fragment(bbox, &mut self.noise)));
        }
        detections
    }

    /// Returns the true and the low-score false defect detections on the string at `index` in `strings`.
    fn sample_defect_detections(&mut self, index: usize, errors: &DetectorErrors, camera: &Camera) -> Vec<Detection> {
        let StringState { string, first_defect_index, ref miss_variates, .. } = self.strings[index];
        let mut detections = Vec::new();
        if !matches!(self.world.degradation, None | Some(Degradation::Distant))
            || string.project_thickness_px(camera) < MIN_THICKNESS_FOR_DEFECT_PX
        {
            return detections;
        }
        for (index, (defect, &miss_variate)) in string.defects.iter().zip(&miss_variates[1..]).enumerate() {
            if self.is_defect_visible[first_defect_index + index] && miss_variate >= errors.defect_miss_rate {
                let exact_bbox = string.project_defect_bbox(defect, camera);
                detections.extend(sample_defect_detection(exact_bbox, camera, &mut self.noise));
            }
        }
        if self.noise.sample_bernoulli(errors.low_score_defect_rate) {
            let exact_bbox = FalsePositive::sample(string, &mut self.noise).project_bbox(camera);
            let detection = sample_defect_detection(exact_bbox, camera, &mut self.noise);
            detections.extend(detection.map(|detection| Detection { score: LOW_DEFECT_SCORE, ..detection }));
        }
        detections
    }

    /// Returns the false positives that are detected in this frame.
    fn sample_false_positive_detections(&mut self, camera: &Camera) -> Vec<Detection> {
        let mut detections = Vec::new();
        for false_positive in &self.false_positives {
            if self.noise.sample_bernoulli(FALSE_POSITIVE_FRAME_FRACTION) {
                detections.extend(sample_defect_detection(
                    false_positive.project_bbox(camera),
                    camera,
                    &mut self.noise,
                ));
            }
        }
        detections
    }

    /// The values approximate those that are measured on rendered frames.
    fn sample_image_quality(&mut self) -> ImageQuality {
        let degradation = self.world.degradation;
        let mean_blur = if degradation == Some(Degradation::Blurred) { 3.25 } else { 1.3 };
        let blur = mean_blur + self.noise.sample_normal(0.25) as f32;
        if degradation == Some(Degradation::Dark) {
            ImageQuality { blur, brightness: 25, contrast: 12 }
        } else {
            ImageQuality { blur, brightness: 180, contrast: 90 }
        }
    }

    /// Returns the noisy displacement of the background point that was at the centre of the previous frame.
    fn sample_camera_motion(&mut self, camera: &Camera) -> CameraMotion {
        let Some(previous_camera) = self.previous_camera else { return CameraMotion::Unknown };
        let [_, _, previous_forward] = previous_camera.axes();
        let background_point = previous_camera.position() + previous_forward * BACKGROUND_DEPTH_M;
        let Some(projected) = camera.project_point(background_point) else { return CameraMotion::Unknown };
        let measured_pixel =
            projected.pixel.map(|coordinate| (coordinate + self.noise.sample_normal(IMAGE_MOTION_SIGMA_PX)) as f32);
        let translation = measured_pixel - camera.size.to_bbox().centre().coords;
        CameraMotion::FromImage(Affine::from_translation(translation.x, translation.y))
    }
}

impl StringState<'_> {
    fn step_errors(&mut self, frame_interval_s: f64, noise: &mut NoiseGenerator) {
        for variate in &mut self.miss_variates {
            if noise.sample_bernoulli(frame_interval_s / MISS_CORRELATION_TIME_S) {
                *variate = noise.sample_uniform(0.0, 1.0);
            }
        }
        self.box_errors = self
            .box_errors
            .map(|error| noise.step_gauss_markov(error, 1.0, BOX_ERROR_CORRELATION_TIME_S, frame_interval_s));
    }

    /// Returns no detection if the string is missed or mostly outside the image, and two if it also has a fragment.
    fn sample_detections(
        &self,
        errors: &DetectorErrors,
        camera: &Camera,
        noise: &mut NoiseGenerator,
    ) -> Vec<Detection> {
        let exact_bbox = self.string.project_bbox(camera).and_then(|bbox| camera.clip_visible_bbox(bbox));
        let Some(exact_bbox) = exact_bbox.filter(|_| self.miss_variates[0] >= errors.string_miss_rate) else {
            return Vec::new();
        };
        let downscale_factor = f64::from(camera.size.width) / f64::from(FULL_FRAME_INPUT_SIZE.width);
        let [centre_error, width_error, top_error, bottom_error] = self.box_errors;
        let centre_x = exact_bbox.centre().x + (centre_error * errors.centre_sigma_px * downscale_factor) as f32;
        let excess_width_px = (errors.excess_width_px.compute_value(width_error) * downscale_factor) as f32;
        let half_width_px = (exact_bbox.width() + excess_width_px).max(exact_bbox.width() / 2.0) / 2.0;
        let [top_inset_px, bottom_inset_px] = [top_error, bottom_error]
            .map(|error| errors.end_inset.compute_value(error).min(MAX_END_INSET) as f32 * exact_bbox.height());
        let bbox = BoundingBox::new(
            centre_x - half_width_px,
            exact_bbox.top + top_inset_px,
            centre_x + half_width_px,
            exact_bbox.bottom - bottom_inset_px,
        );
        let mut detections = vec![sample_detection(STRING_CLASS, errors.score, bbox, noise)];
        if noise.sample_bernoulli(errors.fragment_rate) {
            detections.push(sample_string_fragment(exact_bbox, noise));
        }
        detections
    }
}

impl<'a> FalsePositive<'a> {
    fn sample(string: &'a InsulatorString, noise: &mut NoiseGenerator) -> Self {
        Self { string, disc_offset: noise.sample_uniform(0.0, string.disc_count as f64 - 1.0) }
    }

    fn project_bbox(&self, camera: &Camera) -> Option<BoundingBox> {
        let endpoints =
            [self.disc_offset, self.disc_offset + 1.0].map(|offset| self.string.interpolate_position(offset));
        camera.project_cylinder_bbox(endpoints, self.string.disc_model.diameter_m)
    }
}

/// Returns a low-score string detection on 40% to 80% of the height of `bbox`, from its top or from its bottom.
fn sample_string_fragment(mut bbox: BoundingBox, noise: &mut NoiseGenerator) -> Detection {
    let removed_height_px = noise.sample_uniform(0.2, 0.6) as f32 * bbox.height();
    if noise.sample_bernoulli(0.5) {
        bbox.top += removed_height_px;
    } else {
        bbox.bottom -= removed_height_px;
    }
    sample_detection(STRING_CLASS, FALSE_STRING_SCORE, bbox, noise)
}

/// Returns `None` unless `exact_bbox` is mostly inside the image.
fn sample_defect_detection(
    exact_bbox: Option<BoundingBox>,
    camera: &Camera,
    noise: &mut NoiseGenerator,
) -> Option<Detection> {
    let exact_bbox = camera.clip_visible_bbox(exact_bbox?)?;
    let sigma_px = DEFECT_EDGE_RELATIVE_SIGMA * f64::from(exact_bbox.size().min());
    let [left, top, right, bottom] = exact_bbox.to_ltrb().map(|edge| edge + noise.sample_normal(sigma_px) as f32);
    Some(sample_detection(DEFECT_CLASS, DEFECT_SCORE, BoundingBox::new(left, top, right, bottom), noise))
}

fn sample_detection(class: usize, score: Normal, bbox: BoundingBox, noise: &mut NoiseGenerator) -> Detection {
    Detection { class, score: score.compute_value(noise.sample_normal(1.0)) as f32, bbox }
}
