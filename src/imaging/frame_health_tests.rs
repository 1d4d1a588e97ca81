//! Tests of the frame health monitor on rendered frames.

use super::{FrameHealth, FrameHealthMonitor, FrameStats};
use crate::types::{BoundingBox, Fault, GeoPoint, MonotonicTime, Size};

const SIZE: Size = Size::new(320, 180);
const FRAME_INTERVAL_S: f64 = 0.125;
const FREEZE_TIMEOUT_S: f64 = 2.0;
const FRAME_COUNT: u32 = 24;

fn compute_texture(x: f32, y: f32) -> f32 {
    128.0 + 40.0 * (0.5 * x + 0.2 * y).sin() + 30.0 * (0.13 * x - 0.6 * y).sin()
}

/// From -3 to 3 levels, and independent for each pixel and `seed`.
fn compute_noise(x: f32, y: f32, seed: u32) -> f32 {
    let hash = [x as u32, y as u32, seed]
        .iter()
        .fold(0_u64, |hash, &value| (hash.rotate_left(29) ^ u64::from(value)).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    ((hash >> 32) % 7) as f32 - 3.0
}

fn render_frame(compute_level: impl Fn(f32, f32) -> f32) -> FrameStats {
    let compute_pixel = |index: u32| [compute_level((index % SIZE.width) as f32, (index / SIZE.width) as f32) as u8; 4];
    let rgba: Vec<_> = (0..SIZE.width * SIZE.height).flat_map(compute_pixel).collect();
    FrameStats::from_rgba(&rgba, SIZE, SIZE)
}

/// The aircraft flies north by `step_e7` units of 1e-7 degree, or 1.1 cm, in each frame.
fn check_frames(step_e7: i32, render: impl Fn(u32) -> FrameStats) -> Vec<FrameHealth> {
    let mut monitor = FrameHealthMonitor::new(Some(FREEZE_TIMEOUT_S));
    let check_frame = |index: u32| {
        let position = GeoPoint::from_e7(step_e7 * index as i32, 0);
        monitor.check_frame(render(index), MonotonicTime(f64::from(index) * FRAME_INTERVAL_S), Some(position))
    };
    (0..FRAME_COUNT).map(check_frame).collect()
}

fn list_counted_indices(healths: &[FrameHealth]) -> Vec<usize> {
    (0..healths.len()).filter(|&index| !healths[index].is_blank).collect()
}

fn find_first_fault(healths: &[FrameHealth]) -> Option<(usize, Fault)> {
    healths.iter().enumerate().find_map(|(index, health)| Some((index, health.fault?)))
}

#[test]
fn frozen_picture_is_blank_from_its_first_repeat_despite_a_clock_and_key_frames() {
    let healths = check_frames(0, |index| {
        let mut stats = render_frame(|x, y| match (x as u32, y as u32) {
            (10..110, 22..38) => 128.0 + 40.0 * compute_noise(x, y, index),
            _ => compute_texture(x, y) + compute_noise(x, y, index / 8),
        });
        // The clock crosses this string.
        stats.string_boxes = vec![BoundingBox::new(40.0, 10.0, 50.0, 70.0)];
        stats
    });
    assert_eq!(list_counted_indices(&healths), [0]);
    assert_eq!(find_first_fault(&healths), Some((17, Fault::Frozen)));
}

#[test]
fn hover_that_drifts_by_a_tenth_of_a_sample_counts_every_frame() {
    let healths = check_frames(0, |index| render_frame(|x, y| compute_texture(x + 0.1 * index as f32, y)));
    assert_eq!(healths, [FrameHealth { is_blank: false, fault: None }; FRAME_COUNT as usize]);
}

#[test]
fn slower_drift_accumulates() {
    let healths = check_frames(0, |index| render_frame(|x, y| compute_texture(x, y + 0.02 * index as f32)));
    assert!(list_counted_indices(&healths).len() >= 6, "{healths:?}");
    assert_eq!(find_first_fault(&healths), None);
}

#[test]
fn camera_that_repeats_each_frame_twice_counts_its_new_frames() {
    let healths = check_frames(0, |index| render_frame(|x, y| compute_texture(x + (index / 3 * 5) as f32, y)));
    assert_eq!(list_counted_indices(&healths), [0, 3, 6, 9, 12, 15, 18, 21]);
    assert_eq!(find_first_fault(&healths), None);
}

#[test]
fn sensor_noise_counts_only_while_the_aircraft_is_stationary() {
    let render = |index| render_frame(|x, y| compute_texture(x, y) + compute_noise(x, y, index));
    let stationary = check_frames(0, render);
    assert_eq!(list_counted_indices(&stationary).len(), FRAME_COUNT as usize - 2);
    assert_eq!(find_first_fault(&stationary), None);

    let flying = check_frames(200, render);
    assert_eq!(list_counted_indices(&flying), [0, 3, 4]);
    assert_eq!(find_first_fault(&flying), Some((17, Fault::Frozen)));
}

#[test]
fn string_that_moves_against_a_clear_sky_counts() {
    let healths = check_frames(0, |index| {
        let left = 100.0 + index as f32;
        let is_string = |x, y| (left..left + 8.0).contains(&x) && (62.0..88.0).contains(&y);
        let mut stats = render_frame(|x, y| if is_string(x, y) { 60.0 } else { 200.0 });
        stats.string_boxes = vec![BoundingBox::new(left, 62.0, left + 8.0, 88.0)];
        stats
    });
    assert_eq!(list_counted_indices(&healths).len(), FRAME_COUNT as usize);
}

#[test]
fn black_or_overexposed_frame_is_blank_at_once() {
    for (level, fault) in [(10.0, Fault::Black), (250.0, Fault::Overexposed)] {
        let healths = check_frames(0, |index| render_frame(|x, y| level + compute_noise(x, y, index)));
        assert_eq!(healths, [FrameHealth { is_blank: true, fault: Some(fault) }; FRAME_COUNT as usize]);
    }
}
