//! A snapshot of all defects and towers.

use super::{FindingSummary, TowerSummary};

#[derive(Debug, PartialEq)]
pub struct InspectionReport {
    /// One for each defect, by the date on which it was first seen, then by drone and number.
    pub findings: Vec<FindingSummary>,
    /// The visited towers, then the others, each in the order of the tower list or else of the flight.
    pub towers: Vec<TowerSummary>,
    /// The names of all stored inspections, sorted.
    pub inspections: Vec<String>,
}
