//! Detects black, overexposed and frozen frames. A camera still delivers frames with its lens cap on, when it faces
//! the sun, or when its encoder hangs.

use std::collections::VecDeque;
use std::sync::Arc;

use super::frame_difference::FrameSamples;
use crate::types::{BoundingBox, Fault, GeoPoint, MonotonicTime, Size};

/// In pixels. A prime, so that the samples do not align in columns.
const SAMPLE_STRIDE: usize = 31;
/// A pixel is black if all its channels are below this level.
const BLACK_THRESHOLD: u8 = 24;
/// A pixel is white if all its channels are above this level.
const WHITE_THRESHOLD: u8 = 235;
/// A camera's timestamp and logo overlays cover less than this fraction of the frame.
const MIN_NON_BLACK_FRACTION: f32 = 0.01;
/// A thin lattice tower against a white sky covers more than this fraction of the frame.
const MIN_NON_WHITE_FRACTION: f32 = 0.002;
/// A frame without motion is a new exposure if this fraction of the samples changed in each of the last
/// `MIN_NOISY_FRAME_COUNT` frames. An encoder changes as many of a frozen image, but only around a key frame.
const MIN_SENSOR_NOISE_FRACTION: f32 = 0.6;
const MIN_NOISY_FRAME_COUNT: u32 = 3;
/// A stationary camera is not reported as frozen while `MIN_CHANGING_FRAME_FRACTION` of its frames change this
/// fraction of the samples. An encoder removes most of the sensor noise, so this is too little to count a frame.
const MIN_CHANGED_FRACTION: f32 = 0.08;
const MIN_CHANGING_FRAME_FRACTION: f32 = 0.3;
/// If the image does not move while the aircraft flies this far, it is frozen whatever its noise. It exceeds the
/// drift of a GNSS receiver.
const MAX_STATIONARY_DISTANCE_M: f64 = 10.0;

/// The properties of one frame that [`FrameHealthMonitor`] needs. Any thread can compute them.
pub struct FrameStats {
    exposure_fault: Option<Fault>,
    samples: Arc<FrameSamples>,
    frame_size: Size,
    /// The boxes of the frame's high-score insulator strings. Against a clear sky, nothing else shows motion.
    pub string_boxes: Vec<BoundingBox>,
}

impl FrameStats {
    /// `rgba` is a frame of `frame_size`, downscaled to `size`.
    pub fn from_rgba(rgba: &[u8], size: Size, frame_size: Size) -> Self {
        let pixels: Vec<[u8; 4]> = rgba.as_chunks().0.iter().step_by(SAMPLE_STRIDE).copied().collect();
        let exposure_fault = if compute_fraction(&pixels, |level| level >= BLACK_THRESHOLD) < MIN_NON_BLACK_FRACTION {
            Some(Fault::Black)
        } else if compute_fraction(&pixels, |level| level <= WHITE_THRESHOLD) < MIN_NON_WHITE_FRACTION {
            Some(Fault::Overexposed)
        } else {
            None
        };
        let samples = Arc::new(FrameSamples::from_rgba(rgba, size));
        Self { exposure_fault, samples, frame_size, string_boxes: Vec::new() }
    }

    fn has_moved_from(&self, reference: &FrameSamples) -> bool {
        self.samples.has_scene_moved(reference)
            || self.string_boxes.iter().any(|&bbox| self.samples.has_object_moved(reference, bbox, self.frame_size))
    }
}

/// Returns the fraction of RGBA `pixels` in which the level of any colour channel satisfies `predicate`.
fn compute_fraction(pixels: &[[u8; 4]], predicate: impl Fn(u8) -> bool) -> f32 {
    let matching_count = pixels.iter().filter(|pixel| pixel[..3].iter().any(|&level| predicate(level))).count();
    matching_count as f32 / pixels.len() as f32
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FrameHealth {
    /// Whether the frame is black, overexposed, or a repeat of an earlier frame.
    pub is_blank: bool,
    /// An exposure fault, or otherwise [`Fault::Frozen`] once repeats have lasted for the freeze timeout.
    pub fault: Option<Fault>,
}

impl FrameHealth {
    /// Whether the frame is blank although it is exposed correctly.
    pub fn is_repeat(self) -> bool {
        self.is_blank && matches!(self.fault, None | Some(Fault::Frozen))
    }
}

/// Checks the consecutive frames of one source.
pub struct FrameHealthMonitor {
    /// `None` for a file, whose repeated frames are blank but not a fault.
    freeze_timeout_s: Option<f64>,
    previous_samples: Option<Arc<FrameSamples>>,
    consecutive_noisy_count: u32,
    still_period: Option<StillPeriod>,
}

/// The frames since the latest one that showed motion.
struct StillPeriod {
    /// Frames are compared with the first, so that a slow drift accumulates.
    first_samples: Arc<FrameSamples>,
    started_at: MonotonicTime,
    first_position: Option<GeoPoint>,
    /// The capture time of each frame within the freeze timeout, and whether it reached `MIN_CHANGED_FRACTION`.
    recent_changes: VecDeque<(MonotonicTime, bool)>,
}

impl FrameHealthMonitor {
    pub fn new(freeze_timeout_s: Option<f64>) -> Self {
        Self { freeze_timeout_s, previous_samples: None, consecutive_noisy_count: 0, still_period: None }
    }

    /// Makes the next frame the first of its source.
    pub fn reset(&mut self) {
        *self = Self::new(self.freeze_timeout_s);
    }

    /// `position` is the aircraft's.
    pub fn check_frame(
        &mut self,
        stats: FrameStats,
        captured_at: MonotonicTime,
        position: Option<GeoPoint>,
    ) -> FrameHealth {
        if self.previous_samples.as_ref().is_some_and(|previous| !previous.has_same_size(&stats.samples)) {
            self.reset();
        }
        let previous_samples = self.previous_samples.replace(stats.samples.clone());
        let changed_fraction =
            previous_samples.map_or(0.0, |previous| previous.compute_changed_fraction(&stats.samples));
        let is_noisy = changed_fraction >= MIN_SENSOR_NOISE_FRACTION;
        self.consecutive_noisy_count = if is_noisy { self.consecutive_noisy_count.saturating_add(1) } else { 0 };

        let health = match &mut self.still_period {
            Some(period) if !stats.has_moved_from(&period.first_samples) => {
                let has_aircraft_moved = period.check_aircraft_moved(position);
                let is_frozen = self.freeze_timeout_s.is_some_and(|timeout_s| {
                    let is_changing = period.check_changing(captured_at, changed_fraction, timeout_s);
                    captured_at - period.started_at > timeout_s && (has_aircraft_moved || !is_changing)
                });
                let is_blank = has_aircraft_moved || self.consecutive_noisy_count < MIN_NOISY_FRAME_COUNT;
                FrameHealth { is_blank, fault: is_frozen.then_some(Fault::Frozen) }
            }
            _ => {
                self.still_period = Some(StillPeriod {
                    first_samples: stats.samples,
                    started_at: captured_at,
                    first_position: position,
                    recent_changes: VecDeque::new(),
                });
                FrameHealth { is_blank: false, fault: None }
            }
        };
        if stats.exposure_fault.is_some() {
            FrameHealth { is_blank: true, fault: stats.exposure_fault }
        } else {
            health
        }
    }
}

impl StillPeriod {
    /// Records `position` if it is the period's first, and returns whether the aircraft has left that position.
    fn check_aircraft_moved(&mut self, position: Option<GeoPoint>) -> bool {
        let Some(position) = position else { return false };
        self.first_position.get_or_insert(position).ned_to(&position).xy().norm() > MAX_STATIONARY_DISTANCE_M
    }

    /// Records a frame, and returns whether enough of those in the last `window_s` seconds differ from their
    /// predecessors.
    fn check_changing(&mut self, captured_at: MonotonicTime, changed_fraction: f32, window_s: f64) -> bool {
        self.recent_changes.retain(|&(time, _)| captured_at - time <= window_s);
        self.recent_changes.push_back((captured_at, changed_fraction >= MIN_CHANGED_FRACTION));
        let changing_count = self.recent_changes.iter().filter(|(_, has_changed)| *has_changed).count();
        changing_count as f32 >= MIN_CHANGING_FRAME_FRACTION * self.recent_changes.len() as f32
    }
}
