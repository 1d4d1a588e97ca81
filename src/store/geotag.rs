//! Writes a defect's position and the capture time into a JPEG's EXIF tags.
//!
//! Only an EXIF segment directly after the start-of-image marker is recognised, which is where `with_exif` puts it.
//! The rest of the JPEG is copied without being parsed.

use std::io::Cursor;

use anyhow::Result;
use exif::experimental::Writer;
use exif::{Field, In, Rational, Tag, Value};
use jiff::Timestamp;
use jiff::tz::Offset;

use crate::types::Position;

/// Start of image.
const SOI_MARKER: &[u8] = b"\xff\xd8";
/// Starts the application segment that holds EXIF data.
const APP1_MARKER: &[u8] = b"\xff\xe1";
const EXIF_HEADER: &[u8] = b"Exif\0\0";
/// The size of a segment's big-endian length field, which the length includes.
const LENGTH_FIELD_BYTES: usize = 2;
/// `GeoPoint::to_e7` counts in units of 1e-7 degree.
const E7_SCALE: u32 = 10_000_000;

/// Returns `jpeg` with tags for `position` and `utc`, which replace those of an earlier call.
pub fn with_exif(jpeg: &[u8], position: Option<Position>, utc: Option<Timestamp>) -> Result<Vec<u8>> {
    let position_tags = position.into_iter().flat_map(build_position_tags);
    let time_tags = utc.into_iter().flat_map(build_time_tags);
    let fields: Vec<_> =
        position_tags.chain(time_tags).map(|(tag, value)| Field { tag, ifd_num: In::PRIMARY, value }).collect();
    if fields.is_empty() {
        return Ok(strip_exif(jpeg));
    }
    let tiff = encode_tiff(&fields)?;
    let segment_length = u16::try_from(LENGTH_FIELD_BYTES + EXIF_HEADER.len() + tiff.len())?.to_be_bytes();
    Ok([SOI_MARKER, APP1_MARKER, &segment_length, EXIF_HEADER, &tiff, skip_soi_and_exif(jpeg)].concat())
}

/// Returns `jpeg` without the tags. They need not be transmitted, because the ground station writes its own.
pub fn strip_exif(jpeg: &[u8]) -> Vec<u8> {
    [SOI_MARKER, skip_soi_and_exif(jpeg)].concat()
}

/// Encodes the payload of an EXIF segment, which is a TIFF file.
fn encode_tiff(fields: &[Field]) -> Result<Vec<u8>> {
    let mut writer = Writer::new();
    for field in fields {
        writer.push_field(field);
    }
    let mut tiff = Cursor::new(Vec::new());
    let is_little_endian = false;
    writer.write(&mut tiff, is_little_endian)?;
    Ok(tiff.into_inner())
}

fn skip_soi_and_exif(jpeg: &[u8]) -> &[u8] {
    let segments = jpeg.strip_prefix(SOI_MARKER).unwrap_or(jpeg);
    skip_exif_segment(segments).unwrap_or(segments)
}

/// Returns `None` unless `segments` starts with a complete EXIF segment.
fn skip_exif_segment(segments: &[u8]) -> Option<&[u8]> {
    let after_marker = segments.strip_prefix(APP1_MARKER)?;
    let (length_field, payload) = after_marker.split_first_chunk::<LENGTH_FIELD_BYTES>()?;
    if !payload.starts_with(EXIF_HEADER) {
        return None;
    }
    after_marker.get(usize::from(u16::from_be_bytes(*length_field))..)
}

fn build_position_tags(Position { point, error_m, .. }: Position) -> Vec<(Tag, Value)> {
    let [latitude_e7, longitude_e7] = point.to_e7();
    let mut tags = vec![
        (Tag::GPSVersionID, Value::Byte(vec![2, 3, 0, 0])),
        (Tag::GPSLatitudeRef, to_ascii_value(if latitude_e7 < 0 { "S" } else { "N" })),
        (Tag::GPSLatitude, to_dms_value(latitude_e7)),
        (Tag::GPSLongitudeRef, to_ascii_value(if longitude_e7 < 0 { "W" } else { "E" })),
        (Tag::GPSLongitude, to_dms_value(longitude_e7)),
        (Tag::GPSMapDatum, to_ascii_value("WGS-84")),
        (Tag::GPSHPositioningError, to_distance_value(error_m)),
    ];
    if let Some(altitude_m) = point.altitude_msl_m {
        let is_below_sea_level = altitude_m < 0.0;
        tags.push((Tag::GPSAltitudeRef, Value::Byte(vec![u8::from(is_below_sea_level)])));
        tags.push((Tag::GPSAltitude, to_distance_value(altitude_m)));
    }
    tags
}

fn build_time_tags(utc: Timestamp) -> [(Tag, Value); 4] {
    let datetime = Offset::UTC.to_datetime(utc);
    let time_of_day = [datetime.hour(), datetime.minute(), datetime.second()].map(|part| (part as u32, 1));
    [
        (Tag::DateTimeOriginal, to_ascii_value(datetime.strftime("%Y:%m:%d %H:%M:%S"))),
        (Tag::OffsetTimeOriginal, to_ascii_value("+00:00")),
        (Tag::GPSDateStamp, to_ascii_value(datetime.strftime("%Y:%m:%d"))),
        (Tag::GPSTimeStamp, to_rational_value(time_of_day)),
    ]
}

/// The magnitude of an angle as degrees, minutes and seconds.
fn to_dms_value(degrees_e7: i32) -> Value {
    let magnitude_e7 = degrees_e7.unsigned_abs();
    let minutes_e7 = magnitude_e7 % E7_SCALE * 60;
    let seconds_e7 = minutes_e7 % E7_SCALE * 60;
    to_rational_value([(magnitude_e7 / E7_SCALE, 1), (minutes_e7 / E7_SCALE, 1), (seconds_e7, E7_SCALE)])
}

/// The magnitude of a distance in metres, rounded to centimetres.
fn to_distance_value(distance_m: f32) -> Value {
    let distance_cm = (distance_m.abs() * 100.0).round() as u32;
    to_rational_value([(distance_cm, 100)])
}

fn to_ascii_value(text: impl ToString) -> Value {
    Value::Ascii(vec![text.to_string().into_bytes()])
}

/// Each of `fractions` is a numerator and a denominator.
fn to_rational_value<const N: usize>(fractions: [(u32, u32); N]) -> Value {
    Value::Rational(fractions.map(Rational::from).into())
}
