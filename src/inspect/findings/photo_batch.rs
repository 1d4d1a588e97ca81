//! Collects the defects of consecutive photos of one tower, for multi-view matching.

use jiff::civil::Date;
use uuid::Uuid;

use super::detection_history::DetectionHistory;
use crate::inspect::frame_stamp::FrameStamp;
use crate::inspect::geolocation::geolocator::Geolocator;
use crate::inspect::mapping::submap_builder::{MAX_RADIUS_M, MAX_TRACKS};
use crate::types::{GeoPoint, InspectionHistory, Position, Submap};

#[derive(Default)]
pub struct PhotoBatch {
    /// The camera position and the date of the first photo.
    start: Option<(GeoPoint, Option<Date>)>,
    /// The finding id and the detection of each defect, in photo order.
    defects: Vec<(Uuid, DetectionHistory)>,
    submaps: Vec<Submap>,
}

/// Findings from different photos that are the same defect.
pub struct FindingGroup {
    pub finding_ids: Vec<Uuid>,
    /// `None` if their rays cannot be triangulated.
    pub position: Option<Position>,
}

impl PhotoBatch {
    /// Whether the batch has photos, and must end before the frame of `stamp`.
    pub fn should_finish(&self, stamp: &FrameStamp) -> bool {
        let Some((start_position, start_date)) = self.start else { return false };
        !stamp.is_still
            || stamp.camera_position.is_some_and(|position| start_position.ned_to(&position).norm() > MAX_RADIUS_M)
            || !InspectionHistory::is_within_campaign_window(start_date, stamp.date)
            || self.defects.len() > MAX_TRACKS
    }

    /// Ignores a photo that has no position or no defect, and a copy of a photo of the batch.
    pub fn add_photo(&mut self, stamp: &FrameStamp, submap: &Submap, defects: Vec<(Uuid, DetectionHistory)>) {
        let (Some(position), Some((first_id, _))) = (stamp.camera_position, defects.first()) else { return };
        if self.defects.iter().all(|(finding_id, _)| finding_id != first_id) {
            self.start.get_or_insert((position, stamp.date));
            self.defects.extend(defects);
            self.submaps.push(submap.clone());
        }
    }

    pub fn submaps(&self) -> &[Submap] {
        &self.submaps
    }

    pub fn match_defects(&self, geolocator: &Geolocator) -> Vec<FindingGroup> {
        let get_history = |index: u64| &self.defects[index as usize].1;
        let ray_bundles = (0..self.defects.len() as u64).map(|index| (index, get_history(index).ray_bundle()));
        geolocator
            .associate_across_stills(ray_bundles, |a, b| get_history(a).compute_similarity(get_history(b)))
            .into_iter()
            .map(|(indices, position)| FindingGroup {
                finding_ids: indices.iter().map(|&index| self.defects[index as usize].0).collect(),
                position,
            })
            .collect()
    }
}
