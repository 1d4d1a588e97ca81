//! The summary that `replay` prints, and its warnings about missing inputs.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};

use tracing::warn;
use uuid::Uuid;

use super::CompletedReplay;
use crate::config::Config;
use crate::inspect::Action;
use crate::pipeline::Announcement;
use crate::types::{Finding, TowerId};

#[derive(Default)]
pub struct ReplaySummary<'a> {
    /// The latest revision of each finding that was not stored before.
    new_findings: BTreeMap<Uuid, &'a Finding>,
    is_any_tower_visited: bool,
    /// The names of the visited towers whose string count is unknown.
    uncounted_tower_names: BTreeMap<TowerId, &'a str>,
}

impl<'a> ReplaySummary<'a> {
    pub fn new(announcements: &'a [Announcement], stored_finding_ids: &HashSet<Uuid>) -> Self {
        let mut summary = Self::default();
        for announcement in announcements {
            match announcement {
                Announcement::Action(Action::SaveFinding { finding, .. }) => {
                    summary.is_any_tower_visited |= finding.tower.is_some();
                    if !stored_finding_ids.contains(&finding.id) {
                        summary.new_findings.insert(finding.id, finding);
                    }
                }
                Announcement::Action(Action::EvaluateTower { .. }) => summary.is_any_tower_visited = true,
                Announcement::Action(_) => {}
                Announcement::Tower { summary: tower_summary, .. } => {
                    if tower_summary.coverage.as_ref().is_some_and(|coverage| coverage.strings_expected.is_none()) {
                        summary.uncounted_tower_names.insert(tower_summary.tower.id(), &tower_summary.tower.name);
                    }
                }
            }
        }
        summary
    }

    pub fn print(&self, config: &Config, replay: &CompletedReplay) -> io::Result<()> {
        self.log_warnings(config, replay);
        let CompletedReplay { frame_count, blank_frame_count, .. } = *replay;
        let frame_rate = frame_count as f64 / replay.started_at.elapsed().as_secs_f64();
        let mut line = format!("{frame_count} frames at {frame_rate:.1} frames/s");
        if blank_frame_count > 0 {
            line += &format!(", {blank_frame_count} of them blank (frozen, black or washed out)");
        }
        let merged_count = self.new_findings.values().filter(|finding| finding.merged_into.is_some()).count();
        let new_count = self.new_findings.len() - merged_count;
        line += &format!("; {new_count} new findings stored in {}", config.store.data_dir.display());
        if merged_count > 0 {
            line += &format!(", and {merged_count} repeats merged");
        }
        writeln!(io::stdout(), "{line}")
    }

    fn log_warnings(&self, config: &Config, replay: &CompletedReplay) {
        let without_position_count = self.new_findings.values().filter(|finding| finding.position.is_none()).count();
        if without_position_count > 0 && config.replay.telemetry.is_some() {
            warn!("the telemetry has no position for {without_position_count} of the findings; check --video-start");
        }
        if replay.has_tower_list && !self.is_any_tower_visited {
            warn!(
                "no listed tower was near the camera; check the list with `pylonwatch towers`, and put input without \
                 a position in a directory named after its tower"
            );
        }
        if let Some(first_name) = self.uncounted_tower_names.values().next() {
            warn!(
                "the string count is unknown for {} of the visited towers, such as {first_name}, so their coverage \
                 cannot be complete; add a `strings` column to the tower list, or set line.strings_per_tower",
                self.uncounted_tower_names.len()
            );
        }
    }
}
