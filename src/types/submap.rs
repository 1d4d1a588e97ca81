//! Local maps of insulator strings and defects, stored so that later submaps can be registered against them.

use jiff::SignedDuration;
use jiff::civil::Date;
use nalgebra::{Matrix3, Vector3};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Finding, GeoPoint, IncompleteReason};

/// The maximum time between two dates of one inspection campaign.
const CAMPAIGN_WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The findings and submaps that earlier flights stored in the data directory, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InspectionHistory {
    pub findings: Vec<Finding>,
    #[serde(rename = "visits")]
    pub submaps: Vec<Submap>,
}

impl InspectionHistory {
    /// Whether the dates are at most 7 days apart, or either is unknown. Older data belongs to another inspection
    /// campaign, because the line may have been repaired or damaged since.
    pub fn is_within_campaign_window(date: Option<Date>, reference_date: Option<Date>) -> bool {
        match (date, reference_date) {
            (Some(date), Some(reference_date)) => reference_date.duration_since(date).abs() <= CAMPAIGN_WINDOW,
            _ => true,
        }
    }
}

/// The map of a flight segment that is short enough for all its positions to have the same GNSS bias.
/// Its serialized form is stored in the database.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submap {
    pub date: Option<Date>,
    /// The standard deviation of the GNSS bias: north, east and down.
    #[serde(rename = "receiver_sigma_m")]
    pub gnss_bias_sigma_m: Vector3<f64>,
    #[serde(rename = "strings")]
    pub landmarks: Vec<Landmark>,
    #[serde(rename = "marks")]
    pub observations: Vec<DefectObservation>,
}

/// One insulator string of a submap, with or without a defect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landmark {
    #[serde(rename = "spot")]
    pub position: PositionEstimate,
    /// The directions from the string to the camera in its valid observations. Bit `i` is the 45° sector that starts
    /// `45 * i` degrees clockwise from north. 0 if none was recorded.
    #[serde(default)]
    pub view_sectors: u8,
    /// `None` if the string was observed with sufficient quality.
    #[serde(rename = "shortfall")]
    pub incomplete_reason: Option<IncompleteReason>,
}

/// A position with its uncertainty relative to the other positions of the same submap, so without the GNSS bias.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PositionEstimate {
    pub point: GeoPoint,
    /// In square metres, on the north, east and down axes.
    pub covariance: Matrix3<f64>,
}

/// The observation of a finding in a submap, relative to the submap's landmarks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DefectObservation {
    #[serde(rename = "finding")]
    pub finding_id: Uuid,
    #[serde(rename = "spot")]
    pub position: Option<PositionEstimate>,
    /// The track of the string that has the defect. The id is valid only within this submap.
    #[serde(rename = "track")]
    pub track_id: Option<u64>,
    /// For each of the submap's landmarks, the probability that it is the string of `track_id`.
    #[serde(rename = "chances")]
    pub landmark_probabilities: Vec<f32>,
    #[serde(rename = "place")]
    pub string_offset: Option<StringOffset>,
    /// The findings that were in the same frame as this one, or whose strings were in the same frame as its string.
    #[serde(rename = "seen_beside")]
    pub covisible_findings: Vec<Uuid>,
}

/// The position of a defect along its insulator string, as a fraction of the string's length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StringOffset {
    /// From the string's centre to the defect. It is a north-east-down vector, so that views from opposite sides
    /// agree on the end of the string.
    pub offset: Vector3<f32>,
    /// The length of the defect's bounding box along the string.
    pub extent: f32,
}

impl StringOffset {
    /// Whether the defects are closer than two defects with one healthy disc between them.
    pub fn is_same_position(&self, other: &Self) -> bool {
        const MAX_FRACTION_OF_EXTENT_SUM: f32 = 0.33;
        self.distance_to(other) < (self.extent + other.extent) * MAX_FRACTION_OF_EXTENT_SUM
    }

    /// Whether the defects are at least as far apart as two defects with one healthy disc between them.
    pub fn is_over_one_disc_from(&self, other: &Self) -> bool {
        const MIN_FRACTION_OF_EXTENT_SUM: f32 = 0.45;
        self.distance_to(other) > (self.extent + other.extent) * MIN_FRACTION_OF_EXTENT_SUM
    }

    /// Whether the defects' extents are disjoint, with a tolerance for the error of the ends of the string's box.
    pub fn is_far_from(&self, other: &Self) -> bool {
        const TOLERANCE: f32 = 0.1;
        self.distance_to(other) > (self.extent + other.extent) / 2.0 + TOLERANCE
    }

    /// The distance along the string. The offsets' directions decide only whether both are on the same half of it.
    fn distance_to(&self, other: &Self) -> f32 {
        let other_signed_offset = other.offset.norm().copysign(self.offset.dot(&other.offset));
        (self.offset.norm() - other_signed_offset).abs()
    }
}
