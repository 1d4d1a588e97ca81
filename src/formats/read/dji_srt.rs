//! Reads the telemetry that DJI aircraft write next to a video as SubRip (`.SRT`) subtitles, in several dialects.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::SignedDuration;
use jiff::civil::Date;

use super::camera_clock::{build_timed_pose, is_clock_set};
use super::text::read_text_lossy;
use crate::types::{CameraOrientation, CameraPose, CaptureTime, GeoPoint, GnssFix, MonotonicTime, SampleBracket};

/// One hour at 60 cues per second is about 70 MB.
const MAX_FILE_MIB: u64 = 512;
/// The approximate length of one degree of latitude.
const METRES_PER_DEGREE: f64 = 111_000.0;

/// The camera poses of one video.
pub struct Subtitles {
    /// Sorted by `start_time`.
    cues: Vec<Cue>,
    /// Each change of the aircraft's clock, with its time from the start of the video, sorted by the latter. It
    /// includes the cues without a position.
    clock_readings: Vec<(MonotonicTime, CaptureTime)>,
}

/// The telemetry in one subtitle entry.
#[derive(Clone, Copy)]
struct Cue {
    /// From the start of the video.
    start_time: MonotonicTime,
    fix: GnssFix,
    orientation: Option<CameraOrientation>,
}

impl Subtitles {
    /// The subtitle file with the same stem as `video_path`, if it exists.
    pub fn find_sidecar_file(video_path: &Path) -> Option<PathBuf> {
        ["SRT", "srt"].map(|extension| video_path.with_extension(extension)).into_iter().find(|path| path.is_file())
    }

    pub fn read(path: &Path) -> Result<Self> {
        read_text_lossy(path, MAX_FILE_MIB)
            .and_then(|text| Self::parse(&text))
            .with_context(|| format!("cannot use {} as telemetry", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        // Each cue starts with `START --> END`. So a segment ends with a cue's start time, and the next has its text.
        let segments: Vec<_> = text.split("-->").collect();
        let mut entries: Vec<_> = segments
            .windows(2)
            .filter_map(|pair| Some((parse_timestamp(pair[0].split_whitespace().next_back()?)?, pair[1])))
            .collect();
        entries.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0));
        let cues: Vec<_> = entries.iter().filter_map(|&(start_time, text)| parse_cue(start_time, text)).collect();
        ensure!(
            !cues.is_empty(),
            "no subtitle has a valid position; give the .SRT that the aircraft wrote with a GNSS fix"
        );
        let mut clock_readings: Vec<_> =
            entries.iter().filter_map(|&(start_time, text)| Some((start_time, find_capture_time(text)?))).collect();
        clock_readings.dedup_by_key(|(_, reading)| *reading);
        Ok(Self { cues, clock_readings })
    }

    /// The pose at `time` from the start of the video. It has only a capture time if no cue is near `time`.
    pub fn interpolate_pose(&self, time: MonotonicTime) -> CameraPose {
        let next_index = self.cues.partition_point(|cue| cue.start_time <= time);
        let get_sample = |index: usize| self.cues.get(index).map(|&cue| (cue.start_time.0, cue));
        let timed_pose = build_timed_pose(self.interpolate_capture_time(time));
        let Some(bracket) = SampleBracket::find(time.0, next_index, get_sample) else { return timed_pose };
        CameraPose {
            fix: Some(interpolate_fix(&bracket)),
            orientation: interpolate_orientation(&bracket),
            ..timed_pose
        }
    }

    /// Advances the last reading before `time`, or else the first one, by the video time in between.
    fn interpolate_capture_time(&self, time: MonotonicTime) -> Option<CaptureTime> {
        let next_index = self.clock_readings.partition_point(|(start_time, _)| *start_time <= time);
        let &(start_time, reading) = self.clock_readings.get(next_index.saturating_sub(1))?;
        let elapsed = SignedDuration::from_millis(((time - start_time) * 1000.0).round() as i64);
        Some(CaptureTime { local: reading.local.checked_add(elapsed).ok()?, ..reading })
    }
}

fn interpolate_fix(bracket: &SampleBracket<Cue>) -> GnssFix {
    let start = bracket.before.fix;
    let displacement_ned = start.point.ned_to(&bracket.after.fix.point);
    GnssFix { point: start.point.offset_by_ned(displacement_ned * bracket.fraction), ..start }
}

/// Returns `None` unless both cues have an orientation.
fn interpolate_orientation(bracket: &SampleBracket<Cue>) -> Option<CameraOrientation> {
    let start = bracket.before.orientation?;
    let end = bracket.after.orientation?;
    let rotations = SampleBracket {
        before: start.ned_from_camera,
        after: end.ned_from_camera,
        fraction: bracket.fraction,
        extrapolation_s: bracket.extrapolation_s,
        gap_s: bracket.gap_s,
    };
    Some(CameraOrientation {
        ned_from_camera: rotations.interpolate_rotation(),
        jitter_sigma_deg: CameraOrientation::estimate_jitter_sigma_deg(bracket.gap_s),
        ..start
    })
}

/// Returns `None` for a cue without a valid position.
fn parse_cue(start_time: MonotonicTime, cue_text: &str) -> Option<Cue> {
    Some(Cue { start_time, fix: parse_fix(cue_text)?, orientation: parse_orientation(cue_text) })
}

/// The first date of the form `YYYY-MM-DD` or `YYYY.MM.DD`, with the time that follows it.
fn find_capture_time(cue_text: &str) -> Option<CaptureTime> {
    let mut words = cue_text.split([' ', '\r', '\n', '<', '>', 'T']).filter(|word| !word.is_empty());
    let date = words.find_map(|word| Date::strptime("%Y-%m-%d", word.replace('.', "-")).ok())?;
    let time_word = words.next()?;
    let (time_text, offset_text) = time_word.split_at(time_word.find(['Z', '+', '-']).unwrap_or(time_word.len()));
    // The dialects are `15:01:58`, `15:01:58.531` and, with microseconds, `15:01:58,531,716`.
    let mut fields = time_text.split([':', ',', '.']);
    let (hour, minute, second) = (fields.next()?, fields.next()?, fields.next()?);
    let fraction = fields.next().unwrap_or("0");
    let time: CaptureTime = format!("{date}T{hour:0>2}:{minute}:{second}.{fraction}{offset_text}").parse().ok()?;
    is_clock_set(&time.local).then_some(time)
}

/// Parses `HH:MM:SS,mmm`.
fn parse_timestamp(text: &str) -> Option<MonotonicTime> {
    let mut seconds = 0.0;
    for component in text.replace(',', ".").split(':') {
        seconds = seconds * 60.0 + component.parse::<f64>().ok()?;
    }
    seconds.is_finite().then_some(MonotonicTime(seconds))
}

fn parse_fix(cue_text: &str) -> Option<GnssFix> {
    let (latitude_text, longitude_text) = find_latitude_longitude(cue_text)?;
    // The fields `altitude` and `abs_alt` are ignored, because their datum differs between aircraft.
    let height_above_home_m =
        ["BAROMETER", "[rel_alt", ", H "].into_iter().find_map(|key| parse_number(find_field_value(cue_text, key)?));
    let point = GeoPoint {
        latitude_deg: parse_number(latitude_text)?,
        longitude_deg: parse_number(longitude_text)?,
        altitude_msl_m: None,
        height_above_home_m: height_above_home_m.map(|height_m| height_m as f32),
    };
    if !point.is_valid() {
        return None;
    }
    // Some dialects write only four decimals, a resolution of 11 m. Uniform quantization has a sigma of step / √12.
    let decimal_count = latitude_text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let quantization_sigma_m = METRES_PER_DEGREE * 0.1f64.powi(decimal_count as i32) / 12f64.sqrt();
    let fix = GnssFix::with_default_sigma(point);
    Some(GnssFix { horizontal_sigma_m: fix.horizontal_sigma_m.hypot(quantization_sigma_m as f32), ..fix })
}

fn find_latitude_longitude(cue_text: &str) -> Option<(&str, &str)> {
    match parse_tuple(cue_text, "GPS").as_deref() {
        // The order depends on the dialect: latitude is first only if the third value has the unit metres.
        Some(&[latitude, longitude, third_value]) if third_value.ends_with(['M', 'm']) => Some((latitude, longitude)),
        Some(&[longitude, latitude, _]) => Some((latitude, longitude)),
        _ => {
            let latitude = find_field_value(cue_text, "[latitude")?;
            // Some firmware misspells the key.
            let longitude = find_field_value(cue_text, "[longitude").or(find_field_value(cue_text, "[longtitude"))?;
            Some((latitude, longitude))
        }
    }
}

/// `G.PRY` is the pitch, roll and yaw of the gimbal in degrees, and `F.PRY` those of the aircraft.
fn parse_orientation(cue_text: &str) -> Option<CameraOrientation> {
    let [pitch, roll, yaw] = parse_tuple(cue_text, "G.PRY")?[..] else { return None };
    let [_, _, heading] = parse_tuple(cue_text, "F.PRY")?[..] else { return None };
    let euler_angles_deg = [parse_number(roll)?, parse_number(pitch)?, parse_number(yaw)?];
    Some(CameraOrientation::from_euler_deg(euler_angles_deg, parse_number(heading)?))
}

/// The values of `KEY(a, b, c)`.
fn parse_tuple<'a>(cue_text: &'a str, key: &str) -> Option<Vec<&'a str>> {
    let (_, after_key) = cue_text.split_once(key)?;
    let (values, _) = after_key.trim_start().strip_prefix('(')?.split_once(')')?;
    Some(values.split(',').map(str::trim).collect())
}

/// The value of `KEY: value`.
fn find_field_value<'a>(cue_text: &'a str, key: &str) -> Option<&'a str> {
    let (_, after_key) = cue_text.split_once(key)?;
    after_key.trim_start_matches([':', ' ']).split([']', ',', ' ', '\r', '\n']).next()
}

/// Parses a finite number, and ignores a unit suffix.
fn parse_number(text: &str) -> Option<f64> {
    text.trim_end_matches(|c: char| !c.is_ascii_digit()).parse().ok().filter(|value: &f64| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    const POSITION: &str = "GPS(36.6146,-6.1120,0.0M)";

    /// One cue for each of `cue_texts`, at 1 Hz.
    fn parse_cues(cue_texts: &[&str]) -> Subtitles {
        let format_cue =
            |(index, text)| format!("{index}\r\n00:00:0{index},000 --> 00:00:0{index},999\r\n{text}\r\n\r\n");
        Subtitles::parse(&cue_texts.iter().enumerate().map(format_cue).collect::<String>()).unwrap()
    }

    fn format_local_time(pose: CameraPose) -> String {
        pose.local_time.map_or("unknown".into(), |time| time.to_string())
    }

    #[test]
    fn capture_time_of_each_dialect_advances_with_the_video() {
        for (text, expected) in [
            ("2022.06.21 16:06:17", "2022-06-21T16:06:17.25"),
            ("HOME(149.0251,-20.2532) 2017.8.5 9:11:51", "2017-08-05T09:11:51.25"),
            ("<font size=\"36\">SrtCnt : 1, DiffTime : 16ms\n2022-05-01 15:01:58,531,716", "2022-05-01T15:01:58.781"),
            ("FrameCnt: 1\n2026-12-31 23:59:59.900</font>", "2027-01-01T00:00:00.15"),
            ("2026-05-04T10:00:00-03:00", "2026-05-04T10:00:00.25-03:00"),
            ("2026-05-04 25:00:00", "unknown"),
            ("1970-01-01 00:00:05", "unknown"),
            ("F/5.6, SS 400, ISO 100", "unknown"),
        ] {
            let pose = parse_cues(&[&format!("{text}\n{POSITION}")]).interpolate_pose(MonotonicTime(0.25));
            assert_eq!(format_local_time(pose), expected);
            assert_eq!(pose.utc.is_some(), expected.ends_with("-03:00"), "{text}");
        }
    }

    #[test]
    fn frame_without_a_position_has_a_capture_time() {
        let subtitles = parse_cues(&[POSITION, "", "", "2022.06.21 16:06:17", "2022.06.21 18:00:00"]);
        let pose = subtitles.interpolate_pose(MonotonicTime(4.5));
        assert_eq!((pose.fix, format_local_time(pose).as_str()), (None, "2022-06-21T18:00:00.5"));
        assert_eq!(format_local_time(subtitles.interpolate_pose(MonotonicTime(0.0))), "2022-06-21T16:06:14");
    }
}
