//! Classifies how much a tower's lattice and its other strings interfere with the view of a string.

use super::{Camera, InsulatorString, Tower};

/// A line of sight that passes the tower's axis within this horizontal distance crosses the lattice of its body.
const BODY_RADIUS_M: f64 = 1.0;
/// Within this distance, the lattice is next to the string in the image.
const CLUTTER_RADIUS_M: f64 = 1.5;
/// Two strings overlap if their boxes share this fraction of the smaller, with one widened by its thickness.
const MIN_STRING_OVERLAP: f32 = 0.2;

#[derive(Clone, Copy, PartialEq)]
pub enum Occlusion {
    Clear,
    /// The lattice is behind the string or next to it.
    Cluttered,
    BehindLattice,
    InFrontOfString,
    BehindString,
}

impl Occlusion {
    /// `string` is one of the strings of `tower`.
    pub fn classify(string: &InsulatorString, tower: &Tower, camera: &Camera) -> Self {
        let to_string = (string.midpoint() - camera.position()).xy();
        if let Some(other) = find_overlapping_string(string, tower, camera) {
            let is_in_front = to_string.norm() < (other.midpoint() - camera.position()).xy().norm();
            return if is_in_front { Self::InFrontOfString } else { Self::BehindString };
        }
        let to_axis = (tower.position - camera.position()).xy();
        let axis_distance_m = to_string.normalize().perp(&to_axis).abs();
        let is_behind_axis = to_axis.dot(&to_string) < to_string.norm_squared();
        if is_behind_axis && axis_distance_m < BODY_RADIUS_M {
            Self::BehindLattice
        } else if axis_distance_m < CLUTTER_RADIUS_M {
            Self::Cluttered
        } else {
            Self::Clear
        }
    }

    /// Whether something is in front of the string.
    pub fn hides_string(self) -> bool {
        matches!(self, Self::BehindLattice | Self::BehindString)
    }
}

fn find_overlapping_string<'a>(
    string: &InsulatorString,
    tower: &'a Tower,
    camera: &Camera,
) -> Option<&'a InsulatorString> {
    let mut widened_bbox = string.project_bbox(camera)?;
    let thickness_px = string.project_thickness_px(camera) as f32;
    widened_bbox.left -= thickness_px;
    widened_bbox.right += thickness_px;
    tower.strings.iter().filter(|other| other.start != string.start).find(|other| {
        other
            .project_bbox(camera)
            .is_some_and(|bbox| bbox.intersection_over_smaller(&widened_bbox) > MIN_STRING_OVERLAP)
    })
}
