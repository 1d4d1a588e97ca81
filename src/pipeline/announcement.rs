//! What the action executor reports to its owner, and which of it the pilot is notified of.

use crate::inspect::Action;
use crate::link::{PilotNotification, StatusText};
use crate::report::TowerSummary;

pub enum Announcement {
    Action(Action),
    /// The result of an [`Action::EvaluateTower`].
    Tower {
        summary: Box<TowerSummary>,
        /// Whether the aircraft has just left the tower, and another view could change its status.
        should_reinspect: bool,
    },
}

impl Announcement {
    /// Returns a notification for a finding that has an alert, and for a tower that needs another view.
    pub fn to_pilot_notification(&self) -> Option<PilotNotification> {
        match self {
            Self::Action(Action::SaveFinding { finding, alert: Some(alert) }) => {
                let status_text = StatusText::format_alert(finding, alert.heading_deg, alert.normalized_x);
                Some(PilotNotification::Defect(finding.clone(), status_text))
            }
            Self::Tower { summary, should_reinspect: true } => summary.to_result().map(PilotNotification::Reinspect),
            _ => None,
        }
    }
}
