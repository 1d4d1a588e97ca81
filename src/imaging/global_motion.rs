//! Estimates the camera motion between consecutive frames by phase correlation, and detects scene cuts.

use super::phase_correlation::{Spectrum, SpectrumExtractor};
use crate::types::{CameraMotion, MonotonicTime, Size};

/// A lower correlation peak is no match. Unrelated images peak at about 4 standard deviations of the surface.
const MIN_PEAK_SIGMAS: f32 = 6.5;
/// A peak from this height indicates a stable view. Between similar frames it is several times higher.
const STRONG_PEAK_SIGMAS: f32 = 15.0;
/// A complete change of view within this interval is a cut. In a longer one, the camera may have turned or zoomed.
const MAX_CUT_INTERVAL_S: f64 = 0.15;

struct FrameState {
    spectrum: Spectrum,
    size: Size,
    captured_at: MonotonicTime,
    /// Whether this frame had a strong correlation peak with its predecessor.
    is_stable: bool,
    /// The predecessor's spectrum, if that frame was stable and this one does not match it: a possible cut.
    spectrum_before_cut: Option<Spectrum>,
}

#[derive(Default)]
pub struct GlobalMotionEstimator {
    correlator: SpectrumExtractor,
    previous: Option<FrameState>,
}

impl GlobalMotionEstimator {
    /// Makes the next frame a scene cut.
    pub fn reset(&mut self) {
        self.previous = None;
    }

    /// Returns the motion from the previous frame to the one with `spectrum`. The first frame is a scene cut, as is a
    /// change of `size`.
    ///
    /// A cut ends every track, so any other is reported one frame late, once one stable view has been followed by a
    /// different stable view. A corrupt frame or a fast roll is only [`CameraMotion::Unknown`].
    pub fn estimate_motion(&mut self, spectrum: Spectrum, size: Size, captured_at: MonotonicTime) -> CameraMotion {
        let mut current = FrameState { spectrum, size, captured_at, is_stable: false, spectrum_before_cut: None };
        let motion = match self.previous.take() {
            Some(previous) if previous.size == size => self.compare_frames(previous, &mut current),
            _ => CameraMotion::SceneCut,
        };
        self.previous = Some(current);
        motion
    }

    /// Also sets `current.is_stable` and `current.spectrum_before_cut`.
    fn compare_frames(&self, previous: FrameState, current: &mut FrameState) -> CameraMotion {
        let peak = self.correlator.correlate_spectra(&previous.spectrum, &current.spectrum, current.size);
        current.is_stable = peak.height_sigmas >= STRONG_PEAK_SIGMAS;
        if peak.height_sigmas < MIN_PEAK_SIGMAS {
            if previous.is_stable && current.captured_at - previous.captured_at < MAX_CUT_INTERVAL_S {
                current.spectrum_before_cut = Some(previous.spectrum);
            }
            return CameraMotion::Unknown;
        }
        if current.is_stable
            && let Some(spectrum_before_cut) = &previous.spectrum_before_cut
        {
            let peak_across_cut =
                self.correlator.correlate_spectra(spectrum_before_cut, &current.spectrum, current.size);
            if peak_across_cut.height_sigmas < MIN_PEAK_SIGMAS {
                return CameraMotion::SceneCut;
            }
        }
        CameraMotion::FromImage(peak.translation)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FRAME_SIZE: Size = Size::new(320, 180);

    /// Renders the RGBA frame whose top left corner is at (`left`, `top`) in a scene of block noise behind a row of
    /// identical vertical bars, 30 pixels apart.
    fn render_frame(left: i32, top: i32) -> Vec<u8> {
        let noise =
            |x: i32, y: i32| crc32fast::hash(&(i64::from(x) * 7919 + i64::from(y)).pow(2).to_le_bytes()) as u8 / 4;
        let compute_level = |x: i32, y: i32| match (x.rem_euclid(30), y) {
            (0..8, 50..130) => 250,
            _ => noise(x.div_euclid(4), y.div_euclid(4)) + noise(x.div_euclid(13) + 999, y.div_euclid(13)),
        };
        let (width, height) = (FRAME_SIZE.width as i32, FRAME_SIZE.height as i32);
        (0..height).flat_map(|y| (0..width).flat_map(move |x| [compute_level(x + left, y + top); 4])).collect()
    }

    /// Returns the motion between each pair of consecutive `frames`.
    fn estimate_motions(frames: &[&[u8]], frame_interval_s: f64) -> Vec<CameraMotion> {
        let mut extractor = SpectrumExtractor::default();
        let mut estimator = GlobalMotionEstimator::default();
        let mut motions = Vec::new();
        for (index, rgba) in frames.iter().enumerate() {
            let spectrum = extractor.compute_spectrum(rgba, FRAME_SIZE);
            let captured_at = MonotonicTime(index as f64 * frame_interval_s);
            motions.push(estimator.estimate_motion(spectrum, FRAME_SIZE, captured_at));
        }
        motions.split_off(1)
    }

    fn count_cuts(frames: &[&[u8]], frame_interval_s: f64) -> usize {
        estimate_motions(frames, frame_interval_s).iter().filter(|motion| **motion == CameraMotion::SceneCut).count()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::proptest_config() })]

        #[test]
        fn pan_of_up_to_a_third_of_the_frame_is_measured_within_one_pixel(x in -107..107, y in -30..30) {
            let motions = estimate_motions(&[&render_frame(0, 0), &render_frame(x, y)], 0.33);
            let CameraMotion::FromImage(affine) = motions[0] else { panic!("no translation in {motions:?}") };
            prop_assert!((affine.translation.x + x as f32).abs() < 1.0, "{affine:?}");
            prop_assert!((affine.translation.y + y as f32).abs() < 1.0, "{affine:?}");
        }
    }

    #[test]
    fn only_a_sudden_and_persistent_scene_change_is_a_cut() {
        let scene_a = render_frame(0, 1000);
        let scene_b = render_frame(5000, 3000);
        let scene_c = render_frame(9000, 7000);
        let uniform = vec![200; FRAME_SIZE.pixel_count() * 4];
        assert_eq!(count_cuts(&[&scene_a, &scene_a, &scene_b, &scene_b, &scene_b], 0.033), 1);
        assert_eq!(count_cuts(&[&scene_a, &scene_a, &scene_b, &scene_b, &scene_b], 0.33), 0, "low frame rate");
        assert_eq!(count_cuts(&[&scene_a, &scene_a, &scene_b, &scene_a, &scene_a], 0.033), 0, "corrupt frame");
        assert_eq!(count_cuts(&[&scene_a, &scene_a, &scene_b, &scene_c, &scene_a, &scene_b], 0.033), 0, "fast roll");
        assert_eq!(estimate_motions(&[&scene_a, &uniform, &uniform], 0.033), [CameraMotion::Unknown; 2]);
    }
}
