//! Reads the capture time of a still image, and its offset from UTC.

use exif::{Exif, Tag};
use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

use super::camera_clock::is_clock_set;
use super::exif::{get_ascii, get_rationals, is_gps_void};
use crate::types::CaptureTime;

/// Every time zone's offset is a multiple of this.
const OFFSET_STEP_S: f64 = 15.0 * 60.0;
/// The most by which the drift of the camera's clock and the age of the fix may change an offset.
const MAX_OFFSET_RESIDUAL_S: f64 = 3.0 * 60.0;
const OFFSET_RANGE_S: std::ops::RangeInclusive<f64> = -12.0 * 3600.0..=14.0 * 3600.0;
const SECONDS_PER_DAY: f64 = 86_400.0;

/// `xmp_utc_text` is DJI's XMP property `UTCAtExposure`. The offset is the stated one, or else the difference between
/// the camera's clock and a UTC time in the image.
pub fn parse_capture_time(tags: &Exif, xmp_utc_text: Option<&str>) -> Option<CaptureTime> {
    let exposure_utc = xmp_utc_text.and_then(|text| Some(text.parse::<CaptureTime>().ok()?.local)).filter(is_clock_set);
    let utc = exposure_utc.or_else(|| parse_gps_utc(tags));
    let to_utc_time = |local| CaptureTime { local, offset: Some(Offset::UTC) };
    let Some(time) = parse_original_time(tags) else { return utc.map(to_utc_time) };
    match time.offset.or_else(|| derive_offset(time.local, utc?)) {
        Some(offset) => Some(CaptureTime { offset: Some(offset), ..time }),
        // The time of the exposure overrides a wrong clock. The GPS time does not, because the fix may be old.
        None => Some(exposure_utc.map_or(time, to_utc_time)),
    }
}

fn parse_original_time(tags: &Exif) -> Option<CaptureTime> {
    let mut time = exif::DateTime::from_ascii(get_ascii(tags, Tag::DateTimeOriginal)?).ok()?;
    // A blank or malformed tag leaves its field `None`.
    get_ascii(tags, Tag::SubSecTimeOriginal).and_then(|text| time.parse_subsec(text).ok());
    get_ascii(tags, Tag::OffsetTimeOriginal).and_then(|text| time.parse_offset(text).ok());
    // Each has at most two digits.
    let [month, day, hour, minute, second] =
        [time.month, time.day, time.hour, time.minute, time.second].map(u8::cast_signed);
    let nanosecond = time.nanosecond.unwrap_or(0).cast_signed();
    let local = DateTime::new(time.year.cast_signed(), month, day, hour, minute, second, nanosecond).ok()?;
    let offset = time.offset.and_then(|offset_minutes| validate_offset(f64::from(offset_minutes) * 60.0));
    is_clock_set(&local).then_some(CaptureTime { local, offset })
}

fn parse_gps_utc(tags: &Exif) -> Option<DateTime> {
    let date = Date::strptime("%Y:%m:%d", get_ascii(tags, Tag::GPSDateStamp)?).ok()?;
    let [hours, minutes, seconds] = get_rationals(tags, Tag::GPSTimeStamp)?.collect::<Vec<_>>()[..] else {
        return None;
    };
    let time_of_day_s = hours * 3600.0 + minutes * 60.0 + seconds;
    if is_gps_void(tags) || !(0.0..SECONDS_PER_DAY).contains(&time_of_day_s) {
        return None;
    }
    DateTime::from(date).checked_add(SignedDuration::from_secs_f64(time_of_day_s)).ok().filter(is_clock_set)
}

/// Returns `None` unless the difference between the readings is close to the offset of a time zone.
fn derive_offset(local: DateTime, utc: DateTime) -> Option<Offset> {
    let difference_s = local.duration_since(utc).as_secs_f64();
    let offset_s = (difference_s / OFFSET_STEP_S).round() * OFFSET_STEP_S;
    validate_offset(offset_s).filter(|_| (difference_s - offset_s).abs() <= MAX_OFFSET_RESIDUAL_S)
}

fn validate_offset(offset_s: f64) -> Option<Offset> {
    Offset::from_seconds(offset_s as i32).ok().filter(|_| OFFSET_RANGE_S.contains(&offset_s))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use exif::experimental::Writer;
    use exif::{Field, In, Rational, Value};

    use super::*;

    const ORIGINAL_TIME: (Tag, &str) = (Tag::DateTimeOriginal, "2027:01:15 00:30:00");

    /// The text of `Tag::GPSTimeStamp` is `H:M:S`.
    fn format_capture_time(texts: &[(Tag, &str)], xmp_utc_text: Option<&str>) -> String {
        let build_field = |&(tag, text): &(Tag, &str)| {
            let value = if tag == Tag::GPSTimeStamp {
                Value::Rational(text.split(':').map(|part| Rational { num: part.parse().unwrap(), denom: 1 }).collect())
            } else {
                Value::Ascii(vec![text.into()])
            };
            Field { tag, ifd_num: In::PRIMARY, value }
        };
        let fields: Vec<_> = texts.iter().map(build_field).collect();
        let mut writer = Writer::new();
        fields.iter().for_each(|field| writer.push_field(field));
        let mut buffer = Cursor::new(Vec::new());
        writer.write(&mut buffer, false).unwrap();
        let tags = exif::Reader::new().read_raw(buffer.into_inner()).unwrap();
        parse_capture_time(&tags, xmp_utc_text).map_or("unknown".into(), |time| time.to_string())
    }

    #[test]
    fn stated_fraction_and_offset_are_read() {
        for (fraction, offset, expected) in [
            ("05", "-03:30", "2027-01-15T00:30:00.05-03:30"),
            ("5  ", "+00:00", "2027-01-15T00:30:00.5Z"),
            ("   ", "   :  ", "2027-01-15T00:30:00"),
            ("x", "+19:00", "2027-01-15T00:30:00"),
        ] {
            let texts = [ORIGINAL_TIME, (Tag::SubSecTimeOriginal, fraction), (Tag::OffsetTimeOriginal, offset)];
            assert_eq!(format_capture_time(&texts, None), expected);
        }
    }

    #[test]
    fn blank_invalid_or_unset_time_is_unknown() {
        for text in ["    :  :     :  :  ", "0000:00:00 00:00:00", "2027:02:30 10:00:00", "1970:01:01 00:00:09", ""] {
            assert_eq!(format_capture_time(&[(Tag::DateTimeOriginal, text)], None), "unknown", "{text}");
        }
    }

    #[test]
    fn offset_is_derived_only_from_a_plausible_gps_time() {
        for (date, time, status, expected) in [
            ("2027:01:14", "18:44:20", "A", "2027-01-15T00:30:00+05:45"),
            ("2027:01:15", "8:30:5", "A", "2027-01-15T00:30:00-08:00"),
            ("2027:01:15", "8:30:5", "V", "2027-01-15T00:30:00"),
            ("2027:01:15", "8:37:0", "A", "2027-01-15T00:30:00"),
            ("2027:01:12", "8:30:0", "A", "2027-01-15T00:30:00"),
        ] {
            let texts = [ORIGINAL_TIME, (Tag::GPSDateStamp, date), (Tag::GPSTimeStamp, time), (Tag::GPSStatus, status)];
            assert_eq!(format_capture_time(&texts, None), expected);
        }
    }

    #[test]
    fn xmp_utc_time_gives_the_offset_or_overrides_a_wrong_clock() {
        let format_with_xmp = |text| format_capture_time(&[ORIGINAL_TIME], Some(text));
        assert_eq!(format_with_xmp("2027-01-14T23:30:18.708152"), "2027-01-15T00:30:00+01:00");
        assert_eq!(format_with_xmp("2027-03-01T12:00:00"), "2027-03-01T12:00:00Z");
        assert_eq!(format_with_xmp("1970-01-01T00:00:00"), "2027-01-15T00:30:00");
    }
}
