//! The time at which an image was captured, whose offset from UTC may be unknown.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

/// The name of an inspection that has neither a configured name nor a capture date.
const UNDATED_INSPECTION_NAME: &str = "undated";

/// Its text form is ISO 8601: `2027-01-15T09:30:00+01:00`, `2027-01-15T08:30:00Z`, or `2027-01-15T09:30:00`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CaptureTime {
    /// The reading of the camera's or the autopilot's clock.
    pub local: DateTime,
    pub offset: Option<Offset>,
}

impl CaptureTime {
    pub fn from_utc(utc: Timestamp) -> Self {
        Self { local: Offset::UTC.to_datetime(utc), offset: Some(Offset::UTC) }
    }

    /// `None` if the offset is unknown.
    pub fn to_utc(self) -> Option<Timestamp> {
        self.offset?.to_timestamp(self.local).ok()
    }

    /// The Unix time by which captures are ordered: that of `captured_at`, otherwise the start of `date`. An unknown
    /// offset counts as 0, so the key may be up to 14 hours from the true time.
    pub fn compute_sort_key(captured_at: Option<Self>, date: Option<Date>) -> Option<i64> {
        let Self { local, offset } = captured_at.or(date.map(|date| Self { local: date.into(), offset: None }))?;
        Some(offset.unwrap_or(Offset::UTC).to_timestamp(local).ok()?.as_second())
    }
}

/// The default name of the inspection that an image with this capture date belongs to.
pub fn format_inspection_name(date: Option<Date>) -> String {
    date.map_or(UNDATED_INSPECTION_NAME.to_owned(), |date| date.to_string())
}

impl fmt::Display for CaptureTime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            None => write!(formatter, "{}", self.local),
            Some(Offset::UTC) => write!(formatter, "{}Z", self.local),
            Some(offset) => write!(formatter, "{}", Pieces::from(self.local).with_offset(offset)),
        }
    }
}

impl FromStr for CaptureTime {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let pieces = Pieces::parse(text)?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        Ok(Self { local, offset: pieces.to_numeric_offset() })
    }
}

impl From<CaptureTime> for String {
    fn from(time: CaptureTime) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for CaptureTime {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_form_keeps_the_offset_or_its_absence() {
        for (text, expected_utc) in [
            ("2027-01-15T09:30:00+05:45", Some("2027-01-15T03:45:00Z")),
            ("2027-01-15T09:30:00.25Z", Some("2027-01-15T09:30:00.25Z")),
            ("2027-01-15T09:30:00", None),
        ] {
            let time: CaptureTime = text.parse().unwrap();
            assert_eq!(time.to_string(), text);
            assert_eq!(time.to_utc().map(|utc| utc.to_string()).as_deref(), expected_utc);
        }
    }
}
