//! The first pipeline stage: worker threads that decode each frame if necessary and run the detector on it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::evidence::select_high_score_boxes;
use super::ordered_pool::OrderedPool;
use crate::camera::{BufferPool, FileSource, Frame, FrameIterator, LazyFrame};
use crate::detect::{Detector, ExecutionMode, InputKind, Model};
use crate::imaging::{FrameStats, Spectrum, SpectrumExtractor};
use crate::types::{ClassRole, Classes, Detection, Image, ImageQuality};

/// Image quality is measured for at most this many insulator strings per frame, highest score first. No tower shows
/// more at once.
const MAX_MEASURED_STRINGS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DetectionMode {
    /// Runs the full-frame pass and the tiled pass, and returns high-score detections.
    DetectOnly,
    /// Runs only the full-frame pass, and also returns low-score detections. `inspect` schedules the tiled pass.
    Tracking,
}

pub struct DetectedFrame {
    pub frame: Frame,
    pub detections: Vec<Detection>,
    /// The time that this stage took, excluding decoding.
    pub full_frame_pass_s: f64,
    /// Input for the detection of blank frames. Present only in [`DetectionMode::Tracking`].
    pub(super) stats: Option<FrameStats>,
    /// The image quality of each measured insulator string, with its index in `detections`.
    pub(super) image_qualities: Vec<(usize, ImageQuality)>,
    /// Input for camera motion estimation by phase correlation. Present for a video frame that has `stats`.
    pub(super) spectrum: Option<Spectrum>,
}

/// Returns [`InputKind::Video`] if any of `files` is a video.
pub fn classify_files(files: &[PathBuf]) -> InputKind {
    if files.iter().any(|file| FileSource::is_video(file)) { InputKind::Video } else { InputKind::Stills }
}

/// Spawns one thread for each of the model's detectors. The results come in the order of `frames`.
pub fn spawn_detection_workers(
    frames: FrameIterator,
    model: Model,
    mode: DetectionMode,
) -> Result<OrderedPool<Result<DetectedFrame>>> {
    // Prefetching a live frame only adds the time that its result waits in the queue to its latency.
    let prefetch_count = match model.execution_mode {
        ExecutionMode::Latency => model.detectors.len() - 1,
        _ => model.detectors.len(),
    };
    let buffer_pool = Arc::<BufferPool>::default();
    let create_worker = |detector| DetectionWorker {
        detector,
        mode,
        classes: model.classes.clone(),
        spectrum_extractor: SpectrumExtractor::default(),
        buffer_pool: buffer_pool.clone(),
    };
    let workers = model.detectors.into_iter().map(create_worker).collect();
    OrderedPool::spawn("detect", prefetch_count, frames, workers, |worker, frame| worker.process_frame(frame?))
}

struct DetectionWorker {
    detector: Detector,
    mode: DetectionMode,
    classes: Classes,
    spectrum_extractor: SpectrumExtractor,
    buffer_pool: Arc<BufferPool>,
}

impl DetectionWorker {
    fn process_frame(&mut self, lazy_frame: LazyFrame) -> Result<DetectedFrame> {
        let frame = lazy_frame.decode(&self.buffer_pool)?;
        let started_at = Instant::now();
        let is_still = frame.still_path.is_some();
        let mut spectrum = None;
        let mut stats = None;
        let detections = match self.mode {
            DetectionMode::DetectOnly => self.detector.detect(&frame.image, is_still),
            // The callback receives the downscaled frame, so that it need not be resized a second time.
            DetectionMode::Tracking => self.detector.detect_full_frame(&frame.image, is_still, |rgba, size| {
                if !is_still {
                    spectrum = Some(self.spectrum_extractor.compute_spectrum(rgba, size));
                }
                stats = Some(FrameStats::from_rgba(rgba, size, frame.image.size()));
            }),
        };
        let detections = detections.with_context(|| format!("cannot analyse {}", frame.source_name))?;
        let mut image_qualities = Vec::new();
        if let Some(stats) = &mut stats {
            stats.string_boxes = select_high_score_boxes(&detections, &self.classes, ClassRole::InsulatorString);
            image_qualities = self.measure_image_qualities(&frame.image, &detections);
        }
        let full_frame_pass_s = started_at.elapsed().as_secs_f64();
        Ok(DetectedFrame { frame, detections, full_frame_pass_s, stats, image_qualities, spectrum })
    }

    fn measure_image_qualities(&self, image: &Image, detections: &[Detection]) -> Vec<(usize, ImageQuality)> {
        detections
            .iter()
            .enumerate()
            .filter(|(_, detection)| self.classes[detection.class].role == ClassRole::InsulatorString)
            .take(MAX_MEASURED_STRINGS)
            .filter_map(|(index, detection)| Some((index, ImageQuality::measure(detection.bbox, image)?)))
            .collect()
    }
}
