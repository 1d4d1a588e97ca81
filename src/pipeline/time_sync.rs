//! Estimates when a video starts in a telemetry log, by normalized cross-correlation of the image motion with the
//! logged camera rotation.

use std::ops::Range;

use anyhow::{Result, ensure};
use nalgebra::{UnitQuaternion, Vector2};

use crate::camera::FileSource;
use crate::imaging::{Filter, GlobalMotionEstimator, Resampler, SpectrumExtractor};
use crate::types::{CameraMotion, MonotonicTime, Size};

/// How much of the video is read. This usually includes the take-off and the first turns.
const SAMPLE_DURATION_S: f64 = 120.0;
/// The duration of one tick: the sampling interval of the log, and the resolution of the result.
const TICK_S: f64 = 0.02;
/// Image motion is measured between frames at least this far apart, so that a slow rotation is measurable.
const MIN_STEP_DURATION_S: f64 = 0.19;
/// Steady image motion comes from parallax as often as from rotation, so the mean over this many steps on each side
/// is subtracted.
const HIGH_PASS_RADIUS_STEPS: usize = 12;
const MIN_STEP_COUNT: usize = 25;
const MIN_CORRELATION: f64 = 0.5;
/// The second peak is the best candidate that is further than this from the highest peak.
const SECOND_PEAK_MIN_DISTANCE_S: f64 = 1.0;
/// The second peak's residual (1 - correlation) must be at least this multiple of the highest peak's, plus the margin.
const SECOND_PEAK_MIN_RESIDUAL_RATIO: f64 = 1.5;
const SECOND_PEAK_RESIDUAL_MARGIN: f64 = 0.02;
/// Avoids a division by zero where a signal is constant.
const MIN_NORM_PRODUCT: f64 = 1e-9;
const DOWNSCALED_SIZE: Size = Size::new(512, 256);

/// The image motion between two frames.
struct MotionStep {
    /// The times of the two frames, in ticks from the start of the video.
    ticks: Range<isize>,
    /// How far the scene moved left (x) and up (y). The unit does not affect the correlation.
    displacement: Vector2<f64>,
}

/// A possible start time of the video in the log, with its score.
#[derive(Clone, Copy, Default)]
struct Candidate {
    start_s: f64,
    correlation: f64,
}

/// Returns the time of the video's first frame, in seconds from the start of the log.
///
/// `get_orientation` returns the camera's orientation at a time in the log. It is called with increasing times from 0
/// to `log_duration_s`.
pub fn estimate_video_start_s(
    video: FileSource,
    log_duration_s: f64,
    get_orientation: impl FnMut(MonotonicTime) -> Option<UnitQuaternion<f64>>,
) -> Result<f64> {
    let steps = measure_image_motion(video)?;
    let cumulative_rotations = integrate_rotation(log_duration_s, get_orientation);
    ensure!(
        steps.len() >= MIN_STEP_COUNT,
        "image motion is measurable in {} intervals of the video, expected at least {MIN_STEP_COUNT}",
        steps.len()
    );
    select_start_s(&cross_correlate(&steps, &cumulative_rotations))
}

/// Measures the motion in the first `SAMPLE_DURATION_S` of `video` by phase correlation.
fn measure_image_motion(video: FileSource) -> Result<Vec<MotionStep>> {
    let mut resampler = Resampler::default();
    let mut spectrum_extractor = SpectrumExtractor::default();
    let mut motion_estimator = GlobalMotionEstimator::default();
    let mut steps = Vec::new();
    let mut previous_time_s = f64::MIN;
    for frame in video {
        let frame = frame?.decode(&Default::default())?;
        let time_s = frame.captured_at.0;
        if time_s > SAMPLE_DURATION_S {
            break;
        }
        if time_s - previous_time_s >= MIN_STEP_DURATION_S {
            let size = frame.image.size();
            let rgba = resampler.crop_resize_rgba(&frame.image, size.to_bbox(), DOWNSCALED_SIZE, Filter::Bilinear)?;
            let spectrum = spectrum_extractor.compute_spectrum(rgba, DOWNSCALED_SIZE);
            let motion = motion_estimator.estimate_motion(spectrum, size, frame.captured_at);
            if let CameraMotion::FromImage(transform) = motion {
                steps.push(MotionStep {
                    ticks: to_ticks(previous_time_s)..to_ticks(time_s),
                    displacement: -transform.translation.cast::<f64>(),
                });
            }
            previous_time_s = time_s;
        }
    }
    Ok(steps)
}

fn to_ticks(time_s: f64) -> isize {
    (time_s / TICK_S).round() as isize
}

/// Returns, for each tick, how far the camera has rotated right (x) and down (y) since the log began, in radians.
fn integrate_rotation(
    log_duration_s: f64,
    mut get_orientation: impl FnMut(MonotonicTime) -> Option<UnitQuaternion<f64>>,
) -> Vec<Vector2<f64>> {
    let last_tick = (log_duration_s / TICK_S) as usize;
    let mut cumulative_rotations = Vec::with_capacity(last_tick + 1);
    let mut total_rotation = Vector2::zeros();
    let mut previous_orientation: Option<UnitQuaternion<f64>> = None;
    for tick in 0..=last_tick {
        let orientation = get_orientation(MonotonicTime(tick as f64 * TICK_S));
        if let (Some(previous), Some(current)) = (previous_orientation, orientation) {
            let rotation_vector = (previous.inverse() * current).scaled_axis();
            total_rotation += Vector2::new(rotation_vector.z, -rotation_vector.y);
        }
        previous_orientation = orientation;
        cumulative_rotations.push(total_rotation);
    }
    cumulative_rotations
}

/// Scores every start tick at which at least half of the sampled video lies within the log. `steps` must not be empty.
fn cross_correlate(steps: &[MotionStep], cumulative_rotations: &[Vector2<f64>]) -> Vec<Candidate> {
    let tick_count = cumulative_rotations.len() as isize;
    let get_rotation = |tick: isize| cumulative_rotations[tick.clamp(0, tick_count - 1) as usize];
    let displacements: Vec<_> = steps.iter().map(|step| step.displacement).collect();
    let image_signal = apply_high_pass(&displacements);

    let score_candidate = |start_tick: isize| {
        let step_rotations: Vec<_> = steps
            .iter()
            .map(|step| get_rotation(start_tick + step.ticks.end) - get_rotation(start_tick + step.ticks.start))
            .collect();
        let log_signal = apply_high_pass(&step_rotations);
        Candidate { start_s: start_tick as f64 * TICK_S, correlation: compute_correlation(&image_signal, &log_signal) }
    };
    let half_sample_ticks = steps[steps.len() - 1].ticks.end / 2;
    (-half_sample_ticks..tick_count - half_sample_ticks).map(score_candidate).collect()
}

/// The normalized correlation of two signals of equal length, from -1 to 1.
fn compute_correlation(first: &[Vector2<f64>], second: &[Vector2<f64>]) -> f64 {
    let norm_product = (compute_dot_product(first, first) * compute_dot_product(second, second)).sqrt();
    compute_dot_product(first, second) / norm_product.max(MIN_NORM_PRODUCT)
}

fn compute_dot_product(first: &[Vector2<f64>], second: &[Vector2<f64>]) -> f64 {
    first.iter().zip(second).map(|(left, right)| left.dot(right)).sum()
}

/// Returns the start time of the highest peak. Fails if that peak is low, or not clearly above the second.
fn select_start_s(candidates: &[Candidate]) -> Result<f64> {
    let peak = find_peak(candidates.iter());
    let second_peak = find_peak(
        candidates.iter().filter(|candidate| (candidate.start_s - peak.start_s).abs() > SECOND_PEAK_MIN_DISTANCE_S),
    );
    let min_second_residual = SECOND_PEAK_MIN_RESIDUAL_RATIO * (1.0 - peak.correlation) + SECOND_PEAK_RESIDUAL_MARGIN;
    ensure!(
        peak.correlation >= MIN_CORRELATION && 1.0 - second_peak.correlation >= min_second_residual,
        "peak correlation {:.2} (minimum {MIN_CORRELATION}), second peak {:.2} (maximum {:.2})",
        peak.correlation,
        second_peak.correlation,
        1.0 - min_second_residual
    );
    Ok(peak.start_s)
}

/// Returns a correlation of 0 if there is no candidate.
fn find_peak<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Candidate {
    candidates.max_by(|left, right| left.correlation.total_cmp(&right.correlation)).copied().unwrap_or_default()
}

/// Subtracts from each value the moving average over `HIGH_PASS_RADIUS_STEPS` values on each side.
fn apply_high_pass(values: &[Vector2<f64>]) -> Vec<Vector2<f64>> {
    let mut running_sum = Vector2::<f64>::zeros();
    let mut prefix_sums = vec![running_sum];
    for value in values {
        running_sum += value;
        prefix_sums.push(running_sum);
    }
    let subtract_local_mean = |(index, value): (usize, &Vector2<f64>)| {
        let start = index.saturating_sub(HIGH_PASS_RADIUS_STEPS);
        let end = (index + HIGH_PASS_RADIUS_STEPS + 1).min(values.len());
        let local_mean = (prefix_sums[end] - prefix_sums[start]) / (end - start) as f64;
        value - local_mean
    };
    values.iter().enumerate().map(subtract_local_mean).collect()
}
