//! Selects the samples of a time series between which a timestamp is interpolated.

use nalgebra::UnitQuaternion;

/// Samples further than this from the query time, in either direction, are ignored. The slowest telemetry is 1 Hz.
const MAX_SAMPLE_AGE_S: f64 = 1.5;

/// The samples before and after a query time. If only one is usable, it is both `before` and `after`.
pub struct SampleBracket<T> {
    pub before: T,
    pub after: T,
    /// The interpolation weight: 0 at `before`, 1 at `after`.
    pub fraction: f64,
    /// With one sample, the query time minus the sample time. With two samples, 0.
    pub extrapolation_s: f64,
    /// The length of the interval without data: the time between two samples, or twice the distance to a single one.
    pub gap_s: f64,
}

impl<T: Copy> SampleBracket<T> {
    /// `get_sample(index)` returns a sample's time in seconds and its value. `next_index` is the index of the first
    /// sample after `time_s`. Returns `None` if no sample is within `MAX_SAMPLE_AGE_S`.
    pub fn find(time_s: f64, next_index: usize, get_sample: impl Fn(usize) -> Option<(f64, T)>) -> Option<Self> {
        let get_usable_sample = |index: usize| {
            get_sample(index).filter(|(sample_time_s, _)| (sample_time_s - time_s).abs() <= MAX_SAMPLE_AGE_S)
        };
        let previous_sample = next_index.checked_sub(1).and_then(get_usable_sample);
        let next_sample = get_usable_sample(next_index);
        match (previous_sample, next_sample) {
            (Some((start_s, before)), Some((end_s, after))) => {
                let gap_s = end_s - start_s;
                Some(Self { before, after, fraction: (time_s - start_s) / gap_s, extrapolation_s: 0.0, gap_s })
            }
            (Some((sample_time_s, value)), None) | (None, Some((sample_time_s, value))) => {
                let extrapolation_s = time_s - sample_time_s;
                let gap_s = 2.0 * extrapolation_s.abs();
                Some(Self { before: value, after: value, fraction: 0.0, extrapolation_s, gap_s })
            }
            (None, None) => None,
        }
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> SampleBracket<U> {
        let Self { before, after, fraction, extrapolation_s, gap_s } = self;
        SampleBracket { before: convert(before), after: convert(after), fraction, extrapolation_s, gap_s }
    }
}

impl SampleBracket<UnitQuaternion<f64>> {
    /// Spherical linear interpolation (slerp). Returns `before` where slerp is undefined.
    pub fn interpolate_rotation(&self) -> UnitQuaternion<f64> {
        self.before.try_slerp(&self.after, self.fraction, 1e-9).unwrap_or(self.before)
    }
}
