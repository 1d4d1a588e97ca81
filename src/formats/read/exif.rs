//! Reads the camera pose of a still image from its EXIF tags and DJI's XMP properties.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use exif::{Exif, In, Tag, Value};
use image::{ImageDecoder, ImageReader};
use roxmltree::Document;

use super::camera_clock::build_timed_pose;
use super::exif_time::parse_capture_time;
use crate::types::{CameraOrientation, CameraPose, GeoPoint, GnssFix, Size, Zoom};

/// A 35 mm equivalent focal length is defined by the sensor diagonal. This is the corresponding long side of a 4:3
/// sensor, as drones have. Cropping to 16:9 does not change the long side.
const EQUIVALENT_LONG_SIDE_MM: f64 = 34.6;
/// The maximum yaw, relative to the aircraft, of a gimbal that cannot pan.
const MAX_FIXED_GIMBAL_YAW_DEG: f64 = 5.0;

/// `image_size` is the size after applying the EXIF orientation. Missing or unreadable values are left unknown.
pub fn read_pose(path: &Path, image_size: Size) -> CameraPose {
    let Some(tags) = read_exif(path) else { return CameraPose::default() };
    let xmp_text = read_xmp(path).unwrap_or_default();
    let xmp = Document::parse(xmp_text.trim_end_matches('\0')).ok();
    let height_above_home_m = xmp.as_ref().and_then(|xmp| find_xmp_number(xmp, "RelativeAltitude"));
    CameraPose {
        fix: parse_fix(&tags, height_above_home_m),
        orientation: xmp.as_ref().and_then(|xmp| parse_orientation(&tags, xmp)),
        zoom: parse_focal_length_normalized(&tags, image_size).map_or(Zoom::NotReported, Zoom::FocalLength),
        ..build_timed_pose(parse_capture_time(&tags, xmp.as_ref().and_then(|xmp| find_xmp_text(xmp, "UTCAtExposure"))))
    }
}

fn read_exif(path: &Path) -> Option<Exif> {
    let mut reader = BufReader::new(File::open(path).ok()?);
    exif::Reader::new().read_from_container(&mut reader).ok()
}

fn read_xmp(path: &Path) -> Option<String> {
    let mut decoder = ImageReader::open(path).ok()?.with_guessed_format().ok()?.into_decoder().ok()?;
    String::from_utf8(decoder.xmp_metadata().ok()??).ok()
}

/// The value of the XMP property `name`, which can be an XML attribute or an element.
fn find_xmp_text<'a>(xmp: &'a Document, name: &str) -> Option<&'a str> {
    let text =
        xmp.descendants().find_map(|node| match node.attributes().find(|attribute| attribute.name() == name) {
            Some(attribute) => Some(attribute.value()),
            None if node.tag_name().name() == name => node.text(),
            None => None,
        })?;
    Some(text.trim())
}

fn find_xmp_number(xmp: &Document, name: &str) -> Option<f64> {
    find_xmp_text(xmp, name)?.parse().ok().filter(|value: &f64| value.is_finite())
}

/// Status "V" (void) marks a stale position and time.
pub(super) fn is_gps_void(tags: &Exif) -> bool {
    get_ascii(tags, Tag::GPSStatus) == Some(b"V")
}

fn parse_fix(tags: &Exif, height_above_home_m: Option<f64>) -> Option<GnssFix> {
    if is_gps_void(tags) {
        return None;
    }
    let point = GeoPoint {
        latitude_deg: parse_degrees(tags, Tag::GPSLatitude, Tag::GPSLatitudeRef)?,
        longitude_deg: parse_degrees(tags, Tag::GPSLongitude, Tag::GPSLongitudeRef)?,
        // The datum of GPSAltitude is unknown: drones write a barometric, ellipsoidal or geoid height.
        altitude_msl_m: None,
        height_above_home_m: height_above_home_m.map(|height_m| height_m as f32),
    };
    point.is_valid().then_some(GnssFix::with_default_sigma(point))
}

fn parse_orientation(tags: &Exif, xmp: &Document) -> Option<CameraOrientation> {
    let heading_deg = find_xmp_number(xmp, "FlightYawDegree")?;
    let roll_deg = find_xmp_number(xmp, "GimbalRollDegree")?;
    let pitch_deg = find_xmp_number(xmp, "GimbalPitchDegree")?;
    let gimbal_yaw_deg = find_xmp_number(xmp, "GimbalYawDegree")?;
    // DJI's built-in cameras, whose model names start with FC, point along the aircraft's heading. Some report their
    // yaw relative to the aircraft instead of north, and it then stays near zero.
    let is_built_in_camera = get_ascii(tags, Tag::Model).is_some_and(|model| model.starts_with(b"FC"));
    let is_yaw_relative = is_built_in_camera && gimbal_yaw_deg.abs() < MAX_FIXED_GIMBAL_YAW_DEG;
    let yaw_deg = if is_yaw_relative { heading_deg } else { gimbal_yaw_deg };
    Some(CameraOrientation::from_euler_deg([roll_deg, pitch_deg, yaw_deg], heading_deg))
}

/// The focal length divided by the image width, including digital zoom.
fn parse_focal_length_normalized(tags: &Exif, image_size: Size) -> Option<f64> {
    let focal_length_field = tags.get_field(Tag::FocalLengthIn35mmFilm, In::PRIMARY)?;
    let equivalent_mm = focal_length_field.value.get_uint(0).filter(|&length_mm| length_mm > 0)?;
    let digital_zoom = get_rationals(tags, Tag::DigitalZoomRatio)
        .and_then(|mut ratios| ratios.next())
        .filter(|&ratio| ratio > 1.0)
        .unwrap_or(1.0);
    let focal_length_per_long_side = f64::from(equivalent_mm) / EQUIVALENT_LONG_SIDE_MM * digital_zoom;
    let long_side_px = image_size.width.max(image_size.height);
    let normalized = focal_length_per_long_side * f64::from(long_side_px) / f64::from(image_size.width);
    normalized.is_finite().then_some(normalized)
}

/// Converts degrees, minutes and seconds to decimal degrees, negative in the south and the west.
fn parse_degrees(tags: &Exif, angle_tag: Tag, hemisphere_tag: Tag) -> Option<f64> {
    let degrees = super::dms::sum_dms_components(get_rationals(tags, angle_tag)?);
    let hemisphere = get_ascii(tags, hemisphere_tag)?.first()?;
    Some(if b"SsWw".contains(hemisphere) { -degrees } else { degrees })
}

pub(super) fn get_rationals(tags: &Exif, tag: Tag) -> Option<impl Iterator<Item = f64>> {
    let Value::Rational(rationals) = &tags.get_field(tag, In::PRIMARY)?.value else { return None };
    Some(rationals.iter().map(exif::Rational::to_f64))
}

pub(super) fn get_ascii(tags: &Exif, tag: Tag) -> Option<&[u8]> {
    let Value::Ascii(strings) = &tags.get_field(tag, In::PRIMARY)?.value else { return None };
    strings.first().map(Vec::as_slice)
}
