//! The stored facts from which every status is derived.

use super::{EvidenceImage, Finding, ObservationRecord, ReviewEvent, TowerResultRecord};

/// A record replaces an earlier one with the same identity.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Finding(Box<Finding>),
    /// `is_available` is false if the image's file has been pruned.
    Image {
        image: EvidenceImage,
        is_available: bool,
    },
    Observation(Box<ObservationRecord>),
    TowerResult(TowerResultRecord),
    Review(ReviewEvent),
}
