//! The inspection result of a tower: its status and its coverage.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::GeoPoint;

/// A tower's status as one drone computed it, for the pilot and for programs that receive the drone's messages. Its
/// serialized form is stored in the database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TowerResult {
    /// The name in the tower list.
    pub tower: String,
    /// The position of the tower base.
    #[serde(rename = "foot")]
    pub position: GeoPoint,
    #[serde(rename = "verdict")]
    pub status: TowerStatus,
    /// `None` if coverage is complete. It can also be set when `status` is `Defect`.
    #[serde(rename = "shortfall")]
    pub incomplete_reason: Option<IncompleteReason>,
    /// The number of insulator strings that were observed with sufficient quality.
    pub strings_seen: u32,
    pub strings_expected: Option<u32>,
    pub utc: Option<Timestamp>,
    /// Whether the drone also recorded the observations that this result was computed from, in which case reports
    /// use only those. Otherwise the result is the only record of the tower's coverage, and `strings_expected` may be
    /// an assumed value.
    #[serde(default)]
    pub has_observations: bool,
}

/// A [`TowerResult`] with its identity. The drone increments `revision` when it updates the result.
#[derive(Clone, Debug, PartialEq)]
pub struct TowerResultRecord {
    /// Randomly generated.
    pub id: i64,
    pub revision: u32,
    pub result: TowerResult,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TowerStatus {
    Defect,
    /// Coverage is complete and no defect was detected.
    #[serde(rename = "nothing_found")]
    NoDefect,
    /// No defect was detected, but coverage is insufficient to rule one out.
    #[serde(rename = "not_seen_well")]
    Incomplete,
}

/// Why the coverage of an insulator string or a tower is incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IncompleteReason {
    /// There are too few observations.
    TooBrief,
    /// The string is too few pixels thick.
    TooFar,
    Blurred,
    Dark,
    #[serde(rename = "few_strings")]
    TooFewStrings,
    /// The intrinsics or the camera orientation are unknown, so strings cannot be associated with a tower.
    #[serde(rename = "no_aim")]
    NoOrientation,
    /// A finding that is associated with no tower may belong to this one.
    DefectNearby,
    /// All detected strings were observed well, but the tower may have more.
    UnknownStringCount,
}

impl TowerStatus {
    pub fn description(self) -> &'static str {
        match self {
            Self::Defect => "defect",
            Self::NoDefect => "no defect detected",
            Self::Incomplete => "not seen well enough",
        }
    }
}

impl IncompleteReason {
    pub fn description(self) -> &'static str {
        match self {
            Self::TooBrief => "too brief",
            Self::TooFar => "too far",
            Self::Blurred => "blurred",
            Self::Dark => "too dark",
            Self::TooFewStrings => "strings unseen",
            Self::NoOrientation => "no lens or aim",
            Self::DefectNearby => "defect nearby",
            Self::UnknownStringCount => "string count unknown",
        }
    }
}

#[cfg(test)]
impl TowerResult {
    pub fn example() -> Self {
        Self {
            tower: "L4-17".into(),
            position: GeoPoint::from_e7(-352_500_000, 1_491_250_000),
            status: TowerStatus::Incomplete,
            incomplete_reason: Some(IncompleteReason::Blurred),
            strings_seen: 4,
            strings_expected: Some(6),
            utc: Timestamp::from_second(1_800_000_060).ok(),
            has_observations: false,
        }
    }
}
