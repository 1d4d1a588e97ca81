//! Formats the STATUSTEXT lines that an unmodified ground control station displays and reads aloud.

use std::collections::BTreeSet;

use mavlink::dialects::ardupilotmega::{MavMessage, MavSeverity, STATUSTEXT_DATA};

use crate::link::PilotNotification;
use crate::types::{Fault, Finding, TowerResult};

/// The capacity of one STATUSTEXT. Mission Planner does not reassemble chunked texts.
const MAX_TEXT_BYTES: usize = 50;
const MAX_TOWER_NAME_BYTES: usize = 12;
/// A defect at a lower elevation is described as "below", without a clock position.
const MIN_CLOCK_ELEVATION_DEG: f32 = -70.0;
const DEGREES_PER_CLOCK_HOUR: f32 = 30.0;
const IMAGE_THIRD_NAMES: [&str; 3] = ["view left", "view centre", "view right"];

#[derive(Clone, Debug, PartialEq)]
pub struct StatusText {
    pub severity: MavSeverity,
    pub line: String,
}

impl StatusText {
    /// A text that is read aloud, and shown on Mission Planner's HUD.
    pub fn warning(line: impl Into<String>) -> Self {
        Self { severity: MavSeverity::MAV_SEVERITY_WARNING, line: line.into() }
    }

    /// A text that QGroundControl reads aloud, and that is not shown on the HUD.
    pub fn notice(line: impl Into<String>) -> Self {
        Self { severity: MavSeverity::MAV_SEVERITY_NOTICE, line: line.into() }
    }

    pub fn from_fault(fault: Fault) -> Self {
        Self::warning(format!("Inspection {}", fault.description()))
    }

    /// A text that appears in the message list, and is not read aloud.
    pub fn keepalive(defect_count: u32) -> Self {
        Self {
            severity: MavSeverity::MAV_SEVERITY_INFO,
            line: format!("Inspection running, defects so far: {defect_count}"),
        }
    }

    pub fn is_warning(&self) -> bool {
        self.severity == MavSeverity::MAV_SEVERITY_WARNING
    }

    /// For example `Defect 3: missing disc, L4-17, 2 o'clock`, or without a tower, `..., 2 o'clock, 87%`.
    ///
    /// The direction is relative to the aircraft's `heading_deg` if that is known. Otherwise it is derived from
    /// `normalized_x`, the defect's horizontal position in the image, from 0 (left) to 1 (right).
    pub fn format_alert(finding: &Finding, heading_deg: Option<f32>, normalized_x: f32) -> Self {
        let direction = format_direction(finding, heading_deg, normalized_x);
        let suffix = match format_tower_name(finding) {
            Some(tower_name) => format!(", {tower_name}, {direction}"),
            None => format!(", {direction}, {:.0}%", finding.score * 100.0),
        };
        Self::format_finding(finding, "Defect", &suffix)
    }

    pub fn from_notification(notification: &PilotNotification) -> Self {
        match notification {
            PilotNotification::Defect(_, alert) => alert.clone(),
            // The direction is omitted, because the aircraft has moved since the original alert.
            PilotNotification::Resent(finding) => {
                let suffix = format_tower_name(finding).map(|name| format!(", {name}")).unwrap_or_default();
                Self::format_finding(finding, "Missed defect", &suffix)
            }
            PilotNotification::Reinspect(result) => Self::format_reinspection(result),
        }
    }

    /// For example `Look again: L4-17, blurred, 4 of 6`, or `..., 4 seen` if the tower's string count is unknown. The
    /// start of the tower's name is removed if the line exceeds `MAX_TEXT_BYTES`.
    fn format_reinspection(result: &TowerResult) -> Self {
        const PREFIX: &str = "Look again: ";
        let reason = result.incomplete_reason.map_or("", |reason| reason.description());
        let suffix = match result.strings_expected {
            Some(strings_expected) => format!(", {reason}, {} of {strings_expected}", result.strings_seen),
            None => format!(", {reason}, {} seen", result.strings_seen),
        };
        let name = truncate_tower_name(&result.tower);
        let excess_bytes = (PREFIX.len() + name.len() + suffix.len()).saturating_sub(MAX_TEXT_BYTES);
        Self::warning(format!("{PREFIX}{}{suffix}", name.get(excess_bytes..).unwrap_or_default()))
    }

    /// For example `Defects 4 to 9: 6 new, L4-17`. `notifications` must be non-empty and all of the same variant.
    pub fn format_summary(notifications: &[PilotNotification]) -> Self {
        let findings = notifications.iter().filter_map(PilotNotification::finding);
        let numbers = findings.clone().map(|finding| finding.number);
        let number_range = format!("{} to {}", numbers.clone().min().unwrap_or(0), numbers.max().unwrap_or(0));
        let tower_names: BTreeSet<_> = findings.filter_map(format_tower_name).collect();
        let suffix = match tower_names.first() {
            Some(name) if tower_names.len() == 1 => format!(", {name}"),
            Some(_) => format!(", {} towers", tower_names.len()),
            None => String::new(),
        };
        let count = notifications.len();
        Self::warning(match &notifications[0] {
            PilotNotification::Defect(..) => format!("Defects {number_range}: {count} new{suffix}"),
            PilotNotification::Resent(_) => format!("Missed {count} defects, {number_range}{suffix}"),
            PilotNotification::Reinspect(first_result) => {
                format!("Look again: {count} towers, from {}", truncate_tower_name(&first_result.tower))
            }
        })
    }

    /// Formats `{title} {number}: {class}{suffix}`. The class is truncated if the line exceeds `MAX_TEXT_BYTES`.
    fn format_finding(finding: &Finding, title: &str, suffix: &str) -> Self {
        let prefix = format!("{title} {}: ", finding.number);
        let mut class_label = sanitize_ascii(finding.class_label());
        if class_label.is_empty() {
            class_label = "insulator".into();
        }
        class_label.truncate(MAX_TEXT_BYTES.saturating_sub(prefix.len() + suffix.len()));
        Self::warning(format!("{prefix}{}{suffix}", class_label.trim_end()))
    }

    /// The line is truncated to `MAX_TEXT_BYTES`.
    pub fn to_message(&self) -> MavMessage {
        let length = self.line.len().min(MAX_TEXT_BYTES);
        let mut text = [0; MAX_TEXT_BYTES];
        text[..length].copy_from_slice(&self.line.as_bytes()[..length]);
        MavMessage::STATUSTEXT(STATUSTEXT_DATA { severity: self.severity, text: text.into(), ..Default::default() })
    }
}

fn format_direction(finding: &Finding, heading_deg: Option<f32>, normalized_x: f32) -> String {
    let (Some(line_of_sight), Some(heading_deg)) = (finding.line_of_sight, heading_deg) else {
        let third_index = ((normalized_x * 3.0) as usize).min(2);
        return IMAGE_THIRD_NAMES[third_index].to_owned();
    };
    if line_of_sight.elevation_deg < MIN_CLOCK_ELEVATION_DEG {
        return "below".to_owned();
    }
    let hours_from_nose = ((line_of_sight.bearing_deg - heading_deg) / DEGREES_PER_CLOCK_HOUR).round() as i32;
    let clock_hour = (hours_from_nose - 1).rem_euclid(12) + 1;
    format!("{clock_hour} o'clock")
}

/// Returns `None` if the finding has no tower, or no character of its name can be displayed.
fn format_tower_name(finding: &Finding) -> Option<String> {
    finding.tower.as_deref().map(truncate_tower_name).filter(|name| !name.is_empty())
}

/// Keeps the end of the name, because the towers of one line share a prefix.
fn truncate_tower_name(tower_name: &str) -> String {
    let name = sanitize_ascii(tower_name);
    name[name.len().saturating_sub(MAX_TOWER_NAME_BYTES)..].to_owned()
}

/// Keeps ASCII letters, digits and `-/.`, and replaces each run of other characters between them with one space.
/// Names come from the user's model and tower list, and ground control stations render markup in a STATUSTEXT.
fn sanitize_ascii(name: &str) -> String {
    let is_separator = |character: char| !character.is_ascii_alphanumeric() && !"-/.".contains(character);
    let words: Vec<_> = name.split(is_separator).filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn alert_has_class_and_direction() {
        let format_line =
            |heading_deg, normalized_x| StatusText::format_alert(&Finding::example(), heading_deg, normalized_x).line;
        assert_eq!(format_line(Some(60.0), 0.5), "Defect 7: missing disc, 2 o'clock, 88%");
        assert_eq!(format_line(Some(125.0), 0.5), "Defect 7: missing disc, 12 o'clock, 88%");
        assert_eq!(format_line(Some(210.0), 0.5), "Defect 7: missing disc, 9 o'clock, 88%");
        assert_eq!(format_line(None, 1.0), "Defect 7: missing disc, view right, 88%");
    }

    #[test]
    fn reinspection_text_has_the_string_count_and_fits_one_message() {
        let format_line = |result| StatusText::from_notification(&PilotNotification::Reinspect(result)).line;
        let unknown_count = TowerResult { strings_expected: None, ..TowerResult::example() };
        assert_eq!(format_line(unknown_count), "Look again: L4-17, blurred, 4 seen");
        let long_result = TowerResult {
            tower: "NORTH-LINE-0417".into(),
            incomplete_reason: Some(crate::types::IncompleteReason::TooFewStrings),
            strings_seen: 100,
            strings_expected: Some(120),
            ..TowerResult::example()
        };
        assert_eq!(format_line(long_result), "Look again: -LINE-0417, strings unseen, 100 of 120");
    }

    proptest! {
        #![proptest_config(crate::proptest_config())]

        #[test]
        fn alert_with_any_names_is_ascii_without_markup_and_fits_one_message(
            class in "\\PC{0,80}",
            tower in prop::option::of("\\PC{0,80}"),
            number in any::<u32>(),
        ) {
            let finding = Finding { class, tower, number, ..Finding::example() };
            let line = StatusText::format_alert(&finding, None, 0.5).line;
            prop_assert!(line.len() <= MAX_TEXT_BYTES);
            prop_assert!(line.is_ascii());
            prop_assert!(!line.contains(['<', '#']));
            prop_assert!(line.contains("view centre"));
        }
    }
}
