//! A tower of the power line, and the association of a position with a tower.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{GeoPoint, Position};

/// A tower of the utility's tower list. Its position identifies it; the name is a label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tower {
    pub name: String,
    /// The position of the tower base.
    #[serde(rename = "foot")]
    pub position: GeoPoint,
    /// The number of insulator strings, if the list gives it.
    #[serde(rename = "strings")]
    pub string_count: Option<u32>,
    /// The name of the power line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// The list's other columns, as (header, value), in the list's order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attributes: Vec<(String, String)>,
}

/// A tower's position in units of 1e-7 degree. Its text form is `LATITUDE_LONGITUDE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct TowerId([i32; 2]);

impl Tower {
    /// Two positions within this distance are the same tower.
    pub const MAX_SAME_TOWER_DISTANCE_M: f64 = 15.0;
    /// The maximum horizontal distance from a tower's position to one of its strings. It covers the cross-arms of
    /// the largest towers and the position error of a list that was digitised from maps.
    pub const MAX_STRING_DISTANCE_M: f64 = 30.0;
    /// The greatest horizontal distance of a string from the centre of its tower.
    const MAX_CROSS_ARM_LENGTH_M: f64 = 18.0;

    /// A tower of which nothing else is known.
    pub fn new(name: impl Into<String>, position: GeoPoint) -> Self {
        Self { name: name.into(), position, string_count: None, line: None, attributes: Vec::new() }
    }

    pub fn id(&self) -> TowerId {
        TowerId::from_position(&self.position)
    }

    /// The tower of a defect at `position`, or `None` unless all other towers are ruled out. A repair crew that is
    /// sent to the wrong tower would find no defect and close the work order.
    pub fn find_unique_tower<'a>(towers: impl IntoIterator<Item = &'a Self>, position: &Position) -> Option<&'a Self> {
        match Self::find_candidate_towers(towers, position)[..] {
            [tower] => Some(tower),
            _ => None,
        }
    }

    /// Stricter than [`Self::find_unique_tower`]: the strings of another utility's tower, which is not in the list,
    /// must not count towards the coverage of a listed tower.
    pub fn find_tower_for_string<'a>(
        towers: impl IntoIterator<Item = &'a Self>,
        position: &Position,
    ) -> Option<&'a Self> {
        let max_distance_m = Self::MAX_CROSS_ARM_LENGTH_M + f64::from(position.error_m) / 2.0;
        Self::find_unique_tower(towers, position)
            .filter(|tower| tower.horizontal_distance_m(&position.point) <= max_distance_m)
    }

    /// The towers that can be the nearest to some point within `position.error_m` of `position`, nearest first.
    pub fn find_candidate_towers<'a>(towers: impl IntoIterator<Item = &'a Self>, position: &Position) -> Vec<&'a Self> {
        let radius_m = f64::from(position.error_m);
        let mut towers_in_range: Vec<_> = towers
            .into_iter()
            .map(|tower| (tower.horizontal_distance_m(&position.point), tower))
            .filter(|(distance_m, _)| *distance_m <= Self::MAX_STRING_DISTANCE_M + radius_m)
            .collect();
        towers_in_range.sort_by(|(a_m, _), (b_m, _)| a_m.total_cmp(b_m));
        let Some(&(min_distance_m, _)) = towers_in_range.first() else { return Vec::new() };
        towers_in_range
            .iter()
            .filter(|(distance_m, _)| distance_m - min_distance_m <= 2.0 * radius_m)
            .map(|(_, tower)| *tower)
            .collect()
    }

    pub fn horizontal_distance_m(&self, from: &GeoPoint) -> f64 {
        from.ned_to(&self.position).xy().norm()
    }
}

impl TowerId {
    pub fn from_position(position: &GeoPoint) -> Self {
        Self(position.to_e7())
    }

    pub fn to_position(self) -> GeoPoint {
        GeoPoint::from_e7(self.0[0], self.0[1])
    }
}

impl fmt::Display for TowerId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}_{}", self.0[0], self.0[1])
    }
}

impl From<TowerId> for String {
    fn from(id: TowerId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for TowerId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse_id = || {
            let (latitude, longitude) = text.split_once('_')?;
            Some(Self([latitude.parse().ok()?, longitude.parse().ok()?]))
        };
        parse_id().ok_or_else(|| format!("invalid tower id `{text}`, expected LATITUDE_LONGITUDE in 1e-7 degrees"))
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector3;

    use super::*;
    use crate::types::Finding;

    #[test]
    fn tower_is_associated_only_if_error_radius_excludes_all_others() {
        let position = Finding::example().position.unwrap();
        let make_tower = |name: &str, east_m| Tower::new(name, position.point.offset_by_ned(Vector3::y() * east_m));
        let find_tower_name = |towers: &[Tower], error_m| {
            Tower::find_unique_tower(towers, &Position { error_m, ..position }).map(|tower| tower.name.clone())
        };
        let parallel_lines = [make_tower("B7", -25.0), make_tower("A7", 5.0), make_tower("A8", 300.0)];
        assert_eq!(find_tower_name(&parallel_lines, 4.0).as_deref(), Some("A7"));
        assert_eq!(find_tower_name(&parallel_lines, 33.0), None);
        assert_eq!(find_tower_name(&parallel_lines[1..], 33.0).as_deref(), Some("A7"));
        assert_eq!(find_tower_name(&parallel_lines[2..], 33.0), None);
    }
}
