//! The comparison of one simulated inspection with its ground truth, as JSON records and as text.

use std::collections::BTreeSet;
use std::fmt;

use nalgebra::Vector3;
use serde::Serialize;

use super::world::{Camera, DefectClass};
use crate::types::{IncompleteReason, LocalizationMethod, TowerStatus};

#[derive(Serialize)]
pub struct FlightEvaluation {
    pub seed: u64,
    pub defects: Vec<GroundTruthDefect>,
    /// Excludes findings that were merged into another.
    pub findings: Vec<FindingEvaluation>,
    /// The towers of the inspected line.
    pub towers: Vec<TowerEvaluation>,
    /// The true camera halfway through the first flight, for checking the projection against another implementation.
    pub camera: Camera,
}

#[derive(Serialize)]
pub struct GroundTruthDefect {
    pub tower: String,
    pub class: DefectClass,
    /// The position in metres north, east and down of the world origin.
    pub ned: [f64; 3],
    #[serde(rename = "times_visible")]
    pub visible_flight_count: u32,
    /// The projection of `ned` by `FlightEvaluation::camera`.
    pub pixel: Option<[f64; 2]>,
    /// `None` unless the defect was visible in two inspections.
    #[serde(flatten)]
    pub link: Option<LinkEvaluation>,
}

/// How the report relates a defect's findings in two inspections.
#[derive(Clone, Copy, Serialize)]
pub struct LinkEvaluation {
    /// Whether one reported defect holds a finding of it from each inspection.
    #[serde(rename = "linked")]
    pub is_linked: bool,
    /// Whether a finding of it is linked to a finding of another defect in the other inspection.
    #[serde(rename = "wrongly_linked")]
    pub is_wrongly_linked: bool,
}

#[derive(Serialize)]
pub struct FindingEvaluation {
    pub number: u32,
    /// Indices into `FlightEvaluation::defects` of the defects that this finding, or one merged into it, has shown.
    /// Empty for a false alert.
    #[serde(rename = "defects")]
    pub defect_indices: BTreeSet<usize>,
    /// Indices into `FlightEvaluation::findings`.
    pub possible_duplicates: Vec<usize>,
    /// Includes the alerts of the findings that were merged into this one. Of two inspections, the higher count.
    #[serde(rename = "alerts")]
    pub alert_count: u32,
    pub tower: Option<String>,
    pub method: Option<LocalizationMethod>,
    /// The estimated position in metres north, east and down of the world origin.
    pub ned: Option<[f64; 3]>,
    /// The error radius that the finding states, not its actual error.
    pub error_m: Option<f32>,
}

#[derive(Serialize)]
pub struct TowerEvaluation {
    pub name: String,
    /// According to the ground truth.
    pub is_healthy: bool,
    /// `None` if the report has no status for the tower.
    #[serde(rename = "verdict")]
    pub status: Option<TowerStatus>,
    #[serde(rename = "shortfall")]
    pub incomplete_reason: Option<IncompleteReason>,
}

impl FlightEvaluation {
    /// Returns the findings that show the defect at `defect_index`.
    pub fn list_findings_of_defect(&self, defect_index: usize) -> Vec<&FindingEvaluation> {
        self.findings.iter().filter(|finding| finding.defect_indices.contains(&defect_index)).collect()
    }

    /// Returns the findings that show no true defect.
    pub fn false_alerts(&self) -> impl Iterator<Item = &FindingEvaluation> {
        self.findings.iter().filter(|finding| finding.defect_indices.is_empty())
    }

    fn format_defect_result(&self, defect_index: usize) -> String {
        let findings = self.list_findings_of_defect(defect_index);
        if findings.is_empty() {
            return "missed".to_owned();
        }
        let defect = &self.defects[defect_index];
        let descriptions: Vec<_> = findings.iter().map(|finding| finding.format_match(defect)).collect();
        format!("found as {}", descriptions.join("; and as "))
    }
}

impl FindingEvaluation {
    /// Returns the estimated position minus the position of `defect`, in metres.
    pub fn compute_position_error(&self, defect: &GroundTruthDefect) -> Option<Vector3<f64>> {
        Some(Vector3::from(self.ned?) - Vector3::from(defect.ned))
    }

    fn format_match(&self, defect: &GroundTruthDefect) -> String {
        match (self.compute_position_error(defect), self.error_m) {
            (Some(error), Some(radius_m)) => {
                format!("defect {}, {:.1} m off, radius {radius_m:.1} m", self.number, error.norm())
            }
            _ => format!("defect {}", self.number),
        }
    }
}

impl fmt::Display for TowerEvaluation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let true_condition = if self.is_healthy { "healthy" } else { "defective" };
        let status = self.status.map_or("not judged", TowerStatus::description);
        write!(formatter, "{}, truly {true_condition}: {status}", self.name)?;
        if let Some(reason) = self.incomplete_reason {
            write!(formatter, " ({})", reason.description())?;
        }
        Ok(())
    }
}

/// Lists each tower with its defects, and then the false alerts.
impl fmt::Display for FlightEvaluation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for tower in &self.towers {
            writeln!(formatter, "{tower}")?;
            for (index, defect) in self.defects.iter().enumerate().filter(|(_, defect)| defect.tower == tower.name) {
                let class_name = format!("{:?}", defect.class).to_lowercase();
                writeln!(formatter, "  {class_name}: {}", self.format_defect_result(index))?;
            }
        }
        for finding in self.false_alerts() {
            writeln!(formatter, "Defect {} is a false alert", finding.number)?;
        }
        Ok(())
    }
}
