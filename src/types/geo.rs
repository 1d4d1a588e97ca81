//! Geodetic positions, and their conversion to and from local north-east-down offsets.

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

// The WGS 84 ellipsoid.
const EQUATORIAL_RADIUS_M: f64 = 6_378_137.0;
const ECCENTRICITY_SQUARED: f64 = 6.694_379_990_14e-3;

/// MAVLink and the protobuf messages store angles as integers in units of 1e-7 degree.
const E7_UNITS_PER_DEGREE: f64 = 1e7;
const MAX_ABSOLUTE_HEIGHT_M: f32 = 1e5;

/// A WGS 84 position. Each height is named by its vertical datum, and is `None` if unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeoPoint {
    pub latitude_deg: f64,
    pub longitude_deg: f64,
    /// Above mean sea level.
    pub altitude_msl_m: Option<f32>,
    /// Above the take-off point.
    pub height_above_home_m: Option<f32>,
}

impl GeoPoint {
    /// Creates a point without heights from angles in units of 1e-7 degree.
    pub fn from_e7(latitude_e7: i32, longitude_e7: i32) -> Self {
        Self {
            latitude_deg: e7_to_degrees(latitude_e7),
            longitude_deg: e7_to_degrees(longitude_e7),
            altitude_msl_m: None,
            height_above_home_m: None,
        }
    }

    /// Latitude and longitude in units of 1e-7 degree.
    pub fn to_e7(&self) -> [i32; 2] {
        [self.latitude_deg, self.longitude_deg].map(|angle_deg| (angle_deg * E7_UNITS_PER_DEGREE).round() as i32)
    }

    /// Latitude and longitude in degrees, rounded to 7 decimals (about 1 cm).
    pub fn lat_lon_rounded(&self) -> [f64; 2] {
        self.to_e7().map(e7_to_degrees)
    }

    /// Whether all values are in range. (0, 0) is invalid too, because GNSS receivers report it when they have no fix.
    pub fn is_valid(&self) -> bool {
        let heights_m = [self.altitude_msl_m, self.height_above_home_m];
        self.latitude_deg.abs() <= 90.0
            && self.longitude_deg.abs() <= 180.0
            && (self.latitude_deg, self.longitude_deg) != (0.0, 0.0)
            && heights_m.iter().flatten().all(|height_m| height_m.abs() < MAX_ABSOLUTE_HEIGHT_M)
    }

    pub fn has_height(&self) -> bool {
        self.altitude_msl_m.is_some() || self.height_above_home_m.is_some()
    }

    /// The offset to the nearby point `other` in metres north, east and down (NED), in the local tangent plane.
    /// The down component is 0 if the points have no vertical datum in common.
    pub fn ned_to(&self, other: &Self) -> Vector3<f64> {
        let [north_m_per_deg, east_m_per_deg] = self.compute_metres_per_degree();
        let subtract_heights = |from: Option<f32>, to: Option<f32>| Some(f64::from(to? - from?));
        let up_m = subtract_heights(self.altitude_msl_m, other.altitude_msl_m)
            .or(subtract_heights(self.height_above_home_m, other.height_above_home_m))
            .unwrap_or(0.0);
        let north_deg = other.latitude_deg - self.latitude_deg;
        let east_deg = wrap_longitude(other.longitude_deg - self.longitude_deg);
        Vector3::new(north_deg * north_m_per_deg, east_deg * east_m_per_deg, -up_m)
    }

    /// The inverse of [`Self::ned_to`]. Unknown heights stay unknown.
    pub fn offset_by_ned(&self, ned_m: Vector3<f64>) -> Self {
        let [north_m_per_deg, east_m_per_deg] = self.compute_metres_per_degree();
        Self {
            latitude_deg: self.latitude_deg + ned_m.x / north_m_per_deg,
            longitude_deg: wrap_longitude(self.longitude_deg + ned_m.y / east_m_per_deg),
            altitude_msl_m: self.altitude_msl_m.map(|height_m| height_m - ned_m.z as f32),
            height_above_home_m: self.height_above_home_m.map(|height_m| height_m - ned_m.z as f32),
        }
    }

    /// The lengths of one degree of latitude and of longitude, from the ellipsoid's radii of curvature.
    fn compute_metres_per_degree(&self) -> [f64; 2] {
        let (sin_latitude, cos_latitude) = self.latitude_deg.to_radians().sin_cos();
        let curvature_term = 1.0 - ECCENTRICITY_SQUARED * sin_latitude * sin_latitude;
        let prime_vertical_radius_m = EQUATORIAL_RADIUS_M / curvature_term.sqrt();
        let meridian_radius_m = prime_vertical_radius_m * (1.0 - ECCENTRICITY_SQUARED) / curvature_term;
        // The lower bound prevents a division by zero at the poles.
        let parallel_radius_m = prime_vertical_radius_m * cos_latitude.max(1e-6);
        [meridian_radius_m, parallel_radius_m].map(f64::to_radians)
    }
}

fn e7_to_degrees(angle_e7: i32) -> f64 {
    f64::from(angle_e7) / E7_UNITS_PER_DEGREE
}

/// Wraps to the range from -180 to 180.
fn wrap_longitude(longitude_deg: f64) -> f64 {
    longitude_deg - 360.0 * (longitude_deg / 360.0).round()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn make_point(latitude_deg: f64, longitude_deg: f64) -> GeoPoint {
        GeoPoint { latitude_deg, longitude_deg, altitude_msl_m: Some(500.0), height_above_home_m: Some(20.0) }
    }

    #[test]
    fn ned_offset_across_antimeridian_matches_published_degree_lengths() {
        let ned = make_point(45.0, 179.9995).ned_to(&make_point(45.001, -179.9995));
        assert!((ned - Vector3::new(111.132, 78.847, 0.0)).norm() < 0.002, "{ned}");
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn ned_to_inverts_offset_by_ned(
            latitude in -85.0..85.0,
            longitude in -180.0..180.0,
            ned in prop::array::uniform3(-500.0..500.0),
        ) {
            let start = make_point(latitude, longitude);
            let ned = Vector3::from(ned);
            prop_assert!((start.ned_to(&start.offset_by_ned(ned)) - ned).norm() < 1e-3);
        }
    }
}
