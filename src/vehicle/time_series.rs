//! A bounded buffer of the recent samples of one quantity, indexed by time.

use std::collections::VecDeque;

use super::time_sync::BootTime;
use crate::types::SampleBracket;

/// Longer than the time from any frame's capture to the end of its processing.
const RETENTION_S: f64 = 15.0;
const MAX_SAMPLES: usize = 4096;

pub struct TimeSeries<T> {
    /// Oldest first.
    samples: VecDeque<Sample<T>>,
}

struct Sample<T> {
    time: BootTime,
    value: T,
}

impl<T> Default for TimeSeries<T> {
    fn default() -> Self {
        Self { samples: VecDeque::new() }
    }
}

impl<T: Copy> TimeSeries<T> {
    /// Inserts a sample, which may be out of order, and drops those beyond [`RETENTION_S`] or [`MAX_SAMPLES`].
    pub fn push(&mut self, time: BootTime, value: T) {
        let index = self.find_first_index_after(time);
        self.samples.insert(index, Sample { time, value });
        while self.samples.len() > MAX_SAMPLES || time.0 - self.samples[0].time.0 > RETENTION_S {
            self.samples.pop_front();
        }
    }

    /// The samples on both sides of `time`, or `None` if no sample is near it.
    pub fn find_bracket(&self, time: BootTime) -> Option<SampleBracket<T>> {
        let get_sample = |index: usize| self.samples.get(index).map(|sample| (sample.time.0, sample.value));
        SampleBracket::find(time.0, self.find_first_index_after(time), get_sample)
    }

    fn find_first_index_after(&self, time: BootTime) -> usize {
        self.samples.partition_point(|sample| sample.time <= time)
    }
}
