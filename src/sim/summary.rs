//! Aggregates the evaluations of many simulated flights into detection, merging and geolocation statistics.

use std::fmt;

use nalgebra::Vector3;

use super::evaluation::{FindingEvaluation, FlightEvaluation};
use crate::types::{LocalizationMethod, TowerStatus};

/// The rows of the position error table, in order.
const METHOD_LABELS: [(LocalizationMethod, &str); 5] = [
    (LocalizationMethod::Triangulated, "triangulated"),
    (LocalizationMethod::Rangefinder, "rangefinder"),
    (LocalizationMethod::TowerList, "tower_list"),
    (LocalizationMethod::StringLength, "string_length"),
    (LocalizationMethod::Camera, "camera"),
];

#[derive(Default)]
pub struct EvaluationSummary {
    tower_count: u32,
    false_alert_count: u32,
    /// Visible defects that have a finding.
    recall: Ratio,
    /// Visible defects with several findings, of which not all are marked as possible duplicates.
    unmarked_duplicates: Ratio,
    /// Visible defects with several findings, all marked as possible duplicates.
    marked_duplicates: Ratio,
    /// Visible defects that have a finding in common with another defect.
    false_merges: Ratio,
    /// Visible defects that caused more than one alert.
    duplicate_alerts: Ratio,
    /// Findings of visible defects that name the defect's tower.
    correct_tower: Ratio,
    /// Findings of visible defects that name another tower.
    incorrect_tower: Ratio,
    /// Healthy towers with the status `NoDefect`.
    healthy_passed: Ratio,
    /// Defective towers with the status `NoDefect`.
    defective_passed: Ratio,
    /// Defects that were visible in two inspections, and whose findings in both are linked.
    linked: Ratio,
    /// Defects that were visible in two inspections, and are linked to another defect.
    wrongly_linked: Ratio,
    position_errors: Vec<PositionError>,
}

struct PositionError {
    method: LocalizationMethod,
    /// The estimated position minus the true one.
    ned_m: Vector3<f64>,
    stated_radius_m: f64,
}

/// The fraction of samples that meet a condition. It is displayed as a percentage.
#[derive(Default)]
struct Ratio {
    numerator: u32,
    denominator: u32,
}

impl Ratio {
    fn add_sample(&mut self, meets_condition: bool) {
        self.numerator += u32::from(meets_condition);
        self.denominator += 1;
    }
}

impl fmt::Display for Ratio {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.1}%", 100.0 * f64::from(self.numerator) / f64::from(self.denominator.max(1)))
    }
}

impl EvaluationSummary {
    pub fn add_flight(&mut self, evaluation: &FlightEvaluation) {
        for (defect_index, defect) in evaluation.defects.iter().enumerate() {
            if defect.visible_flight_count > 0 {
                self.add_defect(evaluation, defect_index);
            }
        }
        self.false_alert_count += evaluation.false_alerts().count() as u32;
        for tower in &evaluation.towers {
            self.tower_count += 1;
            let pass_ratio = if tower.is_healthy { &mut self.healthy_passed } else { &mut self.defective_passed };
            pass_ratio.add_sample(tower.status == Some(TowerStatus::NoDefect));
        }
    }

    fn add_defect(&mut self, evaluation: &FlightEvaluation, defect_index: usize) {
        let defect = &evaluation.defects[defect_index];
        let findings = evaluation.list_findings_of_defect(defect_index);
        let is_marked = |finding: &&FindingEvaluation| {
            let mut possible_duplicates = finding.possible_duplicates.iter().map(|&index| &evaluation.findings[index]);
            possible_duplicates.any(|other| other.defect_indices.contains(&defect_index))
        };
        let has_duplicates = findings.len() > 1;
        let are_all_marked = findings.iter().all(is_marked);
        let alert_count: u32 = findings.iter().map(|finding| finding.alert_count).sum();
        self.recall.add_sample(!findings.is_empty());
        self.unmarked_duplicates.add_sample(has_duplicates && !are_all_marked);
        self.marked_duplicates.add_sample(has_duplicates && are_all_marked);
        self.false_merges.add_sample(findings.iter().any(|finding| finding.defect_indices.len() > 1));
        self.duplicate_alerts.add_sample(alert_count > 1);
        if let Some(link) = defect.link {
            self.linked.add_sample(link.is_linked);
            self.wrongly_linked.add_sample(link.is_wrongly_linked);
        }

        for finding in findings {
            self.correct_tower.add_sample(finding.tower.as_ref() == Some(&defect.tower));
            self.incorrect_tower.add_sample(finding.tower.as_ref().is_some_and(|name| *name != defect.tower));
            if let Some(method) = finding.method
                && let Some(ned_m) = finding.compute_position_error(defect)
                && let Some(radius_m) = finding.error_m
            {
                self.position_errors.push(PositionError { method, ned_m, stated_radius_m: f64::from(radius_m) });
            }
        }
    }

    /// Writes one row for each localization method that was used, without a trailing newline.
    fn write_position_error_table(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "method         findings  median 3D m  horizontal m  radius m  within radius")?;
        for (method, label) in METHOD_LABELS {
            let errors: Vec<_> = self.position_errors.iter().filter(|error| error.method == method).collect();
            if errors.is_empty() {
                continue;
            }
            let finding_count = errors.len();
            let median_3d_m = compute_median(errors.iter().map(|error| error.ned_m.norm()));
            let median_horizontal_m = compute_median(errors.iter().map(|error| error.ned_m.xy().norm()));
            let median_radius_m = compute_median(errors.iter().map(|error| error.stated_radius_m));
            let within_radius_count = errors.iter().filter(|error| error.ned_m.norm() <= error.stated_radius_m).count();
            let within_radius_percent = 100.0 * within_radius_count as f64 / finding_count as f64;
            write!(
                formatter,
                "\n{label:<14}{finding_count:>9}{median_3d_m:>13.2}{median_horizontal_m:>14.2}\
                 {median_radius_m:>10.2}{within_radius_percent:>14.1}%"
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for EvaluationSummary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            formatter,
            "{} simulated towers, {} visible defects, {} false alerts",
            self.tower_count, self.recall.denominator, self.false_alert_count
        )?;
        writeln!(
            formatter,
            "reported {}, twice unmarked {}, twice marked {}, wrongly merged {}, alerted again {}",
            self.recall, self.unmarked_duplicates, self.marked_duplicates, self.false_merges, self.duplicate_alerts
        )?;
        writeln!(formatter, "on the right tower {}, on a wrong one {}", self.correct_tower, self.incorrect_tower)?;
        writeln!(
            formatter,
            "cleared: {} of {} healthy towers, {} of {} defective ones",
            self.healthy_passed,
            self.healthy_passed.denominator,
            self.defective_passed,
            self.defective_passed.denominator
        )?;
        if self.linked.denominator > 0 {
            writeln!(
                formatter,
                "of {} defects visible in both inspections: linked {}, wrongly linked {}",
                self.linked.denominator, self.linked, self.wrongly_linked
            )?;
        }
        self.write_position_error_table(formatter)
    }
}

/// Returns the upper median. `values` must not be empty.
fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    let middle_index = values.len() / 2;
    let (_, median, _) = values.select_nth_unstable_by(middle_index, f64::total_cmp);
    *median
}
