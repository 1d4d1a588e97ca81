//! An object's bounding boxes over time, and the covisibility test that proves two objects distinct.

use crate::types::{BoundingBox, MonotonicTime};

/// A duplicate detection, or a brief identity switch to a neighbour, does not last this long.
const MIN_COVISIBLE_DURATION_S: f64 = 0.5;
const MIN_COVISIBLE_FRAMES: usize = 3;
/// Two defects must be covisible in more frames than the shorter history's frame count divided by this.
const MIN_COVISIBLE_FRACTION_DIVISOR: usize = 4;
/// Two boxes are separate if their intersection is less than this fraction of the smaller one.
const MAX_SEPARATE_OVERLAP: f32 = 0.5;
/// A string's box is lengthened by this factor for the covisibility test.
const STRING_EXTENSION_FACTOR: f32 = 3.0;
/// The median length of this many boxes is stable to a third of [`MAX_LOG_LENGTH_RATIO`].
const MEDIAN_WINDOW_FRAMES: usize = 7;
/// A larger change in the natural logarithm of the median box length is a scale jump.
const MAX_LOG_LENGTH_RATIO: f32 = 0.15;

/// An object's box in each frame of a submap in which it was detected.
#[derive(Default)]
pub struct BoxHistory {
    /// In chronological order.
    samples: Vec<BoxSample>,
}

struct BoxSample {
    time: MonotonicTime,
    bbox: BoundingBox,
}

impl BoxHistory {
    pub fn add_box(&mut self, time: MonotonicTime, bbox: BoundingBox) {
        self.samples.push(BoxSample { time, bbox });
    }

    pub fn frame_count(&self) -> usize {
        self.samples.len()
    }

    pub fn get_latest_box(&self) -> Option<BoundingBox> {
        Some(self.samples.last()?.bbox)
    }

    /// The times of the first and the last box.
    pub fn time_range(&self) -> Option<[MonotonicTime; 2]> {
        Some([self.samples.first()?.time, self.samples.last()?.time])
    }

    /// Whether the box length has just changed abruptly, as when a track switches between a near and a far string.
    pub fn has_scale_jump(&self) -> bool {
        let Some(recent) = self.samples.last_chunk::<{ 3 * MEDIAN_WINDOW_FRAMES }>() else { return false };
        let (before, after) = recent.split_at(2 * MEDIAN_WINDOW_FRAMES);
        (compute_median_length(before) / compute_median_length(after)).ln().abs() > MAX_LOG_LENGTH_RATIO
    }

    /// Whether two defects had separate boxes in enough of the same frames to prove that they are distinct.
    pub fn is_covisible_with(&self, other: &Self, is_still: bool) -> bool {
        let covisible_times = self.find_covisible_times(other, |bbox| bbox);
        has_min_covisibility(&covisible_times, is_still)
            && covisible_times.len() * MIN_COVISIBLE_FRACTION_DIVISOR > self.frame_count().min(other.frame_count())
    }

    /// The covisibility test for two strings. A thin string is often detected as two parts, so collinear adjacent
    /// boxes do not count as separate.
    pub fn is_covisible_with_string(&self, other: &Self, is_still: bool) -> bool {
        has_min_covisibility(&self.find_covisible_times(other, extend_long_side), is_still)
    }

    /// The times at which both histories have a box, and those boxes are separate after `transform`.
    fn find_covisible_times(&self, other: &Self, transform: fn(BoundingBox) -> BoundingBox) -> Vec<MonotonicTime> {
        let (shorter, longer) = if self.frame_count() <= other.frame_count() { (self, other) } else { (other, self) };
        let is_separate = |sample: &&BoxSample| {
            longer.find_box_at(sample.time).is_some_and(|other_bbox| {
                transform(other_bbox).intersection_over_smaller(&transform(sample.bbox)) < MAX_SEPARATE_OVERLAP
            })
        };
        shorter.samples.iter().filter(is_separate).map(|sample| sample.time).collect()
    }

    fn find_box_at(&self, time: MonotonicTime) -> Option<BoundingBox> {
        let index = self.samples.partition_point(|sample| sample.time < time);
        let sample = self.samples.get(index)?;
        (sample.time == time).then_some(sample.bbox)
    }
}

fn compute_median_length(samples: &[BoxSample]) -> f32 {
    let mut lengths: Vec<_> = samples.iter().map(|sample| sample.bbox.size().max()).collect();
    let (_, median, _) = lengths.select_nth_unstable_by(samples.len() / 2, f32::total_cmp);
    *median
}

fn extend_long_side(bbox: BoundingBox) -> BoundingBox {
    let size = bbox.size();
    let extended_size = size.map(|side| if side == size.max() { STRING_EXTENSION_FACTOR * side } else { side });
    BoundingBox::from_centre_size(bbox.centre(), extended_size)
}

/// One still image is sufficient. Video needs a minimum frame count and duration.
fn has_min_covisibility(covisible_times: &[MonotonicTime], is_still: bool) -> bool {
    let (Some(&first), Some(&last)) = (covisible_times.first(), covisible_times.last()) else { return false };
    is_still || (covisible_times.len() >= MIN_COVISIBLE_FRAMES && last - first >= MIN_COVISIBLE_DURATION_S)
}
