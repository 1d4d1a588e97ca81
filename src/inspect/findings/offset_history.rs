//! Detects identity switches of a defect track from its offset along its string.
//!
//! A track may switch to a neighbouring defect, most often while two strings cross in the image. Only the samples
//! whose offset matches the offset in the keyframe describe the finding.

use std::collections::BTreeMap;

use nalgebra::{Vector2, Vector3};

use crate::inspect::Observation;
use crate::types::{BoundingBox, MonotonicTime, StringOffset, estimate_thickness_px};

/// The median of this many offsets is stable to a fraction of a disc.
const MEDIAN_WINDOW_SIZE: usize = 7;
/// Fewer alternations than this are as likely to come from an inaccurate string box as from two defects.
const MIN_INTERLEAVED_SAMPLE_COUNT: usize = 3;
/// The thickness of a slanted string is overestimated, so it raises a defect's extent to at most this.
const MAX_DISC_EXTENT: f32 = 0.12;

/// A defect's offset along the string of one tracklet.
#[derive(Clone, Copy)]
pub struct TrackletOffset {
    pub tracklet_id: u64,
    pub offset: StringOffset,
}

pub struct OffsetSample {
    pub time: MonotonicTime,
    pub tracklet_offset: TrackletOffset,
}

/// The offsets of one defect within one submap.
pub struct OffsetHistory {
    /// In chronological order.
    samples: Vec<OffsetSample>,
    /// `None` if the keyframe precedes the samples, in which case the first samples are the reference.
    keyframe_time: Option<MonotonicTime>,
}

/// The part of an [`OffsetHistory`] whose offsets match the offset in the keyframe.
pub struct InlierSegment {
    /// The tracklet with the most inlier samples, and the median offset of the inliers of all tracklets.
    pub parent_string: Option<TrackletOffset>,
    /// The number of inlier samples on each tracklet.
    pub sample_counts_by_tracklet_id: BTreeMap<u64, usize>,
    pub outlier_intervals: OutlierIntervals,
}

/// The time intervals in which a track followed a different defect, in chronological order.
#[derive(Default)]
pub struct OutlierIntervals(Vec<OpenInterval>);

/// Excludes both `start` and `end`.
struct OpenInterval {
    start: MonotonicTime,
    end: MonotonicTime,
}

impl OutlierIntervals {
    pub fn contains(&self, time: MonotonicTime) -> bool {
        let index = self.0.partition_point(|interval| interval.end <= time);
        self.0.get(index).is_some_and(|interval| interval.start < time)
    }
}

impl OffsetHistory {
    pub fn new(samples: Vec<OffsetSample>, keyframe_time: Option<MonotonicTime>) -> Self {
        Self { samples, keyframe_time }
    }

    /// A sample is an outlier if its median-filtered offset is more than one disc from the keyframe's.
    pub fn find_inlier_segment(&self) -> InlierSegment {
        let keyframe_offset = self.compute_keyframe_offset();

        let mut outlier_intervals = Vec::new();
        let mut inlier_offsets = Vec::new();
        let mut sample_counts_by_tracklet_id = BTreeMap::new();
        for (index, sample) in self.samples.iter().enumerate() {
            if let Some(filtered_offset) = self.compute_window_median(index)
                && let Some(keyframe_offset) = keyframe_offset
                && filtered_offset.is_over_one_disc_from(&keyframe_offset)
            {
                outlier_intervals.push(self.get_interval_around(index));
            } else {
                let TrackletOffset { tracklet_id, offset } = sample.tracklet_offset;
                inlier_offsets.push(offset);
                *sample_counts_by_tracklet_id.entry(tracklet_id).or_default() += 1;
            }
        }
        InlierSegment {
            parent_string: select_parent_string(&sample_counts_by_tracklet_id, inlier_offsets),
            sample_counts_by_tracklet_id,
            outlier_intervals: OutlierIntervals(outlier_intervals),
        }
    }

    /// Whether the two defects were repeatedly detected in alternation, at different offsets on one string. Defects
    /// in different tiles are distinct by this test, although no frame shows both.
    pub fn is_interleaved_with(&self, other: &Self) -> bool {
        let mut separate_count = 0;
        let mut coincident_count = 0;
        for samples in self.samples.windows(2) {
            let Some(between) =
                other.samples.get(other.samples.partition_point(|sample| sample.time < samples[0].time))
            else {
                break;
            };
            let [first, second] = [&samples[0], between].map(|sample| sample.tracklet_offset);
            if between.time < samples[1].time && first.tracklet_id == second.tracklet_id {
                if first.offset.is_over_one_disc_from(&second.offset) {
                    separate_count += 1;
                } else {
                    coincident_count += 1;
                }
            }
        }
        separate_count >= MIN_INTERLEAVED_SAMPLE_COUNT && separate_count > 2 * coincident_count
    }

    /// Whether the detection at `time`, which is the latest, is at the keyframe's offset. True if no offset is known.
    pub fn is_at_keyframe_offset(&self, time: MonotonicTime) -> bool {
        let Some(keyframe_offset) = self.compute_keyframe_offset() else { return true };
        self.samples.last().is_some_and(|sample| {
            sample.time == time && !sample.tracklet_offset.offset.is_over_one_disc_from(&keyframe_offset)
        })
    }

    fn compute_keyframe_offset(&self) -> Option<StringOffset> {
        self.compute_window_median(self.samples.partition_point(|sample| Some(sample.time) < self.keyframe_time))
    }

    /// The median offset of the window centred on `index`. At either end of the samples the window shifts inwards.
    fn compute_window_median(&self, index: usize) -> Option<StringOffset> {
        let max_start = self.samples.len().saturating_sub(MEDIAN_WINDOW_SIZE);
        let start = index.saturating_sub(MEDIAN_WINDOW_SIZE / 2).min(max_start);
        let window = self.samples[start..].iter().take(MEDIAN_WINDOW_SIZE);
        compute_median_offset(window.map(|sample| sample.tracklet_offset.offset).collect())
    }

    /// From the sample before `index` to the sample after it, and unbounded where there is none.
    fn get_interval_around(&self, index: usize) -> OpenInterval {
        OpenInterval {
            start: self.samples[..index].last().map_or(MonotonicTime(f64::MIN), |sample| sample.time),
            end: self.samples.get(index + 1).map_or(MonotonicTime(f64::MAX), |sample| sample.time),
        }
    }
}

/// The offset of `defect_bbox` along `string_bbox`, or `None` without a camera orientation.
pub fn compute_string_offset(
    frame: &Observation,
    defect_bbox: BoundingBox,
    string_bbox: BoundingBox,
) -> Option<StringOffset> {
    let orientation = frame.pose.orientation?;
    let offset_px = defect_bbox.centre() - string_bbox.centre();
    let string_size = string_bbox.size();
    // Squaring the sides gives the long side as the axis of a thin box, and a diagonal as the axis of a square one.
    let axis = string_size.component_mul(&string_size).try_normalize(1e-6)?;
    let string_length_px = string_size.dot(&axis);
    let direction = Vector2::new(axis.x.copysign(offset_px.x), axis.y.copysign(offset_px.y));
    let normalized_offset = direction * offset_px.dot(&direction) / string_length_px;
    // A string's box locates a chip or a burn mark no better than it does a missing disc.
    let disc_extent = estimate_thickness_px(string_bbox) / string_length_px;
    Some(StringOffset {
        offset: orientation.ned_from_camera.cast() * Vector3::new(0.0, normalized_offset.x, normalized_offset.y),
        extent: (defect_bbox.size().dot(&axis) / string_length_px).max(disc_extent.min(MAX_DISC_EXTENT)),
    })
}

fn select_parent_string(
    sample_counts_by_tracklet_id: &BTreeMap<u64, usize>,
    offsets: Vec<StringOffset>,
) -> Option<TrackletOffset> {
    let (&tracklet_id, _) = sample_counts_by_tracklet_id.iter().max_by_key(|(_, count)| **count)?;
    Some(TrackletOffset { tracklet_id, offset: compute_median_offset(offsets)? })
}

/// The median by length, where an offset that points against the sum of all offsets has a negative length.
fn compute_median_offset(mut offsets: Vec<StringOffset>) -> Option<StringOffset> {
    let sum: Vector3<f32> = offsets.iter().map(|sample| sample.offset).sum();
    let signed_length = |sample: &StringOffset| sample.offset.norm().copysign(sample.offset.dot(&sum));
    offsets.sort_by(|a, b| signed_length(a).total_cmp(&signed_length(b)));
    offsets.get(offsets.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One sample per second: 40 of a defect on tracklet 1, then 60 of a neighbouring defect on tracklet 2.
    fn create_history_with_id_switch(keyframe_time_s: f64) -> OffsetHistory {
        let create_sample = |frame_index: u32| {
            let (tracklet_id, down) = if frame_index < 40 { (1, -0.3) } else { (2, -0.1) };
            let noise = [0.03, -0.02, 0.0][frame_index as usize % 3];
            let offset = StringOffset { offset: Vector3::z() * (down + noise), extent: 0.1 };
            OffsetSample {
                time: MonotonicTime(f64::from(frame_index)),
                tracklet_offset: TrackletOffset { tracklet_id, offset },
            }
        };
        OffsetHistory::new((0..100).map(create_sample).collect(), Some(MonotonicTime(keyframe_time_s)))
    }

    #[test]
    fn only_alternating_samples_at_different_offsets_are_interleaved() {
        let create_history = |start_s: f64, down: f32| {
            let offset = StringOffset { offset: Vector3::z() * down, extent: 0.1 };
            let create_sample = |index: u32| OffsetSample {
                time: MonotonicTime(start_s + f64::from(index)),
                tracklet_offset: TrackletOffset { tracklet_id: 1, offset },
            };
            OffsetHistory::new((0..10).map(create_sample).collect(), None)
        };
        let history = create_history(0.0, 0.1);
        assert!(history.is_interleaved_with(&create_history(0.5, 0.25)));
        assert!(!history.is_interleaved_with(&create_history(0.5, 0.12)));
        assert!(!history.is_interleaved_with(&create_history(10.5, 0.25)));
    }

    #[test]
    fn inlier_segment_contains_keyframe_after_id_switch() {
        for (keyframe_time_s, expected_parent, outlier_time_s) in [(5.0, (1, -0.3), 70.0), (80.0, (2, -0.1), 20.0)] {
            let segment = create_history_with_id_switch(keyframe_time_s).find_inlier_segment();
            let parent = segment.parent_string.unwrap();
            assert_eq!((parent.tracklet_id, parent.offset.offset.z), expected_parent);
            assert!(segment.outlier_intervals.contains(MonotonicTime(outlier_time_s)));
            assert!(!segment.outlier_intervals.contains(MonotonicTime(keyframe_time_s)));
        }
    }
}
