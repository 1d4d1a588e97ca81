//! The directions from which a string was observed, as the bit set `Landmark::view_sectors`.

use crate::types::LineOfSight;

const SECTOR_WIDTH_DEG: f32 = 45.0;

/// The bit of the sector that holds the camera, as seen from the object of `line_of_sight`.
pub fn compute_view_sector(line_of_sight: LineOfSight) -> u8 {
    let bearing_to_camera_deg = (line_of_sight.bearing_deg + 180.0).rem_euclid(360.0);
    1_u8.rotate_left((bearing_to_camera_deg / SECTOR_WIDTH_DEG) as u32)
}

/// Whether the centres of two of `view_sectors` are at least 135° apart.
pub fn has_opposite_views(view_sectors: u8) -> bool {
    view_sectors & (view_sectors.rotate_left(3) | view_sectors.rotate_left(4)) != 0
}
