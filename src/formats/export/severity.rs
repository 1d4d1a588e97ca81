//! The colour category of a finding or a tower in an export.

use crate::report::TowerRow;
use crate::types::TowerStatus;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// An open finding, or a tower with a defect.
    Critical,
    /// A tower with incomplete coverage.
    Warning,
    /// A tower with complete coverage and no detected defect.
    Neutral,
    /// Such a tower, after a person has checked its images.
    Checked,
    /// A rejected or repaired finding, or a tower that was not inspected.
    Inactive,
}

impl Severity {
    pub const ALL: [Self; 5] = [Self::Critical, Self::Warning, Self::Neutral, Self::Checked, Self::Inactive];

    pub fn from_tower(tower: &TowerRow) -> Self {
        match tower.status {
            Some(TowerStatus::Defect) => Self::Critical,
            Some(TowerStatus::Incomplete) => Self::Warning,
            Some(TowerStatus::NoDefect) if tower.is_checked => Self::Checked,
            Some(TowerStatus::NoDefect) => Self::Neutral,
            None => Self::Inactive,
        }
    }

    /// The KML style id, and the class name in `report.css`.
    pub fn style_name(self) -> &'static str {
        match self {
            Self::Critical => "bad",
            Self::Warning => "doubtful",
            Self::Neutral => "neutral",
            Self::Checked => "good",
            Self::Inactive => "faded",
        }
    }
}
