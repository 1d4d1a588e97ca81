//! The strings of one photo, as landmarks on single rays or without a position.

use std::collections::BTreeMap;

use super::landmarks::{Clustering, MIN_LANDMARK_SCORE};
use super::tracklets::Tracklet;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::types::{BoundingBox, IncompleteReason, Landmark};

/// The boxes of two parts of a diagonal string meet at a corner: on both axes, their centres are about one mean box
/// size apart.
const CORNER_OFFSET_RANGE: std::ops::Range<f32> = 0.6..1.3;

/// The boxes of a photo that may all be on one string.
struct PhotoString<'a> {
    /// The tracklet with the largest box, which gives the string's position.
    tracklet: &'a Tracklet,
    tracklet_id: u64,
    /// The others.
    parts: Vec<&'a Tracklet>,
}

/// The landmarks of the photo whose strings are `tracklets_by_id`.
pub fn locate_photo_strings(tracklets_by_id: &BTreeMap<u64, Tracklet>, geolocator: &Geolocator) -> Clustering {
    let mut clustering = Clustering { landmarks: Vec::new(), probabilities_by_tracklet_id: BTreeMap::new() };
    for string in group_boxes(tracklets_by_id) {
        let Some((origin, estimate, _)) = geolocator.compute_local_estimate(&string.tracklet.ray_bundle) else {
            continue;
        };
        let is_too_far = string.tracklet.is_too_far_from(estimate.point);
        let mut probabilities = vec![0.0; clustering.landmarks.len()];
        probabilities.push(1.0);
        clustering.probabilities_by_tracklet_id.insert(string.tracklet_id, probabilities);
        clustering.landmarks.push(Landmark {
            position: estimate.to_position_estimate(origin),
            view_sectors: string.tracklet.view_sectors,
            incomplete_reason: if is_too_far {
                Some(IncompleteReason::TooFar)
            } else {
                string.find_incomplete_reason()
            },
        });
    }
    clustering
}

/// The `ObservationRecord::unlocated_strings` of the photo whose strings are `tracklets_by_id`.
pub fn list_unlocated_strings(tracklets_by_id: &BTreeMap<u64, Tracklet>) -> Vec<Option<IncompleteReason>> {
    group_boxes(tracklets_by_id).iter().map(PhotoString::find_incomplete_reason).collect()
}

/// A string is often detected as a whole and in parts, which must count once.
fn group_boxes(tracklets_by_id: &BTreeMap<u64, Tracklet>) -> Vec<PhotoString<'_>> {
    let mut tracklets: Vec<_> =
        tracklets_by_id.iter().filter(|(_, tracklet)| tracklet.compute_mean_score() >= MIN_LANDMARK_SCORE).collect();
    tracklets.sort_by(|(_, a), (_, b)| get_bbox(b).area().total_cmp(&get_bbox(a).area()));
    let mut strings: Vec<PhotoString> = Vec::new();
    for (&tracklet_id, tracklet) in tracklets {
        match strings.iter_mut().find(|string| string.may_include(tracklet)) {
            Some(string) => string.parts.push(tracklet),
            None => strings.push(PhotoString { tracklet, tracklet_id, parts: Vec::new() }),
        }
    }
    strings
}

impl PhotoString<'_> {
    fn may_include(&self, tracklet: &Tracklet) -> bool {
        self.parts.iter().chain([&self.tracklet]).any(|member| {
            !member.box_history.is_covisible_with_string(&tracklet.box_history, true)
                || are_joined_at_corner(get_bbox(member), get_bbox(tracklet))
        })
    }

    /// A part that was not examined, or has an unconfirmed defect detection, counts against the whole string. Its
    /// image quality does not, because it may be a string in the background.
    fn find_incomplete_reason(&self) -> Option<IncompleteReason> {
        let mut part_reasons = self.parts.iter().filter_map(|part| part.coverage.find_incomplete_reason());
        let part_reason = part_reasons.find(|&reason| reason == IncompleteReason::TooBrief);
        self.tracklet.coverage.find_incomplete_reason().or(part_reason)
    }
}

fn get_bbox(tracklet: &Tracklet) -> BoundingBox {
    tracklet.box_history.get_latest_box().expect("a tracklet is created with its first box")
}

fn are_joined_at_corner(first: BoundingBox, second: BoundingBox) -> bool {
    let mean_size = (first.size() + second.size()) / 2.0;
    let relative_offset = (first.centre() - second.centre()).abs().component_div(&mean_size);
    relative_offset.iter().all(|offset| CORNER_OFFSET_RANGE.contains(offset))
}
