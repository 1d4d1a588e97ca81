//! The flat record of a tower from which the HTTP API and every export take their values.

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::TowerSummary;
use crate::types::{CaptureTime, EvidenceRevisions, IncompleteReason, ReviewEvent, TowerId, TowerStatus};

/// Its serialized form is a tower in `GET /api/state`. The exports select and order their own columns. The string
/// counts, `inspection` and the times are `None` for a tower without coverage.
#[derive(Serialize)]
pub struct TowerRow<'a> {
    pub id: TowerId,
    #[serde(rename = "tower")]
    pub name: &'a str,
    pub line: Option<&'a str>,
    /// In degrees, rounded to 7 decimals, like `longitude`.
    pub latitude: f64,
    pub longitude: f64,
    /// `status` as a machine-readable identifier.
    #[serde(rename = "verdict")]
    pub status_name: &'static str,
    #[serde(rename = "verdict_text")]
    pub status_description: &'static str,
    #[serde(rename = "shortfall")]
    pub incomplete_reason: Option<IncompleteReason>,
    #[serde(rename = "shortfall_text")]
    pub incomplete_reason_description: Option<&'static str>,
    pub needs_another_flight: bool,
    /// The number of insulator strings that were observed with sufficient quality.
    pub strings_seen: Option<u32>,
    pub strings_expected: Option<u32>,
    #[serde(rename = "strings_text")]
    pub string_count_description: Option<String>,
    #[serde(rename = "one_side_only")]
    pub is_one_side_only: Option<bool>,
    pub inspection: Option<&'a str>,
    pub captured_at: Option<CaptureTime>,
    /// The number of open findings.
    #[serde(rename = "defects")]
    pub defect_count: usize,
    pub finding_ids: &'a [Uuid],
    pub nearby_finding_ids: &'a [Uuid],
    /// Whether a person has checked the current images. The check's author and time may be unknown.
    pub is_checked: bool,
    pub verified_by: Option<&'a str>,
    pub verified_at: Option<Timestamp>,
    pub evidence: &'a EvidenceRevisions,
    pub heads: &'a [ReviewEvent],

    // Only the exports use the remaining fields.
    /// `None` if the tower was not inspected.
    #[serde(skip)]
    pub status: Option<TowerStatus>,
    /// `captured_at`, if its offset is known.
    #[serde(skip)]
    pub utc: Option<Timestamp>,
    /// The tower list's other columns, as (header, value).
    #[serde(skip)]
    pub attributes: &'a [(String, String)],
}

impl<'a> TowerRow<'a> {
    pub fn from_summary(summary: &'a TowerSummary) -> Self {
        let tower = &summary.tower;
        let [latitude, longitude] = tower.position.lat_lon_rounded();
        let coverage = summary.coverage.as_ref();
        let captured_at = coverage.and_then(|coverage| coverage.captured_at);
        let check = summary.check.as_ref();
        Self {
            id: tower.id(),
            name: &tower.name,
            line: tower.line.as_deref(),
            latitude,
            longitude,
            status_name: summary.status_name(),
            status_description: summary.status_description(),
            incomplete_reason: summary.incomplete_reason,
            incomplete_reason_description: summary.incomplete_reason_description(),
            needs_another_flight: summary.needs_another_flight(),
            strings_seen: coverage.map(|coverage| coverage.strings_seen),
            strings_expected: coverage.and_then(|coverage| coverage.strings_expected),
            string_count_description: summary.format_string_count(),
            is_one_side_only: coverage.map(|coverage| coverage.is_one_side_only),
            inspection: coverage.map(|coverage| coverage.inspection.as_str()),
            captured_at,
            defect_count: summary.defect_count,
            finding_ids: &summary.finding_ids,
            nearby_finding_ids: &summary.nearby_finding_ids,
            is_checked: check.is_some(),
            verified_by: check.and_then(|event| event.author.as_deref()),
            verified_at: check.and_then(|event| event.time),
            evidence: &summary.evidence,
            heads: &summary.check_heads,
            status: summary.status,
            utc: captured_at.and_then(CaptureTime::to_utc),
            attributes: &tower.attributes,
        }
    }

    /// The name, followed by the line if it is known: `12 (North)`.
    pub fn format_label(&self) -> String {
        self.line.map_or_else(|| self.name.to_owned(), |line| format!("{} ({line})", self.name))
    }

    /// For example `3 of 6 strings, too far, one side only`. Empty if the tower was not inspected.
    pub fn format_coverage(&self) -> String {
        let side_description = (self.is_one_side_only == Some(true)).then_some("one side only");
        let parts = [self.string_count_description.as_deref(), self.incomplete_reason_description, side_description];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// For example `checked by Ana, 2027-01-15 08:30 UTC`. `None` unless `is_checked`.
    pub fn format_check(&self) -> Option<String> {
        let author_text = self.verified_by.map(|author| format!(" by {author}")).unwrap_or_default();
        let time_text = self.verified_at.map(|time| format!(", {} UTC", time.strftime("%F %R"))).unwrap_or_default();
        self.is_checked.then(|| format!("checked{author_text}{time_text}"))
    }
}
