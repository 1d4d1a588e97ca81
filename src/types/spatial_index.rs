//! An R-tree of circles on the Earth's surface.

use std::collections::HashMap;
use std::hash::Hash;

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::GeoPoint;

/// Below the ellipsoid's smallest radius of curvature, so that no distance on this sphere exceeds the true one.
const SPHERE_RADIUS_M: f64 = 6_330_000.0;

/// Earth-centred coordinates have no discontinuity at the antimeridian or the poles.
type Cube = Rectangle<[f64; 3]>;

/// Holds at most one circle for each key.
pub struct SpatialIndex<Key> {
    tree: RTree<GeomWithData<Cube, Key>>,
    cubes_by_key: HashMap<Key, Cube>,
}

impl<Key> Default for SpatialIndex<Key> {
    fn default() -> Self {
        Self { tree: RTree::new(), cubes_by_key: HashMap::new() }
    }
}

impl<Key: Copy + Eq + Hash> SpatialIndex<Key> {
    /// Faster than inserting the points one by one. The keys must be distinct.
    pub fn from_points(points: impl IntoIterator<Item = (Key, GeoPoint)>) -> Self {
        let entries: Vec<_> =
            points.into_iter().map(|(key, point)| GeomWithData::new(compute_cube(&point, 0.0), key)).collect();
        let cubes_by_key = entries.iter().map(|entry| (entry.data, *entry.geom())).collect();
        Self { tree: RTree::bulk_load(entries), cubes_by_key }
    }

    /// Replaces the circle of `key`.
    pub fn insert(&mut self, key: Key, centre: &GeoPoint, radius_m: f64) {
        let cube = compute_cube(centre, radius_m);
        if self.cubes_by_key.get(&key) != Some(&cube) {
            self.remove(key);
            self.cubes_by_key.insert(key, cube);
            self.tree.insert(GeomWithData::new(cube, key));
        }
    }

    pub fn remove(&mut self, key: Key) {
        if let Some(cube) = self.cubes_by_key.remove(&key) {
            self.tree.remove(&GeomWithData::new(cube, key));
        }
    }

    /// The keys whose circles intersect the given one, in no particular order. The result may include circles that
    /// are up to 1.75 times as far, because their bounding cubes are compared.
    pub fn query(&self, centre: &GeoPoint, radius_m: f64) -> impl Iterator<Item = Key> + use<'_, Key> {
        let cube = compute_cube(centre, radius_m);
        let envelope = AABB::from_corners(cube.lower(), cube.upper());
        self.tree.locate_in_envelope_intersecting(envelope).map(|entry| entry.data)
    }
}

fn compute_cube(centre: &GeoPoint, radius_m: f64) -> Cube {
    let (sin_latitude, cos_latitude) = centre.latitude_deg.to_radians().sin_cos();
    let (sin_longitude, cos_longitude) = centre.longitude_deg.to_radians().sin_cos();
    let direction = [cos_latitude * cos_longitude, cos_latitude * sin_longitude, sin_latitude];
    // `min` also replaces NaN, on which the tree would panic.
    let half_side_m = radius_m.abs().min(2.0 * SPHERE_RADIUS_M);
    let compute_corner = |offset_m: f64| direction.map(|component| component * SPHERE_RADIUS_M + offset_m);
    Rectangle::from_corners(compute_corner(-half_side_m), compute_corner(half_side_m))
}

#[cfg(test)]
mod tests {
    use nalgebra::Vector3;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn query_returns_near_points_and_omits_far_points(
            latitude_e7 in -850_000_000..850_000_000,
            longitude_e7 in prop_oneof![Just(1_800_000_000), -1_800_000_000..1_800_000_000],
            bearing_rad in 0.0..6.3_f64,
        ) {
            let centre = GeoPoint::from_e7(latitude_e7, longitude_e7);
            let direction = Vector3::new(bearing_rad.cos(), bearing_rad.sin(), 0.0);
            let points = [30, 54].map(|distance_m| (distance_m, centre.offset_by_ned(direction * f64::from(distance_m))));
            let keys: Vec<_> = SpatialIndex::from_points(points).query(&centre, 30.0).collect();
            prop_assert_eq!(keys, [30]);
        }
    }
}
