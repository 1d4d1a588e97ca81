//! Derives defects and tower statuses from the stored records, for the pilot, the web UI, the HTTP API and the
//! exports. The result does not depend on the order of the records. The module has no I/O.
//!
//! ```text
//! findings, images, reviews ─▶ defect graph ─▶ finding summaries ─┐
//! observations ─────────────▶ tower assignment ─▶ tower coverage ─┴─▶ compute_tower_status
//! ```

mod defect_graph;
mod defect_links;
mod finding_review;
mod finding_row;
mod finding_summary;
mod inspection_report;
mod known_towers;
mod options;
mod relation;
mod report_index;
mod review_heads;
mod summaries;
#[cfg(test)]
mod tests;
mod tower_assignment;
mod tower_coverage;
mod tower_row;
mod tower_summary;

pub use finding_review::{FindingReview, FindingStatus};
pub use finding_row::{FindingRow, PositionColumns};
pub use finding_summary::{DefectMember, FindingSummary, Recurrence};
pub use inspection_report::InspectionReport;
pub use options::ReportOptions;
pub use report_index::{ReportChanges, ReportIndex};
pub use tower_coverage::TowerCoverage;
pub use tower_row::TowerRow;
pub use tower_summary::TowerSummary;
