//! The readings of a camera's clock, as EXIF and subtitles give them.

use jiff::civil::DateTime;

use crate::types::{CameraPose, CaptureTime};

/// A clock that was never set starts in 1970, 1980 or 2000.
const MIN_YEAR: i16 = 2001;
const NANOSECONDS_PER_MILLISECOND: i32 = 1_000_000;

pub fn is_clock_set(reading: &DateTime) -> bool {
    reading.year() >= MIN_YEAR
}

/// A pose of which only the time is known. The time is truncated to milliseconds, as in a message to the ground.
pub fn build_timed_pose(time: Option<CaptureTime>) -> CameraPose {
    let local_time = time.and_then(|time| {
        let nanoseconds = i32::from(time.local.millisecond()) * NANOSECONDS_PER_MILLISECOND;
        Some(CaptureTime { local: time.local.with().subsec_nanosecond(nanoseconds).build().ok()?, ..time })
    });
    CameraPose { local_time, utc: local_time.and_then(CaptureTime::to_utc), ..CameraPose::default() }
}
