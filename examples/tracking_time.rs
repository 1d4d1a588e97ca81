//! Measures the tracker's time per frame on many synthetic boxes that drift, jitter, overlap and are sometimes missed.

use std::time::Instant;

use fastrand::Rng;
use nalgebra::{Point2, Vector2};
use pylonwatch::inspect::Tracker;
use pylonwatch::types::{Affine, BoundingBox, CameraMotion, Detection, MonotonicTime};

const FRAME_COUNT: usize = 1000;
const FRAME_RATE_HZ: f64 = 30.0;
const DETECTION_PROBABILITY: f32 = 0.9;
const HIGH_SCORE_THRESHOLD: f32 = 0.3;

/// A simulated insulator string in a 3840x2160 image.
struct SimulatedString {
    initial_centre: Point2<f32>,
    velocity_px_per_frame: Vector2<f32>,
}

impl SimulatedString {
    fn generate(rng: &mut Rng) -> Self {
        Self {
            initial_centre: Point2::new(sample_uniform(rng, 0.0, 3840.0), sample_uniform(rng, 0.0, 2160.0)),
            velocity_px_per_frame: Vector2::new(sample_uniform(rng, -1.0, 1.0), 0.0),
        }
    }

    /// Returns `None` if the simulated detector misses the string.
    fn simulate_detection(&self, frame_index: usize, rng: &mut Rng) -> Option<Detection> {
        let jitter = Vector2::new(sample_uniform(rng, -2.0, 2.0), sample_uniform(rng, -2.0, 2.0));
        let centre = self.initial_centre + self.velocity_px_per_frame * frame_index as f32 + jitter;
        let size = Vector2::new(sample_uniform(rng, 38.0, 42.0), sample_uniform(rng, 190.0, 210.0));
        let is_detected = rng.f32() < DETECTION_PROBABILITY;
        let score = sample_uniform(rng, 0.2, 1.0);
        is_detected.then_some(Detection { class: 0, score, bbox: BoundingBox::from_centre_size(centre, size) })
    }
}

fn main() {
    println!("| Tracking | Median ms | 99th percentile |\n|---|---|---|");
    for detection_count in [20, 200] {
        let mut durations_ms = measure_update_durations_ms(detection_count);
        durations_ms.sort_by(f64::total_cmp);
        let median_ms = durations_ms[FRAME_COUNT / 2];
        let percentile_99_ms = durations_ms[FRAME_COUNT * 99 / 100];
        println!("| {detection_count} boxes | {median_ms:.3} | {percentile_99_ms:.3} |");
    }
}

/// Returns the duration of [`Tracker::update`] for each frame, with `detection_count` detections on average.
fn measure_update_durations_ms(detection_count: usize) -> Vec<f64> {
    let mut rng = Rng::with_seed(1);
    // One string in ten is missed in each frame.
    let string_count = detection_count * 10 / 9;
    let strings: Vec<_> = (0..string_count).map(|_| SimulatedString::generate(&mut rng)).collect();
    let static_camera = CameraMotion::FromImage(Affine::from_translation(0.0, 0.0));

    let mut tracker = Tracker::default();
    let mut durations_ms = Vec::with_capacity(FRAME_COUNT);
    for frame_index in 0..FRAME_COUNT {
        let (high_score_detections, low_score_detections): (Vec<_>, Vec<_>) = strings
            .iter()
            .filter_map(|string| string.simulate_detection(frame_index, &mut rng))
            .partition(|detection| detection.score > HIGH_SCORE_THRESHOLD);
        let time = MonotonicTime(frame_index as f64 / FRAME_RATE_HZ);

        let started_at = Instant::now();
        tracker.update(time, static_camera, &high_score_detections, &low_score_detections);
        durations_ms.push(started_at.elapsed().as_secs_f64() * 1e3);
    }
    durations_ms
}

fn sample_uniform(rng: &mut Rng, min: f32, max: f32) -> f32 {
    min + rng.f32() * (max - min)
}
