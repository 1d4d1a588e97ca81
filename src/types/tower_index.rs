//! A set of towers, with lookup by position and by name.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::{GeoPoint, Position, SpatialIndex, Tower, TowerId};

#[derive(Default)]
pub struct TowerIndex {
    towers_by_id: HashMap<TowerId, Tower>,
    ids_by_name_key: HashMap<String, BTreeSet<TowerId>>,
    positions: SpatialIndex<TowerId>,
}

impl TowerIndex {
    pub fn new(towers: Vec<Tower>) -> Self {
        let towers_by_id: HashMap<_, _> = towers.into_iter().map(|tower| (tower.id(), tower)).collect();
        let mut ids_by_name_key = HashMap::<_, BTreeSet<_>>::new();
        for (&id, tower) in &towers_by_id {
            ids_by_name_key.entry(Self::to_name_key(&tower.name)).or_default().insert(id);
        }
        let positions = SpatialIndex::from_points(towers_by_id.iter().map(|(&id, tower)| (id, tower.position)));
        Self { towers_by_id, ids_by_name_key, positions }
    }

    pub fn insert(&mut self, tower: Tower) {
        let id = tower.id();
        self.remove(id);
        self.ids_by_name_key.entry(Self::to_name_key(&tower.name)).or_default().insert(id);
        self.positions.insert(id, &tower.position, 0.0);
        self.towers_by_id.insert(id, tower);
    }

    pub fn remove(&mut self, id: TowerId) {
        let Some(tower) = self.towers_by_id.remove(&id) else { return };
        self.ids_by_name_key.entry(Self::to_name_key(&tower.name)).or_default().remove(&id);
        self.positions.remove(id);
    }

    pub fn get(&self, id: TowerId) -> Option<&Tower> {
        self.towers_by_id.get(&id)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Tower> {
        self.towers_by_id.values()
    }

    /// The towers within `radius_m` of `centre`, nearest first.
    pub fn find_within(&self, centre: &GeoPoint, radius_m: f64) -> Vec<&Tower> {
        let mut towers: Vec<_> = self
            .positions
            .query(centre, radius_m)
            .map(|id| (self.towers_by_id[&id].horizontal_distance_m(centre), id))
            .filter(|(distance_m, _)| *distance_m <= radius_m)
            .collect();
        towers.sort_by(|(a_m, a_id), (b_m, b_id)| a_m.total_cmp(b_m).then(a_id.cmp(b_id)));
        towers.iter().map(|(_, id)| &self.towers_by_id[id]).collect()
    }

    /// The towers that are near enough to carry a string or a defect at `position`.
    pub fn find_in_range(&self, position: &Position) -> Vec<&Tower> {
        self.find_within(&position.point, Tower::MAX_STRING_DISTANCE_M + f64::from(position.error_m))
    }

    /// The towers that a name may refer to, because two lines may each have a tower of that name.
    pub fn find_by_name(&self, name: &str) -> Vec<&Tower> {
        let ids = self.ids_by_name_key.get(&Self::to_name_key(name));
        ids.into_iter().flatten().map(|id| &self.towers_by_id[id]).collect()
    }

    /// The towers named by the innermost directory of the file `path` that names any. If another of its directories
    /// names the line of some of them, only those are returned.
    pub fn find_by_directory(&self, path: &str) -> Vec<&Tower> {
        let mut towers_by_directory = Self::iter_directory_names(path).map(|name| self.find_by_name(name));
        let mut towers = towers_by_directory.find(|towers| !towers.is_empty()).unwrap_or_default();
        let directory_keys: Vec<_> = Self::iter_directory_names(path).map(Self::to_name_key).collect();
        let is_on_named_line = |tower: &&Tower| {
            tower.line.as_deref().is_some_and(|line| directory_keys.contains(&Self::to_name_key(line)))
        };
        if towers.iter().any(is_on_named_line) {
            towers.retain(is_on_named_line);
        }
        towers
    }

    /// The names of the directories of `path` that can name a tower or a line, innermost first.
    ///
    /// Directories are also named after dates and counters, so a bare number qualifies only as the file's own
    /// directory, and not below another bare number.
    pub fn iter_directory_names(path: &str) -> impl Iterator<Item = &str> {
        let names: Vec<_> =
            Path::new(path).ancestors().skip(1).filter_map(|directory| directory.file_name()?.to_str()).collect();
        let is_number = |name: &str| name.bytes().all(|byte| byte.is_ascii_digit());
        let is_below_number = names.get(1).is_some_and(|name| is_number(name));
        let qualifies = move |(depth, name): &(usize, &str)| !is_number(name) || (*depth == 0 && !is_below_number);
        names.into_iter().enumerate().filter(qualifies).map(|(_, name)| name)
    }

    /// Names are compared without regard to letter case, or to the separators that a file name may have in place of
    /// a slash or a space.
    pub fn to_name_key(name: &str) -> String {
        let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        words.join(" ").to_lowercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directory_names_a_tower_unless_it_is_part_of_a_date() {
        let make_tower = |name: &str, line: &str, latitude_e7| Tower {
            line: Some(line.into()),
            ..Tower::new(name, GeoPoint::from_e7(latitude_e7, 0))
        };
        let index =
            TowerIndex::new(vec![make_tower("15", "A", 1), make_tower("15", "B", 2), make_tower("L4/17", "A", 3)]);
        for (path, expected_count) in [
            ("/job/15/photo.jpg", 2),
            ("/job/b/15/photo.jpg", 1),
            ("/job/l4_17/zoom/photo.jpg", 1),
            ("/2027/11/15/photo.jpg", 0),
            ("/job/15/DCIM/photo.jpg", 0),
        ] {
            assert_eq!(index.find_by_directory(path).len(), expected_count, "{path}");
        }
    }
}
